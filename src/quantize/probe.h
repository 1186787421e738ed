// A model compiled for this machine, with some of its inner tensors as further outputs.
#pragma once

#include "src/compiler/library/loaded_model.h"

namespace hone::quantize {

class Probe {
 public:
  // It runs on the cores that this process may use. REQUIRES: the model has one region.
  static absl::StatusOr<Probe> Compile(SizedModel model, const TensorIds& inner);

  absl::Status Run(const std::vector<Array>& inputs);
  // Of the last run: the model's outputs, then the distinct inner tensors that lie in no body.
  const std::vector<Array>& results() const { return results_; }
  // One in a body has the values of all its turns along one axis, and none if the body did not run.
  // REQUIRES: it is one of the inner tensors.
  const Array& ValueOf(TensorId id) const;

 private:
  LoadedModel model_;
  std::vector<Array> results_;
  std::map<TensorId, size_t> places_;
  std::map<TensorId, Array> in_bodies_;
};

}  // namespace hone::quantize
