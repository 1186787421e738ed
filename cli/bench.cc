#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include "cli/loading.h"
#include "nlohmann/json.hpp"
#include "src/base/statistics.h"
#include "worker/candidate.h"

namespace hone::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWarmUp(150);
constexpr std::chrono::milliseconds kMeasuring(1000);
constexpr int kFewestRuns = 5;
constexpr int kMostRuns = 20'000;

double MillisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Wider integers are taken for indices, and stay 0.
std::vector<Array> RandomInputs(const Graph& graph) {
  std::mt19937 random;  // The same values each time, on purpose.
  std::vector<Array> inputs;
  for (const Port& port : graph.inputs) {
    Array& input = inputs.emplace_back(graph.type(port.tensor));
    for (int64_t i = 0; i < input.size(); ++i) {
      if (IsFloat(input.dtype())) input.As<float>()[i] = std::uniform_real_distribution<float>()(random);
      if (IsByte(input.dtype())) input.SetInt(i, static_cast<int64_t>(random()));
    }
  }
  return inputs;
}

absl::Status RepeatFor(std::chrono::milliseconds duration, int fewest, const std::function<absl::Status()>& work) {
  const Clock::time_point end = Clock::now() + duration;
  for (int runs = 0; runs < fewest || (runs < kMostRuns && Clock::now() < end); ++runs) HONE_RETURN_IF_ERROR(work());
  return absl::OkStatus();
}

class Stopwatch {
 public:
  Stopwatch(LoadedModel& model, const std::vector<Array>& inputs) : model_(model) {
    for (const Array& input : inputs) inputs_.push_back(input.data());
    for (const Port& port : model.graph().outputs)
      outputs_.push_back(results_.emplace_back(model.graph().type(port.tensor)).data());
  }

  // Sorted milliseconds.
  absl::StatusOr<std::vector<double>> TimeRuns() {
    HONE_RETURN_IF_ERROR(RepeatFor(kWarmUp, 1, [&] { return model_.Run(inputs_, outputs_); }));
    std::vector<double> times;
    HONE_RETURN_IF_ERROR(RepeatFor(kMeasuring, kFewestRuns, [&] {
      const Clock::time_point start = Clock::now();
      absl::Status status = model_.Run(inputs_, outputs_);
      times.push_back(MillisecondsSince(start));
      return status;
    }));
    std::ranges::sort(times);
    return times;
  }

  // Median microseconds. The steps run in order, so each meets the caches as it does in a whole run.
  absl::StatusOr<std::vector<double>> TimeSteps() {
    std::vector<std::vector<double>> times(model_.program().steps.size());
    HONE_RETURN_IF_ERROR(RepeatFor(kMeasuring, kFewestRuns, [&]() -> absl::Status {
      for (int64_t step = 0; step < std::ssize(times); ++step) {
        const Clock::time_point start = Clock::now();
        HONE_RETURN_IF_ERROR(model_.RunStep(inputs_, outputs_, step));
        times[step].push_back(1000 * MillisecondsSince(start));
      }
      return absl::OkStatus();
    }));
    std::vector<double> medians(times.size());
    std::ranges::transform(times, medians.begin(), Median<std::vector<double>>);
    return medians;
  }

 private:
  LoadedModel& model_;
  std::vector<Array> results_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

}  // namespace

absl::Status Bench(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const ImportedModel imported, LoadModel(flags.models.front(), flags));
  HONE_ASSIGN_OR_RETURN(LoadedModel model, BuildAndLoad(imported.graph, flags));
  HONE_ASSIGN_OR_RETURN(const std::vector<Array> inputs,
                        flags.inputs.empty() ? RandomInputs(model.graph()) : ReadInputs(model.graph(), flags));
  const Program& program = model.program();
  Stopwatch stopwatch(model, inputs);
  HONE_ASSIGN_OR_RETURN(const std::vector<double> times, stopwatch.TimeRuns());
  HONE_ASSIGN_OR_RETURN(const double peak, MeasurePeak(program.target));
  const auto share_of_peak = [&](int64_t macs, double us) {
    return static_cast<double>(macs) / (us * 1e-6) / peak / flags.threads;
  };

  int64_t macs = 0;
  for (const StepInfo& step : program.steps) macs += step.macs;
  const auto integer_tasks =
      std::ranges::count_if(program.tasks, [](const TaskChoice& task) { return !IsFloat(task.task); });
  const auto tuned =
      std::ranges::count_if(program.tasks, [](const TaskChoice& task) { return task.choice.record.has_value(); });
  const double median = Median(times);
  Json json = {{"median_ms", median},
               {"min_ms", times.front()},
               {"p90_ms", times[times.size() * 9 / 10]},
               {"runs", times.size()},
               {"cpu", program.target.name},
               {"threads", flags.threads},
               {"task_count", integer_tasks},
               {"tuned_task_count", tuned},
               {"macs", macs},
               {"peak_macs_per_second", peak},
               {"peak_share", share_of_peak(macs, 1000 * median)}};
  if (flags.profile) {
    HONE_ASSIGN_OR_RETURN(const std::vector<double> step_us, stopwatch.TimeSteps());
    const double total = std::accumulate(step_us.begin(), step_us.end(), 0.0);
    Table table({">µs", ">Of time", ">Of peak", "Kernel", "Layer"});
    json["layers"] = Json::array();
    for (size_t i = 0; i < step_us.size(); ++i) {
      const StepInfo& step = program.steps[i];
      const double share = share_of_peak(step.macs, step_us[i]);
      json["layers"].push_back({{"name", step.layer},
                                {"kernel", step.kernel},
                                {"us", step_us[i]},
                                {"macs", step.macs},
                                {"peak_share", share}});
      table.AddRow({Fixed(step_us[i], 1), Percent(step_us[i] / total), step.macs > 0 ? Percent(share) : "", step.kernel,
                    step.layer});
    }
    if (!flags.json) Print(table.ToString() + "\n");
  }
  if (flags.json) {
    PrintJson(json);
  } else {
    Print(absl::StrCat(Fixed(median, 3), " ms (median of ", times.size(), " runs; fastest ", Fixed(times.front(), 3),
                       ") for ", program.target.name, " on ", flags.threads,
                       flags.threads == 1 ? " thread, " : " threads, ", Percent(share_of_peak(macs, 1000 * median)),
                       " of the dot-product peak, ", tuned, " of ", integer_tasks, " tasks tuned\n"));
  }
  return absl::OkStatus();
}

}  // namespace hone::cli
