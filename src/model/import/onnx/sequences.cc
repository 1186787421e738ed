// ONNX's sequences of tensors. None is left when the model runs; see OnnxSequence.
#include <algorithm>

#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// A longer one, of equal parts, is a stack.
constexpr int64_t kMostItems = 4096;

OnnxSequence InputSequence(Call n) {
  const OnnxSequence* sequence = n.SequenceBehind(n.in(0));
  if (sequence == nullptr) n.b.Fail(Invalid("its first input is no sequence"));
  for (size_t i = 1; i < n.count(); ++i) {
    if (n.has(i) && n.SequenceBehind(n.in(i)) != nullptr)
      n.b.Fail(Invalid("its input number ", i + 1, " is a sequence"));
  }
  return n.b.ok() ? *sequence : OnnxSequence();
}

// Counts a negative place from the end. `may_be_end` allows the place after the last item.
std::optional<int64_t> PlaceIn(Call n, const TensorIds& items, int64_t place, bool may_be_end = false) {
  const int64_t count = std::ssize(items);
  if (n.b.ok() && place >= -count && place < count + (may_be_end ? 1 : 0)) return place < 0 ? place + count : place;
  n.b.Fail(Invalid("a sequence of ", count, " has no place ", place));
  return std::nullopt;
}

TensorId ItemAt(Call n) {
  const OnnxSequence sequence = InputSequence(n);
  if (sequence.stack || !n.b.IsKnown(n.in(1))) return Gather(n.b, StackOf(n.b, sequence), n.b.Reshape(n.in(1), {}), 0);
  const std::optional<int64_t> place = PlaceIn(n, sequence.items, n.Int(1));
  return place ? sequence.items[*place] : kNoTensor;
}

TensorId InsertItem(Call n) {
  OnnxSequence sequence = InputSequence(n);
  if (sequence.stack) {
    if (n.has(2)) return n.b.Fail(Unsupported("a sequence whose length is not known can grow only at its end"));
    return n.StandInFor({.stack = PushOnto(n.b, *sequence.stack, n.in(1))});
  }
  const int64_t wanted = n.has(2) ? n.Int(2) : std::ssize(sequence.items);
  if (const std::optional<int64_t> place = PlaceIn(n, sequence.items, wanted, /*may_be_end=*/true))
    sequence.items.insert(sequence.items.begin() + *place, n.in(1));
  return n.StandInFor(sequence);
}

TensorId EraseItem(Call n) {
  GraphBuilder& b = n.b;
  OnnxSequence sequence = InputSequence(n);
  const int64_t wanted = n.has(1) ? n.Int(1) : -1;
  if (sequence.stack) {
    if (wanted != 0 && wanted != -1)
      return b.Fail(Unsupported("a sequence whose length is not known can lose only an end"));
    b.Require(AtMost(1, b.shape(*sequence.stack)[0]), "the sequence is empty");
    return n.StandInFor({.stack = SliceAxis(b, *sequence.stack, 0, wanted + 1, wanted == 0 ? INT64_MAX : -1)});
  }
  if (const std::optional<int64_t> place = PlaceIn(n, sequence.items, wanted))
    sequence.items.erase(sequence.items.begin() + *place);
  return n.StandInFor(sequence);
}

TensorId SplitToSequence(Call n) {
  GraphBuilder& b = n.b;
  const std::optional<int64_t> axis = ResolveAxis(b, n.Int("axis", 0), b.rank(n.in(0)));
  const bool keeps_axis = n.Flag("keepdims", true) || n.has(1);
  if (!axis) return kNoTensor;
  if (n.has(1) && b.rank(n.in(1)) > 0) return n.StandInFor({Split(b, n.in(0), *axis, n.Sizes(1))});

  const Size part = n.has(1) ? n.OneSize(1) : 1;
  SizeList shape = b.shape(n.in(0));
  if (!b.Require(Within(part, 1, kMaxTensorBytes), "its parts have a size of ", part)) return kNoTensor;
  const Size count = CeilDivide(shape[*axis], part);
  if (count.known() && count.known_value() <= kMostItems) {
    SizeList sizes(count.known_value(), part);
    if (!sizes.empty()) sizes.back() = -1;
    TensorIds items = Split(b, n.in(0), *axis, sizes);
    for (TensorId& item : items) item = keeps_axis ? item : Squeeze(b, item, {*axis});
    return n.StandInFor({items});
  }
  b.Require(Same(count * part, shape[*axis]), "where the number of parts is open, they must be equal, and ",
            shape[*axis], " is no multiple of ", part, ". ", kFixTheSizes);
  shape[*axis] = count;
  if (keeps_axis) shape.insert(shape.begin() + *axis + 1, part);
  return n.StandInFor({.stack = MoveAxis(b, b.Reshape(n.in(0), shape), *axis, 0)});
}

TensorId ConcatFromSequence(Call n) {
  GraphBuilder& b = n.b;
  const OnnxSequence sequence = InputSequence(n);
  const int64_t axis = n.Int("axis", 0);
  if (n.Flag("new_axis")) return MoveAxis(b, StackOf(b, sequence), 0, axis);
  if (!sequence.stack) return Concat(b, sequence.items, axis);
  SizeList shape = b.shape(*sequence.stack);
  const std::optional<int64_t> along = ResolveAxis(b, axis, std::ssize(shape) - 1);
  if (!along) return kNoTensor;
  shape[*along + 1] *= shape[0];
  shape.erase(shape.begin());
  return b.Reshape(MoveAxis(b, *sequence.stack, 0, *along), shape);
}

}  // namespace

TensorId StackOf(GraphBuilder& b, const OnnxSequence& sequence) {
  if (sequence.stack) return *sequence.stack;
  if (sequence.items.empty()) return b.Fail(Unsupported("a sequence is empty, so the type of its items is not known"));
  TensorIds rows;
  for (const TensorId item : sequence.items) {
    if (!Needs::Implied().Add(Same(b.shape(item), b.shape(sequence.items[0]))).ok())
      b.Fail(Unsupported("the items of a sequence must have one shape here, since their places are not constants"));
    rows.push_back(Unsqueeze(b, item, {0}));
  }
  return b.Add(op::Concat{0}, rows);
}

void AddOnnxSequences(OnnxConverters& c) {
  c.Add("SequenceEmpty", [](Call n) {
    n.Ignore({"dtype"});  // The items will say.
    return n.StandInFor({});
  });
  c.Add("SequenceConstruct", [](Call n) {
    if (std::ranges::any_of(n.all(), [&](TensorId id) { return id == kNoTensor || n.SequenceBehind(id); }))
      n.b.Fail(Invalid("each of its inputs must be a tensor"));
    return n.StandInFor({n.all()});
  });
  c.Add("SequenceLength", [](Call n) {
    const OnnxSequence sequence = InputSequence(n);
    n.SetResultType({DType::kInt64});
    return n.b.SizeAs(DType::kInt64,
                      sequence.stack && n.b.ok() ? n.b.shape(*sequence.stack)[0] : std::ssize(sequence.items));
  });
  c.Add("SequenceAt", ItemAt);
  c.Add("SequenceInsert", InsertItem);
  c.Add("SequenceErase", EraseItem);
  c.Add("SplitToSequence", SplitToSequence);
  c.Add("ConcatFromSequence", ConcatFromSequence);
}

}  // namespace hone
