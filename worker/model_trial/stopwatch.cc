#include "worker/model_trial/stopwatch.h"

#include <random>

namespace hone {
namespace {

constexpr int kMostRepeats = 20'000;

}  // namespace

std::vector<Array> RandomInputs(const LoadedModel& model) {
  std::mt19937 random;
  std::vector<Array> inputs;
  for (const TensorType& type : model.sized().TypesAt(&Graph::inputs, model.sizes())) {
    Array& input = inputs.emplace_back(type);
    for (int64_t i = 0; i < input.size(); ++i) {
      if (IsFloatingPoint(input.dtype())) input.SetDouble(i, std::uniform_real_distribution<float>()(random));
      if (IsByte(input.dtype())) input.SetInt(i, static_cast<int64_t>(random()));
      if (!IsFloatingPoint(input.dtype()) && !IsByte(input.dtype()) && !model.sized().caches.empty())
        input.SetInt(i, 1);
    }
  }
  return inputs;
}

absl::Status RepeatFor(absl::Duration duration, int fewest, const std::function<absl::Status()>& work) {
  const Clock::time_point end = Clock::now() + absl::ToChronoNanoseconds(duration);
  for (int runs = 0; runs < fewest || (runs < kMostRepeats && Clock::now() < end); ++runs) HONE_RETURN_IF_ERROR(work());
  return absl::OkStatus();
}

Stopwatch::Stopwatch(LoadedModel& model, const std::vector<Array>& inputs, runtime::RunMode mode)
    : model_(model), mode_(mode) {
  for (const Array& input : inputs) inputs_.push_back(input.data());
  const SizedModel& sized = model.sized();
  if (sized.caches.empty() || model.sizes()[sized.capacity_axis()] == 0) return;
  for (const Cache& cache : sized.caches) {
    std::ranges::copy(inputs[cache.input].bytes(), static_cast<char*>(model.output_buffer(cache.output)));
    inputs_[cache.input] = model.output_buffer(cache.output);
  }
}

absl::StatusOr<double> Stopwatch::TimeRun() {
  const Clock::time_point start = Clock::now();
  HONE_RETURN_IF_ERROR(model_.RunForTiming(inputs_, mode_));
  return MicrosecondsSince(start);
}

absl::StatusOr<std::vector<double>> Stopwatch::TimeCalls() {
  std::vector<Clock::duration> of_call(model_.program().calls.size());
  Clock::time_point last = Clock::now();
  HONE_RETURN_IF_ERROR(model_.RunForTiming(inputs_, mode_, [&](int64_t call) {
    const Clock::time_point now = Clock::now();
    of_call[call] += now - std::exchange(last, now);
  }));
  std::vector<double> times;
  for (const MadeCall& call : model_.calls())
    times.push_back(std::chrono::duration<double, std::micro>(of_call[call.index]).count());
  return times;
}

}  // namespace hone
