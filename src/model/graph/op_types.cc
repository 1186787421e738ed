// Checks the inputs of each operator of ops.h, and infers the types of its outputs.
#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/model/graph/ops.h"

namespace hone {
namespace {

using Types = std::vector<TensorType>;
using Inferred = absl::StatusOr<Types>;

constexpr int64_t kMaxWindow = 1 << 20;
constexpr int64_t kMaxDepth = 1 << 24;

absl::Status CheckRank(const TensorType& type, int64_t rank) {
  if (type.rank() == rank) return absl::OkStatus();
  return Invalid("an input has shape ", ToString(type.shape), " where ", rank, " axes are needed");
}

absl::Status CheckFloat(const TensorType& type) {
  return IsFloat(type.dtype) ? absl::OkStatus() : Unsupported("it is not defined on ", Name(type.dtype));
}

absl::Status CheckAxis(int64_t axis, const TensorType& type) {
  if (axis >= 0 && axis < type.rank()) return absl::OkStatus();
  return Invalid("shape ", ToString(type.shape), " has no axis ", axis);
}

absl::Status CheckIndices(const TensorType& type) {
  if (type.dtype == DType::kInt32 || type.dtype == DType::kInt64) return absl::OkStatus();
  return Invalid("its indices are ", Name(type.dtype), ", not int32 or int64");
}

absl::Status CheckNotEmpty(const TensorType& type) {
  return type.elements() > 0 ? absl::OkStatus() : Unsupported("an input is empty, with shape ", ToString(type.shape));
}

absl::StatusOr<Shape> BroadcastAll(const Types& in) {
  Shape shape;
  for (const TensorType& type : in) {
    HONE_ASSIGN_OR_RETURN(shape, Broadcast(shape, type.shape));
  }
  return shape;
}

absl::StatusOr<Shape> SlideWindow(const Window& window, Shape image) {
  for (int axis = 0; axis < 2; ++axis) {
    const WindowAxis& w = window[axis];
    HONE_RETURN_IF_ERROR(CheckWindow(w));
    const int64_t padded = image[axis + 1] + w.pad_before + w.pad_after;
    if (padded < w.extent()) {
      return Invalid("its window spans ", w.extent(), " cells, but the padded input has only ", padded);
    }
    image[axis + 1] = w.Outputs(image[axis + 1]);
  }
  return image;
}

// Importers spell a quantized layer in float32, which the passes then take out again. So here a float counts as the
// byte that it may stand for, and FuseKernels checks the tensors that are left.
absl::Status CheckLimitsOfResult(const TensorType& type) {
  return IsFloat(type.dtype) && CheckLimits({DType::kUInt8, type.shape}).ok() ? absl::OkStatus() : CheckLimits(type);
}

Inferred Infer(const op::Map& map, const Types& in) {
  std::vector<DType> dtypes;
  for (const TensorType& type : in) dtypes.push_back(type.dtype);
  HONE_RETURN_IF_ERROR(CheckFormula(map.formula, dtypes));
  HONE_ASSIGN_OR_RETURN(Shape shape, BroadcastAll(in));
  return Types{{map.formula.back().dtype, shape}};
}

Inferred Infer(const op::Lookup& lookup, const Types& in) { return Types{{lookup.table.dtype(), in[0].shape}}; }

Inferred Infer(const op::Clamp&, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  return in;
}

absl::Status CheckChannels(const Quantization& quantization, const TensorType& type) {
  if (quantization.per_tensor()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(CheckAxis(quantization.axis, type));
  if (type.shape[quantization.axis] == std::ssize(quantization.scales)) return absl::OkStatus();
  return Invalid("it has ", quantization.scales.size(), " scales for axis ", quantization.axis, " of ", ToString(type));
}

Inferred Infer(const op::Quantize& quantize, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  HONE_RETURN_IF_ERROR(CheckChannels(quantize.quantization, in[0]));
  if (SizeOf(quantize.dtype) > 2) return Unsupported("only 8-bit and 16-bit results can be quantized");
  return Types{{quantize.dtype, in[0].shape}};
}

Inferred Infer(const op::Dequantize& dequantize, const Types& in) {
  if (IsFloat(in[0].dtype)) return Invalid("a float32 tensor cannot be dequantized");
  HONE_RETURN_IF_ERROR(CheckChannels(dequantize.quantization, in[0]));
  return Types{{DType::kFloat32, in[0].shape}};
}

Inferred Infer(const op::DequantizeBlocks& blocks, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckAxis(blocks.axis, in[0]));
  Shape shape = in[0].shape;
  shape[blocks.axis] = CeilDiv(shape[blocks.axis], blocks.block);
  if (IsByte(in[0].dtype) && in[1] == TensorType{DType::kFloat32, shape} && in[2] == TensorType{in[0].dtype, shape})
    return Types{{DType::kFloat32, in[0].shape}};
  return Invalid("scales of ", ToString(in[1]), " and zero points of ", ToString(in[2]), " do not fit ",
                 ToString(in[0]), " in blocks of ", blocks.block);
}

Inferred Infer(const op::QuantizedAdd& add, const Types& in) {
  HONE_ASSIGN_OR_RETURN(Shape shape, BroadcastAll(in));
  return Types{{add.add.output.dtype, shape}};
}

absl::StatusOr<DType> ConvOutputType(const op::Conv& conv, const Types& in) {
  const DType dtype = in[0].dtype;
  const DType weights = conv.blocked ? DType::kInt8 : dtype;
  const bool valid = conv.integer
                         ? IsByte(dtype) && IsByte(in[1].dtype) && in[2].dtype == DType::kInt32
                         : (IsFloat(dtype) || dtype == DType::kInt32) && in[1].dtype == weights && in[2].dtype == dtype;
  if (!valid) {
    return Unsupported("it mixes ", Name(dtype), " input, ", Name(in[1].dtype), " weights and ", Name(in[2].dtype),
                       " bias");
  }
  if (conv.tail) return conv.tail->formula.back().dtype;
  if (!conv.integer) return dtype;
  if (conv.integer->residual) return conv.integer->residual->output.dtype;
  return conv.integer->own_type();
}

Inferred Infer(const op::Conv& conv, const Types& in) {
  HONE_RETURN_IF_ERROR(conv.dense ? CheckAxis(0, in[0]) : CheckRank(in[0], 4));
  HONE_RETURN_IF_ERROR(CheckRank(in[1], 4));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[1]));
  const Shape image = ImageShape(conv, in[0].shape);
  const Shape& filter = in[1].shape;
  if (conv.groups < 1 || conv.groups > image[3] || filter[3] * conv.groups != image[3] ||
      filter[0] % conv.groups != 0) {
    return Invalid("its weights map ", filter[3], " channels a group to ", filter[0], " in all, which does not fit ",
                   image[3], " input channels in ", conv.groups, " groups");
  }
  if (filter[1] != conv.window[0].kernel || filter[2] != conv.window[1].kernel) {
    return Invalid("its kernel size does not match its weights");
  }
  if (const int64_t depth = Product(filter, 1); depth > kMaxDepth) {
    return Invalid("each of its outputs is a sum of ", depth, " products, which is too deep; the limit is ", kMaxDepth,
                   ". Pool its input first, or split the layer");
  }
  if (in[2].shape != Shape{filter[0]}) {
    return Invalid("its bias has shape ", ToString(in[2].shape), " for ", filter[0], " output channels");
  }
  HONE_ASSIGN_OR_RETURN(const DType dtype, ConvOutputType(conv, in));
  HONE_ASSIGN_OR_RETURN(Shape shape, SlideWindow(conv.window, image));
  if (conv.dense) shape = in[0].shape;
  shape.back() = filter[0];
  return Types{{dtype, conv.output_layout == Layout::kNchw ? Permuted(shape, {0, 3, 1, 2}) : shape}};
}

