#include <bit>
#include <cmath>

#include "src/reference/operators.h"

namespace hone::reference {
namespace {

// One value of a formula: an integer of any type, or the bits of a float.
using Cell = int64_t;

float AsFloat(Cell cell) { return std::bit_cast<float>(static_cast<int32_t>(cell)); }
Cell FromFloat(float value) { return std::bit_cast<int32_t>(value); }

Cell FloatStep(const Step& step, float a, float b) {
  switch (step.op) {
    case StepOp::kConvert: return Wrap(static_cast<int64_t>(a), step.dtype);
    case StepOp::kRoundToInt: return static_cast<int64_t>(std::nearbyint(a));
    case StepOp::kAdd: return FromFloat(a + b);
    case StepOp::kSub: return FromFloat(a - b);
    case StepOp::kMul: return FromFloat(a * b);
    case StepOp::kDiv: return FromFloat(a / b);
    case StepOp::kMin: return FromFloat(Smaller(a, b));
    case StepOp::kMax: return FromFloat(Larger(a, b));
    case StepOp::kSqrt: return FromFloat(std::sqrt(a));
    case StepOp::kLess: return a < b;
    case StepOp::kEqual: return a == b;
    default: return FromFloat(a);
  }
}

// Unsigned arithmetic wraps, where signed overflow would be undefined.
Cell IntegerStep(const Step& step, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto wrap = [&](uint64_t value) { return Wrap(static_cast<int64_t>(value), step.dtype); };
  switch (step.op) {
    case StepOp::kConvert: return IsFloat(step.dtype) ? FromFloat(static_cast<float>(a)) : wrap(x);
    case StepOp::kAdd: return wrap(x + y);
    case StepOp::kSub: return wrap(x - y);
    case StepOp::kMul: return wrap(x * y);
    case StepOp::kDiv: return b == 0 ? 0 : b == -1 ? wrap(0 - x) : a / b;
    case StepOp::kMin: return Smaller(a, b);
    case StepOp::kMax: return Larger(a, b);
    case StepOp::kBitAnd: return a & b;
    case StepOp::kShiftRight: return a >> b;
    case StepOp::kLess: return a < b;
    case StepOp::kEqual: return a == b;
    default: return a;
  }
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
    for (size_t i = 0; i < in.size(); ++i) {
      const int64_t at = walks[i].Next();
      inputs[i] = IsFloat(in[i].dtype()) ? in[i].As<int32_t>()[at] : in[i].IntAt(at);
    }
    for (size_t i = 0; i < cells.size(); ++i) {
      const Step& step = map.formula[i];
      const auto arg = [&](int k) { return step.args[k] < 0 ? 0 : cells[step.args[k]]; };
      if (step.op == StepOp::kInput) {
        cells[i] = inputs[step.immediate];
      } else if (step.op == StepOp::kConstant) {
        cells[i] = step.immediate;
      } else if (step.op == StepOp::kSelect) {
        cells[i] = arg(0) != 0 ? arg(1) : arg(2);
      } else if (IsFloat(map.formula[step.args[0]].dtype)) {
        cells[i] = FloatStep(step, AsFloat(arg(0)), AsFloat(arg(1)));
      } else {
        cells[i] = IntegerStep(step, arg(0), arg(1));
      }
    }
    if (IsFloat(result.dtype())) {
      result.As<float>()[element] = AsFloat(cells.back());
    } else {
      result.SetInt(element, cells.back());
    }
  }
}

void Run(const op::Lookup& lookup, const Arrays& in, Arrays& out) {
  const std::span<const uint8_t> table = lookup.table.As<uint8_t>();
  std::ranges::transform(in[0].As<uint8_t>(), out[0].As<uint8_t>().begin(), [&](uint8_t x) { return table[x]; });
}

void Run(const op::Clamp& clamp, const Arrays& in, Arrays& out) {
  std::ranges::transform(in[0].As<float>(), out[0].As<float>().begin(),
                         [&](float x) { return Smaller(Larger(x, clamp.min), clamp.max); });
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

void Run(const op::QuantizedAdd& add, const Arrays& in, Arrays& out) {
  Walk a = Walk::Broadcasting(in[0].shape(), out[0].shape());
  Walk b = Walk::Broadcasting(in[1].shape(), out[0].shape());
  for (int64_t i = 0; i < out[0].size(); ++i)
    out[0].SetInt(i, add.add.Apply(in[0].IntAt(a.Next()), in[1].IntAt(b.Next())));
}

}  // namespace hone::reference
