// Builds a graph node by node, for importers and passes. It checks types, folds constants, and simplifies as it goes.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "src/model/builder/conclusions.h"
#include "src/model/graph/graph.h"

namespace hone {

// What every method returns once one has failed. It reads as a float32 scalar, so that callers need check only
// status().
inline constexpr TensorId kNoTensor = -1;

// Integers beyond this are ends such as INT64_MAX, which can be moved and compared, but not calculated with.
inline constexpr int64_t kLargestSize = int64_t{1} << 40;

class GraphBuilder {
 public:
  // Dequantized constants stay nodes unless `fold_dequantize` is set, so that quantized weights can still be
  // recognised.
  explicit GraphBuilder(bool fold_dequantize = false) : fold_dequantize_(fold_dequantize) {}

  // For a pass: the nodes that it adds need no more of their sizes than the graph's requirements say.
  void TakeRequirementsAsMet() { needs_ = Needs::Implied(); }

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
  SizeList shape(TensorId id) const { return type(id).shape; }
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

  // For sizes that cannot be open, such as those of weights. They fail, and give 1, for one that is.
  int64_t Fixed(const Size& size);
  Shape Fixed(const SizeList& sizes);

  // Fails if the claim is false for all sizes, and has runs check it unless it is true for all. Gives ok().
  template <typename... Parts>
  bool Require(const Claim& claim, const Parts&... cause) {
    Needs needs;
    Fail(needs.Add(claim, cause...));
    Keep(needs, body());
    return ok();
  }
  // A new symbol, which has the value of this integer scalar, kept within the range.
  Size DefineSize(TensorId scalar, SizeRange range);
  // The same for an op::Junction to define.
  Size NewSymbol(SizeRange range);
  // The one symbol for an element of a tensor, which may have any value. REQUIRES: the tensor's shape is known.
  Size SizeInElement(TensorId tensor, int64_t index);
  // Lets the graph take its new requirements for granted; see conclusions.h. Sizes that the caller holds are stale
  // afterwards, until Current renews them. Inside a body it does nothing.
  void DrawConclusions();
  Size Current(const Size& size) const { return conclusions_.Current(size); }

  // The nodes between these two lie in a body, which goes to the op::If or the op::Loop that is added next. The first
  // gives the parameters. A pass gives the number that the body had.
  TensorIds BeginBody(const std::vector<TensorType>& parameters, std::optional<int> number = std::nullopt);
  void EndBody();
  // The number of the body that new nodes lie in.
  int body() const { return open_bodies_.empty() ? 0 : open_bodies_.back().body.number; }

  // For trying something out. Going back takes away the nodes, symbols and requirements since then, and any failure.
  // Constants stay. REQUIRES: no conclusions have been drawn since, and the same bodies are open.
  struct Checkpoint {
    size_t nodes;
    size_t tensors;
    size_t symbols;
    size_t requirements;
    size_t closed_bodies;
    int origin;

    // Whether a size could have been written before then.
    bool Knows(const Size& size) const { return size.last_symbol() < kMaxOpenAxes + static_cast<int64_t>(symbols); }
  };
  Checkpoint Mark() const;
  void GoBackTo(const Checkpoint& mark);

  // Sizes as values. The result is a constant if they are known.
  TensorId Sizes(const SizeList& values) { return Add(op::Sizes{DType::kInt64, {std::ssize(values)}, values}, {}); }
  TensorId SizeAs(DType dtype, const Size& value) {
    return Convert(Add(op::Sizes{DType::kInt64, {}, {value}}, {}), dtype);
  }
  TensorId Input(const TensorType& type);
  TensorId Constant(Array value);
  TensorId Scalar(DType dtype, double value) { return Constant(Array::Scalar(dtype, value)); }
  TensorId Ints(const Shape& values) { return Constant(Array::FromInts(DType::kInt64, {std::ssize(values)}, values)); }

  TensorId Add(const Op& op, const TensorIds& inputs) { return AddWithOutputs(op, inputs, 1).front(); }
  TensorIds AddWithOutputs(const Op& op, const TensorIds& inputs, size_t output_count);

  // For what each layer of a model would work out again. It gives what `make` gave for the same key and inputs, which
  // must be all that this depends on.
  TensorIds Once(const std::string& key, const TensorIds& inputs, const std::function<TensorIds()>& make);

  TensorId MapAll(const TensorIds& inputs, const std::function<Expr(const std::vector<Expr>&)>& write);
  TensorId Map(TensorId x, const std::function<Expr(Expr)>& write);
  TensorId Map(TensorId a, TensorId b, const std::function<Expr(Expr, Expr)>& write);
  TensorId Binary(Opcode op, TensorId a, TensorId b);
  TensorId Convert(TensorId x, DType dtype);
  TensorId Clamp(TensorId x, op::Clamp clamp);
  TensorId Reshape(TensorId x, SizeList shape) { return Add(op::Reshape{std::move(shape)}, {x}); }
  TensorId Transpose(TensorId x, Shape permutation) { return Add(op::Transpose{std::move(permutation)}, {x}); }
  TensorId Quantize(TensorId x, const Quantization& quantization, DType dtype);
  TensorId Dequantize(TensorId x, const Quantization& quantization) { return Add(op::Dequantize{quantization}, {x}); }

 private:
  TensorIds AddChecked(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types);
  TensorIds AddNode(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types);
  TensorIds AddWithBodies(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types);
  void Keep(Needs& needs, int body);
  // Takes what has been made since out of the tables of things that are made only once.
  void Forget(const Checkpoint& mark);
  std::optional<TensorIds> Fold(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types);

  struct OpenBody {
    Body body;
    Checkpoint start;
  };

  Graph graph_;
  std::vector<OpenBody> open_bodies_;
  std::vector<Body> closed_bodies_;  // They wait for their nodes.
  int last_body_ = 0;
  absl::Status status_;
  int origin_ = 0;
  bool fold_dequantize_;
  Needs needs_;
  Conclusions conclusions_;
  std::map<std::pair<TensorId, int64_t>, Size> sizes_in_elements_;
  // Equal transposes of a tensor are made once.
  std::map<std::pair<TensorId, Shape>, TensorId> transposes_;
  std::map<std::pair<std::string, TensorIds>, TensorIds> made_once_;
};

}  // namespace hone
