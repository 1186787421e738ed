// Builds a graph node by node, for importers and passes. It checks types, folds constants, and simplifies as it goes.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "src/model/builder/open_values.h"
#include "src/model/graph/graph.h"

namespace hone {

// What every method returns once one has failed. It reads as a float32 scalar, so that callers need check only
// status().
inline constexpr TensorId kNoTensor = -1;

class GraphBuilder {
 public:
  // Dequantized constants stay nodes unless `fold_dequantize` is set, so that quantized weights can still be
  // recognised.
  explicit GraphBuilder(bool fold_dequantize = false) : fold_dequantize_(fold_dequantize) {}

  // For an import with open axes. The argument must outlive the builder.
  void SampleWith(OpenValues& open);

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  // Drops dead nodes.
  Graph Finish();

  const absl::Status& status() const { return status_; }
  bool ok() const { return status_.ok(); }
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }
  // Keeps the first failure.
  TensorId Fail(const absl::Status& status);

  // The user's node that new nodes stand for.
  int origin() const { return origin_; }
  void set_origin(int origin) { origin_ = origin; }

  // By value, because adding a node moves the tensors.
  TensorType type(TensorId id) const { return id < 0 ? TensorType{} : graph_.type(id); }
  Shape shape(TensorId id) const { return type(id).shape; }
  DType dtype(TensorId id) const { return type(id).dtype; }
  std::vector<DType> dtypes(const TensorIds& ids) const;
  int64_t rank(TensorId id) const { return type(id).rank(); }

  // The node that makes a tensor, if it is of this kind.
  template <typename Kind>
  struct Source {
    Kind op;
    TensorIds inputs;
    int origin;
  };
  template <typename Kind>
  std::optional<Source<Kind>> MadeBy(TensorId id) const {
    const Node* node = id < 0 ? nullptr : graph_.producer(id);
    if (node == nullptr || !node->As<Kind>()) return std::nullopt;
    return Source<Kind>{*node->As<Kind>(), node->inputs, node->origin};
  }
  // Whether the tensor is a constant, or a dequantized one; and if so, its value.
  bool IsKnown(TensorId id) const;
  std::optional<Array> Value(TensorId id) const;
  // The same for what decides shapes, which may also follow from the sizes of open axes.
  std::optional<Array> Setting(TensorId id);

  // A constant that holds sizes of tensors, and so may depend on open axes.
  TensorId Sizes(Array sizes);
  TensorId Input(const TensorType& type);
  TensorId Constant(Array value);
  TensorId Scalar(DType dtype, double value) { return Constant(Array::Scalar(dtype, value)); }
  TensorId Ints(const Shape& values) { return Constant(Array::FromInts(DType::kInt64, {std::ssize(values)}, values)); }

  TensorId Add(const Op& op, const TensorIds& inputs) { return AddWithOutputs(op, inputs, 1).front(); }
  TensorIds AddWithOutputs(const Op& op, const TensorIds& inputs, size_t output_count);

  TensorId MapAll(const TensorIds& inputs, const std::function<Expr(const std::vector<Expr>&)>& write);
  TensorId Map(TensorId x, const std::function<Expr(Expr)>& write);
  TensorId Map(TensorId a, TensorId b, const std::function<Expr(Expr, Expr)>& write);
  TensorId Binary(Opcode op, TensorId a, TensorId b);
  TensorId Convert(TensorId x, DType dtype);
  TensorId Clamp(TensorId x, op::Clamp clamp);
  TensorId Reshape(TensorId x, Shape shape) { return Add(op::Reshape{std::move(shape)}, {x}); }
  TensorId Transpose(TensorId x, Shape permutation) { return Add(op::Transpose{std::move(permutation)}, {x}); }
  TensorId Quantize(TensorId x, const Quantization& quantization, DType dtype);
  TensorId Dequantize(TensorId x, const Quantization& quantization) { return Add(op::Dequantize{quantization}, {x}); }

 private:
  TensorIds AddChecked(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types);
  TensorIds AddNode(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types);
  std::optional<TensorId> AddOnOpenValues(const Op& op, TensorIds inputs, const TensorType& type);
  std::optional<TensorIds> Fold(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types);

  Graph graph_;
  absl::Status status_;
  int origin_ = 0;
  bool fold_dequantize_;
  OpenValues* open_ = nullptr;
  // Equal transposes of a tensor are made once.
  std::map<std::pair<TensorId, Shape>, TensorId> transposes_;
};

}  // namespace hone
