#include "src/runtime/pool.h"

#include <sched.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "src/base/files.h"
#include "tests/support/status_matchers.h"

namespace hone::runtime {
namespace {

// Gives the threads that did the jobs, each of which must be done once.
std::set<pid_t> RunJobs(Pool* pool, int count) {
  std::vector<std::vector<pid_t>> done_by(count);
  const Job job = [](void* argument, int index) {
    (*static_cast<decltype(done_by)*>(argument))[index].push_back(gettid());
  };
  hone_pool_parallel_for(pool, job, &done_by, count);
  std::set<pid_t> threads;
  for (const std::vector<pid_t>& runs : done_by) {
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

TEST(PoolTest, IdleThreadsSleepAndWakeAgain) {
  if (const cpu_set_t allowed = AllowedCpus(); CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "this process has one CPU";
  Pool* pool = hone_pool_create(2);
  for (int round = 0; round < 20; ++round) {
    std::set<pid_t> threads = RunJobs(pool, 2 + round);
    ASSERT_EQ(threads.size(), 2);
    threads.erase(gettid());
    // A thread that never slept would hang the test.
    while (!absl::StrContains(Must(ReadFile(absl::StrCat("/proc/self/task/", *threads.begin(), "/stat"))), ") S "))
      std::this_thread::yield();
  }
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
