#include <cmath>

#include "src/model/builder/deep_sums.h"
#include "src/model/graph/functions.h"
#include "src/model/passes/narrow_layers.h"
#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// The 8-bit tensor behind a Dequantize.
struct Stored {
  TensorId tensor;
  Quantization quantization;

  float scale() const { return quantization.scale(); }
  int64_t zero_point() const { return quantization.zero_point(); }
};

class Fuser {
 public:
  // `output` is the Quantize that alone reads the node's result, if there is one. The fused node takes its place too.
  Fuser(GraphBuilder& b, const Node& node, const TensorIds& inputs, const op::Quantize* output)
      : b_(b), node_(node), inputs_(inputs), output_(output) {}

  std::optional<TensorId> Fuse() {
    if (const auto* conv = node_.As<op::Conv>(); conv != nullptr && IsFloat(b_.dtype(inputs_[0])))
      return FuseConv(*conv);
    if (node_.As<op::MatMul>() && !IsFloat(b_.dtype(inputs_[0]))) return FuseWidenedBytes();
    if (const std::optional<TensorId> gated = FuseGate()) return gated;
    const std::optional<Stored> x = inputs_.empty() ? std::nullopt : Behind(inputs_[0]);
    if (!x) return std::nullopt;
    if (const auto* quantize = node_.As<op::Quantize>()) {
      const bool same = quantize->quantization == x->quantization && quantize->dtype == b_.dtype(x->tensor);
      return same && !quantize->range().clamps() ? std::optional(x->tensor) : std::nullopt;
    }
    if (node_.As<op::MatMul>()) return FuseMatMul(*x);
    if (const auto* reduce = node_.As<op::Reduce>()) return FuseSum(*reduce, *x);
    if (output_ == nullptr) return std::nullopt;
    const op::Rescale rescale = {x->zero_point(), x->scale() / output_scale(), output_->range()};
    if (const auto* pool = node_.As<op::Pool>();
        pool != nullptr && SumFits(pool->window[0].kernel * pool->window[1].kernel)) {
      if (pool->kind == op::Pool::kAverage)
        return b_.Add(op::Pool{pool->kind, pool->window, pool->counted, rescale}, {x->tensor});
    }
    if (const auto* resize = node_.As<op::Resize>())
      return b_.Add(op::Resize{resize->mode, resize->multiplies, resize->axes, rescale}, {x->tensor});
    const std::optional<Stored> y = inputs_.size() == 2 ? Behind(inputs_[1]) : std::nullopt;
    return y ? FusePair(*x, *y) : std::nullopt;
  }

 private:
  static bool SumFits(int64_t count) { return count <= op::Reduce::kBytesInInt32; }
  float output_scale() const { return output_->quantization.scale(); }

  std::optional<Stored> Behind(TensorId x, bool per_filter = false) const {
    const auto source = b_.MadeBy<op::Dequantize>(x);
    if (!source || !IsByte(b_.dtype(source->inputs[0]))) return std::nullopt;
    const Quantization& q = source->op.quantization;
    return q.per_tensor() || (per_filter && q.axis == 0) ? std::optional(Stored{source->inputs[0], q}) : std::nullopt;
  }

  TensorId Centered(const Stored& x) {
    if (!b_.ok()) return kNoTensor;
    Shape shape(x.quantization.per_tensor() ? 0 : b_.rank(x.tensor), 1);
    if (!shape.empty()) shape[0] = std::ssize(x.quantization.zero_points);
    return b_.Binary(Opcode::kSub, b_.Convert(x.tensor, DType::kInt32),
                     b_.Constant(Array::FromInts(DType::kInt32, shape, x.quantization.zero_points)));
  }

  TensorId Requantized(TensorId sums, const std::vector<float>& multipliers) {
    const Shape shape = multipliers.size() == 1 ? Shape() : Shape{std::ssize(multipliers)};
    return b_.Map(sums, b_.Constant(Array::FromFloats(shape, multipliers)), [&](Expr sum, Expr multiplier) {
      return RoundInto(Cast(sum, DType::kFloat32) * multiplier, output_->range());
    });
  }

