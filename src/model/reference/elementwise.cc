#include <bit>
#include <cmath>
#include <cstring>

#include "src/model/reference/operators.h"

namespace hone::reference {
namespace {

// One value of a formula: an integer of any type, or the bits of a float.
using Cell = int64_t;

template <typename Real>
Real AsReal(Cell cell) {
  return std::bit_cast<Real>(static_cast<std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>>(cell));
}
Cell CellOf(float value) { return std::bit_cast<int32_t>(value); }
Cell CellOf(double value) { return std::bit_cast<int64_t>(value); }

template <typename Number>
Cell Converted(Number value, DType dtype) {
  if (dtype == DType::kFloat32) return CellOf(static_cast<float>(value));
  if (dtype == DType::kFloat64) return CellOf(static_cast<double>(value));
  if (dtype == DType::kFloat16) return std::bit_cast<uint16_t>(static_cast<Float16>(static_cast<float>(value)));
  return Wrap(static_cast<int64_t>(value), dtype);
}

Cell CellAt(const Array& array, int64_t index) {
  switch (array.dtype()) {
    case DType::kFloat16: return array.As<uint16_t>()[index];
    case DType::kFloat32: return array.As<int32_t>()[index];
    case DType::kFloat64: return array.As<int64_t>()[index];
    default: return array.IntAt(index);
  }
}

void SetCell(Array& array, int64_t index, Cell cell) {
  const int64_t size = SizeOf(array.dtype());
  std::memcpy(array.data() + index * size, &cell, size);  // Both architectures put the low bytes first.
}

template <typename Real>
Cell RealOperation(const Operation& operation, Cell first, Cell second) {
  const Real a = AsReal<Real>(first);
  const Real b = AsReal<Real>(second);
  switch (operation.op) {
    case Opcode::kConvert: return Converted(a, operation.dtype);
    case Opcode::kRoundToInt: return static_cast<int64_t>(std::nearbyint(a));
    case Opcode::kAdd: return CellOf(a + b);
    case Opcode::kSub: return CellOf(a - b);
    case Opcode::kMul: return CellOf(a * b);
    case Opcode::kDiv: return CellOf(a / b);
    case Opcode::kMin: return CellOf(Smaller(a, b));
    case Opcode::kMax: return CellOf(Larger(a, b));
    case Opcode::kRound: return CellOf(std::nearbyint(a));
    case Opcode::kSqrt: return CellOf(std::sqrt(a));
    case Opcode::kLess: return a < b;
    case Opcode::kEqual: return a == b;
    default: return first;
  }
}

// Unsigned arithmetic wraps, where signed overflow would be undefined.
Cell IntegerOperation(const Operation& operation, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto wrap = [&](uint64_t value) { return Wrap(static_cast<int64_t>(value), operation.dtype); };
  switch (operation.op) {
    case Opcode::kConvert: return Converted(a, operation.dtype);
    case Opcode::kAdd: return wrap(x + y);
    case Opcode::kSub: return wrap(x - y);
    case Opcode::kMul: return wrap(x * y);
    case Opcode::kDiv: return b == 0 ? 0 : b == -1 ? wrap(0 - x) : a / b;
    case Opcode::kMin: return Smaller(a, b);
    case Opcode::kMax: return Larger(a, b);
    case Opcode::kBitAnd: return a & b;
    case Opcode::kShiftRight: return a >> b;
    case Opcode::kLess: return a < b;
    case Opcode::kEqual: return a == b;
    default: return a;
  }
}

// `cells` has room for the value of each operation.
Cell Compute(const Formula& formula, std::span<const Cell> inputs, std::vector<Cell>& cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    const Operation& operation = formula[i];
    const auto arg = [&](int k) { return operation.args[k] < 0 ? 0 : cells[operation.args[k]]; };
    if (operation.op == Opcode::kInput) {
      cells[i] = inputs[operation.immediate];
    } else if (operation.op == Opcode::kConstant) {
      cells[i] = operation.immediate;
    } else if (operation.op == Opcode::kSelect) {
      cells[i] = arg(0) != 0 ? arg(1) : arg(2);
    } else if (operation.op == Opcode::kConvert && formula[operation.args[0]].dtype == DType::kFloat16) {
      cells[i] = CellOf(static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(arg(0)))));
    } else if (const DType operand = formula[operation.args[0]].dtype; !IsReal(operand)) {
      cells[i] = IntegerOperation(operation, arg(0), arg(1));
    } else {
      cells[i] = (IsFloat(operand) ? RealOperation<float> : RealOperation<double>)(operation, arg(0), arg(1));
    }
  }
  return cells.back();
}

