// ONNX's elementwise operators.
#include <cfloat>

#include "src/model/graph/float_bits.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/elementwise.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// A bound that is left out is the largest number, and not infinity.
TensorId Clip(Call n) {
  const op::Clamp attributes = {n.Float("min", -FLT_MAX), n.Float("max", FLT_MAX)};
  const auto is_one_number = [&](size_t i) {
    return !n.has(i) || (n.b.IsKnown(n.in(i)) && n.b.type(n.in(i)).elements() == 1);
  };
  TensorId x = n.in(0);
  if (IsFloat(n.b.dtype(x)) && is_one_number(1) && is_one_number(2)) {
    return n.b.Clamp(
        x, {n.has(1) ? n.Known(1).FloatAt(0) : attributes.min, n.has(2) ? n.Known(2).FloatAt(0) : attributes.max});
  }
  if (n.Has("min") || n.Has("max")) x = n.b.Clamp(x, attributes);
  if (n.has(1)) x = n.b.Binary(Opcode::kMax, n.in(1), x);
  return n.has(2) ? n.b.Binary(Opcode::kMin, n.in(2), x) : x;
}

TensorId CastInput(Call n, const absl::StatusOr<ElementType>& type) {
  n.Ignore({"saturate", "round_mode"});  // Both are for float8 alone.
  if (!type.ok()) return n.b.Fail(type.status());
  n.SetResultType(*type);
  if (*type == n.TypeOfInput(0)) return n.in(0);
  // onnxruntime drops a cast that it would have to undo for the next operator, so a mask of -3e38 stays finite.
  const bool to_half = type->narrowing == ElementType::kFloat16 && n.b.dtype(n.in(0)) == DType::kFloat32;
  if (to_half && !n.IsReadAsStored() && !n.b.IsKnown(n.in(0))) return n.in(0);
  // onnxruntime truncates on the way to any other integer, but rounds to these, with ties away from zero.
  const bool rounds = type->is_narrow_integer() && IsReal(n.b.dtype(n.in(0)));
  const auto round_away = [](Expr x) {
    const Expr whole = Floor(Abs(x));
    return Sign(x) * Select(Abs(x) - whole < 0.5, whole, whole + 1);
  };
  return CastTo(n.b, rounds ? n.b.Map(n.in(0), round_away) : n.in(0), *type);
}

// Before opset 7, `axis` said where the second operand's axes lie among the first's, and PRelu's slope went by channel.
TensorId WithOldBroadcasting(Call n, const ElementwiseOperator& shared) {
  if (n.opset >= 7 || n.count() != 2) return shared.convert(n);
  n.Ignore({"broadcast"});  // Without it, the shapes are equal.
  const bool by_channel = shared.onnx_name == std::string("PRelu") && n.b.rank(n.in(1)) == 1;
  if (!n.Has("axis") && !by_channel) return shared.convert(n);
  SizeList shape = n.b.shape(n.in(1));
  shape.resize(std::max(n.b.rank(n.in(0)) - std::clamp<int64_t>(n.Int("axis", 1), 0, kMaxRank), std::ssize(shape)), 1);
  return shared.convert(n.WithInputs({n.in(0), n.b.Reshape(n.in(1), shape)}));
}

Expr IsInfinite(Call n, Expr x) {
  const auto is = [&](const char* attribute, double infinity) {
    return n.Flag(attribute, true) ? Equal(x, infinity) : x.Constant(0, DType::kBool);
  };
  const Expr positive = is("detect_positive", kInfinity);
  return Min(Equal(x, x), Max(positive, is("detect_negative", -kInfinity)));
}

TensorId GeluWithBias(Call n, bool tanh_approximation) {
  const TensorId x = n.has(1) ? n.b.Binary(Opcode::kAdd, n.in(0), n.in(1)) : n.in(0);
  return n.b.Map(x, [&](Expr value) { return Gelu(value, tanh_approximation); });
}

}  // namespace

void AddOnnxArithmetic(OnnxConverters& c) {
  for (const ElementwiseOperator& shared : ElementwiseOperators()) {
    if (shared.onnx_name != nullptr)
      c.Add(shared.onnx_name, [&shared](Call n) { return WithOldBroadcasting(n, shared); });
  }
  const auto unary = [&](const char* name, Expr (*write)(Call, Expr)) {
    c.Add(name, [write](Call n) { return n.b.Map(n.in(0), [&](Expr x) { return write(n, x); }); });
  };
  unary("LeakyRelu", [](Call n, Expr x) { return LeakyRelu(x, x.Constant(n.Float("alpha", 0.01F))); });
  unary("ThresholdedRelu", [](Call n, Expr x) { return Select(n.Float("alpha", 1) < x, x, x.Constant(0)); });
  unary("Elu", [](Call n, Expr x) { return Elu(x, n.Float("alpha", 1)); });
  unary("Selu", [](Call n, Expr x) { return Elu(x, n.Float("alpha", 1.6732632F)) * n.Float("gamma", 1.050701F); });
  unary("HardSigmoid",
        [](Call n, Expr x) { return ClampedKeepingNan(x * n.Float("alpha", 0.2F) + n.Float("beta", 0.5F), 0, 1); });
  unary("Gelu", [](Call n, Expr x) { return Gelu(x, n.Choice("approximate", {"none", "tanh"}) == "tanh"); });
  unary("Swish", [](Call n, Expr x) { return x * Logistic(x * n.Float("alpha", 1)); });
  unary("IsInf", IsInfinite);
  unary("com.microsoft.QuickGelu", [](Call n, Expr x) { return x * Logistic(x * n.Float("alpha", 1.702F)); });
  c["com.microsoft.Gelu"] = c["Gelu"];
  c.Add("com.microsoft.BiasGelu", [](Call n) { return GeluWithBias(n, false); });
  c.Add("com.microsoft.FastGelu", [](Call n) { return GeluWithBias(n, true); });
  c.Add("Clip", Clip);
  c.Add("Cast", [](Call n) { return CastInput(n, OnnxElementType(n.Int("to", 0))); });
  c.Add("CastLike", [](Call n) { return CastInput(n, n.TypeOfInput(1)); });
  c.Add("Mod", [](Call n) { return n.b.Map(n.in(0), n.in(1), n.Flag("fmod") ? TruncatedMod : FloorMod); });
  c.Add("Mean", [](Call n) {
    const TensorId total = FoldInputs(n, [](Expr a, Expr b) { return a + b; });
    return n.b.Map(total, [&](Expr sum) { return sum / static_cast<double>(n.count()); });
  });
}

}  // namespace hone
