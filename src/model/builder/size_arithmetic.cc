#include "src/model/builder/size_arithmetic.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "src/model/builder/simplify.h"
#include "src/model/graph/functions.h"
#include "src/model/reference/operators.h"
#include "src/model/reference/reference.h"

namespace hone {
namespace {

// Longer lists are data, and not sizes.
constexpr int64_t kMostValues = 64;
constexpr int64_t kMostComplexity = 200;

// numerator / denominator. Exporters scale sizes in float32, so not every value on the way is whole.
struct Fraction {
  Size numerator;
  int64_t denominator = 1;
  bool is_rounded = false;  // float32 holds only a value near it, which still has the same floor and ceiling.

  bool is_whole() const { return denominator == 1; }
  bool is_modest() const {
    return std::abs(numerator.constant() / 2) <= kLargestSize / 2 && numerator.complexity() <= kMostComplexity;
  }
};

// One element of a tensor: what it is, or else where it first stood.
struct Element {
  std::optional<Fraction> value;
  std::pair<TensorId, int64_t> source;
};
using Elements = std::vector<Element>;

bool IsSmall(const TensorType& type) {
  return type.shape.known() && type.elements().known_value() <= kMostValues &&
         (IsFloat(type.dtype) || !IsFloatingPoint(type.dtype));
}

std::optional<Fraction> FractionOf(const Array& array, int64_t index) {
  constexpr int64_t kMostDenominator = 1 << 10;
  if (!IsFloatingPoint(array.dtype())) return Fraction{array.IntAt(index)};
  for (int64_t denominator = 1; denominator <= kMostDenominator; denominator *= 2) {
    const double numerator = array.DoubleAt(index) * static_cast<double>(denominator);
    if (std::abs(numerator) <= kLargestSize && numerator == std::floor(numerator))
      return Fraction{std::llrint(numerator), denominator};
  }
  return std::nullopt;
}

// As integers divide in a formula, towards zero.
Size Truncated(const Size& a, const Size& positive) {
  return FloorDivide(Greater(a, 0), positive) - FloorDivide(Greater(-a, 0), positive);
}

// Follows tensors back to the sizes that they are made of.
class Tracer {
 public:
  explicit Tracer(const Graph& graph) : graph_(graph) {}

  // What must hold for the values so far to be those that the nodes would compute.
  const Claim& claim() const { return claim_; }

  // REQUIRES: the tensor IsSmall.
  Elements Trace(TensorId tensor) {
    const TensorType& type = graph_.type(tensor);
    const Array* constant = graph_.constant(tensor);
    const Node* node = graph_.producer(tensor);
    Elements elements =
        node != nullptr && node->outputs.size() == 1 ? OfNode(node->op, node->inputs, type) : Unknown(type);
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      if (constant != nullptr) elements[i].value = FractionOf(*constant, i);
      if (elements[i].source.first == kNoTensor) elements[i].source = {tensor, i};
    }
    return elements;
  }

  Elements OfNode(const Op& op, const TensorIds& inputs, const TensorType& result) {
    if (const auto* sizes = std::get_if<op::Sizes>(&op)) {
      Elements elements = Unknown(result);
      for (size_t i = 0; i < elements.size(); ++i) elements[i].value = Fraction{sizes->values[i]};
      return elements;
    }
    const bool moves = IsOneOf<op::Reshape, op::Transpose, op::Slice, op::Pad, op::Concat, op::Gather>(op);
    if (!moves && !IsOneOf<op::Map, op::Reduce>(op)) return Unknown(result);
    if (--nodes_left_ < 0 || !std::ranges::all_of(graph_.types(inputs), IsSmall) || !HasKnownSettings(op))
      return Unknown(result);
    if (moves) return Moved(op, inputs, result);
    if (const auto* map = std::get_if<op::Map>(&op)) return Mapped(map->formula, inputs, result);
    return Reduced(std::get<op::Reduce>(op), inputs[0], result);
  }

 private:
  static Elements Unknown(const TensorType& type) {
    return Elements(type.elements().known_value(), {std::nullopt, {kNoTensor, 0}});
  }

