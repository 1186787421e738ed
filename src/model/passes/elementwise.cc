#include "src/model/graph/functions.h"
#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"
#include "src/model/reference/reference.h"

namespace hone::passes {
namespace {

// Bounds on a joined formula, for the sake of compile time and of a kernel's operand list.
constexpr size_t kMaxSteps = 256;
constexpr size_t kMaxInputs = 12;
// A formula this short is computed again for each reader rather than stored, and is no slower than a table.
constexpr size_t kCheapSteps = 8;

struct Elementwise {
  Formula formula;
  TensorIds inputs;
};

// Appends scales and zero points, shaped to broadcast along their axis.
void AddParameters(GraphBuilder& b, const Quantization& q, TensorIds& inputs) {
  Shape shape(q.per_tensor() ? 0 : b.rank(inputs[0]) - q.axis, 1);
  if (!shape.empty()) shape[0] = std::ssize(q.scales);
  inputs.push_back(b.Constant(Array::FromFloats(shape, q.scales)));
  // One value becomes part of the formula, where a 0 costs nothing.
  const bool all_equal = std::ranges::count(q.zero_points, q.zero_point()) == std::ssize(q.zero_points);
  inputs.push_back(b.Constant(all_equal ? Array::FromInts(DType::kInt32, {}, {q.zero_point()})
                                        : Array::FromInts(DType::kInt32, shape, q.zero_points)));
}

Expr QuantizeFormula(const op::Quantize& quantize, const std::vector<Expr>& in) {
  if (quantize.quantization.per_tensor()) return RoundInto(in[0] / in[1], quantize.range());
  return RoundInto(Round(in[0] / in[1]) + Cast(in[2], DType::kFloat32),
                   {quantize.dtype, 0, quantize.min, quantize.max});
}

std::optional<Elementwise> AsFormula(GraphBuilder& b, const Node& node, TensorIds inputs) {
  if (const auto* map = node.As<op::Map>()) return Elementwise{map->formula, inputs};
  const auto* quantize = node.As<op::Quantize>();
  const auto* dequantize = node.As<op::Dequantize>();
  if (quantize != nullptr) AddParameters(b, quantize->quantization, inputs);
  if (dequantize != nullptr) AddParameters(b, dequantize->quantization, inputs);
  const auto* clamp = node.As<op::Clamp>();
  const auto* add = node.As<op::QuantizedAdd>();
  if (quantize == nullptr && dequantize == nullptr && clamp == nullptr && add == nullptr) return std::nullopt;
  const auto write = [&](const std::vector<Expr>& in) {
    if (quantize != nullptr) return QuantizeFormula(*quantize, in);
    if (dequantize != nullptr) return Cast(Cast(in[0], DType::kInt32) - in[2], DType::kFloat32) * in[1];
    return clamp != nullptr ? ClampedKeepingNan(in[0], clamp->min, clamp->max) : add->add.Apply(in[0], in[1]);
  };
  return Elementwise{MakeFormula(b.dtypes(inputs), write), inputs};
}

// Whether it only moves values, or repeats them as resizing to the nearest cell does.
bool KeepsOrRepeats(const Graph& graph, const Node& node) {
  if (!node.As<op::Gather>()) return IsOneOf<op::Reshape, op::Transpose>(node.op);
  const SizeList& indices = graph.type(node.inputs[1]).shape;
  if (graph.constant(node.inputs[1]) == nullptr && (indices.size() != 1 || indices.known())) return false;
  return IsAtMost(graph.type(node.inputs[0]).shape[node.As<op::Gather>()->axis], Product(indices));
}

// Collects a joined formula. Each tensor is read once, and a scalar constant becomes part of the formula.
class Joiner {
 public:
  Joiner(GraphBuilder& b, size_t operations, size_t inputs) : b_(b), operations_(operations), reads_(inputs) {}