  // The rest of FuseSum, by the same steps in float32, for a count that may be known only when the model runs.
  TensorId WithCountAsInput(const op::Reduce& reduce, const Stored& x, TensorId stored_sums, const Size& count) {
    return b_.Map(stored_sums, b_.SizeAs(b_.dtype(stored_sums), count), [&](Expr sum, Expr terms) {
      const Expr centered = Cast(sum - terms * static_cast<double>(x.zero_point()), DType::kFloat32);
      const Expr divisor = reduce.kind == op::Reduce::kMean ? Cast(terms, DType::kFloat32) : centered.Constant(1);
      return RoundInto(centered * (x.scale() / (divisor * output_scale())), output_->range());
    });
  }

  // The same for a result in float32.
  TensorId RealSum(const op::Reduce& reduce, const Stored& x, TensorId stored_sums, const Size& count) {
    return b_.Map(stored_sums, b_.SizeAs(b_.dtype(stored_sums), count), [&](Expr sum, Expr terms) {
      const Expr real = Cast(sum - terms * static_cast<double>(x.zero_point()), DType::kFloat32) * x.scale();
      return reduce.kind == op::Reduce::kMean ? real / Cast(terms, DType::kFloat32) : real;
    });
  }

  std::optional<TensorId> FuseSum(const op::Reduce& reduce, const Stored& x) {
    if (reduce.kind != op::Reduce::kSum && reduce.kind != op::Reduce::kMean) return std::nullopt;
    const Size terms = Product(b_.shape(x.tensor), reduce.first_axis, reduce.end_axis);
    const TensorId stored_sums =
        b_.Add(op::Reduce{op::Reduce::kSum, reduce.first_axis, reduce.end_axis, !SumFits(terms.most())}, {x.tensor});
    if (output_ == nullptr) return RealSum(reduce, x, stored_sums, terms);
    if (!terms.known()) return WithCountAsInput(reduce, x, stored_sums, terms);
    const int64_t count = terms.known_value();
    const TensorId sums =
        b_.Map(stored_sums, [&](Expr sum) { return sum - static_cast<double>(count * x.zero_point()); });
    return Requantized(
        sums, {x.scale() / (output_scale() * static_cast<float>(reduce.kind == op::Reduce::kMean ? count : 1))});
  }

  std::optional<TensorId> FuseMatMul(const Stored& x) {
    const std::optional<Stored> y = Behind(inputs_[1]);
    if (!y) return std::nullopt;
    const Size depth = b_.shape(x.tensor).back();
    if (depth.least() > kSafeDepth) return StayFloat("its sums could exceed int32");
    b_.Require(AtMost(depth, kSafeDepth), "a sum of ", depth,
               " products of bytes could exceed int32; the limit for an open size is ", kSafeDepth,
               ". A build for one size takes more");
    const TensorId sums = b_.Add(op::MatMul{{{x.zero_point(), y->zero_point()}}}, {x.tensor, y->tensor});
    const float unit = x.scale() * y->scale();
    if (output_ != nullptr) return Requantized(sums, {unit / output_scale()});
    return b_.Map(sums, [&](Expr sum) { return Cast(sum, DType::kFloat32) * unit; });
  }

  // An int32 product of two tensors that were bytes until just now, or until before a transpose.
  std::optional<TensorId> FuseWidenedBytes() {
    TensorIds bytes;
    for (const TensorId input : inputs_) {
      const auto transpose = b_.MadeBy<op::Transpose>(input);
      const auto source = b_.MadeBy<op::Map>(transpose ? transpose->inputs[0] : input);
      if (!source || !IsByte(b_.dtype(source->inputs[0]))) return std::nullopt;
      const Formula widening = UnaryFormula(b_.dtype(source->inputs[0]), [](Expr x) { return Cast(x, DType::kInt32); });
      if (source->op.formula != widening || source->inputs.size() != 1) return std::nullopt;
      bytes.push_back(transpose ? b_.Transpose(source->inputs[0], transpose->op.permutation) : source->inputs[0]);
    }
    return b_.Add(op::MatMul{{{0, 0}}}, bytes);
  }

