#include "src/model/reference/reference.h"

#include "src/model/reference/operators.h"

namespace hone {
namespace {

using reference::Arrays;

// The interpreter does these itself, but for the first.
template <typename Kind>
concept NeedsMoreThanInputs = AnyOf<Kind, op::Opaque, op::If, op::Loop, op::Noise>;

absl::Status CheckStarts(const op::Append& append, const Arrays& inputs) {
  const SizeRange allowed = {append.least_start.known_value(),
                             append.most_start(inputs[1].shape()[append.axis]).known_value()};
  const auto is_allowed = [&](int64_t start) { return allowed.Holds(start); };
  if (inputs.size() == 2 || std::ranges::all_of(inputs[2].As<int64_t>(), is_allowed)) return absl::OkStatus();
  return Invalid(op::Append::kBadStart);
}

absl::Status CheckIndices(const Op& op, const Arrays& inputs) {
  if (const auto* append = std::get_if<op::Append>(&op)) return CheckStarts(*append, inputs);
  const SizeList axes = IndexedAxes(op, inputs.empty() ? SizeList() : inputs[0].type().shape,
                                    inputs.size() < 2 ? SizeList() : inputs[1].type().shape);
  for (int64_t i = 0; !axes.empty() && i < inputs[1].size(); ++i) {
    const int64_t index = inputs[1].IntAt(i);
    const int64_t size = axes[i % std::ssize(axes)].known_value();
    if (index < -size || index >= size) return Invalid(DescribeBadIndex(absl::StrCat(index), absl::StrCat(size)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Array>> Evaluate(const Op& op, const std::vector<Array>& inputs) {
  if (std::visit([]<typename Kind>(const Kind&) { return NeedsMoreThanInputs<Kind>; }, op))
    return Unsupported(Name(op), " cannot be evaluated alone");
  std::vector<TensorType> input_types;
  input_types.reserve(inputs.size());
  for (const Array& input : inputs) input_types.push_back(input.type());
  HONE_ASSIGN_OR_RETURN(const std::vector<TensorType> types, InferTypes(op, input_types));
  std::vector<Array> outputs(types.begin(), types.end());
  if (outputs[0].size() == 0) return outputs;
  HONE_RETURN_IF_ERROR(CheckIndices(op, inputs));
  std::visit(
      [&]<typename Kind>(const Kind& kind) {
        if constexpr (!NeedsMoreThanInputs<Kind>) reference::Run(kind, inputs, outputs);
      },
      op);
  return outputs;
}

}  // namespace hone
