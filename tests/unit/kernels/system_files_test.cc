// What hone reads under /proc and /sys, from made-up copies of those.
#include <sched.h>

#include <thread>

#include "src/base/files.h"
#include "src/base/process.h"
#include "src/kernels/cpu/core_kinds.h"
#include "src/runtime/linux/cpu_quota.h"
#include "tests/support/folder.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using testing::ElementsAre;

class SystemFilesTest : public testing::Test {
 protected:
  void Put(const std::string& path, const std::string& line) { ASSERT_OK(WriteFile(root_ / path, line + "\n")); }
  int Quota() const { return runtime::hone_cpu_quota((root_ / "").c_str()); }

  TemporaryFolder root_;
};

TEST_F(SystemFilesTest, TheLowestLimitsAboveAGroupOfVersion2Count) {
  EXPECT_EQ(Quota(), 0);
  Put("proc/self/cgroup", "0::/pods/a:b/app");
  Put("sys/fs/cgroup/pods/a:b/app/cpu.max", "max 100000");
  Put("sys/fs/cgroup/pods/a:b/app/memory.max", "max");
  EXPECT_EQ(Quota(), 0);
  EXPECT_EQ(ContainersMemory(root_ / ""), std::nullopt);
  Put("sys/fs/cgroup/pods/cpu.max", "800000 100000");
  Put("sys/fs/cgroup/pods/a:b/cpu.max", "250000 100000");
  Put("sys/fs/cgroup/pods/memory.max", "1000");
  EXPECT_EQ(Quota(), 3);
  EXPECT_EQ(ContainersMemory(root_ / ""), 1000);
}

TEST_F(SystemFilesTest, TheQuotaIsFoundInALongListOfLongPaths) {
  std::string group;
  for (int level = 0; level < 12; ++level) group += "/" + std::string(200, 'p');
  std::string list;
  for (int number = 12; number > 0; --number) absl::StrAppend(&list, number, ":other:", group, "\n");
  Put("proc/self/cgroup", list + "0::" + group);
  Put("sys/fs/cgroup" + group + "/cpu.max", "200000 100000");
  EXPECT_EQ(Quota(), 2);
}

TEST_F(SystemFilesTest, AContainerOfVersion1SeesItsGroupAsTheTopOne) {
  Put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/1f\n3:cpuacct,cpu:/docker/1f\n0::/");
  Put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  Put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Quota(), 0);
  EXPECT_EQ(ContainersMemory(root_ / ""), std::nullopt);
  Put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  Put("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096");
  EXPECT_EQ(Quota(), 1);
  EXPECT_EQ(ContainersMemory(root_ / ""), 4096);
}

TEST_F(SystemFilesTest, EfficiencyCoresAreListedOrHaveALowCapacity) {
  Put("system/cpu/online", "0-3");
  EXPECT_THAT(EfficiencyCpus(root_ / ""), ElementsAre());
  for (const auto& [cpu, capacity] : std::map<int, int>{{0, 410}, {1, 990}, {2, 1024}, {3, 1024}})
    Put(absl::StrCat("system/cpu/cpu", cpu, "/cpu_capacity"), absl::StrCat(capacity));
  EXPECT_THAT(EfficiencyCpus(root_ / ""), ElementsAre(0));
  Put("cpu_atom/cpus", "12-13,15");
  EXPECT_THAT(EfficiencyCpus(root_ / ""), ElementsAre(0, 12, 13, 15));
}

TEST_F(SystemFilesTest, TheThreadsOfOneCoreCountOnce) {
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    Put(absl::StrCat("system/cpu/cpu", cpu, "/topology/thread_siblings_list"), absl::StrCat("0,", cpu));
  EXPECT_EQ(UsableCores(root_ / ""), 1);
}

TEST(CoreKindsTest, AThreadLeavesEfficiencyCoresUnlessTooFewOthersAreLeft) {
  cpu_set_t before;
  sched_getaffinity(0, sizeof before, &before);
  if (CPU_COUNT(&before) < 2) GTEST_SKIP() << "this process has one CPU";
  std::jthread([&] {
    const int slow = sched_getcpu();
    EXPECT_THAT(std::string(KeepOffCpus({slow}, CPU_COUNT(&before)).message()), testing::HasSubstr("efficiency cores"));
    ASSERT_OK(KeepOffCpus({slow}, 1));
    cpu_set_t after;
    sched_getaffinity(0, sizeof after, &after);
    EXPECT_FALSE(CPU_ISSET(slow, &after));
    EXPECT_EQ(CPU_COUNT(&after), CPU_COUNT(&before) - 1);
  }).join();
}

}  // namespace
}  // namespace hone
