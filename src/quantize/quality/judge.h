// Runs a built model beside the float one, and says how near it stays.
#pragma once

#include "src/quantize/float_model.h"
#include "src/quantize/pace.h"
#include "src/quantize/quality/watch.h"

namespace hone::quantize {

// The user's own measure of one run. `first` is the number of its first sample.
using Scorer = std::function<absl::StatusOr<double>(std::span<const Array> outputs,
                                                    std::span<const Array> float_outputs, int64_t first)>;

// Samples, with what the user has given to mark their results by.
struct Exam {
  Samples samples;
  std::span<const int64_t> labels;  // None, or one for each number of a sample.
  Scorer scorer;                    // It may be empty.

  Exam On(Samples some) const { return {std::move(some), labels, scorer}; }
};

// The scores that the first output has for each sample, or 0 if it is no list of them.
int64_t ClassesOf(const Graph& graph, int64_t batch_size);

class Judge {
 public:
  // `exact` runs the graph, and watches the tensors `watched`. All but those must outlive it.
  Judge(const Graph& graph, FloatModel& exact, TensorIds watched, Pace& pace);

  // Finds how the watched tensors vary. Call it once, before asking for a strain.
  absl::Status Learn(const Samples& samples);

  const TensorIds& watched() const { return watched_; }
  // The watched tensors that are no outputs. A model for Measure must give them after its own.
  const TensorIds& further_outputs() const { return further_outputs_; }
  // For the noise in each watched tensor.
  std::vector<double> Strains(const std::vector<SignalToNoise>& measured) const;

  absl::StatusOr<Quality> Measure(Probe& built, const Exam& exam, Stretch stretch);
  // `built` gives these tensors after its own outputs, and the float model shows them.
  absl::StatusOr<std::vector<SignalToNoise>> MeasureInner(Probe& built, const TensorIds& tensors,
                                                          const Samples& samples, Stretch stretch);

 private:
  const Graph& graph_;
  FloatModel& exact_;
  TensorIds watched_;
  Pace& pace_;
  TensorIds further_outputs_;
  std::vector<size_t> places_;  // Of each watched tensor, among a built model's results.
  std::vector<Variation> variations_;
};

}  // namespace hone::quantize
