// ONNX's If, Loop and Scan. A sequence goes into a body, and comes out of one, as its stack.
#include <algorithm>

#include "src/model/builder/size_arithmetic.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// Notes in `stacked` which were sequences.
TensorIds AsTensors(Call n, TensorIds values, std::set<size_t>& stacked) {
  for (size_t i = 0; i < values.size(); ++i) {
    const OnnxSequence* sequence = n.SequenceBehind(values[i]);
    if (sequence == nullptr) continue;
    values[i] = StackOf(n.b, *sequence);
    stacked.insert(i);
  }
  return values;
}

TensorIds WithSequences(Call n, TensorIds values, const std::set<size_t>& stacked) {
  for (const size_t i : stacked) {
    if (i < values.size() && n.SequenceBehind(values[i]) == nullptr) values[i] = n.StandInFor({.stack = values[i]});
  }
  return values;
}

TensorIds Branches(Call n) {
  n.Ignore({"then_branch", "else_branch"});  // One of them may never be needed.
  const int outside = n.b.body();
  std::set<size_t> stacked;
  const TensorIds outputs = AddBranches(n.b, n.control(), n.in(0), [&](bool side) {
    const TensorIds results = n.AddBody(side ? "then_branch" : "else_branch", {});
    return n.b.body() == outside ? results : AsTensors(n, results, stacked);
  });
  return WithSequences(n, outputs, stacked);
}

// The inputs are the most turns, the first condition, and the first carried values. The body takes the turn's number,
// the condition and the carried values. It gives the next condition, the next values, and the results to stack.
class LoopConverter {
 public:
  explicit LoopConverter(Call n) : n_(n), b_(n.b) {
    for (size_t i = 2; i < n.count(); ++i) first_.push_back(n.in(i));
    enters_ = n.has(1) ? AsCondition(b_, n.in(1)) : True();
    if (n.has(0)) limit_ = b_.Convert(b_.Reshape(n.in(0), {}), DType::kInt64);
  }

  TensorIds Run() {
    const bool carries_sequence = std::ranges::any_of(first_, [&](TensorId id) { return n_.SequenceBehind(id); });
    if (carries_sequence && b_.ok()) {
      if (std::optional<TensorIds> outputs = Unrolled()) return *outputs;
      FindTypesOfEmptySequences();
    }
    return b_.ok() ? Rolled() : TensorIds();
  }

 private:
  TensorId True() const { return b_.Scalar(DType::kBool, 1); }

  // The body runs only while the condition holds, so there it is a constant.
  TurnOfWhile AddTurn(TensorId number, const TensorIds& carried) const {
    TensorIds arguments = {number, True()};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    TensorIds made = n_.AddBody("body", arguments);
    if (made.size() != n_.output_count() + 1 || n_.output_count() < carried.size())
      b_.Fail(Invalid("its body has other outputs than it has"));
    if (!b_.ok()) return {kNoTensor, {{}, TensorIds(carried.size(), kNoTensor)}};
    const auto first_result = made.begin() + 1 + std::ssize(carried);
    if (std::any_of(first_result, made.end(), [&](TensorId id) { return n_.SequenceBehind(id); }))
      b_.Fail(Invalid("a sequence cannot be stacked"));
    return {AsCondition(b_, made[0]), {{first_result, made.end()}, {made.begin() + 1, first_result}}};
  }

  // With the turns written out, each place in a sequence is a constant, and its items may differ in shape.
  std::optional<TensorIds> Unrolled() const {
    constexpr int64_t kMostTurns = 256;
    const std::optional<Array> turns = limit_ ? b_.Value(*limit_) : std::nullopt;
    if (!turns || turns->IntAt(0) < 1 || turns->IntAt(0) > kMostTurns) return std::nullopt;
    const GraphBuilder::Checkpoint before = b_.Mark();
    TurnOfWhile turn = {enters_, {.carried = first_}};
    std::vector<OnnxSequence> results(std::max(n_.output_count(), first_.size()) - first_.size());
    for (int64_t number = 0; number < turns->IntAt(0) && b_.ok(); ++number) {
      if (!IsAlwaysTrue(b_, turn.goes_on)) {
        b_.GoBackTo(before);
        return std::nullopt;
      }
      turn = AddTurn(b_.Scalar(DType::kInt64, static_cast<double>(number)), turn.values.carried);
      for (size_t i = 0; i < turn.values.results.size(); ++i) results[i].items.push_back(turn.values.results[i]);
    }
    for (const OnnxSequence& result : results) turn.values.carried.push_back(StackOf(b_, result));
    return turn.values.carried;
  }

  // An empty sequence does not say what it will hold, so one turn is tried.
  void FindTypesOfEmptySequences() {
    const auto is_empty = [&](TensorId id) {
      const OnnxSequence* sequence = n_.SequenceBehind(id);
      return sequence != nullptr && !sequence->stack && sequence->items.empty();
    };
    if (std::ranges::none_of(first_, is_empty)) return;
    const GraphBuilder::Checkpoint outside = b_.Mark();
    const TensorId number = b_.BeginBody({{DType::kInt64, {}}}).front();
    std::set<size_t> stacked;
    std::vector<TensorType> stacks;
    for (const TensorId next : AsTensors(n_, AddTurn(number, first_).values.carried, stacked))
      stacks.push_back(b_.type(next));
    b_.EndBody();
    if (!b_.ok()) return;
    b_.GoBackTo(outside);
    for (size_t i = 0; i < first_.size(); ++i) {
      if (!is_empty(first_[i]) || !stacked.contains(i)) continue;
      const TensorType item = {stacks[i].dtype, stacks[i].shape.Part(1, stacks[i].rank())};
      first_[i] = n_.StandInFor({.stack = EmptyStack(b_, item, outside)});
    }
  }

