// A node's inputs, as the converters of both formats read them.
#pragma once

#include <memory>

#include "src/model/builder/builder.h"

namespace hone {

// It remembers which inputs have been read, so that none is left out in silence. Failures go to the builder.
class Operands {
 public:
  Operands(GraphBuilder& builder, TensorIds inputs)
      : b(builder), inputs_(std::move(inputs)), was_read_(std::make_shared<std::vector<bool>>(inputs_.size())) {}

  GraphBuilder& b;

  size_t count() const { return inputs_.size(); }
  bool has(size_t index) const { return index < count() && inputs_[index] != kNoTensor; }

  // These read.
  TensorId in(size_t index) const;
  std::optional<TensorId> optional(size_t index) const { return has(index) ? std::optional(in(index)) : std::nullopt; }
  TensorIds all() const;
  // For inputs that give sizes, which may follow from other sizes or from data.
  SizeList Sizes(size_t index) const;
  Size OneSize(size_t index) const;
  // For inputs that must be known when the model is built, such as axes.
  Array Known(size_t index) const;
  Shape Ints(size_t index) const { return Known(index).Ints(); }
  int64_t Int(size_t index) const;
  // For an input that cannot change the result.
  void IgnoreInput(size_t index) const;

  // Fails if an input that holds values has not been read.
  absl::Status CheckInputsRead() const;

 private:
  TensorIds inputs_;
  std::shared_ptr<std::vector<bool>> was_read_;
};

}  // namespace hone
