// ONNX's operators that move values or compute shapes.
#include "src/model/import/lowering/shaping.h"
#include "src/base/arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/selection.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

TensorId Constant(Call n) {
  for (const char* name : {"value", "sparse_value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (const std::optional<Array> value = n.Numbers(name)) {
      n.SetResultType(n.TypeOfTensor(name));
      return n.b.Constant(*value);
    }
  }
  return n.b.Fail(Unsupported("only numeric constants are supported"));
}

TensorId ConstantOfShape(Call n) {
  n.SetResultType(n.TypeOfTensor("value"));
  return BroadcastTo(n.b, n.b.Reshape(n.b.Constant(n.Numbers("value").value_or(Array())), {}), n.Sizes(0));
}

TensorId ShapeOf(Call n) {
  const TensorId all = n.b.Sizes(n.b.shape(n.in(0)));
  return SliceAxis(n.b, all, 0, n.Int("start", 0), n.Int("end", INT64_MAX));
}

TensorId Reshape(Call n) { return ReshapeInferring(n.b, n.in(0), n.SizesFromEither("shape", 1), !n.Flag("allowzero")); }

TensorId Flatten(Call n) {
  const SizeList from = n.b.shape(n.in(0));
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
  const SizeList begins = n.SizesFromEither("starts", 1);
  const SizeList ends = n.SizesFromEither("ends", 2);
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
    const Size begin = steps[i] < 0 ? Greater(begins[i], -n.b.shape(x)[*axis]) : begins[i];
    x = SliceAxis(n.b, x, *axis, begin, ends[i], steps[i]);
  }
  return x;
}

TensorIds SplitParts(Call n) {
  const std::optional<int64_t> axis = ResolveAxis(n.b, n.Int("axis", 0), n.b.rank(n.in(0)));
  if (!axis) return {};
  SizeList sizes = n.SizesFromEither("split", 1);
  const auto parts = static_cast<int64_t>(n.output_count());
  if (n.Int("num_outputs", parts) != parts) n.b.Fail(Invalid("its num_outputs is not the number of its outputs"));
  if (sizes.empty() && parts > 0) {
    sizes.assign(parts, CeilDivide(n.b.shape(n.in(0))[*axis], parts));
    sizes.back() = -1;
  }
  return Split(n.b, n.in(0), *axis, sizes);
}

TensorId PadAxes(Call n) {
  static const auto& kBorders = *new std::map<std::string, Border>{
      {"constant", Border::kConstant}, {"edge", Border::kEdge}, {"reflect", Border::kReflect}, {"wrap", Border::kWrap}};
  const Border border = kBorders.at(n.Choice("mode", {"constant", "edge", "reflect", "wrap"}));
  const int64_t rank = n.b.rank(n.in(0));
  const SizeList cells = n.SizesFromEither(n.Has("paddings") ? "paddings" : "pads", 1);
  const Shape axes = n.has(3) ? n.Ints(3) : Iota(rank);
  if (cells.size() != 2 * axes.size())
    return n.b.Fail(Invalid("it has ", cells.size(), " pads for ", axes.size(), " axes"));
  SizeList before(rank);
  SizeList after(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::optional<int64_t> axis = ResolveAxis(n.b, axes[i], rank);
    if (!axis) return kNoTensor;
    before[*axis] = cells[i];
    after[*axis] = cells[i + axes.size()];
  }
  const bool given = n.has(2) && !n.b.type(n.in(2)).is_empty();
  return Pad(n.b, n.in(0), before, after, border,
             given ? n.in(2) : n.b.Scalar(n.b.dtype(n.in(0)), n.Float("value", 0)));
}

// The second input has one index of each element. Spells out all of them, as GatherNd and ScatterNd take them.
TensorId FullIndices(Call n) {
  GraphBuilder& b = n.b;
  const SizeList shape = b.shape(n.in(1));
  const std::optional<int64_t> axis = ResolveAxis(b, n.Int("axis", 0), std::ssize(shape));
  if (!axis || !HasRank(b, n.in(0), std::ssize(shape))) return kNoTensor;
  TensorIds coordinates;
  for (int64_t along = 0; along < std::ssize(shape); ++along) {
    const TensorId index = along == *axis
                               ? b.Convert(n.in(1), DType::kInt64)
                               : BroadcastTo(b, Positions(b, shape[along], std::ssize(shape) - along - 1), shape);
    coordinates.push_back(Unsqueeze(b, index, {-1}));
  }
  return Concat(b, coordinates, -1);
}

// Where the indices have the data's size on all other axes, each row along the axis has indices of its own.
TensorId GatherElements(Call n) {
  GraphBuilder& b = n.b;
  const std::optional<int64_t> axis = ResolveAxis(b, n.Int("axis", 0), b.rank(n.in(1)));
  if (!axis || !HasRank(b, n.in(0), b.rank(n.in(1)))) return kNoTensor;
  SizeList rows = b.shape(n.in(0));
  rows[*axis] = b.shape(n.in(1))[*axis];
  if (rows != b.shape(n.in(1))) return b.Add(op::GatherNd{}, {n.in(0), FullIndices(n)});
  const TensorId data = MoveAxis(b, n.in(0), *axis, -1);
  const TensorId indices = Unsqueeze(b, MoveAxis(b, n.in(1), *axis, -1), {-1});
  return MoveAxis(b, b.Add(op::GatherNd{std::ssize(rows) - 1}, {data, indices}), -1, *axis);
}

