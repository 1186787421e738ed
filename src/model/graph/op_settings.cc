#include "src/model/graph/op_settings.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

using Types = std::vector<TensorType>;

bool IsWithin(int64_t value, int64_t least, int64_t most) { return value >= least && value <= most; }
bool Stores(DType dtype, int64_t value) { return IsWithin(value, Lowest(dtype), Highest(dtype)); }

int ArgumentsOf(Opcode op) {
  switch (op) {
    case Opcode::kInput:
    case Opcode::kConstant: return 0;
    case Opcode::kConvert:
    case Opcode::kRoundToInt:
    case Opcode::kBitcast:
    case Opcode::kRound:
    case Opcode::kSqrt: return 1;
    case Opcode::kSelect: return 3;
    default: return 2;
  }
}

// REQUIRES: its arguments are in range.
bool HasItsType(const Operation& operation, const Formula& formula) {
  switch (operation.op) {
    case Opcode::kInput:
    case Opcode::kConstant:
    case Opcode::kConvert:
    case Opcode::kBitcast: return true;
    case Opcode::kRoundToInt: return operation.dtype == DType::kInt32;
    case Opcode::kLess:
    case Opcode::kEqual: return operation.dtype == DType::kBool;
    default: return operation.dtype == formula[operation.args[operation.op == Opcode::kSelect ? 1 : 0]].dtype;
  }
}

bool IsSound(const Formula& formula, int64_t inputs) {
  for (int64_t place = 0; place < std::ssize(formula); ++place) {
    const Operation& operation = formula[place];
    for (int argument = 0; argument < std::ssize(operation.args); ++argument) {
      const int source = operation.args[argument];
      if (argument < ArgumentsOf(operation.op) ? !IsWithin(source, 0, place - 1) : source != -1) return false;
    }
    if (operation.op == Opcode::kInput && !IsWithin(operation.immediate, 0, inputs - 1)) return false;
    if (!HasItsType(operation, formula)) return false;
  }
  return !formula.empty();
}

bool IsSound(const Quantization& quantization, DType stored) {
  return !quantization.scales.empty() && quantization.scales.size() == quantization.zero_points.size() &&
         std::ranges::none_of(quantization.scales, [](float scale) { return std::isnan(scale); }) &&
         std::ranges::all_of(quantization.zero_points, [&](int64_t zero) { return Stores(stored, zero); });
}

bool IsSound(const op::Map& map, const Types& in) { return !in.empty() && IsSound(map.formula, std::ssize(in)); }
bool IsSound(const op::Dequantize& dequantize, const Types& in) {
  return in.size() == 1 && IsSound(dequantize.quantization, in[0].dtype);
}
bool IsSound(const op::Quantize& quantize, const Types& in) {
  return in.size() == 1 && !IsFloatingPoint(quantize.dtype) && IsSound(quantize.quantization, quantize.dtype) &&
         Stores(quantize.dtype, quantize.min) && Stores(quantize.dtype, quantize.max);
}
bool IsSound(const op::DequantizeBlocks& blocks, const Types& in) {
  return in.size() == 3 && IsWithin(blocks.block, 1, kMaxTensorBytes) && (blocks.bits == 4 || blocks.bits == 8);
}

bool IsSound(const op::Conv& conv, const Types& in) {
  const size_t later = conv.tail ? conv.tail->inputs.size() : conv.integer && conv.integer->residual ? 1 : 0;
  // The outline of a task has neither those later inputs nor its zero points.
  if (in.size() < 3 || in.size() > 3 + later) return false;
  if (conv.dense && (conv.window != Window() || conv.groups != 1)) return false;
  if (!conv.integer || in[1].rank() != 4) return true;
  const IntList& zero_points = conv.integer->weight_zero_points;
  return (zero_points.empty() || in[1].shape[0] == std::ssize(zero_points)) &&
         Stores(in[0].dtype, conv.integer->input_zero_point) &&
         std::ranges::all_of(zero_points, [&](int64_t zero) { return Stores(in[1].dtype, zero); });
}

bool IsSound(const op::Resize& resize, const Types& in) {
  return in.size() == 1 &&
         std::ranges::all_of(resize.axes, [](const op::Resize::Axis& axis) { return axis.scale >= 0; });
}

