// TFLite's operators that move values or compute shapes.
#include <cmath>

#include "src/model/import/lowering/selection.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

using Call = const TfliteNode&;

TensorId Reshape(Call n) {
  const bool from_input = n.has(1) && n.b.rank(n.in(1)) == 1;
  SizeList shape = n.options<tfl::Reshape>().Ints("shape");
  if (from_input) shape = n.Sizes(1);
  if (!from_input && shape == SizeList{0}) shape.clear();  // How old converters write a scalar.
  return ReshapeInferring(n.b, n.in(0), shape);
}

TensorId Transpose(Call n) {
  Shape order = n.Ints(1);
  for (int64_t& axis : order) axis = ResolveAxis(n.b, axis, std::ssize(order)).value_or(0);
  return n.b.Transpose(n.in(0), order);
}

TensorId PadWith(Call n, Border border) {
  const SizeList cells = n.Sizes(1);
  std::array<SizeList, 2> sides;
  for (size_t i = 0; i < cells.size() / 2 * 2; ++i) sides[i % 2].push_back(cells[i]);
  return Pad(n.b, n.in(0), sides[0], sides[1], border, n.optional(2));
}

TensorId Slice(Call n) {
  const SizeList begins = n.Sizes(1);
  const SizeList sizes = n.Sizes(2);
  if (!HasRank(n.b, n.in(0), std::ssize(begins)) || !HasRank(n.b, n.in(0), std::ssize(sizes))) return kNoTensor;
  op::Slice slice = {begins, Shape(begins.size(), 1), sizes};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    // A size of -1 takes the rest of the axis.
    const Size rest = n.b.shape(n.in(0))[axis] - begins[axis];
    if (sizes[axis].range().Holds(-1) && begins[axis].most() >= 0)
      slice.shape[axis] += (rest + 1) * OneIfBelow(sizes[axis], 0);
  }
  return n.b.Add(slice, {n.in(0)});
}

Size InInt32(const Size& size) { return size.known() ? KeptBetween(size, INT32_MIN, INT32_MAX) : size; }

// The runtime sizes its output by the offset alone, and leaves unwritten what the input does not have.
TensorId SliceByOffset(GraphBuilder& b, TensorId x, int64_t axis, const Size& first, const Size& offset, int64_t step,
                       bool to_the_end) {
  const Size size = b.shape(x)[axis];
  const int64_t beyond = step > 0 ? INT64_MAX : INT64_MIN;
  // A first cell of -1 lies before the axis here, and not at its end.
  x = SliceAxis(b, x, axis, first - (size + 1) * OneIfBelow(first, 0), to_the_end ? beyond : first + offset, step);
  if (!b.ok()) return kNoTensor;
  const Size steps = Greater(CeilDivide(step > 0 ? offset : -offset, std::abs(std::max(step, -kMaxTensorBytes))), 0);
  b.Require(Same(b.shape(x)[axis], steps), "its offset of ", offset, " does not fit an axis of size ", size);
  return x;
}