TensorId Scatter(Call n, TensorId indices) {
  const std::string reduction = n.Choice("reduction", {"none", "add", "mul", "max", "min"});
  const auto combine = [&](const std::vector<Expr>& in) {
    if (reduction == "none") return in[1];
    if (reduction == "add") return in[0] + in[1];
    if (reduction == "mul") return in[0] * in[1];
    return reduction == "max" ? MaxOrNan(in[0], in[1]) : MinOrNan(in[0], in[1]);
  };
  const DType dtype = n.b.dtype(n.in(0));
  if (n.b.type(n.in(2)).elements() == 0) return n.in(0);
  return n.b.Add(op::ScatterNd{MakeFormula({dtype, dtype}, combine)}, {n.in(0), indices, n.in(2)});
}

// Keeps what lies on one side of diagonal k, and that diagonal.
TensorId Triangle(Call n) {
  GraphBuilder& b = n.b;
  const SizeList shape = b.shape(n.in(0));
  if (shape.size() < 2) return b.Fail(Invalid("shape ", ToString(shape), " holds no matrix"));
  const bool upper = n.Flag("upper", true);
  const TensorId k = n.has(1) ? b.Reshape(n.in(1), {}) : b.Scalar(DType::kInt64, 0);
  const TensorId kept = b.MapAll({Positions(b, shape[shape.size() - 2], 1), Positions(b, shape.back()), k},
                                 [&](const std::vector<Expr>& in) {
                                   const Expr diagonal = in[1] - in[0];
                                   return Not(upper ? diagonal < in[2] : in[2] < diagonal);
                                 });
  return b.Map(kept, n.in(0), [](Expr keep, Expr x) { return Select(keep, x, x.Constant(0)); });
}

// Inputs: indices, of which a negative one counts from the end; the depth; and the two values.
TensorId OneHotOfIndices(Call n) {
  GraphBuilder& b = n.b;
  const Size depth = n.WithInputs({b.Convert(n.in(1), DType::kInt64)}).OneSize(0);
  const TensorId indices = b.Map(b.Convert(n.in(0), DType::kInt64), b.SizeAs(DType::kInt64, depth),
                                 [](Expr index, Expr size) { return Select(index < 0, index + size, index); });
  const TensorIds values = Split(b, n.in(2), 0, {1, 1});
  n.SetResultType(n.TypeOfInput(2));
  return b.ok() ? OneHot(b, indices, depth, n.Int("axis", -1), values[0], values[1]) : kNoTensor;
}

TensorIds Dropout(Call n) {
  // These are for training.
  n.Ignore({"ratio", "seed", "is_test"});
  n.IgnoreInput(1);
  if (n.has(2) && n.Int(2) != 0) n.b.Fail(Unsupported("it is in training mode; export the model for inference"));
  if (n.opset < 12 && n.IsOutputRead(1))
    n.b.Fail(
        Unsupported("its mask is defined only from opset 12 on, and runtimes differ before; export for a later one"));
  return {n.in(0), BroadcastTo(n.b, n.b.Scalar(DType::kBool, 1), n.b.shape(n.in(0)))};
}

template <TensorId (*kRearrange)(GraphBuilder&, TensorId, int64_t, bool)>
TensorId InBlocksOfPixels(Call n) {
  const bool channels_first = n.Choice("mode", {"DCR", "CRD"}) == "CRD";
  return MoveAxis(n.b, kRearrange(n.b, MoveAxis(n.b, n.in(0), 1, -1), n.Int("blocksize", 0), channels_first), -1, 1);
}

}  // namespace

void AddOnnxShaping(OnnxConverters& c) {
  c.Add("Constant", Constant);
  c.Add("ConstantOfShape", ConstantOfShape);
  c.Add("Range", [](Call n) {
    n.Expect("stash_type", 1);  // float32.
    return Range(n);
  });
  c.Add("NonZero", [](Call n) { return NonZero(n.b, n.in(0)); });
  c.Add("Shape", ShapeOf);
  c.Add("Size", [](Call n) { return n.b.SizeAs(DType::kInt64, n.b.type(n.in(0)).elements()); });
  c.Add("Identity", [](Call n) { return n.in(0); });
  c["Dropout"] = Dropout;
  c.Add("Reshape", Reshape);
  c.Add("Flatten", Flatten);
  c.Add("Squeeze", [](Call n) { return Squeeze(n.b, n.in(0), n.IntsFromEither("axes", 1)); });
  c.Add("Unsqueeze", [](Call n) { return Unsqueeze(n.b, n.in(0), n.IntsFromEither("axes", 1)); });
  c.Add("Expand", [](Call n) { return BroadcastTo(n.b, n.in(0), n.Sizes(1)); });
  c.Add("Tile", [](Call n) { return Tile(n.b, n.in(0), n.Sizes(1)); });
  c.Add("Transpose", Transpose);
  c.Add("Concat", [](Call n) { return Concat(n.b, n.all(), n.Int("axis", 1)); });
  c["Split"] = SplitParts;
  c.Add("Slice", Slice);
  c.Add("Pad", PadAxes);
  c.Add("Gather", [](Call n) { return Gather(n.b, n.in(0), n.in(1), n.Int("axis", 0)); });
  c.Add("GatherND", [](Call n) { return n.b.Add(op::GatherNd{n.Int("batch_dims", 0)}, {n.in(0), n.in(1)}); });
  c.Add("GatherElements", GatherElements);
  c.Add("ScatterND", [](Call n) { return Scatter(n, n.in(1)); });
  c.Add("ScatterElements", [](Call n) { return Scatter(n, FullIndices(n)); });
  c["Scatter"] = c["ScatterElements"];
  c.Add("Trilu", Triangle);
  c.Add("OneHot", OneHotOfIndices);
  c.Add("DepthToSpace", InBlocksOfPixels<DepthToSpace>);
  c.Add("SpaceToDepth", InBlocksOfPixels<SpaceToDepth>);
}

}  // namespace hone