Inferred Infer(const op::MatMul& matmul, const Types& in) {
  const Shape& a = in[0].shape;
  const Shape& b = in[1].shape;
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    return Invalid("shapes ", ToString(a), " and ", ToString(b), " cannot be multiplied");
  }
  const DType dtype = matmul.zero_points ? DType::kInt32 : in[0].dtype;
  const bool types_fit = matmul.zero_points ? IsByte(in[0].dtype) && IsByte(in[1].dtype)
                                            : in[1].dtype == dtype && (IsFloat(dtype) || dtype == DType::kInt32);
  if (!types_fit) {
    return Unsupported("it multiplies ", Name(in[0].dtype), " by ", Name(in[1].dtype));
  }
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  HONE_ASSIGN_OR_RETURN(Shape shape, Broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return Types{{dtype, shape}};
}

Inferred Infer(const op::Pool& pool, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], 4));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  if (pool.kind == op::Pool::kAverage && !pool.rescale) HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  HONE_ASSIGN_OR_RETURN(Shape shape, SlideWindow(pool.window, in[0].shape));
  return Types{{pool.rescale ? pool.rescale->output.dtype : in[0].dtype, shape}};
}

Inferred Infer(const op::Reduce& reduce, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckAxis(reduce.first_axis, in[0]));
  HONE_RETURN_IF_ERROR(CheckAxis(reduce.end_axis - 1, in[0]));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  if (reduce.kind == op::Reduce::kMean) HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  TensorType out = in[0];
  if (out.dtype == DType::kBool && !reduce.picks_a_value()) {
    return Unsupported("it is not defined on bool");
  }
  if (reduce.kind == op::Reduce::kSum && IsByte(out.dtype)) out.dtype = DType::kInt32;
  std::fill(out.shape.begin() + reduce.first_axis, out.shape.begin() + reduce.end_axis, 1);
  return Types{out};
}

