// The loops of control.h. The first attempt takes each carried value for the same in all turns, so that weights and
// settings which a file hands round stay constants. Each attempt shows what changes, until one shows nothing new.
#include <algorithm>

#include "src/base/status.h"
#include "src/model/import/lowering/control.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {
namespace {

class WhileWriter {
 public:
  WhileWriter(GraphBuilder& b, ControlNotes::OfLoop& learnt, const Size& turns, TensorId enters, const TensorIds& first,
              const std::function<TurnOfWhile(const TensorIds&)>& body)
      : b_(b), learnt_(learnt), turns_(turns), enters_(enters), first_(first), body_(body), outside_(b.Mark()) {
    learnt_.may_stop |= !IsAlwaysTrue(b, enters) || turns == kEndless;
  }

  Turn Run() {
    while (b_.ok()) {
      has_learnt_ = false;
      const Turn whole = Attempt();
      // The first values may not suit a body that never runs on them.
      if (!b_.ok() && !absl::IsResourceExhausted(b_.status())) {
        for (size_t i = 0; i < first_.size(); ++i) Learn(learnt_.changing, i);
      }
      if (!has_learnt_) return whole;
      b_.GoBackTo(outside_);
    }
    return {};
  }

 private:
  template <typename Fact>
  void Learn(std::set<Fact>& facts, const Fact& fact) {
    has_learnt_ |= facts.insert(fact).second;
  }

  // The results are carried too, as stacks that grow, unless their shape is known before the loop.
  TensorIds FirstValues() {
    TensorIds values = first_;
    for (const TensorType& item : pushed_items_) {
      learnt_.changing.insert(values.size());
      learnt_.resized.emplace(values.size(), 0);
      values.push_back(EmptyStack(b_, item, outside_));
    }
    return values;
  }

  void AddCarried(op::Junction& junction, size_t index, TensorType type) {
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (!learnt_.resized.contains({index, axis})) continue;
      type.shape[axis] = junction.defines.emplace_back(b_.NewSymbol({0, kLargestSize}));
    }
    junction.types.push_back(type);
  }

  bool AreSame(const Size& a, const Size& b) const {
    const auto is_required = [&](const Comparison& comparison) {
      return b_.graph().sizes.Requires(comparison, b_.body());
    };
    return std::ranges::all_of(Same(a, b).comparisons, is_required);
  }

  void Compare(size_t index, TensorId before, TensorId after) {
    if (before == after || !b_.ok()) return;
    Learn(learnt_.changing, index);
    const TensorType from = b_.type(before);
    const TensorType to = b_.type(after);
    if (from.dtype != to.dtype || from.rank() != to.rank()) {
      b_.Fail(Unsupported("a turn changes a value from ", ToString(from), " to ", ToString(to),
                          "; it must keep its type and its number of axes"));
    }
    for (int64_t axis = 0; axis < from.rank() && b_.ok(); ++axis) {
      if (!AreSame(from.shape[axis], to.shape[axis])) Learn(learnt_.resized, {index, axis});
    }
  }

  // Gives the next values, and leaves the results that the loop itself can stack.
  TensorIds TakeIn(TurnOfWhile& turn, const TensorIds& current) {
    TensorIds next = turn.values.carried;
    TensorIds& results = turn.values.results;
    if (next.size() != first_.size()) b_.Fail(Invalid("its body has other outputs than it has"));
    if (!b_.ok()) return {};
    if (!learnt_.may_stop && !IsAlwaysTrue(b_, turn.goes_on)) has_learnt_ = learnt_.may_stop = true;
    const auto has_inner_size = [&](TensorId id) {
      return !std::ranges::all_of(b_.shape(id), [&](const Size& size) { return outside_.Knows(size); });
    };
    if (!pushed_items_.empty()) {
      for (const TensorId result : std::exchange(results, {}))
        next.push_back(PushOnto(b_, current.at(next.size()), result));
    } else if (!results.empty() && (learnt_.may_stop || std::ranges::any_of(results, has_inner_size))) {
      pushed_items_ = b_.graph().types(results);
      has_learnt_ = true;
    }
    for (size_t i = 0; i < next.size(); ++i) Compare(i, current[i], next[i]);
    return next;
  }

