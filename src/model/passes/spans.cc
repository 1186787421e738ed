#include "src/model/passes/spans.h"

#include "src/model/graph/softmax.h"
#include "src/model/passes/strided.h"

namespace hone::passes {
namespace {

// A kernel's list of operands has room for so many beside the spans.
constexpr size_t kMostExtrasWithSpans = 8;

// `is_hidden` reads the first inputs, and the last input counts the keys from 1.
op::Rows FirstAndEndOfRows(const Formula& is_hidden, const std::vector<DType>& inputs) {
  const auto count = static_cast<int>(inputs.size());
  const auto unless_hidden = [&](double offset, double otherwise) {
    op::Rows::Step step = {.formula = MakeFormula(inputs, [&](const std::vector<Expr>& in) {
                             return Select(Expr::Inline(is_hidden, in), in.back().Constant(otherwise),
                                           in.back() + offset);
                           })};
    for (int input = 0; input < count; ++input) step.inputs.push_back(input);
    return step;
  };
  return {.steps = {unless_hidden(-1, INT32_MAX),
                    unless_hidden(0, 0),
                    {.reduce = op::Reduce::kMin, .inputs = {count}},
                    {.reduce = op::Reduce::kMax, .inputs = {count + 1}}},
          .outputs = {count + 2, count + 3}};
}

std::string KeyOfSpans(const Formula& is_hidden, const Size& keys) {
  std::string key = "spans of " + ToString(keys);
  for (const auto& [op, dtype, arguments, immediate] : is_hidden) {
    absl::StrAppend(&key, ";", static_cast<int>(op), Name(dtype), immediate);
    for (const int argument : arguments) absl::StrAppend(&key, ",", argument);
  }
  return key;
}

// A mask that is known may turn out to hide nothing at either end.
bool AreWhole(const GraphBuilder& b, const TensorIds& spans, const Size& keys) {
  const auto is_always = [&](TensorId id, const Size& value) {
    const Array* known = b.graph().constant(id);
    return known != nullptr && std::ranges::all_of(known->Ints(), [&](int64_t each) { return each == value; });
  };
  return is_always(spans[0], 0) && is_always(spans[1], keys);
}

}  // namespace

void AddSpans(GraphBuilder& b, op::Products& attention, const TensorIds& extras, TensorIds& inputs) {
  const std::optional<SoftmaxParts> softmax = FindSoftmax(attention);
  if (!softmax || extras.size() > kMostExtrasWithSpans) return;
  Formula is_hidden = softmax->IsHidden();
  const std::vector<int> read = InputsReadBy(is_hidden);
  if (read.empty()) return;
  TensorIds masks;
  SizeList shape;
  for (const int input : read) {
    Needs implied = Needs::Implied();
    shape = Broadcast(shape, b.shape(masks.emplace_back(extras[input - 1])), implied).value();
  }
  // A pass over a mask that each head has for itself would cost much of what it can save.
  const Size& keys = attention.products.front().columns;
  if (shape.empty() || shape.back() != keys) return;
  if (Product(shape, 0, std::max<int64_t>(std::ssize(shape) - 2, 0)) == Product(attention.batch)) return;
  for (Operation& operation : is_hidden) {
    if (operation.op == Opcode::kInput)
      operation.immediate = std::ranges::find(read, operation.immediate) - read.begin();
  }

  const TensorIds spans = b.Once(KeyOfSpans(is_hidden, keys), masks, [&] {
    const TensorId ones = b.Add(op::Slice{{0}, {0}, {keys}}, {b.Constant(Array::FromInts(DType::kInt32, {1}, {1}))});
    TensorIds operands = masks;
    operands.push_back(b.Add(op::CumulativeSum{}, {ones}));
    return b.AddWithOutputs(FirstAndEndOfRows(is_hidden, b.dtypes(operands)), operands, 2);
  });
  if (!b.ok() || AreWhole(b, spans, keys)) return;
  for (const TensorId span : spans) {
    SizeList strides = InPlace(b.graph(), span).strides;
    strides.insert(strides.begin(), attention.batch.size() + 2 - strides.size(), 0);
    attention.spans.push_back({DType::kInt32, 0, strides});
    inputs.push_back(span);
  }
}

}  // namespace hone::passes
