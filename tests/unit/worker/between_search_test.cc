#include "worker/model_trial/between_search.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"
#include "src/kernels/task/extract.h"
#include "src/model/import/import.h"
#include "src/model/passes/passes.h"
#include "tests/support/status_matchers.h"
#include "worker/model_trial/model_trial.h"

namespace hone {
namespace {

using testing::HasSubstr;

// One task's record claims a gain for a schedule that is several times slower than the default, so that no noise can
// hide it.
class BetweenSearchTest : public testing::Test {
 protected:
  BetweenSearchTest() {
    const std::vector<TaskUses> tasks = Must(ExtractTasks(model_));
    task_ = std::ranges::max(tasks, {}, [](const TaskUses& uses) {
              return uses.task.op() == Task::CONV2D ? Macs(uses.task) : 0;
            }).task;
    const Schedule slow = Must(ParseSchedule("vector_bits=128,tile_pixels=1,tile_vectors=1,unroll=1"));
    record_ = {
        {Key(task_), target_.name, 1}, target_.name, Space(task_, *target_.isa).Normalize(slow).value_or(slow), 1, 2};
    options_.runners_up[Key(task_)] = {};
  }

  absl::StatusOr<BetweenOutcome> Search() const {
    return SearchBetweenLayers(model_, ScheduleBook({record_}), options_);
  }

  Target target_ = NativeTarget();
  SizedModel model_ = Must(OptimizeModel(Must(ImportModelFile(HONE_EXAMPLE_MODEL, {})).sized, target_.activations()));
  Task task_;
  BestRecord record_;
  BetweenOptions options_ = {.variant = {target_, 1},
                             .budget = absl::Minutes(5),
                             .check = [](const Task&, const ValueClass&, const Schedule&) { return absl::OkStatus(); }};
};

TEST_F(BetweenSearchTest, TakesBackAScheduleThatLosesInTheModel) {
  const BetweenOutcome outcome = Must(Search());
  EXPECT_TRUE(outcome.tried_all);
  EXPECT_THAT(outcome.weighed, testing::ElementsAre(Key(task_)));
  outcome.verdicts.ApplyTo(record_);
  EXPECT_EQ(ToString(record_.schedule), ToString(Must(DefaultSchedule(task_, *target_.isa, 1))));
}

TEST_F(BetweenSearchTest, TakesNoScheduleThatFailsItsCheck) {
  options_.check = [](const Task&, const ValueClass&, const Schedule&) { return absl::DataLossError("wrong bytes"); };
  EXPECT_THAT(MessageOf(Search()), HasSubstr("wrong bytes"));
}

TEST_F(BetweenSearchTest, LeavesATaskThatItMayNotChange) {
  options_.runners_up.clear();
  const BetweenOutcome outcome = Must(Search());
  EXPECT_TRUE(outcome.verdicts.demotions.empty() && outcome.verdicts.revisions.empty() && outcome.weighed.empty());
}

TEST_F(BetweenSearchTest, SaysSoWhenItHadNoTime) {
  options_.budget = absl::ZeroDuration();
  EXPECT_FALSE(Must(Search()).tried_all);
}

TEST_F(BetweenSearchTest, AWorkersRevisionsAreChecked) {
  const ModelSlot slot = {"hash", "inputs", target_.name, 1, target_.name};
  const ModelTiming timing(slot, {Key(task_)}, ScheduleBook({record_}), {}, {});
  v1::ModelResult sound;
  sound.set_default_us(2);
  sound.set_tuned_us(1);
  *sound.add_revisions()->mutable_schedule() = record_.schedule;
  sound.mutable_revisions(0)->mutable_between()->set_fuse(kAlwaysFuse);
  EXPECT_EQ(ToString(Must(timing.Finish(sound)).verdicts.revisions.at(0).between), "fuse=2");

  std::vector<v1::ModelResult> damaged(4, sound);
  damaged[0].mutable_revisions(0)->set_choice(1);
  damaged[1].mutable_revisions(0)->mutable_between()->set_fuse(3);
  damaged[2].mutable_revisions(0)->mutable_schedule()->set_vector_bits(7);
  *damaged[3].add_revisions() = sound.revisions(0);
  for (const v1::ModelResult& result : damaged)
    EXPECT_THAT(MessageOf(timing.Finish(result)), HasSubstr("does not answer"));

  const ModelTiming locked(slot, {Key(task_)}, ScheduleBook({record_}), {}, {.fixed = {record_.slot}});
  EXPECT_FALSE(locked.Finish(sound).ok());
}

}  // namespace
}  // namespace hone
