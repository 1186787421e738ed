#include "src/quantize/onnx_formula.h"

#include <bit>

#include "src/graph/functions.h"

namespace hone::quantize {
namespace {

struct KnownFunction {
  const char* name;
  Formula formula;
};

// Each comes before those that it is made of.
const std::vector<KnownFunction>& KnownFunctions() {
  static const auto& known = *new std::vector<KnownFunction>([] {
    const std::vector<std::pair<const char*, Expr (*)(Expr)>> functions = {{"HardSwish", HardSwish},
                                                                           {"Sigmoid", Logistic},
                                                                           {"Softplus", Softplus},
                                                                           {"Tanh", Tanh},
                                                                           {"Erf", Erf},
                                                                           {"Exp", Exp},
                                                                           {"Log", Log},
                                                                           {"Floor", Floor},
                                                                           {"Ceil", Ceil},
                                                                           {"Round", Round},
                                                                           {"Abs", Abs}};
    std::vector<KnownFunction> all;
    for (const auto& [name, write] : functions) {
      Formula steps;
      all.push_back({name, write(Expr::Input(steps, 0, DType::kFloat32)).Finish()});
    }
    return all;
  }());
  return known;
}

// Whether step `at` of `formula` is computed as step `step` of `pattern` is. `matched` has the step of the formula for
// each of the pattern's, or -1; its first is the pattern's input.
bool Matches(const Formula& pattern, int step, const Formula& formula, int at, std::vector<int>& matched) {
  const Step& wanted = pattern[step];
  const Step& found = formula[at];
  if (wanted.op == StepOp::kConstant) return wanted == found;
  if (matched[step] >= 0) return matched[step] == at;
  matched[step] = at;
  if (wanted.dtype != found.dtype || (wanted.op != StepOp::kInput && wanted.op != found.op)) return false;
  for (size_t i = 0; i < wanted.args.size() && wanted.args[i] >= 0; ++i) {
    if (!Matches(pattern, wanted.args[i], formula, found.args[i], matched)) return false;
  }
  return true;
}

const char* OperatorOf(const Step& step) {
  switch (step.op) {
    case StepOp::kAdd: return "Add";
    case StepOp::kSub: return "Sub";
    case StepOp::kMul: return "Mul";
    case StepOp::kDiv: return "Div";
    case StepOp::kMin: return step.dtype == DType::kBool ? "And" : "Min";
    case StepOp::kMax: return step.dtype == DType::kBool ? "Or" : "Max";
    case StepOp::kSqrt: return "Sqrt";
    case StepOp::kLess: return "Less";
    case StepOp::kEqual: return "Equal";
    case StepOp::kSelect: return "Where";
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
    const Step& step = formula_[at];
    if (step.op == StepOp::kInput) return inputs_[step.immediate];
    if (step.op == StepOp::kConstant) {
      return writer_.Constant(IsFloat(step.dtype)
                                  ? Array::FromFloats({}, {std::bit_cast<float>(static_cast<int32_t>(step.immediate))})
                                  : Array::FromInts(step.dtype, {}, {step.immediate}));
    }
    for (const KnownFunction& function : KnownFunctions()) {
      std::vector<int> matched(function.formula.size(), -1);
      if (!Matches(function.formula, static_cast<int>(matched.size() - 1), formula_, at, matched)) continue;
      HONE_ASSIGN_OR_RETURN(const std::string argument, NameOf(matched.front()));
      return writer_.Add(function.name, {argument});
    }
    if (step.op != StepOp::kConvert && OperatorOf(step) == nullptr)
      return Unsupported("it computes on the bits of integers, and hone cannot write that as ONNX");
    std::vector<std::string> arguments;
    for (size_t i = 0; i < step.args.size() && step.args[i] >= 0; ++i) {
      HONE_ASSIGN_OR_RETURN(arguments.emplace_back(), NameOf(step.args[i]));
    }
    if (step.op == StepOp::kSelect && SizeOf(step.dtype) < 4) {  // onnxruntime selects only among wider types.
      return writer_.Cast(writer_.Add("Where", {arguments[0], writer_.Cast(arguments[1], DType::kInt32),
                                                writer_.Cast(arguments[2], DType::kInt32)}),
                          step.dtype);
    }
    return step.op == StepOp::kConvert ? writer_.Cast(arguments[0], step.dtype)
                                       : writer_.Add(OperatorOf(step), arguments);
  }

  OnnxWriter& writer_;
  const Formula& formula_;
  const std::vector<std::string>& inputs_;
  std::vector<std::string> names_;  // Of the steps that have been written.
};

}  // namespace

absl::StatusOr<std::string> WriteFormula(OnnxWriter& writer, const Formula& formula,
                                         const std::vector<std::string>& inputs) {
  return FormulaWriter(writer, formula, inputs).NameOf(static_cast<int>(formula.size() - 1));
}

}  // namespace hone::quantize