  // The reference moves labels, which say where each element came from.
  Elements Moved(const Op& op, const TensorIds& inputs, const TensorType& result) {
    Elements all;
    std::vector<Array> operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!IsDataInput(op, i)) {
        if (graph_.constant(inputs[i]) == nullptr) return Unknown(result);
        operands.push_back(*graph_.constant(inputs[i]));
        continue;
      }
      Array& labels = operands.emplace_back(TensorType{DType::kInt64, graph_.type(inputs[i]).shape});
      std::iota(labels.As<int64_t>().begin(), labels.As<int64_t>().end(), std::ssize(all));
      std::ranges::copy(Trace(inputs[i]), std::back_inserter(all));
    }
    const absl::StatusOr<std::vector<Array>> moved = Evaluate(op, operands);
    if (!moved.ok()) return Unknown(result);
    Elements elements;
    for (const int64_t label : moved->front().Ints()) elements.push_back(all[label]);
    return elements;
  }

  Elements Reduced(const op::Reduce& reduce, TensorId input, const TensorType& result) {
    Elements elements = Unknown(result);
    const Elements terms = Trace(input);
    if (elements.size() != 1 || terms.empty() || IsFloat(result.dtype)) return elements;
    const bool is_maximum = reduce.kind == op::Reduce::kMax || reduce.kind == op::Reduce::kMaxOrNan;
    const Opcode arithmetic = reduce.kind == op::Reduce::kSum ? Opcode::kAdd : Opcode::kMul;
    const Opcode combine = !reduce.picks_a_value() ? arithmetic : is_maximum ? Opcode::kMax : Opcode::kMin;
    std::optional<Fraction> total = terms[0].value;
    for (const Element& term : std::span(terms).subspan(1))
      total = total && term.value ? Stored(Combined(combine, result.dtype, *total, *term.value), result.dtype)
                                  : std::nullopt;
    elements[0].value = total;
    return elements;
  }

  Elements Mapped(const Formula& formula, const TensorIds& inputs, const TensorType& result) {
    std::vector<Elements> given;
    std::vector<reference::Walk> walks;
    for (const TensorId input : inputs) {
      given.push_back(Trace(input));
      walks.push_back(
          reference::Walk::Broadcasting(graph_.type(input).shape.known_values(), result.shape.known_values()));
    }
    const DType first = graph_.type(inputs[0]).dtype;
    const bool widens =
        result.dtype == DType::kInt64 && first == DType::kInt32 && formula == CastFormula(first, result.dtype);
    Elements elements = Unknown(result);
    for (Element& element : elements) {
      std::vector<Fraction> arguments;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Element& argument = given[i][walks[i].Next()];
        if (argument.value) arguments.push_back(*argument.value);
        if (widens) element.source = argument.source;
      }
      if (arguments.size() == inputs.size()) element.value = Computed(formula, first, arguments);
    }
    return elements;
  }

  static Formula CastFormula(DType from, DType to) {
    return UnaryFormula(from, [&](Expr x) { return Cast(x, to); });
  }

  // Roundings and remainders are long formulas, and so they are recognised as a whole.
  std::optional<Fraction> Computed(const Formula& formula, DType dtype, const std::vector<Fraction>& in) {
    const DType result = formula.back().dtype;
    if (IsFloat(dtype) && in.size() == 1) {
      const auto& [numerator, denominator, is_rounded] = in[0];
      if (formula == UnaryFormula(dtype, Floor)) return Fraction{FloorDivide(numerator, denominator)};
      if (formula == UnaryFormula(dtype, Ceil)) return Fraction{CeilDivide(numerator, denominator)};
      if (!IsFloatingPoint(result) && result != DType::kBool && formula == CastFormula(dtype, result))
        return Stored(Fraction{Truncated(numerator, denominator)}, result);
    }
    if (!IsFloat(dtype) && in.size() == 2 && in[1].numerator.least() > 0 && in[0].is_modest() && in[1].is_modest()) {
      const auto is = [&](Expr (*function)(Expr, Expr)) {
        return formula == MakeFormula({dtype, dtype}, [&](const std::vector<Expr>& x) { return function(x[0], x[1]); });
      };
      const Size quotient = FloorDivide(in[0].numerator, in[1].numerator);
      if (is(FloorDiv)) return Fraction{quotient};
      if (is(FloorMod)) return Fraction{in[0].numerator - quotient * in[1].numerator};
    }
    std::vector<Fraction> values;
    for (const Operation& operation : formula) {
      const std::optional<Fraction> value = Performed(operation, formula, values, in);
      if (!value) return std::nullopt;
      values.push_back(*value);
    }
    return values.back();
  }

  std::optional<Fraction> Performed(const Operation& operation, const Formula& formula,
                                    const std::vector<Fraction>& values, const std::vector<Fraction>& inputs) {
    const auto argument = [&](int i) { return values[operation.args[i]]; };
    if (operation.op == Opcode::kInput) return inputs[operation.immediate];
    if (IsFloatingPoint(operation.dtype) && !IsFloat(operation.dtype)) return std::nullopt;
    if (operation.op == Opcode::kConstant) {
      const Array bits = Array::FromInts(BitsOf(operation.dtype), {}, {operation.immediate});
      return FractionOf(Array::FromBytes({operation.dtype, {}}, bits.bytes()), 0);
    }
    if (operation.op == Opcode::kConvert)
      return argument(0).is_whole() ? Stored(argument(0), operation.dtype) : std::nullopt;
    if (operation.op == Opcode::kSelect) {
      const Size& condition = argument(0).numerator;
      if (condition.known()) return argument(condition == 0 ? 2 : 1);
      const bool is_plain = std::ranges::all_of(
          std::array{1, 2}, [&](int i) { return argument(i).is_whole() && argument(i).is_modest(); });
      if (!is_plain) return std::nullopt;
      return Fraction{argument(2).numerator + condition * (argument(1).numerator - argument(2).numerator)};
    }
    if (operation.args[1] < 0) return std::nullopt;
    return Stored(Combined(operation.op, formula[operation.args[0]].dtype, argument(0), argument(1)), operation.dtype);
  }

  std::optional<Fraction> Combined(Opcode op, DType dtype, const Fraction& x, const Fraction& y) {
    constexpr int64_t kMostDenominator = 1 << 20;
    const int64_t both = x.denominator * y.denominator;
    if (x.is_rounded || y.is_rounded || both > kMostDenominator) return std::nullopt;
    // Over the common denominator.
    const Size a = x.numerator * y.denominator;
    const Size b = y.numerator * x.denominator;
    if (op == Opcode::kMin) return Fraction{Lesser(a, b), both};
    if (op == Opcode::kMax) return Fraction{Greater(a, b), both};
    if (!x.is_modest() || !y.is_modest()) return std::nullopt;
    switch (op) {
      case Opcode::kAdd: return Fraction{a + b, both};
      case Opcode::kSub: return Fraction{a - b, both};
      case Opcode::kMul: return Fraction{x.numerator * y.numerator, both};
      case Opcode::kLess: return Fraction{OneIfBelow(a, b)};
      case Opcode::kEqual: return Fraction{1 - OneIfBelow(a, b) - OneIfBelow(b, a)};
      case Opcode::kDiv: break;
      default: return std::nullopt;
    }
    if (!IsFloat(dtype)) {
      if (!IsAtMost(0, b)) return std::nullopt;
      const std::optional<Size> exact = ExactQuotient(a, b);
      if (exact) claim_ = std::move(claim_) && AtMost(1, b);
      return Fraction{exact ? *exact : Truncated(a, b)};
    }
    if (!b.known() || b.constant() < 1 || b.constant() > kMostDenominator) return std::nullopt;
    return Fraction{a, b.constant(), !std::has_single_bit(static_cast<uint64_t>(b.constant()))};
  }

  // The value, if an element of this type holds it. Few sizes are too large for int32 or float32, and runs refuse
  // those.
  std::optional<Fraction> Stored(std::optional<Fraction> value, DType dtype) {
    constexpr int64_t kExactInFloat = 1 << 23;
    if (!value || value->numerator.complexity() > kMostComplexity) return std::nullopt;
    if (dtype == DType::kInt64)
      return value->numerator.known() && std::abs(value->numerator.constant()) == kUnbounded ? std::nullopt : value;
    const SizeRange room =
        IsFloat(dtype) ? SizeRange{-kExactInFloat, kExactInFloat} : SizeRange{Lowest(dtype), Highest(dtype)};
    const Size& size = value->numerator;
    if (room.Holds(size.least()) && room.Holds(size.most())) return value;
    if (size.known() || SizeOf(dtype) < 4) return std::nullopt;
    claim_ = std::move(claim_) && Within(size, room.least, room.most);
    return value;
  }

  const Graph& graph_;
  Claim claim_;
  int nodes_left_ = 48;  // Integers fold as they come, so only chains of floats and of data are deep.
};