bool IsSound(const op::Sizes& sizes, const Types& in) {
  return in.empty() && !IsFloatingPoint(sizes.dtype) && CheckLimits({sizes.dtype, sizes.shape}).ok() &&
         Product(sizes.shape) == std::ssize(sizes.values);
}

bool IsSound(const op::DefineSize& define, const Types& in) {
  return IsWithin(define.symbol, kMaxOpenAxes, kMaxSymbols - 1) && in == Types{{DType::kInt64, {}}};
}

bool IsSound(const op::Reduce& reduce, const Types& in) {
  return in.size() == 1 && reduce.first_axis < reduce.end_axis;
}
bool IsSound(const op::Slice& slice, const Types& in) {
  return in.size() == 1 && slice.starts.size() == slice.shape.size() && slice.steps.size() == slice.shape.size() &&
         std::ranges::all_of(slice.steps, [](int64_t step) { return step != INT64_MIN; });
}
bool IsSound(const op::Pad& pad, const Types& in) { return in.size() == 2 && pad.before.size() == pad.after.size(); }
bool IsSound(const op::Concat&, const Types& in) { return !in.empty(); }
bool IsSound(const op::Append& append, const Types& in) {
  return (in.size() == 2 || in.size() == 3) && append.axis > 0;
}
bool IsSound(const op::Opaque&, const Types&) { return true; }
bool IsSound(const op::Rows&, const Types& in) { return !in.empty(); }
bool IsSound(const op::Products&, const Types& in) { return !in.empty(); }
bool IsSound(const op::ScatterNd& scatter, const Types& in) {
  return in.size() == 3 && IsSound(scatter.combine, 2) && scatter.combine.back().dtype == in[0].dtype;
}
bool IsSound(const op::NonMaxSuppression&, const Types& in) { return in.size() == 5; }
bool IsSound(const op::Noise&, const Types& in) { return in.empty(); }

// Each symbol that it defines is a size of some value, and so gets one.
bool IsSound(const op::Junction& junction) {
  for (int64_t i = 0; i < std::ssize(junction.defines); ++i) {
    const Size& symbol = junction.defines[i];
    const auto has_it = [&](const TensorType& type) { return std::ranges::count(type.shape, symbol) > 0; };
    if (symbol.symbol() == nullptr || !symbol.depends_on_data() ||
        symbol.last_symbol() != junction.defines[0].last_symbol() + i || std::ranges::none_of(junction.types, has_it))
      return false;
  }
  return true;
}

bool IsSound(const op::If& branch, const Types& in) {
  return IsSound(branch.results) && !branch.results.types.empty() && in.size() == 1 + 2 * branch.results.types.size() &&
         in[0] == TensorType{DType::kBool, {}};
}

bool IsSound(const op::Loop& loop, const Types& in) {
  if (!IsSound(loop.carried) || in.size() < loop.first_result() || in.size() == loop.slices.size()) return false;
  return !loop.is_conditional || (in.size() == loop.first_result() && !loop.carried.types.empty() &&
                                  loop.carried.types[0] == TensorType{DType::kBool, {}});
}

template <AnyOf<op::ReadState, op::WriteState> Kind>
bool IsSound(const Kind& state, const Types& in) {
  return in.size() == 1 && IsWithin(state.offset, 0, kMaxTensorBytes);
}

template <AnyOf<op::QuantizedAdd, op::MatMul, op::Gather, op::GatherNd, op::SelectDetections> Kind>
bool IsSound(const Kind&, const Types& in) {
  return in.size() == 2;
}

template <AnyOf<op::Lookup, op::Clamp, op::Pool, op::ArgExtreme, op::Reshape, op::Transpose, op::TopK,
                op::CumulativeSum, op::Observe>
              Kind>
bool IsSound(const Kind&, const Types& in) {
  return in.size() == 1;
}

}  // namespace

absl::Status CheckSettings(const Op& op, const std::vector<TensorType>& inputs) {
  if (std::visit([&](const auto& kind) { return IsSound(kind, inputs); }, op)) return absl::OkStatus();
  return Invalid("the settings of a ", Name(op), " do not fit its inputs");
}

}  // namespace hone
