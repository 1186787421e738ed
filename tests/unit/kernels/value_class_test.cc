#include "src/kernels/task/value_class.h"

#include <set>

#include "src/model/reference/reference.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using testing::HasSubstr;

TEST(ValueClassTest, ATrialCanMakeUpValuesForEveryLayer) {
  std::set<ValueClass> seen;
  for (int seed = 0; seed < Rounds(400); ++seed) {
    Random random(seed);
    const Task task = random.AnyTask(random.Pick({Task::CONV2D, Task::DEPTHWISE, Task::DENSE}), random.OneIn(20));
    Layer layer = MakeSampleLayer(task, seed).layer;
    EXPECT_TRUE(Covers(UsualValues(task), ValuesOf(layer))) << Key(task);
    VaryValues(layer, random);
    const ValueClass values = ValuesOf(layer);
    SCOPED_TRACE(absl::StrCat(Key(task), " ", ToString(values)));
    EXPECT_TRUE(Must(ValuesOrUsual(task, ToString(values))) == values);
    EXPECT_TRUE(Covers(values, ValuesOf(Must(MakeSampleLayer(task, values, 1)).layer)));
    seen.insert(values);
  }
  EXPECT_GT(seen.size(), 60);
}

TEST(ValueClassTest, SmallSumsStillShowAWrongKernel) {
  const Task task = Must(ParseKey("dense/8x20000/o32/u8-u8"));
  const SampleLayer sample =
      Must(MakeSampleLayer(task, Must(ParseValueClass("no-clamp,output-at-0,no-overflow,small-sums")), 1));
  const IntList outputs = Must(Evaluate(sample.layer.conv, sample.inputs))[0].Ints();
  EXPECT_GT(std::set(outputs.begin(), outputs.end()).size(), 40);
}

TEST(ValueClassTest, RefusesWhatNoLayerHas) {
  const Task task = Must(ParseKey("dense/8x64/o32/s8-s8"));
  EXPECT_THAT(MessageOf(ValuesOrUsual(task, "no-clamp,tabel")), HasSubstr("'tabel'"));
  EXPECT_THAT(MessageOf(ValuesOrUsual(task, "two-terms")), HasSubstr("no layer"));
  EXPECT_THAT(MessageOf(MakeSampleLayer(task, Must(ParseValueClass("no-clamp,output-at-0,small-sums")), 1)),
              HasSubstr("contradict"));
}

}  // namespace
}  // namespace hone