// Gives the quantization's channel for each element in turn.
Walk ChannelWalk(const Quantization& quantization, const Shape& shape) {
  Shape strides(shape.size());
  if (!quantization.per_tensor()) strides[quantization.axis] = 1;
  return {shape, strides};
}

}  // namespace

void Run(const op::Map& map, const Arrays& in, Arrays& out) {
  Array& result = out[0];
  std::vector<Walk> walks;
  for (const Array& input : in) walks.push_back(Walk::Broadcasting(input.shape(), result.shape()));
  std::vector<Cell> inputs(in.size());
  std::vector<Cell> cells(map.formula.size());
  for (int64_t element = 0; element < result.size(); ++element) {
    for (size_t i = 0; i < in.size(); ++i) inputs[i] = CellAt(in[i], walks[i].Next());
    SetCell(result, element, Compute(map.formula, inputs, cells));
  }
}

void Run(const op::ScatterNd& scatter, const Arrays& in, Arrays& out) {
  Array& result = out[0] = Array::FromBytes(in[0].type(), in[0].bytes());
  const int64_t run = Product(result.shape(), in[1].shape().back());
  std::vector<Cell> cells(scatter.combine.size());
  for (int64_t i = 0; i < in[2].size(); ++i) {
    const int64_t at = AddressedRun(result.shape(), /*batch_axes=*/0, in[1], i / run) * run + i % run;
    SetCell(result, at, Compute(scatter.combine, std::array{CellAt(result, at), CellAt(in[2], i)}, cells));
  }
}

void Run(const op::Lookup& lookup, const Arrays& in, Arrays& out) {
  const std::span<const uint8_t> table = lookup.table.As<uint8_t>();
  std::ranges::transform(in[0].As<uint8_t>(), out[0].As<uint8_t>().begin(), [&](uint8_t x) { return table[x]; });
}

void Run(const op::Clamp& clamp, const Arrays& in, Arrays& out) {
  std::ranges::transform(in[0].As<float>(), out[0].As<float>().begin(),
                         [&](float x) { return Smaller(clamp.max, Larger(clamp.min, x)); });
}

void Run(const op::Quantize& quantize, const Arrays& in, Arrays& out) {
  const Quantization& q = quantize.quantization;
  Walk channels = ChannelWalk(q, in[0].shape());
  for (int64_t i = 0; i < in[0].size(); ++i) {
    const int64_t c = channels.Next();
    out[0].SetInt(
        i, RoundInto(in[0].FloatAt(i) / q.scale(c), {quantize.dtype, q.zero_point(c), quantize.min, quantize.max}));
  }
}

void Run(const op::Dequantize& dequantize, const Arrays& in, Arrays& out) {
  const Quantization& q = dequantize.quantization;
  Walk channels = ChannelWalk(q, in[0].shape());
  for (int64_t i = 0; i < in[0].size(); ++i) {
    const int64_t c = channels.Next();
    out[0].As<float>()[i] = static_cast<float>(Wrap(in[0].IntAt(i) - q.zero_point(c), DType::kInt32)) * q.scale(c);
  }
}

void Run(const op::DequantizeBlocks& blocks, const Arrays& in, Arrays& out) {
  const int64_t size = in[0].shape()[blocks.axis];
  const int64_t inner = Product(in[0].shape(), blocks.axis + 1);
  for (int64_t row = 0; row < in[0].size() / inner; ++row) {
    const int64_t first = (row / size * in[1].shape()[blocks.axis] + row % size / blocks.block) * inner;
    for (int64_t i = 0; i < inner; ++i) {
      const int64_t centered = in[0].IntAt(row * inner + i) - in[2].IntAt(first + i);
      out[0].As<float>()[row * inner + i] = static_cast<float>(centered) * in[1].FloatAt(first + i);
    }
  }
}

void Run(const op::QuantizedAdd& add, const Arrays& in, Arrays& out) {
  Walk a = Walk::Broadcasting(in[0].shape(), out[0].shape());
  Walk b = Walk::Broadcasting(in[1].shape(), out[0].shape());
  for (int64_t i = 0; i < out[0].size(); ++i)
    out[0].SetInt(i, add.add.Apply(in[0].IntAt(a.Next()), in[1].IntAt(b.Next())));
}

}  // namespace hone::reference
