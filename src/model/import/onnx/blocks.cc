// onnxruntime's operators on weights that are packed into bytes, with a scale for each block.
#include "src/model/builder/blocks.h"
#include "src/base/arithmetic.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

std::optional<ElementType> PackedType(Call n) {
  const int64_t bits = n.Int("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8)
    return ElementType{DType::kUInt8, bits == 8   ? ElementType::kNone
                                      : bits == 4 ? ElementType::kFourBits
                                                  : ElementType::kTwoBits};
  n.b.Fail(Unsupported("bits=", bits, " is not supported, only 2, 4 and 8"));
  return std::nullopt;
}

// A constant input whose rows each start on a byte, and may be padded. Gives `shape`.
TensorId Unpacked(Call n, size_t index, ElementType type, const Shape& shape) {
  const Array packed = n.Known(index);
  const int64_t rows = Product(shape, 0, std::ssize(shape) - 1);
  const int64_t row_bytes = rows == 0 ? 0 : packed.size() / rows;
  const Shape padded = {rows, row_bytes * 8 / type.bits()};
  if (packed.dtype() != DType::kUInt8 || rows * row_bytes != packed.size() || padded[1] < shape.back())
    n.b.Fail(Invalid("its input number ", index + 1, " does not hold ", ToString(shape), " values of ", type.bits(),
                     " bits"));
  n.b.Fail(CheckLimits({DType::kUInt8, padded}));
  if (!n.b.ok()) return kNoTensor;
  return n.b.Reshape(SliceAxis(n.b, n.b.Constant(Decode(type, padded, packed.bytes())), 1, 0, shape.back()), shape);
}

// Input `index`, or else the middle of the range.
TensorId ZeroPoints(Call n, size_t index, ElementType type, const Shape& shape) {
  if (n.has(index))
    return IsByte(n.b.dtype(n.in(index))) ? Unpacked(n, index, type, shape) : n.b.Reshape(n.in(index), shape);
  Array middle({DType::kUInt8, shape});
  std::ranges::fill(middle.As<uint8_t>(), type.highest() / 2 + 1);
  return n.b.Constant(middle);
}

// Inputs: x, the weights by output channel, their scales and zero points, the block of each input, and a bias.
TensorId MatMulNBits(Call n) {
  constexpr int64_t kInt8Accuracy = 4;  // The levels between allow 16-bit floats, and float32 is as good.
  GraphBuilder& b = n.b;
  n.Expect("weight_prepacked", 0);
  const std::optional<ElementType> type = PackedType(n);
  const Shape shape = {n.Int("N", 0), n.Int("K", 0)};
  const int64_t block = n.Int("block_size", 0);
  if (!CheckLimits({DType::kUInt8, shape}).ok() || Product(shape) == 0 || block < 1 || block > kMaxTensorBytes)
    b.Fail(Invalid("its K, N or block_size is out of range"));
  if (b.type(n.in(1)).elements() == 0) b.Fail(Unsupported("empty weights are not supported"));
  if (!type || !b.ok()) return kNoTensor;

  op::DequantizeBlocks blocks = {1, block, std::max<int64_t>(type->bits(), 4),
                                 n.Int("accuracy_level", 0) == kInt8Accuracy};
  const Shape by_block = {shape[0], CeilDiv(shape[1], block)};
  TensorId scales = b.Reshape(n.in(2), by_block);
  if (!b.ok()) return kNoTensor;
  TensorId zero_points = ZeroPoints(n, 3, *type, by_block);
  if (n.has(4)) {
    Shape in_order = Iota(shape[1]);
    for (int64_t& input : in_order) input /= block;
    const TensorId of_inputs = SliceAxis(b, n.in(4), 0, 0, shape[1]);  // It may be padded to whole blocks.
    if (n.WithInputs({of_inputs}).Ints(0) != in_order) {
      for (TensorId* each : {&scales, &zero_points}) *each = Gather(b, *each, of_inputs, 1);
      blocks.block = 1;
    }
  }
  return Dense(b, n.in(0), DequantizeBlocks(b, blocks, Unpacked(n, 1, *type, shape), scales, zero_points),
               n.optional(5));
}

// Inputs: a table, indices, and the table's scales and zero points. A table of uint8 is packed along its last axis.
TensorId GatherBlockQuantized(Call n) {
  GraphBuilder& b = n.b;
  const ElementType stored = n.TypeOfInput(0);
  const std::optional<ElementType> packed = PackedType(n);
  const std::optional<int64_t> axis = ResolveAxis(b, n.Int("quantize_axis", 1), b.rank(n.in(0)));
  const int64_t block = n.Int("block_size", 128);
  if (block < 1 || block > kMaxTensorBytes || !IsByte(stored.held) || b.rank(n.in(2)) != b.rank(n.in(0)))
    b.Fail(Invalid("its table, its scales and its block_size do not fit each other"));
  if (!packed || !axis || !b.ok()) return kNoTensor;

  n.SetResultType(n.TypeOfInput(2));
  const Shape by_block = b.Fixed(b.shape(n.in(2)));
  const bool is_packed = stored == ElementType{DType::kUInt8};
  Shape shape = b.Fixed(b.shape(n.in(0)));
  shape.back() *= 8 / packed->bits();
  const TensorId table = is_packed ? Unpacked(n, 0, *packed, shape) : n.in(0);
  const TensorId zero_points = is_packed  ? ZeroPoints(n, 3, *packed, by_block)
                               : n.has(3) ? n.in(3)
                                          : b.Constant(Array({stored.held, by_block}));
  const op::DequantizeBlocks blocks = {*axis, block, std::max<int64_t>((is_packed ? *packed : stored).bits(), 4)};
  const std::optional<int64_t> along = ResolveAxis(b, n.Int("gather_axis", 0), b.rank(table));
  if (!along || !b.ok()) return kNoTensor;

  // Here an index out of range gives zeros.
  const auto size = static_cast<double>(b.Fixed(b.shape(table)[*along]));
  const TensorId inside = b.Map(n.in(1), [&](Expr index) { return Clamped(index, -size, size - 1); });
  const TensorId rows = Gather(b, DequantizeBlocks(b, blocks, table, n.in(2), zero_points), inside, *along);
  SizeList aligned = b.shape(n.in(1));
  aligned.resize(aligned.size() + b.rank(table) - *along - 1, 1);
  return b.Map(b.Reshape(n.in(1), aligned), rows, [&](Expr index, Expr value) {
    return Select(Equal(index, Clamped(index, -size, size - 1)), value, value.Constant(0));
  });
}

}  // namespace

void AddOnnxBlocks(OnnxConverters& c) {
  c.Add("com.microsoft.MatMulNBits", MatMulNBits);
  c.Add("com.microsoft.GatherBlockQuantized", GatherBlockQuantized);
}

}  // namespace hone
