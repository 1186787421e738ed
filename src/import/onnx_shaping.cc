// ONNX's operators that move values or compute shapes.
#include "src/base/arithmetic.h"
#include "src/import/onnx_node.h"
#include "src/import/shaping.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

TensorId Constant(Call n) {
  for (const char* name : {"value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (n.Has(name)) return n.b.Constant(n.numbers.at(name));
  }
  return n.b.Fail(Unsupported("only dense numeric constants are supported"));
}

TensorId ShapeOf(Call n) {
  return SliceAxis(n.b, n.b.Ints(n.b.shape(n.in(0))), 0, n.Int("start", 0), n.Int("end", INT64_MAX));
}

TensorId Reshape(Call n) {
  const Shape from = n.b.shape(n.in(0));
  Shape shape = n.IntsFromEither("shape", 1);
  for (size_t axis = 0; axis < std::min(shape.size(), from.size()) && n.Int("allowzero", 0) == 0; ++axis) {
    if (shape[axis] == 0) shape[axis] = from[axis];
  }
  return ReshapeInferring(n.b, n.in(0), shape);
}

TensorId Flatten(Call n) {
  const Shape from = n.b.shape(n.in(0));
  int64_t axis = n.Int("axis", 1);
  if (axis != std::ssize(from)) axis = ResolveAxis(n.b, axis, std::ssize(from)).value_or(0);
  return n.b.Reshape(n.in(0), {Product(from, 0, axis), Product(from, axis)});
}

TensorId Transpose(Call n) {
  Shape reversed = Iota(n.b.rank(n.in(0)));
  std::ranges::reverse(reversed);
  return n.b.Transpose(n.in(0), n.Ints("perm", reversed));
}

TensorId Slice(Call n) {
  const Shape begins = n.IntsFromEither("starts", 1);
  const Shape ends = n.IntsFromEither("ends", 2);
  Shape axes = n.IntsFromEither("axes", 3);
  if (axes.empty()) axes = Iota(std::ssize(begins));
  const Shape steps = n.has(4) ? n.Ints(4) : Shape(begins.size(), 1);
  if (ends.size() != begins.size() || axes.size() != begins.size() || steps.size() != begins.size()) {
    return n.b.Fail(Invalid("its starts, ends, axes and steps differ in length"));
  }
  TensorId x = n.in(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::optional<int64_t> axis = ResolveAxis(n.b, axes[i], n.b.rank(x));
    if (!axis) return kNoTensor;
    // Unlike in Python, a start before the first cell is the first cell when stepping backwards too.
    x = SliceAxis(n.b, x, *axis, std::max(begins[i], -n.b.shape(x)[*axis]), ends[i], steps[i]);
  }
  return x;
}

TensorIds SplitParts(Call n) {
  const std::optional<int64_t> axis = ResolveAxis(n.b, n.Int("axis", 0), n.b.rank(n.in(0)));
  if (!axis) return {};
  Shape sizes = n.IntsFromEither("split", 1);
  if (sizes.empty() && n.output_count > 0) {
    sizes.assign(n.output_count, CeilDiv(n.b.shape(n.in(0))[*axis], static_cast<int64_t>(n.output_count)));
    sizes.back() = -1;
  }
  return Split(n.b, n.in(0), *axis, sizes);
}

TensorId PadAxes(Call n) {
  static const auto& kBorders = *new std::map<std::string, Border>{
      {"constant", Border::kConstant}, {"edge", Border::kEdge}, {"reflect", Border::kReflect}, {"wrap", Border::kWrap}};
  const auto border = kBorders.find(n.Text("mode", "constant"));
  if (border == kBorders.end()) return n.b.Fail(Unsupported("mode '", n.Text("mode", ""), "' is not supported"));
  const int64_t rank = n.b.rank(n.in(0));
  const Shape cells = n.IntsFromEither("pads", 1);
  const Shape axes = n.has(3) ? n.Ints(3) : Iota(rank);
  if (cells.size() != 2 * axes.size())
    return n.b.Fail(Invalid("it has ", cells.size(), " pads for ", axes.size(), " axes"));
  Shape before(rank);
  Shape after(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::optional<int64_t> axis = ResolveAxis(n.b, axes[i], rank);
    if (!axis) return kNoTensor;
    before[*axis] = cells[i];
    after[*axis] = cells[i + axes.size()];
  }
  const bool given = n.has(2) && n.b.type(n.in(2)).elements() > 0;
  return Pad(n.b, n.in(0), before, after, border->second,
             given ? n.in(2) : n.b.Scalar(n.b.dtype(n.in(0)), n.Float("value", 0)));
}

// Spells out each element's full index, and gathers by that.
TensorId GatherElements(Call n) {
  GraphBuilder& b = n.b;
  const Shape shape = b.shape(n.in(1));
  const std::optional<int64_t> axis = ResolveAxis(b, n.Int("axis", 0), std::ssize(shape));
  if (!axis || !HasRank(b, n.in(0), std::ssize(shape))) return kNoTensor;
  TensorIds coordinates;
  for (int64_t along = 0; along < std::ssize(shape); ++along) {
    if (along != *axis && !IsListable(b, shape[along])) return kNoTensor;
    Shape column(shape.size() - along, 1);
    column[0] = shape[along];
    const TensorId index = along == *axis ? b.Convert(n.in(1), DType::kInt64)
                                          : BroadcastTo(b, b.Reshape(b.Ints(Iota(shape[along])), column), shape);
    coordinates.push_back(Unsqueeze(b, index, {-1}));
  }
  return b.Add(op::GatherNd{}, {n.in(0), Concat(b, coordinates, -1)});
}

TensorIds Dropout(Call n) {
  if (n.has(2) && n.Int(2) != 0) n.b.Fail(Unsupported("it is in training mode; export the model for inference"));
  return {n.in(0), BroadcastTo(n.b, n.b.Scalar(DType::kBool, 1), n.b.shape(n.in(0)))};
}

}  // namespace

