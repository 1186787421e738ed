#include "src/model/import/lowering/operands.h"

#include <set>

#include "src/model/builder/size_arithmetic.h"

namespace hone {
namespace {

// Whether the tensor would be a constant if no axis were open.
bool FollowsFromOpenAxes(const Graph& graph, TensorId tensor) {
  if (graph.sizes.axes.known()) return false;
  std::set<TensorId> seen = {tensor};
  for (TensorIds waiting = {tensor}; !waiting.empty();) {
    const TensorId next = waiting.back();
    waiting.pop_back();
    const Node* node = graph.producer(next);
    if (node == nullptr ? graph.constant(next) == nullptr : graph.type(next).shape.depends_on_data()) return false;
    if (node != nullptr)
      std::ranges::copy_if(node->inputs, std::back_inserter(waiting),
                           [&](TensorId id) { return seen.insert(id).second; });
  }
  return true;
}

}  // namespace

TensorId Operands::in(size_t index) const {
  IgnoreInput(index);
  return has(index) ? inputs_[index] : b.Fail(Invalid("its input number ", index + 1, " is missing"));
}

TensorIds Operands::all() const {
  was_read_->assign(count(), true);
  return inputs_;
}

void Operands::IgnoreInput(size_t index) const {
  if (index < count()) (*was_read_)[index] = true;
}

absl::Status Operands::CheckInputsRead() const {
  for (size_t index = 0; index < count(); ++index) {
    if (has(index) && !(*was_read_)[index] && !b.type(inputs_[index]).is_empty())
      return Unsupported("its input number ", index + 1, " is not supported");
  }
  return absl::OkStatus();
}

Array Operands::Known(size_t index) const {
  if (std::optional<Array> value = b.Value(in(index))) return *value;
  // An open axis that a requirement has fixed since leaves its size in a node.
  if (const auto sizes = b.MadeBy<op::Sizes>(in(index)); sizes && sizes->op.values.known())
    return Array::FromInts(sizes->op.dtype, sizes->op.shape, sizes->op.values.known_values());
  if (b.ok() && FollowsFromOpenAxes(b.graph(), in(index)))
    b.Fail(
        SizesError("its input number ", index + 1, " must be a constant, and depends on an open size. ", kFixTheSizes));
  b.Fail(Unsupported("its input number ", index + 1, " must be a constant, and is known only when the model runs"));
  return {};
}

SizeList Operands::Sizes(size_t index) const { return ReadSizes(b, in(index)); }

Size Operands::OneSize(size_t index) const {
  const SizeList sizes = Sizes(index);
  if (sizes.size() == 1) return sizes[0];
  b.Fail(Invalid("its input number ", index + 1, " must be one number, and has shape ", ToString(b.shape(in(index)))));
  return 0;
}

int64_t Operands::Int(size_t index) const {
  const Array value = Known(index);
  if (value.size() == 1) return value.IntAt(0);
  b.Fail(Invalid("its input number ", index + 1, " must be one number, and has shape ", ToString(value.shape())));
  return 0;
}

}  // namespace hone
