#include "src/model/builder/builder.h"

#include <algorithm>

#include "src/model/builder/simplify.h"
#include "src/model/builder/size_arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/graph/junctions.h"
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
  return Evaluate(node->op, stored)->front();
}

int64_t GraphBuilder::Fixed(const Size& size) {
  if (size.known()) return size.known_value();
  Fail(size.depends_on_data() ? Unsupported("it needs a size that depends on data to be known when the model is built")
                              : SizesError("its size ", ToString(size), " cannot be open. ", kFixTheSizes));
  return 1;
}

Shape GraphBuilder::Fixed(const SizeList& sizes) {
  Shape values(sizes.size());
  std::ranges::transform(sizes, values.begin(), [&](const Size& size) { return Fixed(size); });
  return values;
}

void GraphBuilder::Keep(Needs& needs, int body) {
  for (Requirement& requirement : needs.Take()) {
    requirement.origin = origin_;
    requirement.body = body;
    if (ok()) graph_.sizes.Require(std::move(requirement));
  }
}

Size GraphBuilder::DefineSize(TensorId scalar, SizeRange range) {
  const TensorId value = Map(Reshape(scalar, {}), [&](Expr x) {
    return Clamped(Cast(x, DType::kInt64), static_cast<double>(range.least), static_cast<double>(range.most));
  });
  if (const std::optional<Array> known = Value(value)) return known->IntAt(0);
  const Size symbol = NewSymbol(range);
  if (!symbol.known()) Add(op::DefineSize{symbol.last_symbol()}, {value});
  return symbol;
}

Size GraphBuilder::NewSymbol(SizeRange range) {
  const int number = kMaxOpenAxes + static_cast<int>(graph_.sizes.defined.size());
  if (number == kMaxSymbols)
    Fail(Unsupported("more than ", kMaxSymbols - kMaxOpenAxes, " sizes of the model depend on data"));
  if (!ok() || range.is_single()) return range.least;
  return graph_.sizes.defined.emplace_back(
      Size::Symbol(number, range, absl::StrCat("computed", number - kMaxOpenAxes + 1)));
}

Size GraphBuilder::SizeInElement(TensorId tensor, int64_t index) {
  if (!sizes_in_elements_.contains({tensor, index})) {
    const TensorId element = Add(op::Slice{{index}, {1}, {1}}, {Reshape(tensor, {type(tensor).elements()})});
    sizes_in_elements_[{tensor, index}] = DefineSize(element, {-kLargestSize, kLargestSize});
  }
  return Current(sizes_in_elements_.at({tensor, index}));
}

void GraphBuilder::DrawConclusions() {
  if (open_bodies_.empty()) Fail(conclusions_.Draw(graph_));
}

std::vector<DType> GraphBuilder::dtypes(const TensorIds& ids) const {
  std::vector<DType> all(ids.size());
  std::ranges::transform(ids, all.begin(), [&](TensorId id) { return dtype(id); });
  return all;
}

TensorId GraphBuilder::Input(const TensorType& type) {
  graph_.tensors.push_back({.type = type, .body = body()});
  return static_cast<TensorId>(graph_.tensors.size() - 1);
}

TensorId GraphBuilder::Constant(Array value) {
  const TensorId id = Input(value.type());
  graph_.tensors[id].constant = std::move(value);
  return id;
}

std::optional<TensorIds> GraphBuilder::Fold(const Op& op, const TensorIds& inputs,
                                            const std::vector<TensorType>& types) {
  if (IsOneOf<op::Opaque, op::ReadState, op::WriteState, op::DefineSize, op::Observe>(op)) return std::nullopt;
  if (!std::ranges::all_of(types, [](const TensorType& type) { return type.shape.known(); })) return std::nullopt;
  const int64_t elements = types[0].elements().known_value();
  std::vector<Array> results;
  if (elements == 0) {
    for (const TensorType& type : types) results.emplace_back(type);
  } else {
    if (!std::ranges::all_of(inputs, [&](TensorId id) { return graph_.constant(id) != nullptr; })) return std::nullopt;
    if ((Dequantizes(op) && !fold_dequantize_) || IsOneOf<op::Noise>(op) || !HasKnownSettings(op)) return std::nullopt;
    if (!inputs.empty() && DoesNothing(op, type(inputs[0]), types[0])) return TensorIds{inputs[0]};
    std::vector<Array> values;
    int64_t growth = elements;
    for (const TensorId id : inputs) growth -= values.emplace_back(*graph_.constant(id)).size();
    if (growth > AllowedGrowth(op, values)) return std::nullopt;
    if (graph_.folding_growth + growth > kMaxTotalGrowth ||
        static_cast<double>(StepsFor(op, values)) * static_cast<double>(elements) > kMaxFoldingSteps)
      return std::nullopt;
    graph_.folding_growth += std::max<int64_t>(growth, 0);
    if (std::holds_alternative<op::Reshape>(op))
      return TensorIds{Constant(values[0].Reshaped(types[0].shape.known_values()))};
    absl::StatusOr<std::vector<Array>> evaluated = Evaluate(op, values);
    if (!evaluated.ok()) return TensorIds(types.size(), Fail(evaluated.status()));
    results = *std::move(evaluated);
  }
  TensorIds ids;
  for (Array& result : results) ids.push_back(Constant(std::move(result)));
  return ids;
}

TensorIds GraphBuilder::AddWithOutputs(const Op& op, const TensorIds& inputs, size_t output_count) {
  if (std::ranges::count(inputs, kNoTensor) > 0) Fail(Invalid("an input that it needs is missing"));
  if (!ok()) return TensorIds(output_count, kNoTensor);
  const absl::StatusOr<std::vector<TensorType>> types = InferTypes(op, graph_.types(inputs), needs_);
  Fail(types.status());
  Keep(needs_, body());
  if (!ok()) return TensorIds(output_count, kNoTensor);
  if (CountBodies(op) > 0) return AddWithBodies(op, inputs, *types);
  const auto* transpose = std::get_if<op::Transpose>(&op);
  if (transpose == nullptr) return AddChecked(op, inputs, *types);
  const std::pair key(inputs[0], transpose->permutation);
  if (!transposes_.contains(key)) transposes_.emplace(key, AddChecked(op, inputs, *types).front());
  return {transposes_.at(key)};
}

TensorIds GraphBuilder::AddChecked(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types) {
  if (std::optional<TensorIds> folded = Fold(op, inputs, types)) return *folded;
  if (std::optional<TensorId> sizes = FoldArithmeticOnSizes(*this, op, inputs, types)) return {*sizes};
  if (std::optional<TensorId> simpler = Simplify(*this, op, inputs, types)) return {*simpler};
  return AddNode(op, inputs, types);
}

TensorIds GraphBuilder::AddNode(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types) {
  Node node = {.op = op, .inputs = inputs, .origin = origin_, .body = body()};
  for (const TensorType& type : types) {
    node.outputs.push_back(Input(type));
    graph_.tensors.back().producer = static_cast<int>(graph_.nodes.size());
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

TensorIds GraphBuilder::Once(const std::string& key, const TensorIds& inputs, const std::function<TensorIds()>& make) {
  if (const auto found = made_once_.find({key, inputs}); found != made_once_.end()) return found->second;
  TensorIds made = make();
  if (ok()) made_once_.emplace(std::pair(key, inputs), made);
  return made;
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
