#include "src/model/builder/builder.h"

#include <algorithm>

#include "src/model/builder/fold_memory.h"
#include "src/model/builder/simplify.h"
#include "src/model/graph/functions.h"
#include "src/model/reference/reference.h"

namespace hone {
namespace {

// In elements. A small constant that grows beyond this is cheaper to expand when the model runs than to store. Padding
// gets more room, in proportion to the constant, because a transposed convolution pads its weights to its stride.
constexpr int64_t kMaxFoldingGrowth = 1 << 16;
constexpr int64_t kMaxPaddingGrowth = 1 << 26;
constexpr int64_t kMaxPaddingFactor = 64;
// These keep a small file from taking much memory or time.
constexpr int64_t kMaxTotalGrowth = 1 << 27;
constexpr double kMaxFoldingSteps = 1e9;

bool Dequantizes(const Op& op) { return IsOneOf<op::Dequantize, op::DequantizeBlocks>(op); }

int64_t AllowedGrowth(const Op& op, const std::vector<Array>& inputs) {
  if (!std::holds_alternative<op::Pad>(op)) return kMaxFoldingGrowth;
  return std::clamp(kMaxPaddingFactor * inputs[0].size(), kMaxFoldingGrowth, kMaxPaddingGrowth);
}

// At most, for each output.
int64_t StepsFor(const Op& op, const std::vector<Array>& inputs) {
  if (std::holds_alternative<op::Conv>(op)) return Product(inputs[1].shape(), 1);
  if (std::holds_alternative<op::MatMul>(op)) return inputs[0].shape().back();
  if (std::holds_alternative<op::NonMaxSuppression>(op) || std::holds_alternative<op::SelectDetections>(op))
    return inputs[1].size();
  const auto* pool = std::get_if<op::Pool>(&op);
  return pool == nullptr ? 0 : std::min(pool->window[0].kernel * pool->window[1].kernel, inputs[0].size());
}

}  // namespace

Graph GraphBuilder::Finish() {
  RemoveDeadNodes(graph_);
  return std::move(graph_);
}

void GraphBuilder::SampleWith(OpenValues& open) {
  open_ = &open;
  graph_.is_sample = true;
}

TensorId GraphBuilder::Fail(const absl::Status& status) {
  status_.Update(status);
  return kNoTensor;
}

bool GraphBuilder::IsKnown(TensorId id) const {
  if (id < 0) return false;
  const Node* node = graph_.producer(id);
  return graph_.constant(node != nullptr && Dequantizes(node->op) ? node->inputs[0] : id) != nullptr;
}

std::optional<Array> GraphBuilder::Value(TensorId id) const {
  if (!IsKnown(id)) return std::nullopt;
  const Node* node = graph_.producer(id);
  if (node == nullptr) return *graph_.constant(id);
  std::vector<Array> stored;
  for (const TensorId input : node->inputs) stored.push_back(*graph_.constant(input));
  return FoldMemory::Fold(node->op, stored).front();
}

std::optional<Array> GraphBuilder::Setting(TensorId id) {
  const OpenValues::Value* open = open_ == nullptr ? nullptr : open_->Find(id);
  if (open == nullptr) return Value(id);
  open_->Trace(origin_, open->array.Ints());
  return open->array;
}

TensorId GraphBuilder::Sizes(Array sizes) {
  const TensorId constant = Constant(sizes);
  if (!graph_.is_sample || (open_ != nullptr && open_->IsSteady(origin_, sizes.type(), sizes))) return constant;
  const TensorId unfolded = Add(op::Unfolded{}, {constant});
  if (open_ != nullptr) open_->Remember(unfolded, {std::move(sizes), /*is_only_moved=*/true});
  return unfolded;
}

std::vector<DType> GraphBuilder::dtypes(const TensorIds& ids) const {
  std::vector<DType> all(ids.size());
  std::ranges::transform(ids, all.begin(), [&](TensorId id) { return dtype(id); });
  return all;
}

TensorId GraphBuilder::Input(const TensorType& type) {
  graph_.tensors.push_back({.type = type});
  return static_cast<TensorId>(graph_.tensors.size() - 1);
}

TensorId GraphBuilder::Constant(Array value) {
  const TensorId id = Input(value.type());
  graph_.tensors[id].constant = std::move(value);
  return id;
}

std::optional<TensorIds> GraphBuilder::Fold(const Op& op, const TensorIds& inputs,
                                            const std::vector<TensorType>& types) {
  if (IsOneOf<op::Opaque, op::LoopStart, op::LoopEnd, op::ReadState, op::WriteState, op::Unfolded>(op))
    return std::nullopt;
  std::vector<Array> results;
  if (types[0].elements() == 0) {
    for (const TensorType& type : types) results.emplace_back(type);
  } else {
    if (!std::ranges::all_of(inputs, [&](TensorId id) { return graph_.constant(id) != nullptr; })) return std::nullopt;
    if (Dequantizes(op) && !fold_dequantize_) return std::nullopt;
    if (!inputs.empty() && DoesNothing(op, type(inputs[0]), types[0])) return TensorIds{inputs[0]};
    std::vector<Array> values;
    int64_t growth = types[0].elements();
    for (const TensorId id : inputs) growth -= values.emplace_back(*graph_.constant(id)).size();
    if (growth > AllowedGrowth(op, values)) return std::nullopt;
    if (graph_.folding_growth + growth > kMaxTotalGrowth ||
        static_cast<double>(StepsFor(op, values)) * static_cast<double>(types[0].elements()) > kMaxFoldingSteps)
      return std::nullopt;
    graph_.folding_growth += std::max<int64_t>(growth, 0);
    results = std::holds_alternative<op::Reshape>(op) ? std::vector{values[0].Reshaped(types[0].shape)}
                                                      : FoldMemory::Fold(op, values);
  }
  TensorIds ids;
  for (Array& result : results) ids.push_back(Constant(std::move(result)));
  return ids;
}

TensorIds GraphBuilder::AddWithOutputs(const Op& op, const TensorIds& inputs, size_t output_count) {
  if (std::ranges::count(inputs, kNoTensor) > 0) Fail(Invalid("an input that it needs is missing"));
  if (!ok()) return TensorIds(output_count, kNoTensor);
  const absl::StatusOr<std::vector<TensorType>> types = InferTypes(op, graph_.types(inputs));
  if (!types.ok()) return TensorIds(output_count, Fail(types.status()));
  // The passes never see the largest sizes of a range, so nothing could check them later.
  for (const TensorType& type : *types) {
    if (const absl::Status limits = graph_.is_sample ? CheckLimits(type) : absl::OkStatus(); !limits.ok())
      return TensorIds(output_count, Fail(limits));
  }
  const auto* transpose = std::get_if<op::Transpose>(&op);
  if (transpose == nullptr) return AddChecked(op, inputs, *types);
  const std::pair key(inputs[0], transpose->permutation);
  if (!transposes_.contains(key)) transposes_.emplace(key, AddChecked(op, inputs, *types).front());
  return {transposes_.at(key)};
}

// Nothing if the node is to be folded or added as any other.
std::optional<TensorId> GraphBuilder::AddOnOpenValues(const Op& op, TensorIds inputs, const TensorType& type) {
  const bool moves = IsOneOf<op::Slice, op::Pad, op::Gather, op::Concat, op::Reshape, op::Transpose>(op);
  if (type.elements() == 0 || !(moves || IsOneOf<op::Map, op::Reduce, op::CumulativeSum>(op))) return std::nullopt;
  std::vector<Array> values;
  bool are_constants = true;
  bool is_only_moved = moves;
  for (const TensorId input : inputs) {
    const OpenValues::Value* open = open_->Find(input);
    if (open == nullptr && graph_.constant(input) == nullptr) return std::nullopt;
    values.push_back(open == nullptr ? *graph_.constant(input) : open->array);
    are_constants = are_constants && open == nullptr;
    is_only_moved = is_only_moved && (open == nullptr || open->is_only_moved);
  }
  const bool are_few = type.elements() <= OpenValues::kMostValues;
  const std::optional<Array> result = are_few ? std::optional(Evaluate(op, values)->front()) : std::nullopt;
  const bool is_steady = is_only_moved && open_->IsSteady(origin_, type, result);
  // Of all operators on constants, only these two have sizes of their own.
  if (are_constants && (is_steady || !IsOneOf<op::Slice, op::Pad>(op))) return std::nullopt;
  if (is_steady && result) return Constant(*result);
  if (!are_constants && DoesNothing(op, values[0].type(), type)) return inputs[0];

  if (are_constants) inputs[0] = Add(op::Unfolded{}, {inputs[0]});
  const TensorId made = AddNode(op, inputs, {type}).front();
  if (result) open_->Remember(made, {*result, is_only_moved});
  return made;
}

TensorIds GraphBuilder::AddChecked(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types) {
  if (open_ != nullptr && types.size() == 1) {
    if (const std::optional<TensorId> made = AddOnOpenValues(op, inputs, types[0])) return {*made};
  }
  if (std::optional<TensorIds> folded = Fold(op, inputs, types)) return *folded;
  if (std::optional<TensorId> simpler = Simplify(*this, op, inputs, types)) return {*simpler};
  return AddNode(op, inputs, types);
}

TensorIds GraphBuilder::AddNode(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types) {
  Node node = {.op = op, .inputs = inputs, .origin = origin_};
  for (const TensorType& type : types) {
    node.outputs.push_back(Input(type));
    graph_.tensors.back().producer = static_cast<int>(graph_.nodes.size());
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

TensorId GraphBuilder::MapAll(const TensorIds& inputs, const std::function<Expr(const std::vector<Expr>&)>& write) {
  return Add(op::Map{MakeFormula(dtypes(inputs), write)}, inputs);
}

TensorId GraphBuilder::Map(TensorId x, const std::function<Expr(Expr)>& write) {
  return MapAll({x}, [&](const std::vector<Expr>& in) { return write(in[0]); });
}

TensorId GraphBuilder::Map(TensorId a, TensorId b, const std::function<Expr(Expr, Expr)>& write) {
  return MapAll({a, b}, [&](const std::vector<Expr>& in) { return write(in[0], in[1]); });
}

TensorId GraphBuilder::Binary(Opcode op, TensorId a, TensorId b) {
  return Map(a, b, [&](Expr x, Expr y) { return x.Then(op, x.dtype(), {y}); });
}

TensorId GraphBuilder::Convert(TensorId x, DType dtype) {
  // Weights come by the million, and need no formula between floating-point types.
  if (const Array* constant = x < 0 ? nullptr : graph_.constant(x);
      constant != nullptr && constant->dtype() != dtype && IsFloatingPoint(constant->dtype()) &&
      IsFloatingPoint(dtype) && CheckLimits({dtype, constant->shape()}).ok()) {
    Array converted({dtype, constant->shape()});
    for (int64_t i = 0; i < converted.size(); ++i) converted.SetDouble(i, constant->DoubleAt(i));
    return Constant(converted);
  }
  return Map(x, [&](Expr value) { return Cast(value, dtype); });
}

TensorId GraphBuilder::Clamp(TensorId x, op::Clamp clamp) {
  if (IsFloat(dtype(x))) return Add(clamp, {x});
  return Map(x, [&](Expr value) { return ClampedKeepingNan(value, clamp.min, clamp.max); });
}

TensorId GraphBuilder::Quantize(TensorId x, const Quantization& quantization, DType dtype) {
  return Add(op::Quantize{quantization, dtype, Lowest(dtype), Highest(dtype)}, {x});
}

}  // namespace hone
