#include "src/model/graph/softmax.h"

#include <map>
#include <set>

#include "src/model/graph/functions.h"

namespace hone {
namespace {

constexpr DType kScore = DType::kFloat32;

// One formula for all the steps, in which equal operations are one. So two values are the same if their places are.
class JoinedSteps {
 public:
  int Input(int number, DType dtype) { return Place({.op = Opcode::kInput, .dtype = dtype, .immediate = number}); }

  int Apply(const Formula& formula, const std::vector<int>& inputs) {
    std::vector<int> places;
    for (Operation operation : formula) {
      for (int& argument : operation.args) argument = argument < 0 ? argument : places[argument];
      places.push_back(operation.op == Opcode::kInput ? inputs[operation.immediate] : Place(operation));
    }
    return places.back();
  }
  int Apply(const std::vector<int>& inputs, const std::function<Expr(const std::vector<Expr>&)>& write) {
    return Apply(MakeFormula(std::vector(inputs.size(), kScore), write), inputs);
  }

  const Formula& all() const { return all_; }

 private:
  int Place(const Operation& operation) {
    const auto [entry, is_new] = places_.emplace(operation, all_.size());
    if (is_new) all_.push_back(operation);
    return entry->second;
  }

  Formula all_;
  std::map<Operation, int> places_;
};

// The operations that the one at `place` needs, itself last.
Formula PartOf(const Formula& formula, int place) {
  std::vector<DType> inputs(1);
  for (const Operation& operation : formula) {
    if (operation.op != Opcode::kInput) continue;
    inputs.resize(std::max<size_t>(inputs.size(), operation.immediate + 1));
    inputs[operation.immediate] = operation.dtype;
  }
  return MakeFormula(inputs, [&](const std::vector<Expr>& in) {
    return Expr::Inline({formula.begin(), formula.begin() + place + 1}, in);
  });
}

bool ReadsTheSum(const Formula& formula, int place) {
  const std::vector<int> read = InputsReadBy(PartOf(formula, place));
  return !read.empty() && read.front() == 0;
}

Operation ConstantScore(double value) {
  return UnaryFormula(kScore, [&](Expr x) { return x.Constant(value); }).back();
}

// Whether `result` is `weight`, but for rows that are set to 0 because they are NaN or because an extra says so.
bool OnlyDropsRows(JoinedSteps& steps, int result, int weight) {
  while (result != weight) {
    const Operation choice = steps.all()[result];
    if (choice.op != Opcode::kSelect) return false;
    const auto [condition, if_true, if_false] = choice.args;
    const bool drops_if_true = steps.all()[if_true] == ConstantScore(0);
    if (!drops_if_true && steps.all()[if_false] != ConstantScore(0)) return false;
    result = drops_if_true ? if_false : if_true;
    const bool drops_nan = drops_if_true && condition == steps.Apply(UnaryFormula(kScore, IsNan), {result});
    if (!drops_nan && ReadsTheSum(steps.all(), condition)) return false;
  }
  return true;
}

}  // namespace

std::vector<int> InputsReadBy(const Formula& formula) {
  std::set<int> read;
  for (const Operation& operation : formula) {
    if (operation.op == Opcode::kInput) read.insert(static_cast<int>(operation.immediate));
  }
  return {read.begin(), read.end()};
}

// A mask is added to the score, or chosen in its place, and the result may be kept from falling further. Whatever lies
// below those steps is taken to be far smaller than a mask.
Formula SoftmaxParts::IsHidden() const {
  constexpr double kHighestHiddenScore = -1e30;
  int place = static_cast<int>(score.size()) - 1;
  while (score[place].op == Opcode::kAdd || score[place].op == Opcode::kMax || score[place].op == Opcode::kSelect) {
    std::vector<int> from_sum;
    std::ranges::copy_if(score[place].args, std::back_inserter(from_sum),
                         [&](int argument) { return argument >= 0 && ReadsTheSum(score, argument); });
    if (from_sum.size() != 1 || score[from_sum[0]].dtype != kScore) break;
    place = from_sum[0];
  }
  Formula masked = score;
  masked[place] = ConstantScore(0);
  const int result = static_cast<int>(masked.size()) - 1;
  masked.push_back(ConstantScore(kHighestHiddenScore));
  masked.push_back({.op = Opcode::kLess, .dtype = DType::kBool, .args = {result, result + 1, -1}});
  return PartOf(masked, result + 2);
}

std::optional<SoftmaxParts> FindSoftmax(const op::Products& products) {
  if (!products.is_attention() || !IsFloat(products.left.dtype)) return std::nullopt;
  // The results of the two reductions are further inputs.
  const int inputs = 1 + static_cast<int>(products.extras.size());
  JoinedSteps steps;
  std::vector<int> values = {steps.Input(0, kScore)};
  for (const op::Products::Operand& extra : products.extras)
    values.push_back(steps.Input(static_cast<int>(values.size()), extra.dtype));
  const std::array results = {steps.Input(inputs, kScore), steps.Input(inputs + 1, kScore)};
  constexpr std::array kKinds = {op::Reduce::kMax, op::Reduce::kSum};
  std::vector<int> reduced;
  for (const op::Rows::Step& step : products.between.steps) {
    std::vector<int> operands = step.inputs;
    for (int& value : operands) value = values[value];
    if (!step.reduce) {
      values.push_back(steps.Apply(step.formula, operands));
      continue;
    }
    if (reduced.size() == kKinds.size() || step.reduce != kKinds[reduced.size()]) return std::nullopt;
    if (steps.all()[operands[0]].dtype != kScore) return std::nullopt;
    values.push_back(results[reduced.size()]);
    reduced.push_back(operands[0]);
  }
  if (reduced.size() != kKinds.size()) return std::nullopt;

  const auto [largest, total] = results;
  const int score = reduced[0];
  const int power =
      steps.Apply({score, largest}, [](const std::vector<Expr>& in) { return ExpUpToOne(in[0] - in[1]); });
  const int weight = steps.Apply({power, total}, [](const std::vector<Expr>& in) { return in[0] * (1 / in[1]); });
  const int result = values[products.between.outputs.front()];
  if (reduced[1] != power || !ReadsTheSum(steps.all(), score) || !OnlyDropsRows(steps, result, weight))
    return std::nullopt;

  Formula with_power_of_one = steps.all();
  with_power_of_one[power] = ConstantScore(1);
  SoftmaxParts parts = {PartOf(steps.all(), score), PartOf(with_power_of_one, result)};
  for (Operation& operation : parts.share) {
    if (operation.op != Opcode::kInput) continue;
    if (operation.immediate == inputs + 1) {
      operation.immediate = 0;
    } else if (operation.immediate == 0 || operation.immediate == inputs ||
               products.extras[operation.immediate - 1].strides.back() != 0) {
      return std::nullopt;
    }
  }
  return parts;
}

}  // namespace hone