  // Bytes times a smaller float tensor, which takes both scales, so that each byte costs one multiply and no division.
  std::optional<TensorId> FuseGate() {
    const auto* map = node_.As<op::Map>();
    if (output_ == nullptr || map == nullptr || !IsBinary(map->formula, Opcode::kMul) || inputs_.size() != 2)
      return std::nullopt;
    const SizeList whole = InferTypes(*map, b_.graph().types(inputs_))->front().shape;
    const size_t side = b_.shape(inputs_[0]) == whole ? 0 : 1;
    const TensorId gate = inputs_[1 - side];
    const std::optional<Stored> x = Behind(inputs_[side]);
    if (!x || b_.shape(x->tensor) != whole || b_.shape(gate) == whole || Behind(gate) || b_.IsKnown(gate))
      return std::nullopt;
    const TensorId multipliers = b_.Map(gate, [&](Expr value) { return value * (x->scale() / output_scale()); });
    return b_.Map(Centered(*x), multipliers, [&](Expr value, Expr multiplier) {
      return RoundInto(Cast(value, DType::kFloat32) * multiplier, output_->range());
    });
  }

  std::optional<TensorId> FusePair(const Stored& x, const Stored& y) {
    const float multiplier = x.scale() * y.scale() / output_scale();
    const auto* map = node_.As<op::Map>();
    if (map == nullptr) return std::nullopt;
    if (IsBinary(map->formula, Opcode::kMul))
      return Requantized(b_.Binary(Opcode::kMul, Centered(x), Centered(y)), {multiplier});
    const bool subtract = IsBinary(map->formula, Opcode::kSub);
    if (!subtract && !IsBinary(map->formula, Opcode::kAdd)) return std::nullopt;
    const auto add =
        FixedPointAdd::Make(x.scale() / output_scale(), x.zero_point(),
                            (subtract ? -y.scale() : y.scale()) / output_scale(), y.zero_point(), output_->range());
    return add ? std::optional(b_.Add(op::QuantizedAdd{*add}, {x.tensor, y.tensor})) : std::nullopt;
  }

  // The bias in accumulator units. Any but an int32 one with that scale is rounded, if the output cannot show it.
  std::optional<TensorId> IntegerBias(const std::vector<float>& units) {
    const auto stored = b_.MadeBy<op::Dequantize>(inputs_[2]);
    bool exact = stored && b_.dtype(stored->inputs[0]) == DType::kInt32;
    for (int64_t o = 0; o < std::ssize(units) && stored && exact; ++o) {
      const Quantization& q = stored->op.quantization;
      exact = q.zero_point(o) == 0 && std::abs(q.scale(o) - units[o]) <= units[o] * 1e-6F;
    }
    if (stored && exact) return stored->inputs[0];
    const std::optional<Array> bias = b_.Value(inputs_[2]);
    if (!bias) return std::nullopt;
    Array rounded({DType::kInt32, bias->shape()});
    for (int64_t o = 0; o < bias->size(); ++o) {
      if (bias->FloatAt(o) == 0) continue;
      const double value = double{bias->FloatAt(o)} / units[o];
      const double error = std::abs(value - std::nearbyint(value)) * units[o];
      if (output_ == nullptr || !(std::abs(value) < 0x1p30) || error > output_scale() / 32) return std::nullopt;
      rounded.SetInt(o, std::llrint(value));
    }
    return b_.Constant(rounded);
  }

  // Quantizers saturate the bias of a nearly dead filter at the end of int32, where adding the sum would wrap around.
  // Such a bias is pulled in, if the output cannot show it.
  std::optional<TensorId> WithHeadroom(TensorId bias_tensor, const Stored& w, const std::vector<float>& units) {
    const std::optional<Array> bias = b_.Value(bias_tensor);

    if (!bias || !b_.IsKnown(w.tensor)) return bias_tensor;
    const Array weights = *b_.graph().constant(w.tensor);
    Shape values = bias->Ints();
    for (int64_t o = 0; o < bias->size(); ++o) {
      if (std::abs(values[o]) < 1 << 30) continue;
      const int64_t room = INT32_MAX - SumFilter(weights, o, w.quantization.zero_point(o)).reach();
      const int64_t excess = std::abs(values[o]) - room;
      if (excess <= 0) continue;
      if (output_ == nullptr || room < 0 || static_cast<float>(excess) * units[o] > output_scale() / 32)
        return std::nullopt;
      values[o] = std::clamp(values[o], -room, room);
    }
    return b_.Constant(Array::FromInts(DType::kInt32, bias->shape(), values));
  }

  std::optional<TensorId> StayFloat(const std::string& reason) {
    b_.graph().origins[node_.origin].float_reason = reason;
    return std::nullopt;
  }

