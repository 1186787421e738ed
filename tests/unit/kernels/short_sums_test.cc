// Short sums take other paths on other values, so these tests set the values that lead to each, and to its bounds.
#include "src/kernels/families/short_sums/exactness.h"
#include "src/kernels/families/space.h"
#include "src/kernels/task/outliers.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

constexpr uint32_t kShortSums = 8;

class ShortSumsTest : public EachCpuKernelTest {
 protected:
  Schedule UsualSchedule(uint32_t run_length) const {
    return Must(ParseSchedule(absl::StrCat("vector_bits=", target_.isa->vector_bits,
                                           ",tile_pixels=4,tile_vectors=2,algorithm=8,run_length=", run_length)));
  }

  // The sums come out as they are, so no error is rounded away.
  static SampleLayer DenseLayer(int64_t rows, int64_t depth, int64_t channels) {
    SampleLayer sample = {
        BlankLayer(Must(ParseKey(absl::StrCat("dense/", rows, "x", depth, "/o", channels, "/u8-s32"))))};
    sample.inputs = {Array(sample.layer.input_types[0]), sample.layer.weights, sample.layer.bias};
    return sample;
  }

  static void Fill(Array& array, const std::function<int64_t(int64_t row, int64_t k)>& value) {
    const int64_t depth = array.shape().back();
    for (int64_t i = 0; i < array.size(); ++i) array.SetInt(i, value(i / depth, i % depth));
  }
};
INSTANTIATE_TEST_SUITE_P(Cpus, ShortSumsTest, testing::Values("haswell", "skylake-avx512", "generic-aarch64"),
                         CpuTestName);

// Inputs and weights are parallel here, which makes the Cauchy-Schwarz bound tight. Each tile of pixels has its own
// distance from the centre and each tile of channels its own weight, so the sums of runs of every length pass 2^15 from
// both sides, with both signs.
TEST_P(ShortSumsTest, RunsAreExactOnBothSidesOfTheirBound) {
  const IntList weights = {127, -128, 65, 64, -63, 33, 32, -31, 17, 16, 8, -8, 5, 4};
  const IntList distances = {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 62, 63};
  const int64_t tile_channels = target_.isa->vector_bits / 16;
  for (const uint32_t run_length : {16, 64, 256}) {
    SampleLayer sample = DenseLayer(4 * std::ssize(distances), 512, tile_channels * std::ssize(weights));
    const auto sign = [](int64_t k) { return k / 4 % 2 == 0 ? 1 : -1; };
    Fill(sample.inputs[0], [&](int64_t row, int64_t k) { return 128 + sign(k) * distances[row / 4]; });
    Fill(sample.inputs[1], [&](int64_t channel, int64_t k) {
      return std::min<int64_t>(sign(k) * weights[channel / tile_channels], 127);
    });
    ASSERT_OK(CheckKernel(sample, UsualSchedule(run_length))) << run_length;
  }
}

TEST(ShortSumsBoundTest, TheMostEnergyIsTheLastThatFits) {
  for (const int64_t unit : {1, 2}) {
    for (int64_t squares = 20'000; squares < 128 * 128 * 128; squares += 997) {
      const int64_t most = short_sums::MostEnergy(squares, unit);
      EXPECT_LE(most * unit * unit * squares, int64_t{INT16_MAX} * INT16_MAX);
      EXPECT_GT((most + 1) * unit * unit * squares, int64_t{INT16_MAX} * INT16_MAX);
    }
  }
  EXPECT_LT(short_sums::MostEnergy(0, 1), short_sums::kSaturatedEnergy);
}

