#include "src/kernels/families/space.h"
#include "src/kernels/families/defaults.h"

#include "src/kernels/cpu/cpus.h"
#include "tests/support/random.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using testing::HasSubstr;

TEST(SpaceTest, ProposesOnlyLegalSchedulesInNormalForm) {
  Random random(2);
  for (int round = 0; round < Rounds(40); ++round) {
    const Task task = random.AnyTask(random.Pick({Task::CONV2D, Task::DEPTHWISE, Task::DENSE}), random.OneIn(5));
    for (const Isa& isa : AllIsas()) {
      const Space space(task, isa);
      const Schedule usual = Must(DefaultSchedule(task, isa, 1 + round % 4));
      std::vector<Schedule> schedules;
      for (const Schedule& of_algorithm : Must(DefaultSchedules(task, isa, 1 + round % 4)))
        std::ranges::copy(space.Neighbours(of_algorithm), std::back_inserter(schedules));
      schedules.insert(schedules.end(), {usual, space.Random(random.engine()).value_or(usual),
                                         space.Mutate(usual, random.engine()).value_or(usual)});
      for (const Schedule& schedule : schedules) {
        ASSERT_EQ(ToString(Must(MakePlan(task, isa, schedule))->schedule), ToString(schedule))
            << Key(task) << " " << isa.name;
        ASSERT_EQ(ToString(Must(ParseSchedule(ToString(schedule)))), ToString(schedule));
      }
    }
  }
}

// A later hone may have another default for the size that the weights are packed for.
TEST(SpaceTest, KeepsToTheSharedLayoutButAStoredScheduleNeedNot) {
  const Task task = Must(ParseKey("dense/128x384/o384/u8-u8/as32"));
  const Isa& isa = *Must(TargetNamed("haswell")).isa;
  const Schedule stored = Must(ParseSchedule("vector_bits=256,tile_pixels=6,tile_vectors=2,unroll=2,algorithm=1"));
  ASSERT_NE(Must(DefaultSchedule(task, isa, 1)).algorithm(), stored.algorithm());
  EXPECT_FALSE(Space(task, isa).Normalize(stored).has_value());
  ASSERT_OK(MakePlan(task, isa, stored).status());
}

TEST(ScheduleTest, KnowsItsKnobs) { EXPECT_EQ(Schedule::descriptor()->field_count(), kKnobs); }

TEST(PlanTest, RefusesWhatTheIsaCannotDo) {
  const Task task = Must(ParseKey("conv2d/1x14x14x64/o64/k1x1/u8-u8"));
  const auto refusal = [&](const std::string& knobs) {
    return MessageOf(MakePlan(task, *Must(TargetNamed("haswell")).isa, Must(ParseSchedule(knobs + ",algorithm=1"))));
  };
  EXPECT_THAT(refusal("vector_bits=512,tile_pixels=2,tile_vectors=2"), HasSubstr("no 512-bit"));
  EXPECT_THAT(refusal("vector_bits=256,tile_pixels=6,tile_vectors=4"), HasSubstr("registers"));
  EXPECT_THAT(refusal("vector_bits=256,tile_vectors=4"), HasSubstr("empty"));
  EXPECT_EQ(refusal("vector_bits=256,tile_pixels=2,tile_vectors=2,unroll=4294967295,block_rows=4294967295"), "");
}

TEST(CpuNameTest, TakesTheSpellingsThatUsersHave) {
  for (const char* name :
       {"cascadelake", " CascadeLake ", "llvm -mcpu=cascadelake", "llvm -mtriple=x86_64-linux-gnu -mcpu=cascadelake"}) {
    EXPECT_EQ(Must(ResolveCpu(name)).name, "cascadelake");
  }
  EXPECT_EQ(Must(ResolveCpu("llvm -mcpu=core-avx2")).name, "haswell");
  const std::map<std::string, std::string> isas = {{"nehalem", "sse2"},
                                                   {"haswell", "avx2"},
                                                   {"znver2", "avx2"},
                                                   {"znver3", "avx2"},
                                                   {"skylake-avx512", "avx512bw"},
                                                   {"alderlake", "avx-vnni"},
                                                   {"sierraforest", "avx-vnni"},
                                                   {"cascadelake", "avx512-vnni"},
                                                   {"sapphirerapids", "amx"},
                                                   {"graniterapids", "amx"},
                                                   {"znver4", "avx512-vnni"},
                                                   {"cortex-a53", "neon"},
                                                   {"cortex-a72", "neon"},
                                                   {"cortex-a76", "dotprod"},
                                                   {"neoverse-v1", "i8mm"},
                                                   {"apple-m1", "dotprod"}};
  for (const auto& [cpu, isa] : isas) EXPECT_EQ(Must(ResolveCpu(cpu)).isa->name, isa) << cpu;
  EXPECT_EQ(Must(ResolveCpus("haswell,znver4,haswell")).size(), 2);
  EXPECT_THAT(MessageOf(ResolveCpu("cascadlake")), HasSubstr("Did you mean 'cascadelake'"));
  EXPECT_TRUE(HostRuns(NativeTarget()));
  EXPECT_TRUE(HostRuns(Must(ResolveCpu("generic"))));
}

}  // namespace
}  // namespace hone