Inferred Infer(const op::Rows& rows, const Types& in) {
  HONE_ASSIGN_OR_RETURN(const Types values, TypesOfValues(rows, in));
  Types outputs;
  for (const int value : rows.outputs) outputs.push_back(values[value]);
  return outputs;
}

Inferred Infer(const op::Products& products, const Types&) {
  const Shape shape = products.ShapeWith(products.rows, products.products.back().columns);
  return Types{{products.tail.back().dtype, Permuted(shape, products.permutation)}};
}

Inferred Infer(const op::CumulativeSum& sum, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckAxis(sum.axis, in[0]));
  if (in[0].dtype == DType::kBool) return Unsupported("it is not defined on bool");
  return in;
}

Inferred Infer(const op::ArgExtreme& arg, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckAxis(arg.axis, in[0]));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  Shape shape = in[0].shape;
  shape[arg.axis] = 1;
  return Types{{DType::kInt64, shape}};
}

Inferred Infer(const op::Resize& resize, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], 4));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  if (!resize.rescale) HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  return Types{{resize.rescale ? resize.rescale->output.dtype : in[0].dtype,
                {in[0].shape[0], std::ssize(resize.taps[0]), std::ssize(resize.taps[1]), in[0].shape[3]}}};
}

Inferred Infer(const op::Reshape& reshape, const Types& in) {
  const TensorType out = {in[0].dtype, reshape.shape};
  HONE_RETURN_IF_ERROR(CheckLimitsOfResult(out));
  if (out.elements() != in[0].elements()) {
    return Invalid("shape ", ToString(in[0].shape), " cannot be reshaped to ", ToString(out.shape));
  }
  return Types{out};
}

Inferred Infer(const op::Transpose& transpose, const Types& in) {
  Shape sorted = transpose.permutation;
  std::ranges::sort(sorted);
  if (sorted != Iota(in[0].rank())) return Invalid("its permutation does not fit shape ", ToString(in[0].shape));
  return Types{{in[0].dtype, Permuted(in[0].shape, transpose.permutation)}};
}

Inferred Infer(const op::Slice& slice, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], std::ssize(slice.shape)));
  const TensorType out = {in[0].dtype, slice.shape};
  HONE_RETURN_IF_ERROR(CheckLimitsOfResult(out));
  for (int64_t axis = 0; axis < out.rank() && out.elements() > 0; ++axis) {
    const auto inside = [&](int64_t index) { return index >= 0 && index < in[0].shape[axis]; };
    if (!inside(slice.starts[axis]) || std::abs(slice.steps[axis]) > kMaxTensorBytes ||
        !inside(slice.starts[axis] + (slice.shape[axis] - 1) * slice.steps[axis])) {
      return Invalid("it reaches outside axis ", axis, " of shape ", ToString(in[0].shape));
    }
  }
  return Types{out};
}