TensorId StridedSlice(Call n) {
  TfliteOptions& options = n.options<tfl::StridedSlice>();
  const int64_t begin_mask = options.Int("begin_mask");
  const int64_t end_mask = options.Int("end_mask");
  const int64_t ellipsis_mask = options.Int("ellipsis_mask");
  const int64_t new_axis_mask = options.Int("new_axis_mask");
  const int64_t shrink_mask = options.Int("shrink_mask");
  const bool ends_are_offsets = options.Flag("offset");
  const SizeList begins = n.Sizes(1);
  const SizeList ends = n.Sizes(2);
  const Shape steps = n.Ints(3);
  const int64_t entries = std::ssize(begins);
  if (ends.size() != begins.size() || steps.size() != begins.size() || entries > kMaxRank) {
    return n.b.Fail(Invalid("its begin, end and strides do not fit each other"));
  }
  TensorId x = n.in(0);
  int64_t axis = 0;
  for (int64_t i = 0; i < entries && n.b.ok(); ++i) {
    const auto marked = [](int64_t mask, int64_t entry) { return (mask >> entry & 1) != 0; };
    const Size begin = InInt32(begins[i]);
    if (marked(ellipsis_mask, i)) {
      int64_t later_axes = 0;
      for (int64_t later = i + 1; later < entries; ++later) later_axes += marked(new_axis_mask, later) ? 0 : 1;
      if (axis + later_axes > n.b.rank(x)) return n.b.Fail(Invalid("it slices more axes than its input has"));
      axis = n.b.rank(x) - later_axes;
    } else if (marked(new_axis_mask, i)) {
      x = Unsqueeze(n.b, x, {axis++});
    } else if (marked(shrink_mask, i)) {
      if (!ResolveAxis(n.b, axis, n.b.rank(x))) break;
      op::Slice cell = {Shape(n.b.rank(x)), Shape(n.b.rank(x), 1), n.b.shape(x)};
      cell.starts[axis] = marked(begin_mask, i) ? 0 : begin + cell.shape[axis] * OneIfBelow(begin, 0);
      cell.shape[axis] = 1;
      x = Squeeze(n.b, n.b.Add(cell, {x}), {axis});
    } else {
      if (!ResolveAxis(n.b, axis, n.b.rank(x))) break;
      const Size size = n.b.shape(x)[axis];
      const int64_t backwards = steps[i] < 0 ? 1 : 0;
      if (ends_are_offsets) {
        const Size first = marked(begin_mask, i)
                               ? backwards * (size - 1)
                               : KeptBetween(begin + size * OneIfBelow(begin, 0), -backwards, size - backwards);
        x = SliceByOffset(n.b, x, axis++, first, InInt32(ends[i]), steps[i], marked(end_mask, i));
        continue;
      }
      const int64_t beyond = backwards == 0 ? INT64_MAX : INT64_MIN;
      x = SliceAxis(n.b, x, axis++, marked(begin_mask, i) ? -backwards : begin,
                    marked(end_mask, i) ? beyond : InInt32(ends[i]), steps[i]);
    }
  }
  return x;
}

// Of the inputs or the outputs.
void CheckCount(Call n, TfliteOptions& options, size_t count) {
  if (const int64_t stated = options.Int("count"); stated != 0 && stated != static_cast<int64_t>(count))
    n.b.Fail(Invalid("its options count ", stated, " parts, and it has ", count));
}

TensorIds SplitEvenly(Call n, TensorId x, int64_t axis) {
  const std::optional<int64_t> index = ResolveAxis(n.b, axis, n.b.rank(x));
  const int64_t parts = std::ssize(n.details.output_types);
  return index ? Split(n.b, x, axis, SizeList(parts, FloorDivide(n.b.shape(x)[*index], parts))) : TensorIds();
}

TensorIds Unpack(Call n) {
  CheckCount(n, n.options<tfl::Unpack>(), n.details.output_types.size());
  const int64_t axis = n.options<tfl::Unpack>().Int("axis");
  TensorIds parts = SplitEvenly(n, n.in(0), axis);
  for (TensorId& part : parts) part = Squeeze(n.b, part, {axis});
  return parts;
}

TensorId Pack(Call n) {
  CheckCount(n, n.options<tfl::Pack>(), n.count());
  const int64_t axis = n.options<tfl::Pack>().Int("axis");
  TensorIds parts;
  for (const TensorId part : n.all()) parts.push_back(Unsqueeze(n.b, part, {axis}));
  return Concat(n.b, parts, axis);
}

TensorId GatherInBatches(Call n) {
  TfliteOptions& options = n.options<tfl::Gather>();
  int64_t batch_axes = options.Int("batch_axes");
  if (batch_axes < 0) batch_axes += n.b.rank(n.in(1));
  if (batch_axes == 0) return Gather(n.b, n.in(0), n.in(1), options.Int("axis"));
  if (ResolveAxis(n.b, options.Int("axis"), n.b.rank(n.in(0))) != batch_axes) {
    return n.b.Fail(Unsupported("with batch_dims, the axis must directly follow the batch axes"));
  }
  return n.b.Add(op::GatherNd{batch_axes}, {n.in(0), Unsqueeze(n.b, n.in(1), {-1})});
}

// Inputs: indices, updates, and the shape of the zeros that they are added to.
TensorId ScatterNd(Call n) {
  const DType dtype = n.b.dtype(n.in(1));
  const auto add = [&](const std::vector<Expr>& in) {
    return dtype == DType::kBool ? Max(in[0], in[1]) : in[0] + in[1];
  };
  const TensorId zeros = BroadcastTo(n.b, n.b.Scalar(dtype, 0), n.Sizes(2));
  return n.b.Add(op::ScatterNd{MakeFormula({dtype, dtype}, add)}, {zeros, n.in(0), n.in(1)});
}

