#include "src/model/structure/checks.h"

#include <cmath>

namespace hone::structure {
namespace {

using Types = std::vector<TensorType>;

constexpr int64_t kMaxDetections = 1 << 24;

bool IsWithin(int64_t value, int64_t least, int64_t most) { return value >= least && value <= most; }
bool Holds(DType dtype, int64_t value) { return IsWithin(value, Lowest(dtype), Highest(dtype)); }

int ArgumentsOf(Opcode op) {
  switch (op) {
    case Opcode::kInput:
    case Opcode::kConstant: return 0;
    case Opcode::kConvert:
    case Opcode::kRoundToInt:
    case Opcode::kBitcast:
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
    default: return operation.dtype == formula[operation.args[ArgumentsOf(operation.op) - 1]].dtype;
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
  return !IsFloatingPoint(stored) && quantization.scales.size() == quantization.zero_points.size() &&
         std::ranges::all_of(quantization.scales, [](float scale) { return std::isfinite(scale); }) &&
         std::ranges::all_of(quantization.zero_points, [&](int64_t zero) { return Holds(stored, zero); });
}

bool IsSound(const op::Map& map, const Types& in) { return IsSound(map.formula, std::ssize(in)); }
bool IsSound(const op::Dequantize& dequantize, const Types& in) {
  return in.size() == 1 && IsSound(dequantize.quantization, in[0].dtype);
}
bool IsSound(const op::Quantize& quantize, const Types& in) {
  return in.size() == 1 && IsSound(quantize.quantization, quantize.dtype) && Holds(quantize.dtype, quantize.min) &&
         Holds(quantize.dtype, quantize.max);
}
bool IsSound(const op::DequantizeBlocks& blocks, const Types& in) {
  return in.size() == 3 && IsWithin(blocks.block, 1, kMaxTensorBytes) && (blocks.bits == 4 || blocks.bits == 8);
}

bool IsSound(const op::Conv& conv, const Types& in) {
  if (in.size() != 3 || in[1].rank() == 0) return false;
  if (conv.dense && (conv.window != Window() || conv.groups != 1)) return false;
  if (!conv.integer) return true;
  const IntList& zero_points = conv.integer->weight_zero_points;
  return std::ssize(zero_points) == in[1].shape[0] && Holds(in[0].dtype, conv.integer->input_zero_point) &&
         std::ranges::all_of(zero_points, [&](int64_t zero) { return Holds(in[1].dtype, zero); });
}

bool IsSound(const op::Pool& pool, const Types& in) {
  if (in.size() != 1 || in[0].rank() != 4) return false;
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    if (!CheckWindow(pool.window[axis]).ok()) return false;
    return pool.kind == op::Pool::kMax ||
           std::ssize(pool.divisors[axis]) == pool.window[axis].Outputs(in[0].shape[axis + 1]);
  });
}

bool IsSound(const op::Resize& resize, const Types& in) {
  if (in.size() != 1 || in[0].rank() != 4) return false;
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    const int64_t last = in[0].shape[axis + 1] - 1;
    return std::ranges::all_of(resize.taps[axis], [&](const op::Resize::Tap& tap) {
      return IsWithin(tap.low, 0, last) && IsWithin(tap.high, 0, last);
    });
  });
}

bool IsSound(const op::Reduce& reduce, const Types& in) {
  return in.size() == 1 && reduce.first_axis < reduce.end_axis;
}
bool IsSound(const op::Slice& slice, const Types& in) {
  return in.size() == 1 && slice.starts.size() == slice.shape.size() && slice.steps.size() == slice.shape.size() &&
         std::ranges::all_of(slice.steps, [](int64_t step) { return step != INT64_MIN; });
}
bool IsSound(const op::Pad& pad, const Types& in) { return in.size() == 2 && pad.before.size() == pad.after.size(); }
bool IsSound(const op::Concat&, const Types&) { return true; }
bool IsSound(const op::ScatterNd& scatter, const Types& in) {
  return in.size() == 3 && IsSound(scatter.combine, 2) && scatter.combine.back().dtype == in[0].dtype;
}
bool IsSound(const op::NonMaxSuppression& nms, const Types& in) {
  return in.size() == 4 && IsWithin(nms.max_per_class, 0, kMaxDetections);
}

bool IsSound(const op::LoopStart& loop, const Types& in) {
  return IsWithin(loop.sequences, 1, std::ssize(in)) &&
         std::all_of(in.begin(), in.begin() + loop.sequences, [&](const TensorType& sequence) {
           return sequence.rank() > 0 && sequence.shape[0] == loop.turns;
         });
}
bool IsSound(const op::LoopEnd&, const Types& in) { return in.size() >= 2; }

template <typename Kind>
bool IsSound(const Kind& kind, const Types& in) {
  if constexpr (requires { kind.offset; }) {
    if (!IsWithin(kind.offset, 0, kMaxTensorBytes)) return false;
  }
  return std::ssize(in) == (IsOneOf<op::MatMul, op::Gather, op::GatherNd, op::SelectDetections>(kind) ? 2 : 1);
}

// What one turn hands to the next has the type that it began with.
bool Agree(const Graph& graph, const Node& start, const Node& end) {
  const op::LoopStart& loop = *start.As<op::LoopStart>();
  const TensorIds first(start.inputs.begin() + loop.sequences, start.inputs.end());
  const TensorIds next(end.inputs.begin() + 2, end.inputs.end());
  return end.As<op::LoopEnd>()->turns == loop.turns && graph.producer(end.inputs[0]) == &start &&
         graph.types(first) == graph.types(next);
}

}  // namespace

absl::Status CheckOperator(const Op& op, const std::vector<TensorType>& inputs) {
  if (!inputs.empty() && std::visit([&](const auto& kind) { return IsSound(kind, inputs); }, op))
    return absl::OkStatus();
  return Invalid("the settings of a ", Name(op), " do not fit its inputs");
}

absl::Status CheckLoops(const Graph& graph) {
  const absl::Status malformed = Invalid("a loop is malformed");
  const Node* start = nullptr;
  for (const Node& node : graph.nodes) {
    if (node.As<op::LoopStart>() && std::exchange(start, &node) != nullptr) return malformed;
    if (!node.As<op::LoopEnd>()) continue;
    if (start == nullptr || !Agree(graph, *start, node)) return malformed;
    start = nullptr;
  }
  return start == nullptr ? absl::OkStatus() : malformed;
}

}  // namespace hone::structure
