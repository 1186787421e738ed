#include "cli/driver/bench.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/base/statistics.h"
#include "worker/model_trial/stopwatch.h"
#include "worker/trial/candidate.h"

namespace hone::driver {
namespace {

constexpr absl::Duration kWarmUp = absl::Milliseconds(150);
constexpr absl::Duration kMeasuring = absl::Seconds(1);
constexpr int kFewestRuns = 5;

absl::StatusOr<std::vector<double>> SortedMilliseconds(Stopwatch& stopwatch) {
  HONE_RETURN_IF_ERROR(RepeatFor(kWarmUp, /*fewest=*/1, [&] { return stopwatch.TimeRun().status(); }));
  std::vector<double> times;
  HONE_RETURN_IF_ERROR(RepeatFor(kMeasuring, kFewestRuns, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const double us, stopwatch.TimeRun());
    times.push_back(us / 1000);
    return absl::OkStatus();
  }));
  std::ranges::sort(times);
  return times;
}

// `peak` is that of all threads together.
absl::StatusOr<std::vector<LayerTime>> TimeLayers(Stopwatch& stopwatch, const std::vector<MadeCall>& calls,
                                                  double peak) {
  std::vector<std::vector<double>> samples(calls.size());
  HONE_RETURN_IF_ERROR(RepeatFor(kMeasuring, kFewestRuns, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const std::vector<double> times, stopwatch.TimeCalls());
    for (size_t i = 0; i < calls.size(); ++i) samples[i].push_back(times[i]);
    return absl::OkStatus();
  }));
  std::vector<LayerTime> layers;
  for (size_t i = 0; i < calls.size(); ++i) {
    const double us = Median(samples[i]);
    layers.push_back({.call = calls[i].info,
                      .macs = calls[i].macs,
                      .median_us = us,
                      .peak_share = ShareOfPeak(calls[i].macs, us, peak)});
  }
  return layers;
}

absl::StatusOr<ModelWithInputs> LoadForTiming(const BenchOptions& options, const Callbacks& callbacks) {
  if (!options.inputs.empty()) return LoadModelWithInputs(options.model, options.inputs, callbacks);
  ModelWithInputs loaded;
  HONE_ASSIGN_OR_RETURN(loaded.model, LoadModel(options.model, callbacks));
  loaded.sizes = loaded.model.sized.usual_sizes;
  return loaded;
}

int64_t BytesOfStep(const LoadedModel& model) {
  int64_t bytes = 0;
  for (const MadeCall& call : model.calls()) bytes += call.info.weight_bytes;
  const std::vector<TensorType> outputs = model.sized().TypesAt(&Graph::outputs, model.sizes());
  for (const Cache& cache : model.sized().caches) bytes += outputs[cache.output].bytes().known_value();
  return bytes;
}

// Those that the model takes. It is left at the sizes of the last.
absl::StatusOr<std::vector<StepTime>> TimeSteps(LoadedModel& model) {
  constexpr std::array<StepTime, 3> kSteps = {{{0, 256}, {64, 1}, {1000, 1}}};
  std::vector<StepTime> steps;
  for (StepTime step : kSteps) {
    const std::optional<IntList> sizes = model.sized().SizesOfStep(step.past, step.tokens);
    if (!sizes) continue;
    HONE_RETURN_IF_ERROR(model.SetSizes(*sizes));
    const std::vector<Array> inputs = RandomInputs(model);
    Stopwatch stopwatch(model, inputs);
    HONE_ASSIGN_OR_RETURN(const std::vector<double> times, SortedMilliseconds(stopwatch));
    step.median_ms = Median(times);
    step.bytes = BytesOfStep(model);
    steps.push_back(step);
  }
  return steps;
}

// A task's key starts with its operator.
std::string KindOf(const CallInfo& call) {
  const auto add_operator = [](std::string* out, const std::string& key) { *out += key.substr(0, key.find('/')); };
  return call.tasks.empty() ? call.kernel : absl::StrJoin(call.tasks, " + ", add_operator);
}

}  // namespace

