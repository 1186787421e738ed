#include "src/kernels/layers/task_kernel.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"

#include "src/model/reference/reference.h"

#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using ConvKernelTest = EachCpuKernelTest;
INSTANTIATE_TEST_SUITE_P(Cpus, ConvKernelTest, kCpuOfEachIsa, CpuTestName);

// Plans merge the schedules that would give the same code, so no trial is spent on one twice.
TEST(SpaceCodeTest, NeighboursDifferInCode) {
  for (const char* cpu : {"cascadelake", "haswell"}) {
    const Target target = Must(TargetNamed(cpu));
    for (const char* key : {"conv2d/1x7x7x64/o96/k1x1/u8-u8", "conv2d/1x9x9x8/o24/k3x3/p1.1.1.1/u8-u8",
                            "dense/1x128/o100/u8-u8", "depthwise/1x14x14x96/o96/k3x3/p1.1.1.1/u8-u8"}) {
      const Task task = Must(ParseKey(key));

      std::map<std::string, std::string> schedule_of_code;
      for (const Schedule& schedule :
           Space(task, *target.isa).Neighbours(Must(DefaultSchedule(task, *target.isa, 1)))) {
        const KernelCode code = MakeKernel(Must(MakeKernelSpec(task, *target.isa, schedule, UsualValues(task))));
        Module module(target.architecture());
        module.AddKernel("kernel", target, code);
        const auto [first, is_new] = schedule_of_code.emplace(Must(module.CompileToObject()), ToString(schedule));
        EXPECT_TRUE(is_new) << key << " " << cpu << ": " << first->second << " and " << ToString(schedule);
      }
    }
  }
}

TEST_P(ConvKernelTest, EachFamilyMatchesTheReference) {
  int families = 0;
  for (const auto& [number, family] : AllFamilies()) {
    for (int round = 0; round < Rounds(is_native() ? 60 : 20); ++round) {
      const uint64_t seed = SeedFor(round);
      Random random(seed);
      auto drawn = RandomTaskOf(number, *target_.isa, random);
      if (!drawn) break;
      if (round == 0) ++families;
      auto& [task, schedule] = *drawn;
      if (random.OneIn(6)) schedule = Must(DefaultSchedule(task, *target_.isa, 2));
      SampleLayer sample = MakeSampleLayer(task, seed);
      VaryValues(sample.layer, random);
      SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", Key(task), " ", ToString(schedule)));
      const PlanPtr plan = Must(MakePlan(task, *target_.isa, schedule));
      ASSERT_OK(
          CheckKernel(sample, schedule, 1 + round % 3, round % 2 == 0 ? Views() : RandomViews(task, *plan, random)));
    }
  }
  // Interleaving in registers takes a byte dot instruction, and short sums are for most CPUs without one.
  const int inapplicable = (IsByte(target_.isa->fastest_multiply().operand) ? 0 : 1) +
                           (target_.isa->has_tiles() ? 0 : 1) + (target_.isa->short_multiply != nullptr ? 0 : 1);
  EXPECT_EQ(families, std::ssize(AllFamilies()) - inapplicable);
}

TEST_P(ConvKernelTest, PairSumsBeyondInt16AreExact) {
  for (const char* key :
       {"dense/1x2/o1/u8-s32", "conv2d/1x1x1x2/o16/k1x1/u8-s32", "depthwise/1x2x1x16/o16/k2x1/u8-s32"}) {
    SampleLayer sample = {BlankLayer(Must(ParseKey(key)))};
    sample.inputs = {Array(sample.layer.input_types[0]), sample.layer.weights, sample.layer.bias};
    std::ranges::fill(sample.inputs[0].As<uint8_t>(), 255);
    std::ranges::fill(sample.inputs[1].As<int8_t>(), 127);
    EXPECT_THAT(Must(Evaluate(sample.layer.conv, sample.inputs))[0].Ints(), testing::Each(64770)) << key;
    for (const Schedule& schedule : Must(DefaultSchedules(TaskOf(sample.layer), *target_.isa, 1)))
      ASSERT_OK(CheckKernel(sample, schedule));
  }
}

// Each layer here meets all 65,536 pairs of its own result and its residual.
TEST_P(ConvKernelTest, AddsEveryResidualExactly) {
  Random random(SeedFor(0));
  const std::vector<std::pair<float, float>> ratios = {
      {0.7F, 0.4F}, {std::nextafter(1.F, 0.F), -std::nextafter(1.F, 0.F)}, {255.9F, 0.001F}, {-0.001F, 0.00098F}};
  for (const auto& [own_ratio, residual_ratio] : ratios) {
    const Task task = Must(ParseKey(absl::StrCat("dense/256x4/o256/u8-u8/add-", random.Pick({"u8", "s8"}))));
    SampleLayer sample = MakeSampleLayer(task, 1);
    op::IntegerConv& integer = sample.layer.conv.integer.value();
    // The layer's own result is its row's number, and the residual is the channel's.
    std::ranges::fill(sample.layer.weights.As<int8_t>(), 0);
    std::ranges::fill(sample.layer.bias.As<int32_t>(), 0);
    std::ranges::fill(integer.multipliers, 1.F);
    for (int64_t i = 0; i < 256; ++i) {
      sample.layer.weights.SetInt(4 * i, 1);
      sample.inputs[0].SetInt(4 * i, i);
    }
    for (int64_t i = 0; i < sample.inputs[3].size(); ++i) sample.inputs[3].As<uint8_t>()[i] = static_cast<uint8_t>(i);
    sample.inputs[1] = sample.layer.weights;
    sample.inputs[2] = sample.layer.bias;
    integer.input_zero_point = random.Pick({0, 255});
    integer.output = OutputRange::Whole(DType::kUInt8, integer.input_zero_point);
    integer.residual = FixedPointAdd::Make(own_ratio, integer.input_zero_point, residual_ratio, random.Int(0, 127),
                                           OutputRange::Whole(DType::kUInt8, random.Int(0, 255)));
    ASSERT_TRUE(integer.residual.has_value());
    for (const Schedule& schedule : Must(DefaultSchedules(task, *target_.isa, 1)))
      ASSERT_OK(CheckKernel(sample, schedule)) << own_ratio << " " << ToString(schedule);
  }
}

