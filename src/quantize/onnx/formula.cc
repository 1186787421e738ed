#include "src/quantize/onnx/formula.h"

#include "src/model/graph/functions.h"

namespace hone::quantize {
namespace {

struct KnownFunction {
  const char* name;
  Formula formula;  // It starts with its inputs.
  OnnxWriter::Attributes attributes;
};

// Each comes before those that it is made of.
const std::vector<KnownFunction>& KnownFunctions() {
  static const auto& known = *new std::vector<KnownFunction>([] {
    using Unary = Expr (*)(Expr);
    const std::vector<std::pair<const char*, Unary>> functions = {{"HardSwish", HardSwish},
                                                                  {"Sigmoid", Logistic},
                                                                  {"Softplus", Softplus},
                                                                  {"Tanh", Tanh},
                                                                  {"Erf", Erf},
                                                                  {"Sin", Sin},
                                                                  {"Cos", Cos},
                                                                  {"Atan", Atan},
                                                                  {"Exp", Exp},
                                                                  {"Exp", ExpUpToOne},
                                                                  {"Log", Log},
                                                                  {"Ceil", Ceil},
                                                                  {"Floor", Floor},
                                                                  {"Abs", Abs}};
    const std::vector<DType> two = {DType::kFloat32, DType::kFloat32};
    std::vector<KnownFunction> all = {
        {"Pow", MakeFormula(two, [](const std::vector<Expr>& in) { return Pow(in[0], in[1]); })},
        {"Mod",
         MakeFormula(two, [](const std::vector<Expr>& in) { return TruncatedMod(in[0], in[1]); }),
         {{"fmod", int64_t{1}}}}};
    for (const auto& [name, write] : functions) all.push_back({name, UnaryFormula(DType::kFloat32, write)});
    all.push_back({"Abs", UnaryFormula(DType::kFloat64, Abs)});
    return all;
  }());
  return known;
}

// Whether operation `at` of `formula` is computed as operation `operation` of `pattern` is. `matched` has the operation
// of the formula for each of the pattern's, or -1.
bool Matches(const Formula& pattern, int operation, const Formula& formula, int at, std::vector<int>& matched) {
  const Operation& wanted = pattern[operation];
  const Operation& found = formula[at];
  if (wanted.op == Opcode::kConstant) return wanted == found;
  if (matched[operation] >= 0) return matched[operation] == at;
  matched[operation] = at;
  if (wanted.dtype != found.dtype || (wanted.op != Opcode::kInput && wanted.op != found.op)) return false;
  for (size_t i = 0; i < wanted.args.size() && wanted.args[i] >= 0; ++i) {
    if (!Matches(pattern, wanted.args[i], formula, found.args[i], matched)) return false;
  }
  return true;
}

const char* OperatorOf(const Operation& operation) {
  switch (operation.op) {
    case Opcode::kAdd: return "Add";
    case Opcode::kSub: return "Sub";
    case Opcode::kMul: return "Mul";
    case Opcode::kDiv: return "Div";
    case Opcode::kMin: return operation.dtype == DType::kBool ? "And" : "Min";
    case Opcode::kMax: return operation.dtype == DType::kBool ? "Or" : "Max";
    case Opcode::kSqrt: return "Sqrt";
    case Opcode::kRound: return "Round";
    case Opcode::kLess: return "Less";
    case Opcode::kEqual: return "Equal";
    case Opcode::kSelect: return "Where";
    default: return nullptr;
  }
}

class FormulaWriter {
 public:
  FormulaWriter(OnnxWriter& writer, const Formula& formula, const std::vector<std::string>& inputs)
      : writer_(writer), formula_(formula), inputs_(inputs), names_(formula.size()) {}

  absl::StatusOr<std::string> NameOf(int at) {
    if (names_[at].empty()) {
      HONE_ASSIGN_OR_RETURN(names_[at], Write(at));
    }
    return names_[at];
  }

 private:
  absl::StatusOr<std::string> Write(int at) {
    const Operation& operation = formula_[at];
    if (operation.op == Opcode::kInput) return inputs_[operation.immediate];
    if (operation.op == Opcode::kConstant) {
      const Array bits = Array::FromInts(BitsOf(operation.dtype), {}, {operation.immediate});
      return writer_.Constant(Array::FromBytes({operation.dtype, {}}, bits.bytes()));
    }
    for (const KnownFunction& function : KnownFunctions()) {
      std::vector<int> matched(function.formula.size(), -1);
      if (!Matches(function.formula, static_cast<int>(matched.size() - 1), formula_, at, matched)) continue;
      std::vector<std::string> arguments;
      for (size_t i = 0; function.formula[i].op == Opcode::kInput; ++i) {
        HONE_ASSIGN_OR_RETURN(arguments.emplace_back(), NameOf(matched[i]));
      }
      return writer_.Add(function.name, arguments, function.attributes);
    }
    if (operation.op != Opcode::kConvert && OperatorOf(operation) == nullptr)
      return Unsupported("it computes on the bits of integers, and hone cannot write that as ONNX");
    std::vector<std::string> arguments;
    for (size_t i = 0; i < operation.args.size() && operation.args[i] >= 0; ++i) {
      HONE_ASSIGN_OR_RETURN(arguments.emplace_back(), NameOf(operation.args[i]));
    }
    if (operation.op == Opcode::kSelect &&
        SizeOf(operation.dtype) < 4) {  // onnxruntime selects only among wider types.
      return writer_.Cast(writer_.Add("Where", {arguments[0], writer_.Cast(arguments[1], DType::kInt32),
                                                writer_.Cast(arguments[2], DType::kInt32)}),
                          operation.dtype);
    }
    return operation.op == Opcode::kConvert ? writer_.Cast(arguments[0], operation.dtype)
                                            : writer_.Add(OperatorOf(operation), arguments);
  }

  OnnxWriter& writer_;
  const Formula& formula_;
  const std::vector<std::string>& inputs_;
  std::vector<std::string> names_;  // Of the operations that have been written.
};

}  // namespace

absl::StatusOr<std::string> WriteFormula(OnnxWriter& writer, const Formula& formula,
                                         const std::vector<std::string>& inputs) {
  return FormulaWriter(writer, formula, inputs).NameOf(static_cast<int>(formula.size() - 1));
}

}  // namespace hone::quantize