std::vector<KindTime> TotalsByKind(const std::vector<LayerTime>& layers) {
  std::vector<KindTime> kinds;
  double total_us = 0;
  for (const LayerTime& layer : layers) {
    const std::string name = KindOf(layer.call);
    const auto found = std::ranges::find(kinds, name, &KindTime::kind);
    KindTime& kind = found == kinds.end() ? kinds.emplace_back(KindTime{name}) : *found;
    ++kind.calls;
    kind.us += layer.median_us;
    total_us += layer.median_us;
  }
  for (KindTime& kind : kinds) kind.share = kind.us / total_us;
  std::ranges::stable_sort(kinds, std::greater(), &KindTime::us);
  return kinds;
}

absl::StatusOr<Benchmark> Bench(const BenchOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const ModelWithInputs loaded, LoadForTiming(options, callbacks));
  HONE_ASSIGN_OR_RETURN(LoadedModel model, CompileAndLoad(loaded.model, options.compile, callbacks));
  model.set_seed(0);  // Noise may decide how much work a run is.
  std::vector<StepTime> steps;
  if (options.inputs.empty() && !model.sized().caches.empty()) {
    HONE_ASSIGN_OR_RETURN(steps, TimeSteps(model));
  }
  if (steps.empty()) HONE_RETURN_IF_ERROR(model.SetSizes(loaded.sizes));
  if (options.inputs.empty() && !loaded.sizes.empty())
    callbacks.notice("timing " + DescribeSizes(model.sized().axes, model.sizes()) + "; --input gives other sizes");
  const std::vector<Array> inputs = options.inputs.empty() ? RandomInputs(model) : loaded.inputs;
  const Program& program = model.program();
  // A model that leaves this CPU's tiles unused is still held against their peak.
  const Target best = AsRunHere(program.target);
  HONE_ASSIGN_OR_RETURN(const double peak_before, MeasurePeak(best));
  Stopwatch stopwatch(model, inputs, options.inputs.empty() ? runtime::kMadeUpInputs : runtime::kChecked);
  HONE_ASSIGN_OR_RETURN(const std::vector<double> times, SortedMilliseconds(stopwatch));

  Benchmark result = {.cpu = program.target.name,
                      .isa = model.target().isa->name,
                      .runs = std::ssize(times),
                      .median_ms = Median(times),
                      .min_ms = times.front(),
                      .p90_ms = times[times.size() * 9 / 10]};
  for (const TaskChoice& task : program.tasks) {
    ++result.tasks;
    if (task.choice.record) ++result.tuned_tasks;
  }
  for (const MadeCall& call : model.calls()) result.macs += call.macs;
  for (size_t axis = 0; axis < loaded.sizes.size(); ++axis)
    result.sizes[model.sized().axes[axis].name] = steps.empty() ? loaded.sizes[axis] : model.sizes()[axis];
  if (!steps.empty()) {
    HONE_ASSIGN_OR_RETURN(result.bytes_per_second, MeasureBandwidth(best, options.compile.threads));
  }
  for (StepTime& step : steps)
    step.bandwidth_share = static_cast<double>(step.bytes) / (step.median_ms / 1000) / result.bytes_per_second;
  result.steps = std::move(steps);

  if (best.isa != program.target.isa)
    callbacks.notice(
        absl::StrCat("this machine has no AMX to use, so the time is that of ", result.cpu, " without it"));
  // Twice, a while apart, since a neighbour on the core may slow one of them.
  HONE_ASSIGN_OR_RETURN(const double peak_after, MeasurePeak(best));
  result.peak_macs_per_second = std::max(peak_before, peak_after);
  const double peak = result.peak_macs_per_second * options.compile.threads;
  result.peak_share = ShareOfPeak(result.macs, /*us=*/1000 * result.median_ms, peak);
  if (options.profile) {
    HONE_ASSIGN_OR_RETURN(result.layers, TimeLayers(stopwatch, model.calls(), peak));
  }
  return result;
}

}  // namespace hone::driver