Inferred Infer(const op::Pad& pad, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], std::ssize(pad.before)));
  if (in[1].dtype != in[0].dtype || in[1].elements() != 1) {
    return Invalid("it pads ", Name(in[0].dtype), " with ", ToString(in[1]));
  }
  TensorType out = in[0];
  for (int64_t axis = 0; axis < out.rank(); ++axis) {
    for (const int64_t cells : {pad.before[axis], pad.after[axis]}) {
      if (cells < 0 || cells > kMaxTensorBytes) return Invalid("padding of ", cells, " is negative or too large");
      out.shape[axis] += cells;
    }
  }
  return Types{out};
}

Inferred Infer(const op::Concat& concat, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckAxis(concat.axis, in[0]));
  TensorType out = in[0];
  int64_t total = 0;
  for (const TensorType& part : in) {
    HONE_RETURN_IF_ERROR(CheckRank(part, out.rank()));
    total += out.shape[concat.axis] = part.shape[concat.axis];
    if (part != out)
      return Invalid(ToString(in[0]), " and ", ToString(part), " cannot be joined on axis ", concat.axis);
  }
  out.shape[concat.axis] = total;
  return Types{out};
}

Inferred Infer(const op::Gather& gather, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckAxis(gather.axis, in[0]));
  HONE_RETURN_IF_ERROR(CheckIndices(in[1]));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  Shape shape = in[0].shape;
  shape.insert(shape.erase(shape.begin() + gather.axis), in[1].shape.begin(), in[1].shape.end());
  return Types{{in[0].dtype, shape}};
}

Inferred Infer(const op::GatherNd& gather, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckIndices(in[1]));
  HONE_RETURN_IF_ERROR(CheckAxis(gather.batch_axes, in[1]));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0]));
  const Shape& data = in[0].shape;
  const Shape& indices = in[1].shape;
  const int64_t addressed = gather.batch_axes + indices.back();
  if (indices.back() < 1 || addressed > in[0].rank() ||
      !std::equal(data.begin(), data.begin() + gather.batch_axes, indices.begin())) {
    return Invalid("indices of shape ", ToString(indices), " do not fit data of shape ", ToString(data));
  }
  Shape shape(indices.begin(), indices.end() - 1);
  shape.insert(shape.end(), data.begin() + addressed, data.end());
  return Types{{in[0].dtype, shape}};
}

Inferred Infer(const op::ScatterNd& scatter, const Types& in) {
  HONE_ASSIGN_OR_RETURN(const Types addressed, Infer(op::GatherNd{}, in));
  if (in[2] != addressed[0])
    return Invalid("its updates are ", ToString(in[2]), ", and its indices address ", ToString(addressed[0]));
  HONE_RETURN_IF_ERROR(CheckFormula(scatter.combine, {in[0].dtype, in[0].dtype}));
  return Types{in[0]};
}

Inferred Infer(const op::TopK& top, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckAxis(0, in[0]));
  Shape shape = in[0].shape;
  if (top.k < 0 || top.k > shape.back()) return Invalid("it asks for ", top.k, " of ", shape.back(), " values");
  shape.back() = top.k;
  return Types{{in[0].dtype, shape}, {DType::kInt64, shape}};
}

absl::Status CheckBoxes(const Types& in, int boxes_axis_of_scores) {
  for (const TensorType& type : in) {
    HONE_RETURN_IF_ERROR(CheckFloat(type));
    HONE_RETURN_IF_ERROR(CheckNotEmpty(type));
  }
  HONE_RETURN_IF_ERROR(CheckRank(in[1], 3));
  if (in[0].shape == Shape{in[1].shape[0], in[1].shape[boxes_axis_of_scores], 4}) return absl::OkStatus();
  return Invalid("boxes of shape ", ToString(in[0].shape), " do not fit scores of shape ", ToString(in[1].shape));
}

