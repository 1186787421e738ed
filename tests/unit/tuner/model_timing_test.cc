#include "tuner/models/model_timing.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "tests/support/folder.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using testing::HasSubstr;

constexpr const char* kKey = "dense/8x64/o64/u8-u8";

class ModelTimingTest : public testing::Test {
 protected:
  ModelTimingTest() {
    sound_.set_default_us(2);
    sound_.set_tuned_us(1);
    sound_.set_spread(0.02);
  }

  ModelTiming Timing(ModelTiming::Options options) const {
    return {slot_, {kKey}, ScheduleBook({record_}), {"first node"}, std::move(options)};
  }

  ModelSlot slot_ = {"hash", "inputs", "haswell", 1, "haswell"};
  BestRecord record_ = {{kKey, "haswell", 1},
                        "haswell",
                        Must(ParseSchedule("vector_bits=128,tile_pixels=1,tile_vectors=1,unroll=1,algorithm=1")),
                        1,
                        2};
  v1::ModelResult sound_;
};

TEST_F(ModelTimingTest, AWorkersAnswerIsChecked) {
  sound_.add_losers()->set_relative(1.5);
  sound_.add_layers()->add_origins(0);
  const ModelTiming::Outcome outcome = Must(Timing({}).Finish(sound_));
  EXPECT_EQ(outcome.demotions.at(0).slot, record_.slot);
  EXPECT_EQ(outcome.time.layers.at(0).name, "first node");

  std::vector<v1::ModelResult> damaged(4, sound_);
  damaged[0].mutable_losers(0)->set_choice(1);
  damaged[1].mutable_losers(0)->set_relative(-1);
  *damaged[2].add_losers() = sound_.losers(0);
  damaged[3].mutable_layers(0)->add_origins(1);
  for (const v1::ModelResult& result : damaged)
    EXPECT_THAT(MessageOf(Timing({}).Finish(result)), HasSubstr("does not answer"));
  EXPECT_FALSE(Timing({.fixed = {record_.slot}}).Finish(sound_).ok());
}

TEST_F(ModelTimingTest, AStoredTimeServesUnlessItIsBriefOrOfOtherSchedules) {
  const TemporaryFolder folder;
  Log log = Must(Log::Open(folder / "log.db", LogAccess::kCreate));
  ASSERT_OK(log.AddModel(slot_.sha256, slot_.inputs, "name", slot_.target, {}));
  ASSERT_OK(log.AddModelTime({}, "19", Must(Timing({.brief = true}).Finish(sound_)).time, {}));
  EXPECT_TRUE(Must(Timing({.brief = true}).FindStored(log)));
  EXPECT_FALSE(Must(Timing({}).FindStored(log)));

  ASSERT_OK(log.AddModelTime({}, "19", Must(Timing({}).Finish(sound_)).time, {}));
  EXPECT_TRUE(Must(Timing({.brief = true}).FindStored(log)));
  EXPECT_TRUE(Must(Timing({}).FindStored(log)));
  record_.between.set_fuse(kNeverFuse);
  EXPECT_FALSE(Must(Timing({}).FindStored(log)));
}

}  // namespace
}  // namespace hone
