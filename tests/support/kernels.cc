#include "tests/support/kernels.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/space.h"
#include "src/model/builder/builder.h"
#include "src/model/reference/reference.h"
#include "worker/trial/candidate.h"

namespace hone {

Graph GraphOf(const SampleLayer& sample, std::vector<Array>& inputs) {
  GraphBuilder b;
  b.graph().origins.resize(1);
  TensorIds operands;
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    const bool constant = !sample.layer.products && (i == 1 || i == 2);
    operands.push_back(constant ? b.Constant(sample.inputs[i]) : b.Input(sample.inputs[i].type()));
    if (constant) continue;
    b.graph().inputs.push_back({"", operands.back()});
    inputs.push_back(sample.inputs[i]);
  }
  b.graph().outputs.push_back(
      {"", b.Add(sample.layer.products ? Op(*sample.layer.products) : sample.layer.conv, operands)});
  return b.Finish();
}

Views RandomViews(const Task& task, const Plan& plan, Random& random) {
  const auto draw = [&](int64_t channels, bool may_have_halo) {
    View view = {channels + random.Int(0, 17)};
    if (may_have_halo && random.OneIn(2))
      view.halo = {random.Int(0, 3), random.Int(0, 3), random.Int(0, 3), random.Int(0, 3)};
    return view;
  };
  Views views;
  if (IsProducts(task)) return views;
  if (task.input_layout() == Task::NHWC && plan.ReadsAnyView()) {
    views.input = draw(task.input_channels(), /*may_have_halo=*/true);
    // With the stride that it wants, a plan may read a larger halo in place.
    const std::optional<View> wanted = plan.WantedInputView(task);
    if (wanted && random.OneIn(2)) views.input.pixel_stride = wanted->pixel_stride;
  }
  if (task.output_layout() == Task::NHWC) views.output = draw(task.output_channels(), plan.WritesAroundHalos());
  views.residual = draw(task.output_channels(), plan.WritesAroundHalos());
  return views;
}

void VaryValues(Layer& layer, Random& random) {
  if (!layer.conv.integer) {
    if (random.OneIn(2)) layer.conv.clamp = {};
    return;
  }
  op::IntegerConv& integer = *layer.conv.integer;
  OutputRange& last = integer.residual ? integer.residual->output : integer.output;
  if (random.OneIn(2)) last = OutputRange::Whole(last.dtype, random.OneIn(2) ? 0 : last.zero_point);
  if (random.OneIn(3)) integer.output.min = integer.output.zero_point;  // A ReLU.
  if (!integer.multipliers.empty() && random.OneIn(5)) integer.table = random.Values({last.dtype, {256}});
  if (layer.conv.output_layout == Layout::kNhwc && !integer.residual && !integer.table && random.OneIn(3))
    layer.conv.tail = UsualTail(random.Pick({ValueClass::kShortTail, ValueClass::kLongTail}), integer.own_type());
  const DType input = layer.input_types[0].dtype;
  if (random.OneIn(2)) integer.input_zero_point = random.Pick({Lowest(input), Lowest(input) + 128, Highest(input)});
  if (layer.weights.dtype() == DType::kUInt8 && random.OneIn(3)) {
    for (int64_t& zero_point : integer.weight_zero_points) zero_point = random.Int(110, 146);
  } else if (layer.weights.dtype() == DType::kUInt8 && random.OneIn(2)) {
    std::ranges::fill(integer.weight_zero_points, random.Pick<int64_t>({0, 128, 255}));
  }
  if (layer.weights.dtype() == DType::kInt8 && random.OneIn(4)) {
    const int dropped_bits = random.Pick({1, 4, 4});
    for (int8_t& weight : layer.weights.As<int8_t>()) weight = static_cast<int8_t>(weight >> dropped_bits);
  }
  if (!integer.multipliers.empty() && random.OneIn(4)) {
    integer.multipliers.front() = random.Pick({1e-12F, 6.5F, 3e7F});
    layer.bias.SetInt(layer.bias.size() - 1, random.Pick<int64_t>({1 << 30, -(1 << 30)}));
  }
}

std::optional<Schedule> RandomScheduleOf(uint32_t family, const Task& task, const Isa& isa, Random& random) {
  const Space::Knobs all = Space(task, isa).knobs();
  if (!all.contains(family)) return std::nullopt;
  return Space(task, isa, {{family, all.at(family)}}).Random(random.engine());
}

std::optional<std::pair<Task, Schedule>> RandomTaskOf(uint32_t family, const Isa& isa, Random& random) {
  for (int attempt = 0; attempt < 300; ++attempt) {
    const Task::Op op = random.Pick({Task::CONV2D, Task::CONV2D, Task::DEPTHWISE, Task::DENSE});
    const Task task = random.OneIn(8)   ? random.AnyBlockedTask()
                      : random.OneIn(8) ? random.AnyProductsTask()
                                        : random.AnyTask(op, /*is_float=*/random.OneIn(8));
    if (const std::optional<Schedule> schedule = RandomScheduleOf(family, task, isa, random))
      return std::pair(task, *schedule);
  }
  return std::nullopt;
}

void EachCpuKernelTest::SetUp() {
  pool_ = runtime::hone_pool_create(2);
  target_ = *TargetNamed(GetParam());
  if (CanEmulate(target_)) {
    emulation_.emplace();
  } else {
    EachCpuTest::SetUp();
  }
}

absl::Status EachCpuKernelTest::CheckKernel(const SampleLayer& sample, const Schedule& schedule, int threads,
                                            const Views& views) {
  if (!is_native() && !emulation_) return CheckInLibrary(sample, schedule, threads);
  Candidate::Options options = {.threads = threads, .pool = pool_};
  if (views.input != View()) options.input_view = views.input;
  HONE_ASSIGN_OR_RETURN(const auto fixture,
                        Fixture::Make(sample, ValuesOf(sample.layer), views.output, views.residual));
  HONE_ASSIGN_OR_RETURN(const auto candidate, Candidate::Compile(fixture, target_, schedule, options));
  return candidate->Check();
}

absl::Status EachCpuKernelTest::CheckInLibrary(const SampleLayer& sample, const Schedule& schedule, int threads) {
  std::vector<Array> inputs;
  const Graph graph = GraphOf(sample, inputs);
  const ScheduleBook book({{{Key(TaskOf(sample.layer)), target_.name, threads}, target_.name, schedule}});
  // Else the check would pass on the default schedule.
  HONE_ASSIGN_OR_RETURN(const BuildPlan plan,
                        PlanBuild(graph, book, {{target_}, {.name = "model", .threads = threads}}));
  if (plan.programs.at(0).tasks.at(0).choice.source != Choice::kTuned)
    return absl::InternalError("the build took another schedule");

  HONE_ASSIGN_OR_RETURN(const std::vector<Array> got, BuildAndRun(graph, inputs, book, threads));
  HONE_ASSIGN_OR_RETURN(const std::vector<Array> expected, Interpret(graph, inputs));
  const auto near = [](float a, float b) { return std::abs(a - b) <= 1e-3F; };
  const bool same = IsFloat(got[0].dtype()) ? std::ranges::equal(got[0].Floats(), expected[0].Floats(), near)
                                            : got[0].bytes() == expected[0].bytes();
  return same ? absl::OkStatus() : absl::DataLossError("the output differs from the reference's");
}

}  // namespace hone