TensorId ReverseAxes(Call n) {
  TensorId x = n.in(0);
  for (const int64_t axis : n.Ints(1)) x = Reverse(n.b, x, axis);
  return x;
}

}  // namespace

void AddTfliteShaping(TfliteConverters& c) {
  c["ONE_HOT"] = [](Call n) {
    return TensorIds{OneHot(n.b, n.in(0), n.OneSize(1), n.options<tfl::OneHot>().Int("axis"), n.in(3), n.in(2))};
  };
  const auto add = [&](const char* name, TensorId (*convert)(Call)) {
    c[name] = [convert](Call n) { return TensorIds{convert(n)}; };
  };
  add("RESHAPE", Reshape);
  add("SQUEEZE", [](Call n) { return Squeeze(n.b, n.in(0), n.options<tfl::Squeeze>().Ints("axes")); });
  add("EXPAND_DIMS", [](Call n) { return Unsqueeze(n.b, n.in(0), {n.Int(1)}); });
  add("TRANSPOSE", Transpose);
  add("CONCATENATION", [](Call n) {
    return n.Activate(Concat(n.b, n.all(), n.options<tfl::Concat>().Int("axis")), n.options<tfl::Concat>());
  });
  add("PAD", [](Call n) { return PadWith(n, Border::kConstant); });
  c["PADV2"] = c["PAD"];
  add("MIRROR_PAD", [](Call n) {
    return PadWith(n, n.options<tfl::MirrorPad>().Flag("symmetric") ? Border::kSymmetric : Border::kReflect);
  });
  add("SLICE", Slice);
  add("STRIDED_SLICE", StridedSlice);
  add("REVERSE_V2", ReverseAxes);
  add("SCATTER_ND", ScatterNd);
  add("PACK", Pack);
  c["UNPACK"] = Unpack;
  c["SPLIT"] = [](Call n) {
    CheckCount(n, n.options<tfl::Split>(), n.details.output_types.size());
    return SplitEvenly(n, n.in(1), n.Int(0));
  };
  c["SPLIT_V"] = [](Call n) {
    CheckCount(n, n.options<tfl::SplitV>(), n.details.output_types.size());
    return Split(n.b, n.in(0), n.Int(2), n.Sizes(1));
  };
  add("TILE", [](Call n) { return Tile(n.b, n.in(0), n.Sizes(1)); });
  add("BROADCAST_TO", [](Call n) { return BroadcastTo(n.b, n.in(0), n.Sizes(1)); });
  add("FILL", [](Call n) { return BroadcastTo(n.b, n.in(1), n.Sizes(0)); });
  add("ZEROS_LIKE", [](Call n) { return BroadcastTo(n.b, n.b.Scalar(n.b.dtype(n.in(0)), 0), n.b.shape(n.in(0))); });
  add("GATHER", GatherInBatches);
  add("GATHER_ND", [](Call n) { return n.b.Add(op::GatherNd{}, {n.in(0), n.in(1)}); });
  add("EMBEDDING_LOOKUP", [](Call n) { return Gather(n.b, n.in(1), n.in(0), 0); });
  add("DEPTH_TO_SPACE",
      [](Call n) { return DepthToSpace(n.b, n.in(0), n.options<tfl::DepthToSpace>().Int("block"), false); });
  add("SPACE_TO_DEPTH",
      [](Call n) { return SpaceToDepth(n.b, n.in(0), n.options<tfl::SpaceToDepth>().Int("block"), false); });
  add("SPACE_TO_BATCH_ND", [](Call n) { return SpaceToBatch(n.b, n.in(0), n.Ints(1), n.Sizes(2)); });
  add("BATCH_TO_SPACE_ND", [](Call n) { return BatchToSpace(n.b, n.in(0), n.Ints(1), n.Sizes(2)); });
  add("SHAPE", [](Call n) {
    n.options<tfl::ShapeOf>().Ignore({"output_type"});  // The output tensor has that type too.
    return n.b.Sizes(n.b.shape(n.in(0)));
  });
  add("RANK", [](Call n) { return n.b.Scalar(DType::kInt32, static_cast<double>(n.b.rank(n.in(0)))); });
  add("WHERE", [](Call n) { return SwapLastAxes(n.b, NonZero(n.b, n.in(0))); });
  add("RANGE", [](Call n) { return Range(n); });
}

}  // namespace hone