  Expr Read(TensorId tensor) {
    const auto known = std::ranges::find(inputs_, tensor) - inputs_.begin();
    if (known < std::ssize(inputs_)) return values_[known];
    const Array* constant = b_.graph().constant(tensor);
    if (constant != nullptr && constant->size() == 1 && constant->dtype() != DType::kInt64)
      return Expr::Input(formula_, 0, constant->dtype()).Constant(constant->DoubleAt(0));
    inputs_.push_back(tensor);
    return values_.emplace_back(Expr::Input(formula_, static_cast<int>(known), b_.dtype(tensor)));
  }

  Expr ReadOrInline(TensorId tensor, bool only_reader, const Size& elements) {
    const auto source = b_.MadeBy<op::Map>(tensor);
    if (!source || b_.type(tensor).elements() != elements) return Read(tensor);
    const Formula& formula = source->op.formula;
    const bool cheap = formula.size() <= kCheapSteps && source->inputs.size() == 1;
    if ((!only_reader && !cheap) || operations_ + formula.size() > kMaxSteps ||
        reads_ + source->inputs.size() - 1 > kMaxInputs)
      return Read(tensor);
    operations_ += formula.size();
    reads_ += source->inputs.size() - 1;
    std::vector<Expr> values;
    for (const TensorId input : source->inputs) values.push_back(Read(input));
    return Expr::Inline(formula, values);
  }

  const TensorIds& inputs() const { return inputs_; }

 private:
  GraphBuilder& b_;
  size_t operations_;
  size_t reads_;
  Formula formula_;
  TensorIds inputs_;
  std::vector<Expr> values_;
};

}  // namespace

absl::StatusOr<Graph> JoinElementwise(const Graph& graph) {
  Rewriter rewriter(graph, /*fold_dequantize=*/true);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    const std::optional<Elementwise> own = AsFormula(b, node, inputs);
    if (!own) return std::nullopt;
    const TensorType& type = graph.type(node.outputs[0]);
    Joiner joiner(b, own->formula.size(), own->inputs.size());
    std::vector<Expr> values;
    for (size_t i = 0; i < own->inputs.size(); ++i) {
      values.push_back(joiner.ReadOrInline(own->inputs[i], i < inputs.size() && rewriter.HasOneUse(node.inputs[i]),
                                           type.elements()));
    }
    // A scalar constant that is gone from the inputs may have added axes of size 1.
    return b.Reshape(b.Add(op::Map{Expr::Inline(own->formula, values).Finish()}, joiner.inputs()), type.shape);
  });
}

absl::StatusOr<Graph> HoistMaps(const Graph& graph) {
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    if (!node.As<op::Map>() || inputs.size() != 1) return std::nullopt;
    // Moving wider values would cost more than joining saves.
    if (SizeOf(graph.type(node.outputs[0]).dtype) > SizeOf(b.dtype(inputs[0]))) return std::nullopt;
    std::vector<const Node*> moves;
    TensorId source = node.inputs[0];
    const auto only_made_by = [&](TensorId id) { return rewriter.HasOneUse(id) ? graph.producer(id) : nullptr; };
    for (const Node* producer = only_made_by(source); producer != nullptr && KeepsOrRepeats(graph, *producer);
         producer = only_made_by(source)) {
      moves.push_back(producer);
      source = producer->inputs[0];
    }
    if (moves.empty()) return std::nullopt;
    TensorId x = b.Add(node.op, {rewriter.Translate(source)});
    for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
      b.set_origin((*move)->origin);
      TensorIds operands = {x};
      if ((*move)->As<op::Gather>()) operands.push_back(rewriter.Translate((*move)->inputs[1]));
      x = b.Add((*move)->op, operands);
    }
    return x;
  });
}

absl::StatusOr<Graph> MakeTables(const Graph& graph) {
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    const auto* map = node.As<op::Map>();
    if (map == nullptr || inputs.size() != 1 || map->formula.size() <= kCheapSteps) return std::nullopt;
    if (!IsByte(b.dtype(inputs[0])) || !IsByte(map->formula.back().dtype)) return std::nullopt;
    const Array every_byte = Array::FromInts(b.dtype(inputs[0]), {256}, Iota(256));
    return b.Add(op::Lookup{Evaluate(*map, {every_byte})->front()}, inputs);
  });
}

}  // namespace hone::passes
