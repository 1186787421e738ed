#include "src/runtime/pool.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "src/base/files.h"
#include "src/runtime/linux/cpu_quota.h"
#include "tests/support/status_matchers.h"

namespace hone::runtime {
namespace {

struct Jobs {
  std::vector<std::vector<pid_t>> done_by;
  bool first_awaits_second = false;
  std::atomic<bool> second_has_started = false;
};

// Gives the threads that did the jobs, each of which must be done once.
std::set<pid_t> RunJobs(Pool* pool, int count, bool first_awaits_second = false) {
  Jobs jobs = {std::vector<std::vector<pid_t>>(count), first_awaits_second};
  const Job job = [](void* argument, int index) {
    Jobs& all = *static_cast<Jobs*>(argument);
    if (index == 1) all.second_has_started = true;
    while (index == 0 && all.first_awaits_second && !all.second_has_started) std::this_thread::yield();
    all.done_by[index].push_back(gettid());
  };
  hone_pool_parallel_for(pool, job, &jobs, count);
  std::set<pid_t> threads;
  for (const std::vector<pid_t>& runs : jobs.done_by) {
    EXPECT_EQ(runs.size(), 1);
    threads.insert(runs.begin(), runs.end());
  }
  return threads;
}

cpu_set_t AllowedCpus() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  return allowed;
}

bool HasOneCpu() {
  const cpu_set_t allowed = AllowedCpus();
  return CPU_COUNT(&allowed) < 2 || hone_cpu_quota("") == 1;
}

TEST(PoolTest, IdleThreadsSleepAndWakeAgain) {
  if (HasOneCpu()) GTEST_SKIP() << "this process has one CPU";
  Pool* pool = hone_pool_create(2);
  for (int round = 0; round < 20; ++round) {
    std::set<pid_t> threads = RunJobs(pool, 2 + round, /*first_awaits_second=*/true);
    ASSERT_EQ(threads.size(), 2);
    threads.erase(gettid());
    // A thread that never slept would hang the test.
    while (!absl::StrContains(Must(ReadFile(absl::StrCat("/proc/self/task/", *threads.begin(), "/stat"))), ") S "))
      std::this_thread::yield();
  }
  hone_pool_destroy(pool);
}

TEST(PoolTest, EachJobIsDoneOnceWhoeverGetsToItFirst) {
  Pool* pool = hone_pool_create(4);
  for (int round = 0; round < 50'000 && !HasFailure(); ++round) {
    RunJobs(pool, 2 + round % 7);
    if (round % 1000 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round / 100));
  }
  hone_pool_destroy(pool);
}

TEST(PoolTest, TheShareOfAStalledThreadIsTakenOver) {
  if (HasOneCpu()) GTEST_SKIP() << "this process has one CPU";
  static std::atomic<bool> stalled;
  Pool* pool = hone_pool_create(2);
  std::set<pid_t> threads = RunJobs(pool, 2, /*first_awaits_second=*/true);
  threads.erase(gettid());
  std::signal(SIGTRAP, [](int) {  // The pool blocks only the signals that are no faults.
    for (stalled = true; stalled;) usleep(100);
  });
  tgkill(getpid(), *threads.begin(), SIGTRAP);
  while (!stalled) std::this_thread::yield();
  EXPECT_THAT(RunJobs(pool, 6), testing::ElementsAre(gettid()));
  stalled = false;
  hone_pool_destroy(pool);
}

TEST(PoolTest, ItsThreadsLeaveSignalsToTheProgram) {
  if (HasOneCpu()) GTEST_SKIP() << "this process has one CPU";
  const auto blocks = [](pid_t thread, int signal) {
    const std::string status = Must(ReadFile(absl::StrCat("/proc/self/task/", thread, "/status")));
    const uint64_t mask = std::stoull(status.substr(status.find("SigBlk:") + std::strlen("SigBlk:")), nullptr, 16);
    return (mask >> (signal - 1)) % 2 == 1;
  };
  Pool* pool = hone_pool_create(2);
  std::set<pid_t> threads = RunJobs(pool, 2, /*first_awaits_second=*/true);
  threads.erase(gettid());
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD, SIGALRM, SIGUSR1, SIGRTMAX}) {
    EXPECT_TRUE(blocks(*threads.begin(), signal)) << signal;
    EXPECT_FALSE(blocks(gettid(), signal)) << signal;
  }
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) EXPECT_FALSE(blocks(*threads.begin(), fault)) << fault;
  hone_pool_destroy(pool);
}

TEST(PoolTest, WorksAndIsDestroyedInAForkedChild) {
  Pool* pool = hone_pool_create(2);
  RunJobs(pool, 2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool did_all = RunJobs(pool, 5) == std::set{gettid()} && !HasFailure();
    hone_pool_destroy(pool);
    _exit(did_all ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  hone_pool_destroy(pool);
}

TEST(PoolTest, KeepsToTheCpuMask) {
  const cpu_set_t before = AllowedCpus();
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  Pool* pool = hone_pool_create(8);
  EXPECT_THAT(RunJobs(pool, 8), testing::ElementsAre(gettid()));
  hone_pool_destroy(pool);
  sched_setaffinity(0, sizeof before, &before);
}

}  // namespace
}  // namespace hone::runtime
