#include "worker/model_trial/comparison.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"
#include "src/model/import/import.h"
#include "src/model/passes/passes.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

// The book claims a gain for a schedule that is several times slower than the default, so that no noise can hide it.
class ComparisonTest : public testing::Test {
 protected:
  ComparisonTest() {
    const std::vector<TaskUses> tasks = ExtractTasks(Must(Optimize(graph_, target_.activations())));
    const Task task = std::ranges::max(tasks, {}, [](const TaskUses& uses) {
                        return uses.task.op() == Task::CONV2D ? Macs(uses.task) : 0;
                      }).task;
    const Schedule slow = Must(ParseSchedule("vector_bits=128,tile_pixels=1,tile_vectors=1,unroll=1,algorithm=1"));
    record_ = {{Key(task), target_.name, 1}, "here", Space(task, *target_.isa).Normalize(slow).value_or(slow), 1, 2};
  }

  Graph graph_ = Must(ImportModelFile(HONE_EXAMPLE_MODEL, {})).graph();
  Target target_ = NativeTarget();
  BestRecord record_;
};

TEST_F(ComparisonTest, DemotesAScheduleThatLosesInTheModel) {
  const ModelComparison comparison = Must(CompareWithDefault(graph_, ScheduleBook({record_}), {target_, 1, "here"}));
  ASSERT_EQ(comparison.demotions.size(), 1);
  EXPECT_EQ(comparison.demotions[0].slot, record_.slot);
  EXPECT_GT(comparison.demotions[0].relative, 1);
}

TEST_F(ComparisonTest, JudgesOnlyOnAQuietMachine) {
  ComparisonOptions options = {
      .target = target_, .cpu = "here", .is_quiet = [] { return false; }, .patience = absl::Milliseconds(50)};
  const ModelComparison never_quiet = Must(CompareWithDefault(graph_, ScheduleBook({record_}), options));
  EXPECT_TRUE(never_quiet.disturbed && never_quiet.demotions.empty());

  options.patience = absl::Minutes(1);
  options.is_quiet = [looks = 0]() mutable { return ++looks % 5 != 0; };
  const ModelComparison mostly_quiet = Must(CompareWithDefault(graph_, ScheduleBook({record_}), options));
  EXPECT_FALSE(mostly_quiet.disturbed);
  EXPECT_EQ(mostly_quiet.demotions.size(), 1);
}

TEST_F(ComparisonTest, LeavesTheSchedulesOfAnotherCpu) {
  const ModelComparison comparison =
      Must(CompareWithDefault(graph_, ScheduleBook({record_}), {target_, 1, "elsewhere"}));
  EXPECT_TRUE(comparison.demotions.empty());
  EXPECT_GT(comparison.tuned_us, 0);
}

}  // namespace
}  // namespace hone