  Turn Attempt() {
    TensorIds values = FirstValues();
    std::vector<size_t> changing;
    std::ranges::copy_if(learnt_.changing, std::back_inserter(changing), [&](size_t i) { return i < values.size(); });
    op::Loop loop = {.turns = turns_, .is_conditional = learnt_.may_stop};
    TensorIds operands;
    if (loop.is_conditional) loop.carried.types.push_back(b_.type(operands.emplace_back(enters_)));
    for (const size_t i : changing) AddCarried(loop.carried, i, b_.type(operands.emplace_back(values[i])));
    const auto put_in = [&](const TensorIds& carried) {
      for (size_t k = 0; k < changing.size(); ++k) values[changing[k]] = carried[k + (loop.is_conditional ? 1 : 0)];
    };

    put_in(b_.BeginBody(loop.parameters()));
    TurnOfWhile turn = b_.ok() ? body_({values.begin(), values.begin() + std::ssize(first_)}) : TurnOfWhile();
    turn.goes_on = AsCondition(b_, turn.goes_on);
    const TensorIds next = TakeIn(turn, values);
    b_.EndBody();
    if (has_learnt_ || !b_.ok()) return {};

    if (loop.is_conditional) operands.push_back(turn.goes_on);
    for (const size_t i : changing) operands.push_back(next[i]);
    operands.insert(operands.end(), turn.values.results.begin(), turn.values.results.end());
    if (operands.empty()) {  // It changes nothing, and gives nothing.
      b_.GoBackTo(outside_);
      return {{}, first_};
    }
    const TensorIds outputs = b_.AddWithOutputs(loop, operands, operands.size() - loop.carried.types.size());
    put_in(outputs);
    values.insert(values.end(), outputs.begin() + std::ssize(loop.carried.types), outputs.end());
    const auto first_result = values.begin() + std::ssize(first_);
    return {{first_result, values.end()}, {values.begin(), first_result}};
  }

  GraphBuilder& b_;
  ControlNotes::OfLoop& learnt_;
  const Size turns_;
  const TensorId enters_;
  const TensorIds& first_;
  const std::function<TurnOfWhile(const TensorIds&)>& body_;
  const GraphBuilder::Checkpoint outside_;
  std::vector<TensorType> pushed_items_;
  bool has_learnt_ = false;  // In this attempt.
};

}  // namespace

Turn AddWhile(GraphBuilder& b, ControlNotes& notes, const Size& turns, TensorId enters, const TensorIds& first,
              const std::function<TurnOfWhile(const TensorIds&)>& body) {
  enters = AsCondition(b, enters);
  return WhileWriter(b, notes.loops[b.origin()], turns, enters, first, body).Run();
}

TensorId EmptyStack(GraphBuilder& b, const TensorType& item, const GraphBuilder::Checkpoint& outside) {
  SizeList shape = {0};
  for (const Size& size : item.shape) shape.push_back(outside.Knows(size) ? size : 0);
  return BroadcastTo(b, b.Scalar(item.dtype, 0), shape);
}

TensorId PushOnto(GraphBuilder& b, TensorId stack, TensorId item) {
  if (!HasRank(b, stack, b.rank(item) + 1)) return kNoTensor;
  SizeList shape = b.shape(stack);
  for (int64_t axis = 1; axis < std::ssize(shape); ++axis) {
    const Size wanted = b.shape(item)[axis - 1];
    b.Require(Same(OneUnlessEmpty({shape[0]}) * (std::exchange(shape[axis], wanted) - wanted), 0),
              "values of different shapes are stacked, such as one of ", b.shape(item));
  }
  // They are joined flat, since the other axes of an empty stack need not be the item's.
  const auto flat = [&](TensorId id) { return b.Reshape(id, {b.type(id).elements()}); };
  shape[0] = shape[0] + 1;
  return b.Reshape(b.Add(op::Concat{0}, {flat(stack), flat(item)}), shape);
}

}  // namespace hone
