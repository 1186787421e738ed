// Quantizing keeps order, so it commutes with clamps and with operators that only pick values.
#include "src/model/builder/simplify.h"
#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// What all the readers of a float tensor turn it into, if they agree.
class Wishes {
 public:
  explicit Wishes(const Graph& graph) : wanted_(graph.tensors.size()), disputed_(graph.tensors.size()) {
    for (const Port& output : graph.outputs) {
      if (output.tensor != kNoTensor) disputed_[output.tensor] = true;
    }
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      const std::optional<op::Quantize> wish = OfInputs(*node);
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        const TensorId input = node->inputs[i];
        if (!wish || !IsDataInput(node->op, i) || (wanted_[input] && wanted_[input] != wish)) disputed_[input] = true;
        wanted_[input] = wish;
      }
    }
  }

  std::optional<op::Quantize> Of(TensorId tensor) const { return disputed_[tensor] ? std::nullopt : wanted_[tensor]; }

  // How a node wants its data, if it is a Quantize or can work on quantized values.
  std::optional<op::Quantize> OfInputs(const Node& node) const {
    if (const auto* quantize = node.As<op::Quantize>()) {
      return quantize->quantization.per_tensor() ? std::optional(*quantize) : std::nullopt;
    }
    const auto* clamp = node.As<op::Clamp>();
    std::optional<op::Quantize> wish =
        clamp != nullptr || OnlyPicksValues(node.op) ? Of(node.outputs[0]) : std::nullopt;
    if (wish && clamp != nullptr) {
      const OutputRange range = wish->range();
      wish->max = RoundInto(clamp->max / wish->quantization.scale(), range);
      wish->min = std::min(RoundInto(clamp->min / wish->quantization.scale(), range), wish->max);
    }
    return wish;
  }

 private:
  std::vector<std::optional<op::Quantize>> wanted_;
  std::vector<bool> disputed_;
};

// Whether nothing but this chain reads the two tensors before `old_tensor`.
bool EndsPrivateChain(const Graph& graph, const Rewriter& rewriter, TensorId old_tensor) {
  const Node* producer = graph.producer(old_tensor);
  return rewriter.HasOneUse(old_tensor) && producer != nullptr && producer->As<op::Dequantize>() &&
         rewriter.HasOneUse(producer->inputs[0]);
}

// Quantizing with the parameters that just dequantized does nothing but clamp, which an earlier Quantize can take over.
TensorId AddQuantize(GraphBuilder& b, op::Quantize quantize, TensorId x, bool may_change_source) {
  const auto source = b.MadeBy<op::Dequantize>(x);
  if (!source || source->op.quantization != quantize.quantization || b.dtype(source->inputs[0]) != quantize.dtype) {
    return b.Add(quantize, {x});
  }
  if (!quantize.range().clamps()) return source->inputs[0];
  const auto earlier = b.MadeBy<op::Quantize>(source->inputs[0]);
  if (!earlier || !may_change_source) return b.Add(quantize, {x});
  op::Quantize merged = earlier->op;
  merged.min = std::clamp(merged.min, quantize.min, quantize.max);
  merged.max = std::clamp(merged.max, quantize.min, quantize.max);
  b.set_origin(earlier->origin);
  return b.Add(merged, earlier->inputs);
}

// A clamp of dequantized values stays quantized if each bound is one of those values, or lies beyond them all.
std::optional<TensorId> ClampStored(GraphBuilder& b, const op::Clamp& clamp, TensorId x, bool may_change_source) {
  const auto source = b.MadeBy<op::Dequantize>(x);
  if (!source || !source->op.quantization.per_tensor() || !IsByte(b.dtype(source->inputs[0]))) return std::nullopt;
  const Quantization& q = source->op.quantization;
  const OutputRange whole = OutputRange::Whole(b.dtype(source->inputs[0]), q.zero_point());
  const op::Quantize quantize = {q, whole.dtype, RoundInto(clamp.min / q.scale(), whole),
                                 RoundInto(clamp.max / q.scale(), whole)};
  const auto real = [&](int64_t stored) { return static_cast<float>(stored - q.zero_point()) * q.scale(); };
  const bool exact = real(quantize.min) == std::max(clamp.min, real(whole.min)) &&
                     real(quantize.max) == std::min(clamp.max, real(whole.max));
  if (!exact || quantize.min > quantize.max) return std::nullopt;
  return b.Dequantize(AddQuantize(b, quantize, x, may_change_source), q);
}

}  // namespace

// A tensor whose readers agree is replaced by its quantized form in the new graph.
absl::StatusOr<Graph> HoistQuantize(const Graph& graph) {
  const Wishes wishes(graph);
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, TensorIds inputs) -> std::optional<TensorId> {
    const std::optional<op::Quantize> wish = wishes.OfInputs(node);
    if (!wish) {
      if (const auto* clamp = node.As<op::Clamp>())
        return ClampStored(b, *clamp, inputs[0], EndsPrivateChain(graph, rewriter, node.inputs[0]));
      const std::optional<op::Quantize> wanted = wishes.Of(node.outputs[0]);
      if (!wanted || node.As<op::Dequantize>()) return std::nullopt;
      return b.Add(*wanted, {b.Add(node.op, inputs)});
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!IsDataInput(node.op, i) || !IsFloat(b.dtype(inputs[i]))) continue;
      inputs[i] = AddQuantize(b, *wish, inputs[i], EndsPrivateChain(graph, rewriter, node.inputs[i]));
      b.set_origin(node.origin);
    }
    return OnlyPicksValues(node.op) ? b.Add(node.op, inputs) : inputs[0];
  });
}

}  // namespace hone::passes
