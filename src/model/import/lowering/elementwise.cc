#include "src/model/import/lowering/elementwise.h"

#include "src/model/graph/functions.h"

namespace hone {
namespace {

using Converter = std::function<TensorId(const Operands&)>;

Converter Unary(Expr (*function)(Expr)) {
  return [function](const Operands& n) { return n.b.Map(n.in(0), function); };
}

Converter Binary(Expr (*function)(Expr, Expr)) {
  return [function](const Operands& n) { return n.b.Map(n.in(0), n.in(1), function); };
}

Converter Folding(Opcode op) {
  return [op](const Operands& n) { return FoldInputs(n, [op](Expr a, Expr b) { return a.Then(op, a.dtype(), {b}); }); };
}

Converter Clamping(op::Clamp clamp) {
  return [clamp](const Operands& n) { return n.b.Clamp(n.in(0), clamp); };
}

TensorId Power(const Operands& n) {
  const std::optional<Array> exponent = n.b.Value(n.in(1));
  if (!exponent || exponent->size() != 1 || n.b.rank(n.in(1)) > n.b.rank(n.in(0))) {
    return n.b.Map(n.in(0), n.in(1), [](Expr x, Expr y) { return Pow(x, y); });
  }
  return n.b.Map(n.in(0), [&](Expr x) { return Pow(x, exponent->DoubleAt(0)); });
}

TensorId Where(const Operands& n) {
  return n.b.MapAll({n.in(0), n.in(1), n.in(2)},
                    [](const std::vector<Expr>& in) { return Select(in[0], in[1], in[2]); });
}

}  // namespace

TensorId FoldInputs(const Operands& n, const std::function<Expr(Expr, Expr)>& combine) {
  TensorId result = n.in(0);
  for (size_t i = 1; i < n.count(); ++i) result = n.b.Map(result, n.in(i), combine);
  return result;
}

std::span<const ElementwiseOperator> ElementwiseOperators() {
  static const auto& operators = *new std::vector<ElementwiseOperator>{
      {"ABS", "Abs", Unary(Abs)},
      {"NEG", "Neg", Unary(Negate)},
      {"SIGN", "Sign", Unary(Sign)},
      {"ROUND", "Round", Unary(Round)},
      {"FLOOR", "Floor", Unary(Floor)},
      {"CEIL", "Ceil", Unary(Ceil)},
      {"SQRT", "Sqrt", Unary(Sqrt)},
      {"RSQRT", nullptr, Unary([](Expr x) { return 1 / Sqrt(x); })},
      {"SQUARE", nullptr, Unary([](Expr x) { return x * x; })},
      {nullptr, "Reciprocal", Unary([](Expr x) { return 1 / x; })},
      {"EXP", "Exp", Unary(Exp)},
      {"LOG", "Log", Unary(Log)},
      {"SIN", "Sin", Unary(Sin)},
      {"COS", "Cos", Unary(Cos)},
      {nullptr, "Atan", Unary(Atan)},
      {"ATAN2", nullptr, Binary(Atan2)},
      {nullptr, "IsNaN", Unary(IsNan)},
      {nullptr, "Erf", Unary(Erf)},
      {"TANH", "Tanh", Unary(Tanh)},
      {"LOGISTIC", "Sigmoid", Unary(Logistic)},
      {"HARD_SWISH", "HardSwish", Unary(HardSwish)},
      {"ELU", nullptr, Unary([](Expr x) { return Elu(x, 1); })},
      {nullptr, "Softplus", Unary(Softplus)},
      {nullptr, "Softsign", Unary([](Expr x) { return x / (Abs(x) + 1); })},
      {nullptr, "Mish", Unary([](Expr x) { return x * Tanh(Softplus(x)); })},
      {"RELU", "Relu", Clamping({.min = 0})},
      {"RELU6", nullptr, Clamping({0, 6})},
      {"RELU_N1_TO_1", nullptr, Clamping({-1, 1})},
      {"RELU_0_TO_1", nullptr, Clamping({0, 1})},
      {"PRELU", "PRelu", Binary(LeakyRelu)},
      {"ADD_N", "Sum", Folding(Opcode::kAdd)},
      {nullptr, "Add", Folding(Opcode::kAdd)},
      {nullptr, "Sub", Folding(Opcode::kSub)},
      {nullptr, "Mul", Folding(Opcode::kMul)},
      {nullptr, "Div", Folding(Opcode::kDiv)},
      {"MINIMUM", nullptr, Folding(Opcode::kMin)},
      {"MAXIMUM", nullptr, Folding(Opcode::kMax)},
      {nullptr, "Min", [](const Operands& n) { return FoldInputs(n, MinOrNan); }},
      {nullptr, "Max", [](const Operands& n) { return FoldInputs(n, MaxOrNan); }},
      {"FLOOR_DIV", nullptr, Binary(FloorDiv)},
      {"FLOOR_MOD", nullptr, Binary(FloorMod)},
      {"SQUARED_DIFFERENCE", nullptr, Binary([](Expr a, Expr b) { return Pow(a - b, 2); })},
      {"POW", "Pow", Power},
      {"EQUAL", "Equal", Binary([](Expr a, Expr b) { return Equal(a, b); })},
      {"NOT_EQUAL", "Xor", Binary([](Expr a, Expr b) { return Not(Equal(a, b)); })},
      {"LESS", "Less", Binary([](Expr a, Expr b) { return a < b; })},
      {"GREATER", "Greater", Binary([](Expr a, Expr b) { return b < a; })},
      {"LESS_EQUAL", "LessOrEqual", Binary(LessOrEqual)},
      {"GREATER_EQUAL", "GreaterOrEqual", Binary([](Expr a, Expr b) { return LessOrEqual(b, a); })},
      {"LOGICAL_NOT", "Not", Unary(Not)},
      {"LOGICAL_AND", "And", Folding(Opcode::kMin)},
      {"LOGICAL_OR", "Or", Folding(Opcode::kMax)},
      {"SELECT_V2", "Where", Where},
  };
  return operators;
}

}  // namespace hone
