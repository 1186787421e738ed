// In between, an axis may have several strides. It is then a number with several digits. Heads that were split off
// [batch 2, tokens 5, heads 3, size 4], moved forward, and merged with the batch:
//
//   shape     [       6        ,    5    ,    4   ]
//   digits     2 of 60, 3 of 4 , 5 of 12 , 4 of 1
#include "src/model/passes/strided.h"

namespace hone::passes {
namespace {

// No exporter writes more in a row, and the bound keeps the search linear in the graph.
constexpr size_t kMostMoves = 12;

struct Digit {
  Size size;
  Size stride;
};
using Digits = std::vector<Digit>;

// Drops digits of size 1, and joins neighbours that step as one.
Digits Simplified(const std::vector<Digits>& axes) {
  Digits joined;
  for (const Digits& axis : axes) {
    for (const Digit& digit : axis) {
      if (digit.size == 1) continue;
      if (joined.empty() || joined.back().stride != digit.stride * digit.size) joined.push_back({1, 0});
      joined.back() = {joined.back().size * digit.size, digit.stride};
    }
  }
  return joined;
}

// Deals the digits to the axes of `shape`, splitting them where needed.
std::optional<std::vector<Digits>> Reshaped(const std::vector<Digits>& from, const SizeList& shape) {
  Digits digits = Simplified(from);
  std::vector<Digits> axes(shape.size());
  auto next = digits.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (Size missing = shape[axis]; missing != 1;) {
      if (next == digits.end()) return std::nullopt;
      // Either the axis takes the whole digit, or the digit has the rest of the axis.
      const Size taken = ExactQuotient(missing, next->size) ? next->size : missing;
      const std::optional<Size> left_of_digit = ExactQuotient(next->size, taken);
      if (!left_of_digit) return std::nullopt;
      missing = ExactQuotient(missing, taken).value_or(1);
      next->size = *left_of_digit;
      axes[axis].push_back({taken, next->stride * next->size});
      if (next->size == 1) ++next;
    }
  }
  return next == digits.end() ? std::optional(axes) : std::nullopt;
}

std::optional<SizeList> SingleStrides(const std::vector<Digits>& axes) {
  SizeList strides;
  for (const Digits& axis : axes) {
    const Digits digits = Simplified({axis});
    if (digits.size() > 1) return std::nullopt;
    strides.push_back(digits.empty() ? 0 : digits[0].stride);
  }
  return strides;
}

// The strides are for the last move's result in this shape.
std::optional<Strided> Follow(const Graph& graph, std::span<const Node* const> moves, const SizeList& shape) {
  Strided strided = {moves.front()->inputs[0]};
  const TensorType& source = graph.type(strided.source);
  std::optional<std::vector<Digits>> axes = Reshaped({{{source.elements(), 1}}}, source.shape);
  for (const Node* move : moves) {
    if (!axes) return std::nullopt;
    const std::vector<Digits> before = *axes;
    if (const auto* transpose = move->As<op::Transpose>()) {
      for (size_t axis = 0; axis < before.size(); ++axis) (*axes)[axis] = before[transpose->permutation[axis]];
    } else if (const auto* slice = move->As<op::Slice>()) {
      const std::optional<SizeList> strides = SingleStrides(before);
      if (!strides) return std::nullopt;
      for (size_t axis = 0; axis < before.size(); ++axis) {
        strided.offset += slice->starts[axis] * (*strides)[axis];
        const int64_t step = slice->shape[axis] == 1 ? 0 : slice->steps[axis];
        (*axes)[axis] = {{slice->shape[axis], step * (*strides)[axis]}};
      }
    } else {
      axes = Reshaped(before, graph.type(move->outputs[0]).shape);
    }
  }
  if (axes && shape != graph.type(moves.back()->outputs[0]).shape) axes = Reshaped(*axes, shape);
  const std::optional<SizeList> strides = axes ? SingleStrides(*axes) : std::nullopt;
  if (!strides) return std::nullopt;
  strided.strides = *strides;
  return strided;
}

std::optional<Strided> FollowMost(const Graph& graph, std::span<const Node* const> moves, const SizeList& shape) {
  for (; !moves.empty(); moves = moves.subspan(1)) {
    if (std::optional<Strided> strided = Follow(graph, moves, shape)) return strided;
  }
  return std::nullopt;
}

std::vector<const Node*> MovesBefore(const Graph& graph, TensorId tensor) {
  HONE_CHECK(!graph.type(tensor).is_empty());
  std::vector<const Node*> moves;
  for (const Node* node = graph.producer(tensor);
       node != nullptr && IsOneOf<op::Reshape, op::Transpose, op::Slice>(node->op) && moves.size() < kMostMoves;
       node = graph.producer(node->inputs[0])) {
    moves.insert(moves.begin(), node);
  }
  return moves;
}

// Along the last axis that the last such move repeats a known number of times, or 1.
int64_t CountRepeats(const std::vector<const Node*>& moves) {
  int64_t repeats = 1;
  for (const Node* move : moves) {
    const auto* slice = move->As<op::Slice>();
    for (size_t axis = 0; slice != nullptr && axis < slice->steps.size(); ++axis) {
      const Size& size = slice->shape[axis];
      if (slice->steps[axis] == 0 && size.known() && size != 1) repeats = size.known_value();
    }
  }
  return repeats;
}

}  // namespace

Strided InPlace(const Graph& graph, TensorId tensor) {
  const SizeList& shape = graph.type(tensor).shape;
  return {tensor, 0, BroadcastStrides(shape, Strides(shape), shape.size())};
}

Strided BehindMoves(const Graph& graph, TensorId tensor) {
  return FollowMost(graph, MovesBefore(graph, tensor), graph.type(tensor).shape).value_or(InPlace(graph, tensor));
}

std::optional<Repeated> BehindRepeat(const Graph& graph, TensorId tensor) {
  const std::vector<const Node*> moves = MovesBefore(graph, tensor);
  SizeList shape = graph.type(tensor).shape;
  const int64_t heads = std::ssize(shape) - 3;
  if (heads < 0 || !shape[heads].known()) return std::nullopt;
  const int64_t group = CountRepeats(moves);
  if (group < 2 || shape[heads].known_value() % group != 0) return std::nullopt;
  shape[heads] = shape[heads].known_value() / group;
  shape.insert(shape.begin() + heads + 1, group);
  std::optional<Strided> strided = FollowMost(graph, moves, shape);
  if (!strided || strided->strides[heads + 1] != 0) return std::nullopt;
  strided->strides.erase(strided->strides.begin() + heads + 1);
  return Repeated{*strided, group};
}

}  // namespace hone::passes
