#include "src/kernels/task/value_class.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "src/base/arithmetic.h"
#include "src/base/text.h"
#include "src/kernels/task/layer_work.h"
#include "src/model/graph/functions.h"

namespace hone {
namespace {

constexpr const char* kGeneral = "general";

// Each word stands for one departure from the general case.
struct Word {
  const char* text;
  void (*set)(ValueClass&);
};
constexpr std::array<Word, 20> kWords = {{
    {"no-clamp", [](ValueClass& v) { v.clamps = false; }},
    {"output-at-0", [](ValueClass& v) { v.output_zero_point = false; }},
    {"no-overflow", [](ValueClass& v) { v.may_overflow = false; }},
    {"small-sums", [](ValueClass& v) { v.small_sums = true; }},
    {"input-at-lowest", [](ValueClass& v) { v.input_zero_point = ValueClass::kLowest; }},
    {"input-at-middle", [](ValueClass& v) { v.input_zero_point = ValueClass::kMiddle; }},
    {"shared-wzp", [](ValueClass& v) { v.weight_zero_points = ValueClass::kShared; }},
    {"per-channel-wzp", [](ValueClass& v) { v.weight_zero_points = ValueClass::kPerChannel; }},
    {"two-terms", [](ValueClass& v) { v.weight_terms = 2; }},
    {"three-terms", [](ValueClass& v) { v.weight_terms = 3; }},
    {"four-bit", [](ValueClass& v) { v.four_bit_weights = true; }},
    {"seven-bit", [](ValueClass& v) { v.seven_bit_weights = true; }},
    {"table", [](ValueClass& v) { v.table = true; }},
    {"short-tail", [](ValueClass& v) { v.tail = ValueClass::kShortTail; }},
    {"long-tail", [](ValueClass& v) { v.tail = ValueClass::kLongTail; }},
    {"rare-outliers", [](ValueClass& v) { v.outliers = ValueClass::kRare; }},
    {"few-outliers", [](ValueClass& v) { v.outliers = ValueClass::kFew; }},
    {"some-outliers", [](ValueClass& v) { v.outliers = ValueClass::kSome; }},
    {"many-outliers", [](ValueClass& v) { v.outliers = ValueClass::kMany; }},
    {"noise", [](ValueClass& v) { v.outliers = ValueClass::kMost; }},
}};

bool MayOverflow(const Layer& layer) {
  const std::vector<float>& multipliers = layer.conv.integer->multipliers;
  const double largest_sum = static_cast<double>(Product(layer.weights.shape(), 1)) * UINT8_MAX * UINT8_MAX;
  for (int64_t o = 0; o < std::ssize(multipliers); ++o) {
    const double largest = std::min(largest_sum + std::abs(static_cast<double>(layer.bias.IntAt(o))), 0x1p31);
    if (largest * multipliers[o] > 0x1p30) return true;
  }
  return false;
}

bool HasSmallSums(const Layer& layer) {
  const op::IntegerConv& integer = *layer.conv.integer;
  if (integer.multipliers.empty() || integer.output.min < integer.output.zero_point) return false;
  for (int64_t o = 0; o < layer.bias.size(); ++o) {
    const int64_t reach =
        std::abs(layer.bias.IntAt(o)) + SumFilter(layer.weights, o, integer.weight_zero_points[o]).reach();
    if (reach >= 1 << 23 || integer.multipliers[o] > 0x1p20F) return false;
  }
  return true;
}

int64_t TermsNeeded(const Layer& layer) {
  const int64_t depth = Product(layer.weights.shape(), 1);
  int64_t terms = 1;
  for (int64_t i = 0; i < layer.weights.size(); ++i) {
    const int64_t weight = layer.weights.IntAt(i) - layer.conv.integer->weight_zero_points[i / depth];
    terms = std::max(terms, weight > 0 ? CeilDiv(weight, INT8_MAX) : CeilDiv(-weight, -INT8_MIN));
  }
  return terms;
}

bool FitsSevenBits(const Layer& layer) {
  constexpr int64_t kMostMagnitude = 64;
  const int64_t depth = Product(layer.weights.shape(), 1);
  for (int64_t i = 0; i < layer.weights.size(); ++i) {
    if (std::abs(layer.weights.IntAt(i) - layer.conv.integer->weight_zero_points[i / depth]) > kMostMagnitude)
      return false;
  }
  return true;
}

ValueClass::InputZeroPoint ClassifyInputZeroPoint(const Layer& layer) {
  const int64_t above_lowest = layer.conv.integer->input_zero_point - Lowest(layer.input_types[0].dtype);
  return above_lowest == 0 ? ValueClass::kLowest : above_lowest == 128 ? ValueClass::kMiddle : ValueClass::kAnywhere;
}

ValueClass::WeightZeroPoints ClassifyWeightZeroPoints(const Layer& layer) {
  const auto [lowest, highest] = std::ranges::minmax(layer.conv.integer->weight_zero_points);
  if (lowest != highest) return ValueClass::kPerChannel;
  return lowest + SignShift(layer.weights.dtype(), DType::kInt8) == 0 ? ValueClass::kNone : ValueClass::kShared;
}

ValueClass::Tail ClassifyTail(const std::optional<op::Tail>& tail) {
  constexpr size_t kMostShortOperations = 48;
  if (!tail) return ValueClass::kNoTail;
  return tail->formula.size() <= kMostShortOperations ? ValueClass::kShortTail : ValueClass::kLongTail;
}

}  // namespace

ValueClass ValuesOf(const Layer& layer) {
  if (layer.products) return {};
  if (!layer.conv.integer) return {.clamps = layer.conv.clamp != op::Clamp(), .tail = ClassifyTail(layer.conv.tail)};
  const op::IntegerConv& integer = *layer.conv.integer;
  const OutputRange& output = integer.residual ? integer.residual->output : integer.output;
  ValueClass values = {.clamps = output.clamps(),
                       .output_zero_point = output.zero_point != 0,
                       .may_overflow = MayOverflow(layer),
                       .small_sums = HasSmallSums(layer),
                       .table = integer.table.has_value(),
                       .tail = ClassifyTail(layer.conv.tail)};
  // Facts that no kernel of the task uses are left out, so that more layers share their code.
  const Task task = TaskAtAnySize(layer);
  if (HasShortDepthwiseKernel(task)) {
    values.weight_terms = TermsNeeded(layer);
  } else {
    values.weight_zero_points = ClassifyWeightZeroPoints(layer);
    const auto is_small = [](int8_t weight) { return weight >= -8 && weight <= 7; };
    values.four_bit_weights = !task.weight_zero_point() && std::ranges::all_of(layer.weights.As<int8_t>(), is_small);
    values.seven_bit_weights = !values.four_bit_weights && FitsSevenBits(layer);
    if (IsPadded(task.height())) values.input_zero_point = ClassifyInputZeroPoint(layer);
  }
  return values;
}

ValueClass UsualValues(const Task& task) {
  if (IsFloat(task) || IsProducts(task)) return {};
  ValueClass values = {.may_overflow = false};
  if (task.weight_zero_point() && HasShortDepthwiseKernel(task)) values.weight_terms = 2;
  if (task.weight_zero_point() && !HasShortDepthwiseKernel(task)) values.weight_zero_points = ValueClass::kShared;
  return values;
}

std::optional<op::Tail> UsualTail(ValueClass::Tail length, DType input) {
  if (length == ValueClass::kNoTail) return std::nullopt;
  return op::Tail{UnaryFormula(input, [&](Expr result) {
    const Expr real = Cast(result, DType::kFloat32) * (IsFloat(input) ? 0.75 : IsByte(input) ? 0x1p-6 : 0x1p-17);
    const Expr activated = length == ValueClass::kShortTail ? real : Gelu(real, /*tanh_approximation=*/false);
    return IsByte(input) ? RoundInto(activated / 0.02, OutputRange::Whole(input, 0)) : activated;
  })};
}

absl::Status CheckFitsTask(const ValueClass& values, const Task& task) {
  const bool fits_operator =
      HasShortDepthwiseKernel(task) ? values.weight_zero_points == ValueClass::kNone : values.weight_terms == 1;
  const bool fits_weights = task.weight_zero_point()
                                ? !values.four_bit_weights
                                : values.weight_zero_points == ValueClass::kNone && values.weight_terms == 1;
  const bool fits_output = IsByte(ToDType(task.output_type())) || !(values.small_sums || values.table);
  const bool fits_input = !IsFloat(task) || values == ValueClass{.clamps = values.clamps, .tail = values.tail};
  const bool fits_tail =
      values.tail == ValueClass::kNoTail ||
      (!IsBlocked(task) && task.output_layout() == Task::NHWC && task.residual_type() == Task::NONE && !values.table);
  const bool fits_layer = fits_operator && fits_weights && fits_output && fits_input && fits_tail;
  if (IsProducts(task) ? values == ValueClass() : fits_layer) return absl::OkStatus();
  return Invalid("no layer of the task has the values '", ToString(values), "'");
}

absl::StatusOr<ValueClass> ValuesOrUsual(const Task& task, absl::string_view text) {
  if (text.empty()) return UsualValues(task);
  HONE_ASSIGN_OR_RETURN(const ValueClass values, ParseValueClass(text));
  HONE_RETURN_IF_ERROR(CheckFitsTask(values, task));
  return values;
}

bool Covers(const ValueClass& assumed, const ValueClass& actual) {
  const auto implies = [](bool a, bool b) { return !a || b; };
  return implies(actual.clamps, assumed.clamps) && implies(actual.output_zero_point, assumed.output_zero_point) &&
         implies(actual.may_overflow, assumed.may_overflow) && implies(assumed.small_sums, actual.small_sums) &&
         implies(assumed.input_zero_point != ValueClass::kAnywhere,
                 assumed.input_zero_point == actual.input_zero_point) &&
         assumed.weight_zero_points >= actual.weight_zero_points && assumed.weight_terms >= actual.weight_terms &&
         implies(assumed.four_bit_weights, actual.four_bit_weights) &&
         implies(assumed.seven_bit_weights, actual.has_small_weights()) && assumed.table == actual.table &&
         assumed.tail == actual.tail;
}

std::string ToString(const ValueClass& values) {
  std::vector<absl::string_view> words;
  ValueClass spelt;
  for (const Word& word : kWords) {
    ValueClass with_word = values;
    word.set(with_word);
    if (with_word != values) continue;
    words.emplace_back(word.text);
    word.set(spelt);
  }
  HONE_CHECK(spelt == values);  // Else a field has no word.
  return words.empty() ? kGeneral : absl::StrJoin(words, ",");
}

absl::StatusOr<ValueClass> ParseValueClass(absl::string_view text) {
  ValueClass values;
  if (text == kGeneral) return values;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    const auto* word = std::ranges::find(kWords, part, &Word::text);
    if (word == kWords.end())
      return Invalid("'", Printable(part), "' describes no values; it is misspelt, or from a newer hone");
    word->set(values);
  }
  return values;
}

}  // namespace hone
