// A layer's operands in guarded memory, and the reference's answer.
#pragma once

#include <map>
#include <memory>

#include "src/kernels/schedule/view.h"
#include "src/kernels/task/sample_layer.h"
#include "src/kernels/task/value_class.h"
#include "worker/trial/guarded_buffer.h"

namespace hone {

inline constexpr const char* kWroteOutside = "it wrote outside its output and its scratch memory";

class Fixture {
 public:
  // Kernels are emitted for `values`, which must cover the sample's.
  static absl::StatusOr<std::shared_ptr<Fixture>> Make(const SampleLayer& sample, const ValueClass& values,
                                                       const View& output = {}, const View& residual = {});

  const Layer& layer() const { return layer_; }
  const ValueClass& values() const { return values_; }
  Views ViewsWith(const View& input) const { return {input, output_images_.view, residual_view_}; }
  // Candidates that take the same view share its bytes.
  absl::StatusOr<GuardedBuffer> InputIn(const View& view);
  const GuardedBuffer& residual() const { return residual_; }
  const GuardedBuffer& output() const { return output_; }
  // Roughly, for a cache. It never changes.
  int64_t bytes() const;

  // Makes every byte of the output wrong, so that one which a kernel skips shows.
  void SpoilOutput();
  // Compares with the reference: byte for byte, or for float32 within the error of summing in another order.
  absl::Status CheckOutput() const;

 private:
  Layer layer_;
  ValueClass values_;
  Array input_;
  Array expected_;
  ViewedImages output_images_ = {};
  View residual_view_;
  std::map<View, GuardedBuffer> inputs_;
  GuardedBuffer residual_;
  GuardedBuffer output_;
};

}  // namespace hone
