#include "tuner/capacity/load_outline.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/model/graph/nesting.h"

namespace hone {
namespace {

// The first axis is a batch only if a result has it too.
bool HasBatchOf(const SizedModel& model, const IntList& sizes, int64_t batch) {
  const auto starts_with_it = [&](const TensorType& type) { return type.rank() > 0 && type.shape[0] == batch; };
  return std::ranges::any_of(model.TypesAt(&Graph::inputs, sizes), starts_with_it) &&
         std::ranges::any_of(model.TypesAt(&Graph::outputs, sizes), starts_with_it);
}

std::vector<int64_t> BatchesAlong(const SizedModel& model, const std::vector<int32_t>& axes) {
  std::vector<int64_t> batches;
  if (axes.empty() || LoopsAlongFirstAxis(model.graph())) return batches;
  IntList sizes = model.usual_sizes;
  for (int64_t batch = 1; batch <= kLargestLoadBatch; ++batch) {
    if (!std::ranges::all_of(axes, [&](int32_t axis) { return model.axes[axis].Allows(batch); })) continue;
    for (const int32_t axis : axes) sizes[axis] = batch;
    if (CheckRequirements(model.RegionAt(sizes), sizes).ok() && HasBatchOf(model, sizes, batch))
      batches.push_back(batch);
  }
  return batches;
}

// Of a model whose batch cannot change: the first axis, if all its inputs have the same. A loop's steps are no batch.
int64_t FixedBatch(const SizedModel& model) {
  const std::vector<TensorType> inputs = model.TypesAt(&Graph::inputs, model.usual_sizes);
  const auto first_size = [](const TensorType& type) { return type.rank() < 2 ? 1 : type.shape[0].known_value(); };
  const auto is_loop = [](const Node& node) { return node.As<op::Loop>() != nullptr; };
  if (inputs.empty() || std::ranges::any_of(model.graph().nodes, is_loop)) return 1;
  const int64_t batch = first_size(inputs.front());
  const bool is_shared = std::ranges::count(inputs, batch, first_size) == std::ssize(inputs);
  return batch > 1 && is_shared && HasBatchOf(model, model.usual_sizes, batch) ? batch : 1;
}

}  // namespace

absl::StatusOr<LoadOutline> OutlineForLoad(ImportedModel model) {
  HONE_RETURN_IF_ERROR(CheckAllSupported(model.graph()));
  SizedModel& sized = model.sized;
  LoadOutline outline;
  std::vector<int32_t> first_axes;
  for (int32_t axis = 0; axis < std::ssize(sized.axes); ++axis) {
    if (sized.axes[axis].kind == OpenAxis::kBatch) first_axes.push_back(axis);
    if (sized.axes[axis].kind != OpenAxis::kRoom) outline.sizes.add_sizes(sized.usual_sizes[axis]);
  }
  std::vector<int64_t> batches = BatchesAlong(sized, first_axes);
  // An axis that can only be 1 may be anything else too.
  if (batches.empty() || batches.back() == 1) {
    batches = {FixedBatch(sized)};
    first_axes.clear();
  }
  outline.sizes.mutable_batch_axes()->Assign(first_axes.begin(), first_axes.end());
  outline.sizes.mutable_batches()->Assign(batches.begin(), batches.end());

  std::vector<std::string> others;
  for (int32_t axis = 0; axis < outline.sizes.sizes_size(); ++axis) {
    if (std::ranges::count(first_axes, axis) == 0)
      others.push_back(absl::StrCat(sized.axes[axis].name, "=", sized.usual_sizes[axis]));
  }
  if (!others.empty() && !model.has_typical_sizes)
    outline.notice =
        absl::StrCat("timing at ", absl::StrJoin(others, ", "), "; --input gives the sizes of real traffic");

  sized.ChooseUsualSizes(sized.PreferredSizes());
  HONE_ASSIGN_OR_RETURN(ModelOutline whole, OutlineModel(model));
  outline.structure = std::move(whole.structure);
  return outline;
}

}  // namespace hone