constexpr const char* kSizeOutOfRange = "its arithmetic on sizes overflows, or divides by 0";

}  // namespace

std::optional<TensorId> FoldArithmeticOnSizes(GraphBuilder& b, const Op& op, const TensorIds& inputs,
                                              const std::vector<TensorType>& outputs) {
  if (!b.graph().sizes.has_symbols() || inputs.empty() || outputs.size() != 1) return std::nullopt;
  const TensorType& result = outputs[0];
  if (!IsSmall(result) || IsFloat(result.dtype)) return std::nullopt;
  Tracer tracer(b.graph());
  SizeList values;
  for (const Element& element : tracer.OfNode(op, inputs, result)) {
    if (!element.value) return std::nullopt;
    values.push_back(element.value->numerator);
  }
  b.Require(tracer.claim(), kSizeOutOfRange);
  return b.Add(op::Sizes{result.dtype, result.shape.known_values(), values}, {});
}

SizeList ReadSizes(GraphBuilder& b, TensorId tensor) {
  if (const std::optional<Array> known = b.Value(tensor)) return known->Ints();
  if (!b.ok()) return {};
  if (!IsSmall(b.type(tensor)) || IsFloat(b.dtype(tensor))) {
    b.Fixed(b.shape(tensor));
    b.Fail(Unsupported("an input that gives it sizes must be a short list of integers, and is ",
                       ToString(b.type(tensor))));
    return {};
  }
  Tracer tracer(b.graph());
  SizeList sizes;
  for (const auto& [value, source] : tracer.Trace(tensor)) {
    sizes.push_back(value ? value->numerator : b.SizeInElement(source.first, source.second));
  }
  b.Require(tracer.claim(), kSizeOutOfRange);
  return sizes;
}

}  // namespace hone