Inferred Infer(const op::NonMaxSuppression& nms, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckBoxes(in, 2));
  return Types{{DType::kInt64, {in[1].shape[0] * in[1].shape[1] * nms.max_per_class, 3}}};
}

Inferred Infer(const op::SelectDetections& select, const Types& in) {
  HONE_RETURN_IF_ERROR(CheckBoxes(in, 1));
  for (const int64_t count : {select.max_detections, select.classes_per_detection, select.detections_per_class}) {
    if (count < 1 || count > kMaxWindow) return Invalid("a detection count of ", count, " is out of range");
  }
  const int64_t batch = in[0].shape[0];
  const int64_t slots = select.max_detections * select.classes_per_detection;
  constexpr DType kFloat = DType::kFloat32;
  return Types{{kFloat, {batch, slots, 4}}, {kFloat, {batch, slots}}, {kFloat, {batch, slots}}, {kFloat, {batch}}};
}

Inferred Infer(const op::LoopStart& loop, const Types& in) {
  Types out = in;
  for (int64_t i = 0; i < loop.sequences; ++i) {
    HONE_RETURN_IF_ERROR(CheckNotEmpty(in[i]));
    HONE_CHECK(in[i].rank() > 0 && in[i].shape[0] == loop.turns);
    out[i].shape.erase(out[i].shape.begin());
  }
  return out;
}

Inferred Infer(const op::LoopEnd& loop, const Types& in) {
  Types out(in.begin() + 1, in.end());
  out[0].shape.insert(out[0].shape.begin(), loop.turns);
  return out;
}

Inferred Infer(const op::ReadState&, const Types& in) { return in; }
Inferred Infer(const op::WriteState&, const Types& in) { return in; }
Inferred Infer(const op::Unfolded&, const Types& in) { return in; }
Inferred Infer(const op::Opaque& opaque, const Types&) { return opaque.outputs; }

// The other operators take any type but float32 for an integer.
absl::Status CheckRareFloats(const Op& op, const Types& in) {
  const auto* conv = std::get_if<op::Conv>(&op);
  if (IsOneOf<op::Map, op::Reshape, op::Transpose, op::Slice, op::Pad, op::Concat, op::Gather, op::GatherNd, op::Opaque,
              op::Rows, op::Products, op::Unfolded>(op) ||
      (conv != nullptr && conv->tail)) {
    return absl::OkStatus();
  }
  for (const TensorType& type : in) {
    if (type.dtype == DType::kFloat16 || type.dtype == DType::kFloat64)
      return Unsupported("it is not defined on ", Name(type.dtype), "; cast its inputs to float32");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckWindow(const WindowAxis& w) {
  if (std::min({w.kernel, w.stride, w.dilation}) < 1 || std::min(w.pad_before, w.pad_after) < 0) {
    return Invalid("kernel sizes, strides and dilations must be positive, and padding must not be negative");
  }
  if (std::max({w.kernel, w.stride, w.dilation, w.pad_before, w.pad_after}) > kMaxWindow) {
    return Invalid("a kernel size, stride, dilation or padding is too large; the limit is ", kMaxWindow);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TensorType>> InferTypes(const Op& op, const std::vector<TensorType>& inputs) {
  HONE_RETURN_IF_ERROR(CheckRareFloats(op, inputs));
  HONE_ASSIGN_OR_RETURN(Types outputs, std::visit([&](const auto& kind) { return Infer(kind, inputs); }, op));
  for (const TensorType& type : outputs) HONE_RETURN_IF_ERROR(CheckLimitsOfResult(type));
  return outputs;
}

absl::StatusOr<std::vector<TensorType>> TypesOfValues(const op::Rows& rows, std::vector<TensorType> values) {
  for (const op::Rows::Step& step : rows.steps) {
    Types inputs;
    for (const int value : step.inputs) inputs.push_back(values[value]);
    HONE_ASSIGN_OR_RETURN(const Types made, InferTypes(OpOf(step, inputs[0]), inputs));
    values.push_back(made[0]);
  }
  return values;
}

}  // namespace hone
