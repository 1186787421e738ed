#include "src/model/import/lowering/element_type.h"

#include <algorithm>
#include <bit>
#include <set>

#include "src/base/arithmetic.h"
#include "src/model/builder/simplify.h"
#include "src/model/graph/functions.h"

namespace hone {
namespace {

Array WidenFloats(ElementType type, const Shape& shape, absl::string_view bytes) {
  const bool is_half = type.narrowing == ElementType::kFloat16;
  const Array stored = Array::FromBytes({is_half ? DType::kFloat16 : DType::kUInt16, shape}, bytes);
  Array result({DType::kFloat32, shape});
  for (int64_t i = 0; i < result.size(); ++i)
    result.As<float>()[i] =
        is_half ? stored.FloatAt(i) : std::bit_cast<float>(static_cast<uint32_t>(stored.IntAt(i) << 16));
  return result;
}

Array WidenIntegers(ElementType type, const Shape& shape, absl::string_view bytes) {
  Array result({type.held, shape});
  const int64_t bits = type.bits();
  const int64_t values = int64_t{1} << bits;
  const int64_t highest = type.highest();
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t field = (static_cast<uint8_t>(bytes[i * bits / 8]) >> (i * bits % 8)) & (values - 1);
    result.As<uint8_t>()[i] = static_cast<uint8_t>(field > highest ? field - values : field);
  }
  return result;
}

bool IsOnlyMoved(const GraphBuilder& b, TensorId result, const TensorIds& inputs) {
  std::set<TensorId> seen(inputs.begin(), inputs.end());
  for (TensorIds open = {result}; !open.empty();) {
    const TensorId id = open.back();
    open.pop_back();
    if (!seen.insert(id).second) continue;
    const Node* node = b.graph().producer(id);
    if (node == nullptr || !OnlyPicksValues(node->op)) return false;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (IsDataInput(node->op, i)) open.push_back(node->inputs[i]);
    }
  }
  return true;
}

// float32 has too few bits for a step of int32.
TensorId QuantizeToInt32(GraphBuilder& b, TensorId x, const Quantization& q) {
  if (!q.per_tensor()) return b.Fail(Unsupported("an int32 result must have one scale"));
  const auto source = b.MadeBy<op::Dequantize>(x);
  const bool from_stored = source && source->op.quantization.per_tensor();
  const Quantization from = from_stored ? source->op.quantization : Quantization();
  return b.Map(from_stored ? source->inputs[0] : x, [&](Expr value) {
    const Expr centered = Cast(value, DType::kFloat64) - static_cast<double>(from.zero_point());
    const Expr steps = Round(centered * (double{from.scale()} / q.scale()));
    return Cast(steps + static_cast<double>(q.zero_point()), DType::kInt32);
  });
}

}  // namespace

int64_t ElementType::bits() const {
  static constexpr std::array kBits = {0, 16, 16, 4, 2};
  return narrowing == kNone ? 8 * SizeOf(held) : kBits[narrowing];
}

std::string ElementType::name() const {
  if (is_narrow_integer()) return absl::StrCat(IsSigned(held) ? "int" : "uint", bits());
  return narrowing == kNone ? Name(held) : narrowing == kFloat16 ? "float16" : "bfloat16";
}

int64_t ElementType::lowest() const { return is_narrow_integer() ? Lowest(held) >> (8 - bits()) : Lowest(held); }
int64_t ElementType::highest() const { return is_narrow_integer() ? Highest(held) >> (8 - bits()) : Highest(held); }

absl::StatusOr<DType> PortType(ElementType type) {
  if (type.narrowing == ElementType::kNone) return type.held;
  if (type.narrowing == ElementType::kFloat16) return DType::kFloat16;
  return Unsupported("an input or output cannot be ", type.name(), ". Export the model with ", Name(type.held),
                     " there");
}

int64_t StoredBytes(ElementType type, int64_t elements) { return CeilDiv(elements * type.bits(), 8); }

Array Decode(ElementType type, const Shape& shape, absl::string_view bytes) {
  HONE_CHECK(std::ssize(bytes) == StoredBytes(type, Product(shape)));
  if (type.narrowing == ElementType::kNone) return Array::FromBytes({type.held, shape}, bytes);
  return type.is_narrow_integer() ? WidenIntegers(type, shape, bytes) : WidenFloats(type, shape, bytes);
}

TensorId CastTo(GraphBuilder& b, TensorId x, ElementType type) {
  switch (type.narrowing) {
    case ElementType::kNone: return b.Convert(x, type.held);
    case ElementType::kFloat16: return b.Convert(b.Convert(x, DType::kFloat16), DType::kFloat32);
    case ElementType::kBFloat16: return b.Map(b.Convert(x, DType::kFloat32), RoundToBFloat16);
    default: break;
  }
  const auto lowest = static_cast<double>(type.lowest());
  return b.Map(x, [&](Expr value) {
    const Expr from_zero = Cast(value, DType::kInt32) - lowest;
    return Cast((from_zero & (static_cast<double>(type.highest()) - lowest)) + lowest, type.held);
  });
}

TensorId CastResult(GraphBuilder& b, TensorId result, ElementType type, const TensorIds& inputs) {
  if (!b.ok()) return kNoTensor;
  const bool is_right =
      b.dtype(result) == type.held && (type.narrowing == ElementType::kNone || IsOnlyMoved(b, result, inputs));
  return is_right ? result : CastTo(b, result, type);
}

TensorId QuantizeTo(GraphBuilder& b, TensorId x, const Quantization& quantization, ElementType type) {
  if (type.held == DType::kInt32) return QuantizeToInt32(b, x, quantization);
  return b.Add(op::Quantize{quantization, type.held, type.lowest(), type.highest()}, {x});
}

}  // namespace hone