  std::optional<TensorId> FuseConv(op::Conv conv) {
    const std::optional<Stored> x = Behind(inputs_[0]);
    const std::optional<Stored> w = Behind(inputs_[1], /*per_filter=*/true);
    if (!x || !w) {
      if (const std::optional<TensorId> fused = FuseWideInput(b_, conv, inputs_)) return fused;
      if (const std::optional<TensorId> fused = FuseBlockedWeights(b_, conv, inputs_)) return fused;
    }
    if (b_.MadeBy<op::DequantizeBlocks>(inputs_[1]))
      return StayFloat("only dense and 1x1 layers keep weights in blocks, and only blocks of input channels");
    if (!w && !b_.MadeBy<op::Dequantize>(inputs_[1])) return StayFloat("its weights are not quantized");
    if (!w) return StayFloat("its weights are not 8-bit with one scale, or one for each output channel");
    if (!x) return StayFloat("its input is not quantized to 8 or 16 bits with one scale");

    const int64_t outputs = b_.Fixed(b_.shape(w->tensor)[0]);
    op::IntegerConv integer = {.input_zero_point = x->zero_point()};
    std::vector<float> units;
    std::vector<float> multipliers;
    for (int64_t o = 0; o < outputs; ++o) {
      integer.weight_zero_points.push_back(w->quantization.zero_point(o));
      units.push_back(x->scale() * w->quantization.scale(o));
      multipliers.push_back(
          output_ == nullptr ? 0 : std::min(units.back() / output_scale(), std::numeric_limits<float>::max()));
    }
    std::optional<TensorId> exact_bias = IntegerBias(units);
    const bool deep = CanOutgrowAccumulator(b_.graph(), x->tensor, w->tensor, integer);
    if (deep && conv.window[0].kernel * conv.window[1].kernel > kSafeDepth)
      return StayFloat("the sums over its window could exceed int32");
    if (exact_bias && !deep) exact_bias = WithHeadroom(*exact_bias, *w, units);
    const TensorId zeros = b_.Constant(Array({DType::kInt32, {outputs}}));
    const TensorId bias = exact_bias && !deep ? *exact_bias : zeros;
    const bool on_kernels = b_.IsKnown(w->tensor) && b_.IsKnown(bias);
    if (on_kernels && exact_bias && output_ != nullptr && !deep) {
      integer.multipliers = multipliers;
      integer.output = output_->range();
    }
    if (on_kernels) conv.integer = integer;
    const auto sum = [&](TensorId input, TensorId weights) {
      return on_kernels
                 ? b_.Add(conv, {input, weights, bias})
                 : b_.Add(conv, {Centered({input, x->quantization}), Centered({weights, w->quantization}), bias});
    };
    TensorId sums = deep ? SumInParts(b_, x->tensor, w->tensor, conv.groups, sum) : sum(x->tensor, w->tensor);
    if (!integer.multipliers.empty()) return sums;
    if (deep && exact_bias) sums = b_.Binary(Opcode::kAdd, sums, b_.Convert(*exact_bias, DType::kInt64));
    if (exact_bias && output_ != nullptr) return Requantized(sums, multipliers);

    TensorId real = deep ? b_.Binary(Opcode::kMul, b_.Convert(sums, DType::kFloat32),
                                     b_.Constant(Array::FromFloats({outputs}, units)))
                         : b_.Dequantize(sums, {units, Shape(outputs), outputs == 1 ? 0 : b_.rank(sums) - 1});
    if (!exact_bias) real = b_.Binary(Opcode::kAdd, real, inputs_[2]);
    return output_ == nullptr ? real : b_.Add(*output_, {real});
  }

  GraphBuilder& b_;
  const Node& node_;
  const TensorIds& inputs_;
  const op::Quantize* output_;
};

}  // namespace

absl::StatusOr<Graph> FuseQuantized(const Graph& graph) {
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  std::vector<const op::Quantize*> quantized_by(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const auto* quantize = node.As<op::Quantize>();
    if (quantize != nullptr && quantize->quantization.per_tensor() && IsByte(quantize->dtype) &&
        rewriter.HasOneUse(node.inputs[0])) {
      quantized_by[node.inputs[0]] = quantize;
    }
  }
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    if (node.As<op::Quantize>() && !IsFloat(b.dtype(inputs[0]))) return inputs[0];  // Its producer has taken it in.
    return Fuser(b, node, inputs, quantized_by[node.outputs[0]]).Fuse();
  });
}

}  // namespace hone::passes
