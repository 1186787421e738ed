// A model compiled for this machine, with some of its inner tensors as further outputs.
#pragma once

#include "src/compiler/library/loaded_model.h"

namespace hone::quantize {

class Probe {
 public:
  // It runs on the cores that this process may use. REQUIRES: the model has one region.
  static absl::StatusOr<Probe> Compile(SizedModel model, const TensorIds& inner);

  absl::Status Run(const std::vector<Array>& inputs);
  // Of the last run: the model's outputs, then the distinct inner tensors.
  const std::vector<Array>& results() const { return results_; }
  // REQUIRES: it is one of the inner tensors.
  const Array& ValueOf(TensorId id) const;

 private:
  LoadedModel model_;
  std::vector<Array> results_;
  std::map<TensorId, size_t> places_;
};

}  // namespace hone::quantize
