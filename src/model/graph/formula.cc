#include "src/model/graph/formula.h"

#include "src/model/graph/array.h"

namespace hone {
namespace {

bool TakesType(const Operation& operation, DType first) {
  switch (operation.op) {
    case Opcode::kBitcast: return SizeOf(first) == SizeOf(operation.dtype);
    case Opcode::kRound:
    case Opcode::kSqrt: return IsReal(first);
    case Opcode::kRoundToInt: return IsFloat(first);
    case Opcode::kConvert:
      if (first == DType::kFloat16) return IsFloat(operation.dtype);
      return operation.dtype != DType::kFloat16 || IsFloat(first);
    default: return first != DType::kFloat16;
  }
}

}  // namespace

DType BitsOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return DType::kUInt16;
    case DType::kFloat32: return DType::kInt32;
    case DType::kFloat64: return DType::kInt64;
    default: return dtype;
  }
}

Expr::Expr(Formula* formula, const Operation& operation)
    : formula_(formula), operation_(static_cast<int>(formula->size())) {
  formula->push_back(operation);
}

Expr Expr::Input(Formula& formula, int index, DType dtype) {
  return {&formula, {.op = Opcode::kInput, .dtype = dtype, .immediate = index}};
}

Expr Expr::Constant(double value, DType dtype) const {
  const int64_t immediate = Array::FromBytes({BitsOf(dtype), {}}, Array::Scalar(dtype, value).bytes()).IntAt(0);
  return {formula_, {.op = Opcode::kConstant, .dtype = dtype, .immediate = immediate}};
}

Expr Expr::Then(Opcode op, DType dtype, const std::vector<Expr>& more) const {
  Operation operation = {.op = op, .dtype = dtype};
  operation.args[0] = operation_;
  for (size_t i = 0; i < more.size(); ++i) operation.args[i + 1] = more[i].operation_;
  return {formula_, operation};
}

Expr Expr::Inline(const Formula& formula, const std::vector<Expr>& inputs) {
  HONE_CHECK(!inputs.empty());
  std::vector<Expr> values;
  for (Operation operation : formula) {
    for (int& arg : operation.args) arg = arg < 0 ? arg : values[arg].operation_;
    values.push_back(operation.op == Opcode::kInput ? inputs[operation.immediate]
                                                    : Expr(inputs[0].formula_, operation));
  }
  return values.back();
}

Formula Expr::Finish() const {
  std::vector<bool> needed(operation_ + 1);
  needed[operation_] = true;
  for (int i = operation_; i >= 0; --i) {
    for (const int arg : (*formula_)[i].args) {
      if (needed[i] && arg >= 0) needed[arg] = true;
    }
  }
  Formula kept;
  std::vector<int> position(operation_ + 1);
  for (int i = 0; i <= operation_; ++i) {
    if (!needed[i]) continue;
    position[i] = static_cast<int>(kept.size());
    kept.push_back((*formula_)[i]);
    for (int& arg : kept.back().args) arg = arg < 0 ? arg : position[arg];
  }
  return kept;
}

Formula MakeFormula(const std::vector<DType>& inputs, const std::function<Expr(const std::vector<Expr>&)>& write) {
  Formula formula;
  std::vector<Expr> values;
  values.reserve(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) values.push_back(Expr::Input(formula, i, inputs[i]));
  return write(values).Finish();
}

Formula UnaryFormula(DType input, const std::function<Expr(Expr)>& write) {
  return MakeFormula({input}, [&](const std::vector<Expr>& in) { return write(in[0]); });
}

absl::Status CheckFormula(const Formula& formula, const std::vector<DType>& inputs) {
  for (const Operation& operation : formula) {
    const auto arg = [&](int i) { return formula[operation.args[i]].dtype; };
    if (operation.op == Opcode::kInput && inputs[operation.immediate] != operation.dtype) {
      return Invalid("an input is ", Name(inputs[operation.immediate]), " where ", Name(operation.dtype), " is needed");
    }
    if (operation.op == Opcode::kSelect && arg(0) != DType::kBool) {
      return Invalid("the condition is ", Name(arg(0)), ", not bool");
    }
    const int first = operation.op == Opcode::kSelect ? 1 : 0;
    if (operation.args[1] >= 0 && arg(first) != arg(first + 1)) {
      return Invalid("its operands have different types, ", Name(arg(first)), " and ", Name(arg(first + 1)));
    }
    if (operation.args[0] < 0) continue;
    const bool needs_integer = operation.op == Opcode::kBitAnd || operation.op == Opcode::kShiftRight;
    const bool needs_number = operation.op >= Opcode::kAdd && operation.op <= Opcode::kDiv;
    if (!TakesType(operation, arg(0)) || (needs_integer && IsReal(arg(0))) ||
        (needs_number && arg(0) == DType::kBool)) {
      return Unsupported("it is not defined on ", Name(arg(0)));
    }
  }
  return absl::OkStatus();
}

bool IsBinary(const Formula& formula, Opcode op) {
  return formula.size() == 3 && formula[0].op == Opcode::kInput && formula[1].op == Opcode::kInput &&
         formula[0].immediate == 0 && formula[1].immediate == 1 && formula[2].op == op && formula[2].args[0] == 0 &&
         formula[2].args[1] == 1;
}

}  // namespace hone
