// The branches of control.h.
#include <algorithm>
#include <array>

#include "src/base/status.h"
#include "src/model/builder/size_arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/control.h"

namespace hone {
namespace {

// 0 or 1, if the condition follows from sizes.
std::optional<Size> ConditionAsSize(const GraphBuilder& b, TensorId condition) {
  if (const std::optional<Array> known = b.Value(condition)) return known->IntAt(0);
  const auto sizes = b.MadeBy<op::Sizes>(condition);
  return sizes ? std::optional(sizes->op.values[0]) : std::nullopt;
}

void RequireCondition(GraphBuilder& b, TensorId condition, bool wanted, const std::string& cause) {
  const std::optional<Size> size = ConditionAsSize(b, condition);
  b.Require(Same(size ? *size : b.DefineSize(condition, {0, 1}), wanted ? 1 : 0), cause);
}

// Where the two results have different sizes, the output has that of the branch which runs.
op::Junction JoinResults(GraphBuilder& b, const std::optional<Size>& condition, const std::array<TensorIds, 2>& results,
                         const GraphBuilder::Checkpoint& outside) {
  op::Junction junction;
  std::map<SizeList, Size> joined;
  for (size_t i = 0; i < results[0].size(); ++i) {
    TensorType& type = junction.types.emplace_back(b.type(results[0][i]));
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      const Size first = type.shape[axis];
      const Size second = b.shape(results[1][i])[axis];
      if (first == second) continue;
      const auto [entry, is_new] = joined.try_emplace({first, second});
      const SizeRange range = {std::max<int64_t>(std::min(first.least(), second.least()), 0),
                               std::min(std::max(first.most(), second.most()), kLargestSize)};
      if (is_new && condition && outside.Knows(first) && outside.Knows(second)) {
        entry->second = KeptBetween(second + *condition * (first - second), range.least, range.most);
      } else if (is_new) {
        entry->second = b.NewSymbol(range);
        if (!entry->second.known()) junction.defines.push_back(entry->second);
      }
      type.shape[axis] = entry->second;
    }
  }
  return junction;
}

void CheckResultsAgree(GraphBuilder& b, ControlNotes& notes, bool follows_sizes,
                       const std::array<TensorIds, 2>& results) {
  if (results[0].size() != results[1].size()) b.Fail(Invalid("its branches differ in their number of outputs"));
  for (size_t i = 0; i < results[0].size() && b.ok(); ++i) {
    const TensorType first = b.type(results[0][i]);
    const TensorType second = b.type(results[1][i]);
    const std::string both = absl::StrCat("one branch gives ", ToString(first), ", and the other ", ToString(second));
    if (first.dtype != second.dtype) b.Fail(Invalid(both));
    if (first.rank() == second.rank() || !b.ok()) continue;
    notes.undecided = b.origin();
    b.Fail(follows_sizes ? SizesError(both, ", by a size that is open. ", kFixTheSizes)
                         : Unsupported(both, "; export them with the same number of axes"));
  }
}

}  // namespace

TensorId AsCondition(GraphBuilder& b, TensorId x) { return b.Convert(b.Reshape(x, {}), DType::kBool); }

bool IsAlwaysTrue(const GraphBuilder& b, TensorId condition) { return ConditionAsSize(b, condition) == Size(1); }

TensorIds AddBranches(GraphBuilder& b, ControlNotes& notes, TensorId condition,
                      const std::function<TensorIds(bool)>& side) {
  const int origin = b.origin();
  notes.dead_ends.erase(origin);
  condition = AsCondition(b, condition);
  if (!b.ok()) return {};
  const std::optional<Size> as_size = ConditionAsSize(b, condition);
  if (as_size && as_size->known()) return side(*as_size != 0);
  if (const auto decision = notes.decided.find(origin); decision != notes.decided.end()) {
    RequireCondition(b, condition, decision->second,
                     "the branch that is taken gives a shape that later nodes cannot use");
    return side(decision->second);
  }

  const GraphBuilder::Checkpoint outside = b.Mark();
  std::array<TensorIds, 2> results;
  std::array<absl::Status, 2> outcomes;
  for (size_t which = 0; which < 2; ++which) {
    b.BeginBody({});
    results[which] = side(which == 0);
    b.EndBody();
    outcomes[which] = b.TakeStatus();
  }
  // A branch for other shapes than these is no fault of the model, until a run takes it.
  for (size_t which = 0; which < 2; ++which) {
    if (!absl::IsInvalidArgument(outcomes[which]) || !outcomes[1 - which].ok()) continue;
    b.GoBackTo(outside);
    const std::string cause = absl::StrCat("the branch for a ", which == 0 ? "true" : "false",
                                           " condition cannot run: ", outcomes[which].message());
    notes.dead_ends[origin] = cause;
    RequireCondition(b, condition, which == 1, cause);
    return side(which == 1);
  }
  for (const absl::Status& outcome : outcomes) b.Fail(outcome);
  CheckResultsAgree(b, notes, as_size && !as_size->depends_on_data(), results);
  if (!b.ok()) return {};

  const op::If branch = {JoinResults(b, as_size, results, outside)};
  TensorIds operands = {condition};
  for (const TensorIds& each : results) operands.insert(operands.end(), each.begin(), each.end());
  return b.AddWithOutputs(branch, operands, results[0].size());
}

}  // namespace hone
