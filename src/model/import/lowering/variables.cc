#include "src/model/import/lowering/variables.h"

#include "src/base/arithmetic.h"
#include "src/model/reference/reference.h"

namespace hone {
namespace {

// Folding leaves large fills to be done when the model runs.
std::optional<Array> ValueOrFill(const GraphBuilder& b, TensorId value) {
  const auto fill = b.MadeBy<op::Slice>(value);
  const std::optional<Array> known = b.Value(fill ? fill->inputs[0] : value);
  if (!fill || !known) return known;
  return HasKnownSettings(fill->op) ? std::optional(Evaluate(fill->op, {*known})->front()) : std::nullopt;
}

}  // namespace

void Variables::SetFirstValue(const std::string& name, TensorId value) {
  variables_[name].first = ValueOrFill(b_, value);
  if (!variables_[name].first) b_.Fail(Unsupported("the first value of a variable must be a constant"));
}

TensorId Variables::Read(const std::string& name) {
  Variable& variable = variables_[name];
  if (variable.current) return *variable.current;
  if (!variable.first) return b_.Fail(Unsupported("nothing gives variable ", name, " its first value"));
  const TensorId first = b_.Constant(*variable.first);
  if (!variable.is_written_in_runs || variable.first->size() == 0) return first;
  variable.offset =
      std::exchange(state_bytes_, state_bytes_ + RoundUp(std::ssize(variable.first->bytes()), kAlignment));
  if (state_bytes_ > kMaxTensorBytes) return b_.Fail(Invalid("the model's state is too large; the limit is 2 GiB"));
  variable.writer = b_.origin();
  return variable.current.emplace(b_.Add(op::ReadState{*variable.offset}, {first}));
}

void Variables::Write(const std::string& name, TensorId value) {
  Variable& variable = variables_[name];
  if (variable.offset) b_.Fixed(b_.shape(value));
  if (variable.first && variable.first->type() != b_.type(value) && (variable.offset || variable.first->size() == 0)) {
    b_.Fail(Unsupported("it turns a variable of ", ToString(variable.first->type()), " into ", ToString(b_.type(value)),
                        ", and a state cannot change its size"));
    return;
  }
  variable.current = value;
  variable.writer = b_.origin();
}

void Variables::Finish() {
  for (const auto& [name, variable] : variables_) {
    if (!variable.offset || !variable.current || *variable.current == kNoTensor) continue;
    b_.set_origin(variable.writer);
    b_.Add(op::WriteState{*variable.offset}, {*variable.current});
  }
}

}  // namespace hone
