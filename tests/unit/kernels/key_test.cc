#include "src/kernels/task/task.h"
#include "tests/support/random.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

// Logs and lock files hold keys, so these spellings must never change.
TEST(KeyTest, IsStable) {
  const char* key = "conv2d/2x30x20x8/o12/k3x5/s2x1/d1x2/p0.1.2.3/g4/s8-u8/wzp/add-s8/from-nchw/to-nchw";
  const Task task = Must(ParseKey(key));
  EXPECT_EQ(task.ShortDebugString(),
            "batch: 2 height { size: 30 kernel: 3 stride: 2 dilation: 1 pad_after: 1 } "
            "width { size: 20 kernel: 5 stride: 1 dilation: 2 pad_before: 2 pad_after: 3 } input_channels: 8 "
            "output_channels: 12 "
            "groups: 4 input_layout: NCHW output_layout: NCHW input_type: S8 output_type: U8 weight_zero_point: true "
            "residual_type: S8");
  EXPECT_EQ(Key(task), key);
  EXPECT_EQ(Macs(task), 2 * 15 * 17 * 12 * 15 * 2);
  EXPECT_EQ(Macs(Must(ParseKey("dense/3x10/o7/u8-s32"))), 210);
  EXPECT_EQ(Macs(Must(ParseKey("depthwise/1x5x5x4/o8/k3x3/f32-f32"))), 9 * 8 * 9);
}

TEST(KeyTest, HoldsTheWholeTask) {
  Random random(1);
  for (int i = 0; i < 500; ++i) {
    const Task task = random.AnyTask(random.Pick({Task::CONV2D, Task::DEPTHWISE, Task::DENSE}), random.OneIn(5));
    EXPECT_EQ(Must(ParseKey(Key(task))).ShortDebugString(), task.ShortDebugString());
    EXPECT_EQ(Key(TaskOf(BlankLayer(task))), Key(task));
  }
}

TEST(KeyTest, RefusesWhatIsNoValidTask) {
  for (const char* key : {"", "conv2d", "pool/1x1x1x1/o1/k1x1/u8-u8", "dense/1x4/o0/u8-u8", "dense/1x4/o4/u8-f32",
                          "dense/1x4/o4/u8-u8/extra", "conv2d/1x2x2x4/o4/k3x3/u8-u8",
                          "conv2d/1x8x8x4/o4/k1x1/s0x1/u8-u8", "conv2d/1x8x8x4/o4/k1x1/g0/u8-u8",
                          "conv2d/1x4194304x4194304x4194304/o4/k1x1/u8-u8", "dense/1x4/o4/u8-s32/add-u8"}) {
    EXPECT_FALSE(ParseKey(key).ok()) << key;
  }
}

}  // namespace
}  // namespace hone