// Up to 64, a weight meets whole bytes, and from 65 on it must not.
TEST_P(ShortSumsTest, AllExtremeInputsMeetTheLargestWeightsOfEachWidth) {
  for (const auto& [lowest, highest] : {std::pair(-8, 7), {-9, 8}, {-64, 64}, {-65, 65}, {-128, 127}}) {
    SampleLayer sample = DenseLayer(16, 1100, 24);
    Fill(sample.inputs[1], [&, low = lowest, high = highest](int64_t channel, int64_t k) {
      return (channel % 3 == 2 ? k / 2 : channel) % 2 == 0 ? low : high;
    });
    const ValueClass values = ValuesOf(sample.layer);
    EXPECT_EQ(values.has_small_weights(), highest <= 64);
    // The sample's mean, and so the split, follows the most rows.
    for (const int64_t most : {0, 128, 255}) {
      Fill(sample.inputs[0], [&](int64_t row, int64_t k) -> int64_t {
        if (row < 4) return row == 0 ? 0 : row == 1 ? 255 : 255 * (k / (row - 1) % 2);
        // High parts in 3 steps of 4, and so not widened, and more of them than fit in one run.
        if (row < 8) return k / 4 % 4 == 0 || k > 1080 ? most : row % 2 * 255;
        return most;
      });
      ASSERT_OK(CheckKernel(sample, UsualSchedule(128))) << highest << " " << most;
    }
  }
}

TEST_P(ShortSumsTest, EachShareOfOutliersIsExact) {
  for (int round = 0; round < Rounds(is_native() ? 90 : 27); ++round) {
    const uint64_t seed = SeedFor(round);
    Random random(seed);
    const auto [task, schedule] = RandomTaskOf(kShortSums, *target_.isa, random).value();
    SampleLayer sample = MakeSampleLayer(task, seed);
    VaryValues(sample.layer, random);
    const ValueClass values = ValuesOf(sample.layer);
    sample = MakeLifelike(sample, values, seed);

    // In thousandths.
    const int64_t share = std::array{0, 1, 5, 20, 60, 150, 400, 800, 1000}[round % 9];
    const int64_t centre = random.Pick({0, 3, 40, 64, 128, 200, 255});
    const int64_t reach = random.Pick({2, 12, 40});
    Array& input = sample.inputs[0];
    for (int64_t i = 0; i < input.size(); ++i) {
      const int64_t near = std::clamp<int64_t>(centre + random.Int(-reach, reach), 0, 255);
      const int64_t far = (centre + 128 + random.Int(-20, 20)) % 256;
      input.SetInt(i, Lowest(input.dtype()) + (random.Int(0, 999) < share ? far : near));
    }
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", Key(task), " ", ToString(schedule)));
    ASSERT_OK(CheckKernel(sample, schedule, 1 + round % 3));
  }
}

TEST(OutliersTest, MadeUpInputsFallInTheClassThatTheyStandFor) {
  const Task task = Must(ParseKey("conv2d/1x20x20x256/o16/k3x3/p1.1.1.1/u8-u8"));
  for (const char* zero_point : {"no-overflow", "no-overflow,input-at-lowest"}) {
    for (const char* word : {"rare-outliers", "few-outliers", "some-outliers", "many-outliers", "noise"}) {
      const ValueClass values = Must(ParseValueClass(absl::StrCat(zero_point, ",", word)));
      const SampleLayer sample = MakeLifelike(Must(MakeSampleLayer(task, values, 1)), values, 1);
      EXPECT_EQ(ClassifyOutliers(ShareOfOutliers(sample.inputs[0])), values.outliers)
          << zero_point << " " << word << " " << ShareOfOutliers(sample.inputs[0]);
    }
  }
}

TEST(OutliersTest, LifelikeValuesSuitTheCodeOfEveryClass) {
  for (int seed = 0; seed < Rounds(200); ++seed) {
    Random random(seed);
    Task task = random.AnyTask(random.Pick({Task::CONV2D, Task::DENSE}), /*is_float=*/false);
    if (task.op() == Task::DENSE && random.OneIn(2)) task.set_input_channels(random.Int(500, 3000));
    Layer layer = MakeSampleLayer(task, seed).layer;
    VaryValues(layer, random);
    const ValueClass values = ValuesOf(layer);
    const SampleLayer lifelike = MakeLifelike(Must(MakeSampleLayer(task, values, 1)), values, 1);
    EXPECT_TRUE(Covers(values, ValuesOf(lifelike.layer))) << Key(task) << " " << ToString(values);
  }
}

}  // namespace
}  // namespace hone