  TensorIds Rolled() const {
    // A limit from data joins the condition, which spares the model a size that depends on data.
    const bool is_size = limit_ && (b_.IsKnown(*limit_) || b_.MadeBy<op::Sizes>(*limit_));
    const Size turns = is_size ? KeptBetween(ReadSizes(b_, *limit_).at(0), 0, kEndless) : kEndless;
    const auto within_limit = [&](TensorId condition, TensorId number) {
      if (!limit_ || is_size) return condition;
      return b_.MapAll({condition, number, *limit_},
                       [](const std::vector<Expr>& in) { return Min(in[0], in[1] < in[2]); });
    };
    std::set<size_t> stacked;
    TensorIds first = AsTensors(n_, first_, stacked);
    first.push_back(b_.Scalar(DType::kInt64, 0));
    Turn last = AddWhile(b_, n_.control(), turns, within_limit(enters_, first.back()), first, [&](TensorIds carried) {
      const TensorId number = carried.back();
      carried.pop_back();
      TurnOfWhile turn = AddTurn(number, WithSequences(n_, carried, stacked));
      std::set<size_t> still_stacked;
      turn.values.carried = AsTensors(n_, turn.values.carried, still_stacked);
      if (still_stacked != stacked) b_.Fail(Invalid("a turn changes a sequence into a tensor, or the other way"));
      const TensorId next = turn.values.carried.emplace_back(b_.Map(number, [](Expr x) { return x + 1; }));
      turn.goes_on = within_limit(turn.goes_on, next);
      return turn;
    });
    if (!b_.ok()) return {};
    last.carried.pop_back();
    last.carried.insert(last.carried.end(), last.results.begin(), last.results.end());
    return WithSequences(n_, last.carried, stacked);
  }

  Call n_;
  GraphBuilder& b_;
  TensorIds first_;
  TensorId enters_;
  std::optional<TensorId> limit_;
};

Shape OneForEach(Call n, const char* attribute, int64_t count) {
  const Shape values = n.Ints(attribute, Shape(count));
  if (std::ssize(values) == count) return values;
  n.b.Fail(Invalid("its ", attribute, " has ", values.size(), " values, where ", count, " are needed"));
  return Shape(count);
}

// The inputs, and those of the body, are the carried values and then the sequences. The outputs are in the same order.
TensorIds ScanOnce(Call n, const TensorIds& inputs, const char* directions_attribute) {
  GraphBuilder& b = n.b;
  const int64_t scanned = n.Int("num_scan_inputs", 0);
  if (scanned < 1 || scanned > std::ssize(inputs) || n.output_count() + scanned < inputs.size())
    return {b.Fail(Invalid("its num_scan_inputs does not suit its inputs and outputs"))};
  const int64_t carried = std::ssize(inputs) - scanned;
  const int64_t stacked = static_cast<int64_t>(n.output_count()) - carried;
  const auto in_direction = [&](TensorId x, int64_t direction) { return direction == 0 ? x : Reverse(b, x, 0); };

  LoopInputs loop = {.first = {inputs.begin(), inputs.begin() + carried}};
  const Shape input_axes = OneForEach(n, "scan_input_axes", scanned);
  const Shape input_directions = OneForEach(n, directions_attribute, scanned);
  for (int64_t i = 0; i < scanned; ++i)
    loop.sequences.push_back(in_direction(MoveAxis(b, inputs[carried + i], input_axes[i], 0), input_directions[i]));
  if (!b.ok()) return {};
  loop.turns = b.shape(loop.sequences[0])[0];
  Turn last = AddLoop(b, loop, stacked, [&](const TensorIds& slices, TensorIds arguments) {
    arguments.insert(arguments.end(), slices.begin(), slices.end());
    const TensorIds made = n.AddBody("body", arguments);
    if (std::ranges::any_of(made, [&](TensorId id) { return n.SequenceBehind(id); }))
      b.Fail(Invalid("its body gives a sequence"));
    const auto first_result = made.begin() + std::min(carried, std::ssize(made));
    return Turn{{first_result, made.end()}, {made.begin(), first_result}};
  });
  const Shape output_axes = OneForEach(n, "scan_output_axes", stacked);
  const Shape output_directions = OneForEach(n, "scan_output_directions", stacked);
  for (int64_t i = 0; i < stacked; ++i)
    last.carried.push_back(MoveAxis(b, in_direction(last.results[i], output_directions[i]), 0, output_axes[i]));
  return last.carried;
}

// In opset 8 every input has a batch as its first axis, and each of its entries is scanned alone.
TensorIds ScanInputs(Call n) {
  if (n.opset >= 9) return ScanOnce(n, n.all(), "scan_input_directions");
  LoopInputs batch;
  for (size_t i = 1; i < n.count(); ++i) batch.sequences.push_back(n.in(i));
  if (!ResolveAxis(n.b, 0, n.b.rank(n.in(1)))) return {};
  batch.turns = n.b.shape(n.in(1))[0];
  const auto scan_entry = [&](const TensorIds& inputs, const TensorIds&) {
    return Turn{ScanOnce(n, inputs, "directions")};
  };
  return AddLoop(n.b, batch, n.output_count(), scan_entry).results;
}

}  // namespace

void AddOnnxControl(OnnxConverters& c) {
  c["If"] = Branches;
  c["Loop"] = [](Call n) { return LoopConverter(n).Run(); };
  c["Scan"] = ScanInputs;
}

}  // namespace hone