TEST(ConvKernelAssemblyTest, UsesTheInstructionThatItsPlanNames) {
  const std::map<Multiply::Kind, std::string> mnemonics = {
      {Multiply::kPmaddwd, "pmaddwd"}, {Multiply::kVpdpwssd, "vpdpwssd"},   {Multiply::kVpdpbusd, "vpdpbusd"},
      {Multiply::kTdpbusd, "tdpbusd"}, {Multiply::kSmlal, "\tsmlal"},       {Multiply::kSdot, "\tsdot"},
      {Multiply::kSmmla, "\tsmmla"},   {Multiply::kPmaddubsw, "pmaddubsw"}, {Multiply::kSmull, "\tsmlal\tv[0-9]+.8h"}};
  const std::map<int64_t, std::string> registers = {{128, ""}, {256, "[^\n]*%ymm"}, {512, "[^\n]*%zmm"}};
  for (const char* cpu : kCpus) {
    const Target target = Must(TargetNamed(cpu));
    std::set<Multiply::Kind> used;
    for (const char* key : {"conv2d/1x14x14x64/o64/k3x3/p1.1.1.1/u8-u8", "depthwise/1x14x14x64/o64/k3x3/s8-s8",
                            "dense/1x256/o256/u8-u8/wzp"}) {
      const Task task = Must(ParseKey(key));
      for (const PlanPtr& plan : DefaultOfEachAlgorithm(task, *target.isa, 1)) {
        SCOPED_TRACE(absl::StrCat(cpu, " ", key, " ", plan->algorithm()));
        const KernelSpec spec = Must(MakeKernelSpec(task, *target.isa, plan->schedule, UsualValues(task)));
        const std::string assembly = Must(ListKernel(MakeKernel(spec), target, Listing::kAssembly));
        const Multiply::Kind kind = *used.insert(plan->dot.multiply.kind).first;
        const std::string operand = plan->dot.multiply.on_tiles ? "\t%tmm" : registers.at(target.isa->vector_bits);
        EXPECT_TRUE(testing::Value(assembly, testing::ContainsRegex(mnemonics.at(kind) + operand)));
        if (kind == Multiply::kPmaddubsw)
          continue;  // Short sums prove that it does not saturate, and widen with pmaddwd.
        EXPECT_FALSE(testing::Value(assembly, testing::HasSubstr("pmaddubsw"))) << "it can saturate";
        EXPECT_EQ(testing::Value(assembly, testing::HasSubstr("pmaddwd")), kind == Multiply::kPmaddwd);
      }
    }
    EXPECT_EQ(used.size(), target.isa->multiplies.size() + (target.isa->short_multiply != nullptr ? 1 : 0)) << cpu;
  }
}

TEST(ConvKernelAssemblyTest, DeepLayersOnArmMoveNoLanesToMultiply) {
  const Task task = Must(ParseKey("conv2d/1x28x28x512/o512/k1x1/s8-s8"));
  const auto assembly_for = [&](const char* cpu) {
    const Target target = Must(TargetNamed(cpu));
    const Schedule schedule = Must(DefaultSchedule(task, *target.isa, 1));
    return Must(ListKernel(MakeKernel(Must(MakeKernelSpec(task, *target.isa, schedule, UsualValues(task)))), target,
                           Listing::kAssembly));
  };
  EXPECT_THAT(assembly_for("neoverse-n1"), testing::ContainsRegex("sdot[^\n]*4b\\[3\\]"));
  EXPECT_THAT(assembly_for("neoverse-v1"), testing::Not(testing::ContainsRegex("\tld1\t[^\n,]*\\[1\\]")));
}

TEST(SampleLayerTest, ClampingHidesFewOutputs) {
  for (const char* key :
       {"conv2d/1x9x9x3/o32/k3x3/u8-u8/wzp", "depthwise/1x9x9x32/o32/k3x3/s8-s8", "dense/8x2048/o64/u8-s8"}) {
    const SampleLayer sample = MakeSampleLayer(Must(ParseKey(key)), 1);
    const IntList outputs = Must(Evaluate(sample.layer.conv, sample.inputs))[0].Ints();
    const auto [low, high] = std::ranges::minmax(outputs);
    EXPECT_GT(high - low, 200) << key;
    EXPECT_LT(std::ranges::count(outputs, low) + std::ranges::count(outputs, high), std::ssize(outputs) / 8) << key;
  }
}

}  // namespace
}  // namespace hone