void AddOnnxShaping(OnnxConverters& c) {
  c.Add("Constant", Constant);
  c.Add("ConstantOfShape", [](Call n) {
    return BroadcastTo(n.b, n.b.Reshape(n.b.Constant(n.Has("value") ? n.numbers.at("value") : Array()), {}), n.Ints(0));
  });
  c.Add("Range", [](Call n) { return Range(n.b, n.Known(0), n.Known(1), n.Known(2)); });
  c.Add("Shape", ShapeOf);
  c.Add("Size", [](Call n) { return n.b.Scalar(DType::kInt64, static_cast<double>(n.b.type(n.in(0)).elements())); });
  c.Add("Identity", [](Call n) { return n.in(0); });
  c["Dropout"] = Dropout;
  c.Add("Reshape", Reshape);
  c.Add("Flatten", Flatten);
  c.Add("Squeeze", [](Call n) { return Squeeze(n.b, n.in(0), n.IntsFromEither("axes", 1)); });
  c.Add("Unsqueeze", [](Call n) { return Unsqueeze(n.b, n.in(0), n.IntsFromEither("axes", 1)); });
  c.Add("Expand", [](Call n) { return BroadcastTo(n.b, n.in(0), n.Ints(1)); });
  c.Add("Tile", [](Call n) { return Tile(n.b, n.in(0), n.Ints(1)); });
  c.Add("Transpose", Transpose);
  c.Add("Concat", [](Call n) { return Concat(n.b, n.inputs, n.Int("axis", 1)); });
  c["Split"] = SplitParts;
  c.Add("Slice", Slice);
  c.Add("Pad", PadAxes);
  c.Add("Gather", [](Call n) { return Gather(n.b, n.in(0), n.in(1), n.Int("axis", 0)); });
  c.Add("GatherND", [](Call n) { return n.b.Add(op::GatherNd{n.Int("batch_dims", 0)}, {n.in(0), n.in(1)}); });
  c.Add("GatherElements", GatherElements);
  c.Add("DepthToSpace", [](Call n) {
    const TensorId image = MoveAxis(n.b, n.in(0), 1, -1);
    return MoveAxis(n.b, DepthToSpace(n.b, image, n.Int("blocksize", 0), n.Text("mode", "DCR") == "CRD"), -1, 1);
  });
  c.Add("SpaceToDepth", [](Call n) {
    return MoveAxis(n.b, SpaceToDepth(n.b, MoveAxis(n.b, n.in(0), 1, -1), n.Int("blocksize", 0)), -1, 1);
  });
}

}  // namespace hone
