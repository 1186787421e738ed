// The float model, compiled: what calibration observes, and what every quantized model is compared with.
#pragma once

#include "src/quantize/probe.h"
#include "src/quantize/samples/samples.h"

namespace hone::quantize {

class FloatModel {
 public:
  // Its *answers* are the model's outputs, and then the tensors `watched`. A run also shows those that are `observed`.
  static absl::StatusOr<FloatModel> Compile(const SizedModel& model, TensorIds watched, TensorIds observed);

  absl::Status Run(const Batch& batch);
  // Of the last run.
  const Array& ValueOf(TensorId id) const { return probe_.ValueOf(id); }

  // It runs the model, unless it remembers them.
  absl::StatusOr<std::vector<Array>> AnswersTo(const Batch& batch);

 private:
  std::vector<Array> LastAnswers() const;

  Probe probe_;
  size_t outputs_ = 0;
  TensorIds watched_;
  // By the batch's place and count.
  std::map<std::pair<std::string, int64_t>, std::vector<Array>> remembered_;
  int64_t remembered_bytes_ = 0;
};

}  // namespace hone::quantize
