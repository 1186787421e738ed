#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"
#include "src/kernels/families/winograd/exactness.h"
#include "src/kernels/families/winograd/plan.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone::winograd {
namespace {

using testing::HasSubstr;

struct OnNumbers {
  static int64_t Add(int64_t a, int64_t b) { return a + b; }
  static int64_t Sub(int64_t a, int64_t b) { return a - b; }
  static int64_t Scale(int64_t a, int64_t factor) { return a * factor; }
};

void ExpectConvolves(const Form& form, int64_t stride, Random& random) {
  IntList x(form.inputs.inputs());
  IntList w(form.weights.inputs());
  std::ranges::generate(x, [&] { return random.Int(-1000, 1000); });
  std::ranges::generate(w, [&] { return random.Int(-1000, 1000); });
  IntList products = form.inputs.Apply(OnNumbers(), x);
  std::ranges::transform(products, form.weights.Apply(OnNumbers(), w), products.begin(), std::multiplies());
  const IntList y = form.outputs.Apply(OnNumbers(), products);
  for (int64_t i = 0; i < form.patch_size(); ++i)
    EXPECT_EQ(y[i], form.divisors[i] * std::inner_product(w.begin(), w.end(), x.begin() + i * stride, int64_t{0}));
}

TEST(WinogradFormTest, EveryFormIsAConvolution) {
  Random random(1);
  for (int64_t taps = 1; taps <= kMaxTaps; ++taps) {
    for (int64_t stride = 1; stride <= kMaxStride; ++stride) {
      for (const int64_t size : {1, 2, 4}) {
        SCOPED_TRACE(absl::StrCat(taps, " taps, stride ", stride, ", patches of ", size));
        ExpectConvolves(FormFor(taps, stride, size, FactorsIn::kWeights), stride, random);
        ExpectConvolves(FormFor(taps, stride, size, FactorsIn::kOutputs), stride, random);
      }
    }
  }
}

TEST(WinogradFormTest, TheBoundOnASumIsTight) {
  const Division division = DivisionBy(576);
  const auto recovered = [&](int64_t sum) {
    return static_cast<int32_t>(static_cast<uint32_t>(576 * sum) * static_cast<uint32_t>(division.inverse)) >>
           division.shift;
  };
  constexpr int64_t kOneChannel = int64_t{9} * 128 * 128;
  EXPECT_EQ(recovered(227 * kOneChannel), 227 * kOneChannel);
  EXPECT_NE(recovered(228 * kOneChannel), 228 * kOneChannel);

  const Form& form = FormFor(3, 1, 4, FactorsIn::kWeights);
  EXPECT_EQ(ExactDepth(Must(ParseKey("conv2d/1x8x8x8/o8/k3x3/u8-u8")), form, form), 227);
  EXPECT_EQ(ExactDepth(Must(ParseKey("conv2d/1x8x8x8/o8/k3x3/u8-u8/wzp")), form, form), 114);
}

TEST(WinogradPlanTest, RefusesWhatHasNoForm) {
  const auto refusal = [](const char* key, const char* knobs) {
    const Schedule schedule = Must(ParseSchedule(absl::StrCat("vector_bits=256,tile_pixels=2,tile_vectors=2,", knobs)));
    return MessageOf(MakePlan(Must(ParseKey(key)), *Must(TargetNamed("haswell")).isa, schedule));
  };
  for (const char* key :
       {"conv2d/1x9x9x8/o8/k1x1/u8-u8", "conv2d/1x9x9x8/o8/k3x3/d2x2/u8-u8", "conv2d/1x9x9x8/o8/k3x3/g2/u8-u8",
        "conv2d/1x9x9x8/o8/k3x3/f32-f32", "conv2d/1x3x3x8/o8/k3x3/u8-u8", "depthwise/1x9x9x8/o8/k3x3/u8-u8"})
    EXPECT_THAT(refusal(key, "algorithm=4,patch_size=4"), HasSubstr("does not apply")) << key;
  EXPECT_THAT(refusal("conv2d/1x9x9x8/o8/k3x3/u8-u8", "algorithm=4,patch_size=3"), HasSubstr("patch_size"));
  EXPECT_THAT(refusal("conv2d/1x9x9x8/o8/k3x3/u8-u8", "algorithm=99"), HasSubstr("newer hone"));
}

TEST(WinogradDefaultTest, IsTakenWhereItSavesTime) {
  const auto algorithm = [](const char* cpu, const char* shape) {
    const Task task = Must(ParseKey(absl::StrCat("conv2d/", shape, "/k3x3/p1.1.1.1/u8-u8")));
    return DefaultOfEachAlgorithm(task, *Must(TargetNamed(cpu)).isa, 1).front()->algorithm();
  };
  EXPECT_EQ(algorithm("haswell", "1x56x56x64/o64"), "winograd-4");
  EXPECT_EQ(algorithm("haswell", "1x7x7x512/o512"), "winograd-4-compact");
  EXPECT_EQ(algorithm("cascadelake", "1x28x28x128/o128"), "winograd-4");
  EXPECT_EQ(algorithm("cascadelake", "1x7x7x512/o512"), "gemm");
  EXPECT_EQ(algorithm("neoverse-v1", "1x56x56x64/o64"), "gemm");
}

using WinogradKernelTest = EachCpuKernelTest;
INSTANTIATE_TEST_SUITE_P(Cpus, WinogradKernelTest, kCpuOfEachIsa, CpuTestName);

// Every pairing of the ends of both ranges. Output channels 0 and 1 have all weights at one end, for the largest sums,
// and the others have each tap at either end, for the largest transformed weights. Images do the same for the inputs.
SampleLayer ExtremeLayer(const Task& task, Random& random) {
  SampleLayer sample = {BlankLayer(task)};
  Array& weights = sample.layer.weights;
  Array input(sample.layer.input_types[0]);
  for (Array* array : {&weights, &input}) {
    const int64_t depth = task.input_channels();
    for (int64_t pixel = 0; pixel < array->size() / depth; ++pixel) {
      const int64_t outermost = pixel * depth / Product(array->shape(), 1);
      const bool low = outermost < 2 ? outermost == 0 : random.OneIn(2);
      for (int64_t c = 0; c < depth; ++c)
        array->SetInt(pixel * depth + c, low ? Lowest(array->dtype()) : Highest(array->dtype()));
    }
  }
  if (task.weight_zero_point()) {
    for (int64_t o = 0; o < task.output_channels(); ++o)
      sample.layer.conv.integer->weight_zero_points[o] = o % 2 == 0 ? 255 : 0;
  }
  sample.inputs = {input, weights, sample.layer.bias};
  return sample;
}

TEST_P(WinogradKernelTest, ExtremesAreExactOnBothSidesOfEachBound) {
  Random random(3);
  const int64_t step = target_.isa->int16_multiply().depth;
  int64_t number = 0;
  for (const char* window : {"k3x3", "k3x3/s2x2", "k5x5", "k1x7"}) {
    for (const char* types : {"u8-s32", "s8-s32/wzp"}) {
      for (const uint32_t patch_size : {2, 4}) {
        const auto task_with = [&](int64_t depth) {
          return Must(ParseKey(absl::StrCat("conv2d/6x9x10x", depth, "/o9/", window, "/", types)));
        };
        const auto plan_for = [&](const Task& task) {
          const std::string knobs =
              absl::StrCat("algorithm=4,tile_pixels=2,tile_vectors=2,vector_bits=", target_.isa->vector_bits,
                           ",patch_size=", patch_size, ",compact_weights=", number / 3 % 2);
          return std::static_pointer_cast<const WinogradPlan>(
              Must(MakePlan(task, *target_.isa, Must(ParseSchedule(knobs)))));
        };
        const auto shallow = plan_for(task_with(2));
        const int64_t bound = ExactDepth(task_with(2), *shallow->down, *shallow->across) / step * step;
        if (bound > 4000) continue;  // Forms that lose only a bit have bounds beyond any real layer.
        for (const int64_t depth : {bound, bound + 1, 2 * bound}) {
          const Task task = task_with(depth);
          const auto plan = plan_for(task);
          SCOPED_TRACE(absl::StrCat(Key(task), " ", ToString(plan->schedule)));
          EXPECT_EQ(plan->sections(), depth == bound ? 1 : 2);
          ASSERT_OK(CheckKernel(ExtremeLayer(task, random), plan->schedule));
          number += depth == bound ? 2 : 1;
        }
      }
    }
  }
  EXPECT_GE(number, 40);
}

// The common case gets more than its share of the random tasks.
TEST_P(WinogradKernelTest, ThreeByThreeMatchesTheReference) {
  for (int round = 0; round < Rounds(is_native() ? 40 : 12); ++round) {
    const uint64_t seed = SeedFor(round);
    Random random(seed);
    Task task = random.AnyTask(Task::CONV2D, /*is_float=*/false);
    task.set_groups(1);
    task.set_input_channels(random.OneIn(4) ? random.Int(200, 500) : random.Int(1, 70));
    task.set_output_channels(random.Int(1, 70));
    for (Task::Axis* axis : {task.mutable_height(), task.mutable_width()}) {
      axis->set_size(random.Int(4, 17));
      axis->set_kernel(3);
      axis->set_stride(1);
      axis->set_dilation(1);
    }
    SampleLayer sample = MakeSampleLayer(task, seed);
    VaryValues(sample.layer, random);
    const Schedule schedule = RandomScheduleOf(4, task, *target_.isa, random).value_or(Schedule());
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", Key(task), " ", ToString(schedule)));
    ASSERT_OK(CheckKernel(sample, schedule, 1 + round % 3));
  }
}

}  // namespace
}  // namespace hone::winograd
