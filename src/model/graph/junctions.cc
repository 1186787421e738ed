#include "src/model/graph/junctions.h"

#include <algorithm>
#include <map>

#include "src/base/status.h"
#include "src/model/graph/size_folder.h"

namespace hone {
namespace {

using TypeSpan = std::span<const TensorType>;

absl::Status CheckKindsAgree(const op::Junction& junction, TypeSpan arriving) {
  for (size_t i = 0; i < junction.types.size(); ++i) {
    const TensorType& type = junction.types[i];
    HONE_RETURN_IF_ERROR(CheckLimits(type));
    if (arriving[i].dtype != type.dtype || arriving[i].rank() != type.rank())
      return Invalid("a value is ", ToString(arriving[i]), " where ", ToString(type), " is needed");
  }
  return absl::OkStatus();
}

absl::Status CheckSizesAgree(const op::Junction& junction, TypeSpan arriving, Needs& needs) {
  const SizeList values = DefinedBy(junction, arriving);
  std::map<int, Size> by_number;
  for (size_t i = 0; i < values.size(); ++i) {
    const Size& symbol = junction.defines[i];
    by_number[symbol.last_symbol()] = values[i];
    HONE_RETURN_IF_ERROR(
        needs.Add(Within(values[i], symbol.least(), symbol.most()), "a size of ", values[i], " is out of range"));
  }
  Substitution on_arrival = Substituting(by_number);
  for (size_t i = 0; i < junction.types.size(); ++i) {
    SizeList wanted = junction.types[i].shape;
    for (Size& size : wanted) size = on_arrival(size);
    HONE_RETURN_IF_ERROR(needs.Add(Same(arriving[i].shape, wanted), "its state is ", junction.types[i],
                                   ", and a step gives ", arriving[i]));
  }
  return absl::OkStatus();
}

}  // namespace

const op::Junction* JunctionOf(const Op& op) {
  if (const auto* branch = std::get_if<op::If>(&op)) return &branch->results;
  const auto* loop = std::get_if<op::Loop>(&op);
  return loop == nullptr ? nullptr : &loop->carried;
}

size_t CountBodies(const Op& op) { return IsOneOf<op::If>(op) ? 2 : IsOneOf<op::Loop>(op) ? 1 : 0; }

SizeList DefinedBy(const op::Junction& junction, TypeSpan arriving) {
  SizeList values;
  for (const Size& symbol : junction.defines) {
    for (size_t i = 0; i < junction.types.size(); ++i) {
      const SizeList& shape = junction.types[i].shape;
      const auto place = std::ranges::find(shape, symbol);
      if (place == shape.end()) continue;
      values.push_back(arriving[i].shape[place - shape.begin()]);
      break;
    }
  }
  return values;
}

absl::StatusOr<std::vector<TensorType>> InferBranch(const op::If& branch, const std::vector<TensorType>& inputs,
                                                    Needs&) {
  for (const size_t first : {size_t{1}, 1 + branch.results.types.size()})
    HONE_RETURN_IF_ERROR(CheckKindsAgree(branch.results, TypeSpan(inputs).subspan(first)));
  return branch.results.types;
}

absl::StatusOr<std::vector<TensorType>> InferLoop(const op::Loop& loop, const std::vector<TensorType>& inputs,
                                                  Needs& needs) {
  const auto stacked = [&](TensorType type) {
    type.shape.insert(type.shape.begin(), loop.turns);
    return type;
  };
  HONE_RETURN_IF_ERROR(needs.Add(AtMost(0, loop.turns), "its number of turns is negative"));
  for (size_t i = 0; i < loop.slices.size(); ++i) {
    const TensorType whole = stacked(loop.slices[i]);
    HONE_RETURN_IF_ERROR(needs.Add(Holds(inputs[i].dtype == whole.dtype) && Same(inputs[i].shape, whole.shape),
                                   "a sequence of shape ", inputs[i].shape, " is not as long as the others"));
  }
  for (const size_t first : {loop.first_carried(), loop.first_next()})
    HONE_RETURN_IF_ERROR(CheckKindsAgree(loop.carried, TypeSpan(inputs).subspan(first)));
  HONE_RETURN_IF_ERROR(CheckSizesAgree(loop.carried, TypeSpan(inputs).subspan(loop.first_carried()), needs));
  std::vector<TensorType> outputs = loop.carried.types;
  std::ranges::transform(TypeSpan(inputs).subspan(loop.first_result()), std::back_inserter(outputs), stacked);
  return outputs;
}

absl::Status CheckResultsOfBody(const Op& op, size_t body, const std::vector<TensorType>& inputs, Needs& needs) {
  const op::Junction& junction = *JunctionOf(op);
  const auto* loop = std::get_if<op::Loop>(&op);
  const size_t first = loop != nullptr ? loop->first_next() : 1 + body * junction.types.size();
  return CheckSizesAgree(junction, TypeSpan(inputs).subspan(first), needs);
}

}  // namespace hone
