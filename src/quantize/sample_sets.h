// The user's samples and labels, and which of them serve what.
#pragma once

#include "src/quantize/quantize.h"

namespace hone::quantize {

class SampleSets {
 public:
  // Refuses samples and labels that do not suit the model or the options, which must outlive the result.
  static absl::StatusOr<SampleSets> Find(const SizedModel& model, const Options& options,
                                         std::vector<std::string>& notices);

  const std::optional<Samples>& data() const { return data_; }
  // Nothing if there are no samples. It points into this object.
  std::optional<Exam> ForReport() const;
  // Likewise. REQUIRES: there are data.
  SearchSamples ForSearch(const Bound& bound) const;

  // The shapes of the inputs in the batch whose size is the median. None if there are no samples.
  absl::StatusOr<std::vector<Shape>> TypicalShapes() const;

 private:
  absl::Status FindLabels(const Graph& graph, const Samples& marked);

  const Options* options_ = nullptr;
  std::optional<Samples> data_;
  std::optional<Samples> test_;
  std::vector<int64_t> labels_;
};

}  // namespace hone::quantize
