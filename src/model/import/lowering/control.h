// The branches and loops of both formats. The types of their values are found by trying bodies out. Failures go to the
// builder.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "src/model/builder/builder.h"
#include "src/model/import/lowering/loops.h"

namespace hone {

// What has been found out about the nodes with bodies, by their origins. A body may be converted several times.
struct ControlNotes {
  // A loop starts from what an earlier attempt has learnt, or else loops in loops would multiply their attempts.
  struct OfLoop {
    bool may_stop = false;
    std::set<size_t> changing;                     // Of the carried values.
    std::set<std::pair<size_t, int64_t>> resized;  // Of those, with an axis.
  };
  std::map<int, OfLoop> loops;

  // Why one of two branches cannot run at these sizes.
  std::map<int, std::string> dead_ends;
  // No one graph has results of two ranks. The importer then finds out if the nodes that follow take only one.
  std::optional<int> undecided;
  std::map<int, bool> decided;
};

// The results of `side(condition)`. It may be called for either value, or for both, and more than once.
TensorIds AddBranches(GraphBuilder& b, ControlNotes& notes, TensorId condition,
                      const std::function<TensorIds(bool)>& side);

inline constexpr int64_t kEndless = kLargestSize;

struct TurnOfWhile {
  TensorId goes_on = kNoTensor;
  Turn values;
};

// At most `turns` times, and while the condition holds, of which `enters` is the first. Carried values may change
// their sizes. `body` takes the carried values, and may be called more than once.
Turn AddWhile(GraphBuilder& b, ControlNotes& notes, const Size& turns, TensorId enters, const TensorIds& first,
              const std::function<TurnOfWhile(const TensorIds&)>& body);

// One element of any type, as a bool scalar.
TensorId AsCondition(GraphBuilder& b, TensorId x);
bool IsAlwaysTrue(const GraphBuilder& b, TensorId condition);

// A stack is [count, ...]. An empty one takes items of any size, and the sizes that it has itself mean nothing.
TensorId EmptyStack(GraphBuilder& b, const TensorType& item, const GraphBuilder::Checkpoint& outside);
TensorId PushOnto(GraphBuilder& b, TensorId stack, TensorId item);

}  // namespace hone
