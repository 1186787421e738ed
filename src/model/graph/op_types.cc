// Checks the inputs of each operator of ops.h, and infers the types of its outputs.
#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/model/graph/junctions.h"
#include "src/model/graph/op_settings.h"
#include "src/model/graph/ops.h"

namespace hone {
namespace {

using Types = std::vector<TensorType>;
using Inferred = absl::StatusOr<Types>;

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

// For an operator that has no result to give for an empty input, unless that result is empty too.
absl::Status CheckNotEmpty(const TensorType& input, const SizeList& result, Needs& needs) {
  if (input.is_empty() && OneUnlessEmpty(result) == 1)
    return Unsupported("an input is empty, with shape ", ToString(input.shape));
  return needs.Add(AtMost(OneUnlessEmpty(result), OneUnlessEmpty(input.shape)), "an input is empty, with shape ",
                   input.shape);
}

absl::StatusOr<SizeList> BroadcastAll(const Types& in, Needs& needs) {
  SizeList shape;
  for (const TensorType& type : in) {
    HONE_ASSIGN_OR_RETURN(shape, Broadcast(shape, type.shape, needs));
  }
  return shape;
}

absl::StatusOr<SizeList> SlideWindow(const Window& window, SizeList image, Needs& needs) {
  for (int axis = 0; axis < 2; ++axis) {
    const SizedWindowAxis& w = window[axis];
    HONE_RETURN_IF_ERROR(CheckWindow(w, needs));
    const Size padded = image[axis + 1] + w.pad_before + w.pad_after;
    // A window of one cell may meet an empty axis, as that of a dense layer does.
    const int64_t fewest = w.extent() == 1 && !w.may_pad() ? 0 : w.extent();
    HONE_RETURN_IF_ERROR(needs.Add(AtMost(fewest, padded), "its window spans ", w.extent(),
                                   " cells, but the padded input has only ", padded));
    image[axis + 1] = w.Outputs(image[axis + 1]);
  }
  return image;
}

// Importers spell a quantized layer in float32, which the passes then take out again. So here a float counts as the
// byte that it may stand for, and FuseKernels checks the tensors that are left.
absl::Status CheckLimitsOfResult(const TensorType& type) {
  return IsFloat(type.dtype) && CheckLimits({DType::kUInt8, type.shape}).ok() ? absl::OkStatus() : CheckLimits(type);
}

Inferred Infer(const op::Map& map, const Types& in, Needs& needs) {
  std::vector<DType> dtypes;
  for (const TensorType& type : in) dtypes.push_back(type.dtype);
  HONE_RETURN_IF_ERROR(CheckFormula(map.formula, dtypes));
  HONE_ASSIGN_OR_RETURN(SizeList shape, BroadcastAll(in, needs));
  return Types{{map.formula.back().dtype, shape}};
}

Inferred Infer(const op::Lookup& lookup, const Types& in, Needs&) { return Types{{lookup.table.dtype(), in[0].shape}}; }

Inferred Infer(const op::Clamp&, const Types& in, Needs&) {
  HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  return in;
}

absl::Status CheckChannels(const Quantization& quantization, const TensorType& type, Needs& needs) {
  if (quantization.per_tensor()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(CheckAxis(quantization.axis, type));
  return needs.Add(Same(type.shape[quantization.axis], std::ssize(quantization.scales)), "it has ",
                   quantization.scales.size(), " scales for axis ", quantization.axis, " of ", type);
}

Inferred Infer(const op::Quantize& quantize, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  HONE_RETURN_IF_ERROR(CheckChannels(quantize.quantization, in[0], needs));
  if (SizeOf(quantize.dtype) > 2) return Unsupported("only 8-bit and 16-bit results can be quantized");
  return Types{{quantize.dtype, in[0].shape}};
}

Inferred Infer(const op::Dequantize& dequantize, const Types& in, Needs& needs) {
  if (IsFloat(in[0].dtype)) return Invalid("a float32 tensor cannot be dequantized");
  HONE_RETURN_IF_ERROR(CheckChannels(dequantize.quantization, in[0], needs));
  return Types{{DType::kFloat32, in[0].shape}};
}

Inferred Infer(const op::DequantizeBlocks& blocks, const Types& in, Needs&) {
  HONE_RETURN_IF_ERROR(CheckAxis(blocks.axis, in[0]));
  SizeList shape = in[0].shape;
  shape[blocks.axis] = CeilDivide(shape[blocks.axis], blocks.block);
  if (IsByte(in[0].dtype) && in[1] == TensorType{DType::kFloat32, shape} && in[2] == TensorType{in[0].dtype, shape})
    return Types{{DType::kFloat32, in[0].shape}};
  return Invalid("scales of ", ToString(in[1]), " and zero points of ", ToString(in[2]), " do not fit ",
                 ToString(in[0]), " in blocks of ", blocks.block);
}

Inferred Infer(const op::QuantizedAdd& add, const Types& in, Needs& needs) {
  HONE_ASSIGN_OR_RETURN(SizeList shape, BroadcastAll(in, needs));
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

Inferred Infer(const op::Conv& conv, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(conv.dense ? CheckAxis(0, in[0]) : CheckRank(in[0], 4));
  HONE_RETURN_IF_ERROR(CheckRank(in[1], 4));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[1], {}, needs));
  const SizeList image = ImageShape(conv, in[0].shape);
  if (!in[1].shape.known() || !image[3].known())
    return SizesError("its channels and its kernel cannot be open. ", kFixTheSizes);
  const Shape filter = in[1].shape.known_values();
  const int64_t channels = image[3].known_value();
  if (conv.groups < 1 || conv.groups > channels || filter[3] * conv.groups != channels ||
      filter[0] % conv.groups != 0) {
    return Invalid("its weights map ", filter[3], " channels a group to ", filter[0], " in all, which does not fit ",
                   channels, " input channels in ", conv.groups, " groups");
  }
  if (filter[1] != conv.window[0].kernel || filter[2] != conv.window[1].kernel) {
    return Invalid("its kernel size does not match its weights");
  }
  if (const int64_t depth = Product(filter, 1); depth > kMaxDepth) {
    return Invalid("each of its outputs is a sum of ", depth, " products, which is too deep; the limit is ", kMaxDepth,
                   ". Pool its input first, or split the layer");
  }
  if (in[2].shape != SizeList{filter[0]}) {
    return Invalid("its bias has shape ", ToString(in[2].shape), " for ", filter[0], " output channels");
  }
  HONE_ASSIGN_OR_RETURN(const DType dtype, ConvOutputType(conv, in));
  HONE_ASSIGN_OR_RETURN(SizeList shape, conv.dense ? in[0].shape : SlideWindow(conv.window, image, needs));
  shape.back() = filter[0];
  if (!conv.dense) HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0], shape, needs));
  return Types{{dtype, conv.output_layout == Layout::kNchw ? Permuted(shape, {0, 3, 1, 2}) : shape}};
}

Inferred Infer(const op::MatMul& matmul, const Types& in, Needs& needs) {
  const SizeList& a = in[0].shape;
  const SizeList& b = in[1].shape;
  HONE_RETURN_IF_ERROR(needs.Add(a.size() < 2 || b.size() < 2 ? Holds(false) : Same(a.back(), b[b.size() - 2]),
                                 "shapes ", a, " and ", b, " cannot be multiplied"));
  const DType dtype = matmul.zero_points ? DType::kInt32 : in[0].dtype;
  const bool types_fit = matmul.zero_points ? IsByte(in[0].dtype) && IsByte(in[1].dtype)
                                            : in[1].dtype == dtype && (IsFloat(dtype) || dtype == DType::kInt32);
  if (!types_fit) {
    return Unsupported("it multiplies ", Name(in[0].dtype), " by ", Name(in[1].dtype));
  }
  HONE_ASSIGN_OR_RETURN(SizeList shape, Broadcast(a.Part(0, in[0].rank() - 2), b.Part(0, in[1].rank() - 2), needs));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0], shape, needs));
  return Types{{dtype, shape}};
}

Inferred Infer(const op::Pool& pool, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], 4));
  if (pool.kind == op::Pool::kAverage && !pool.rescale) HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  HONE_ASSIGN_OR_RETURN(SizeList shape, SlideWindow(pool.window, in[0].shape, needs));
  for (const op::Pool::Margin& margin : pool.counted)
    HONE_RETURN_IF_ERROR(CheckWindow({.pad_before = margin.before, .pad_after = margin.after}, needs));
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0], shape, needs));
  return Types{{pool.rescale ? pool.rescale->output.dtype : in[0].dtype, shape}};
}

Inferred Infer(const op::Reduce& reduce, const Types& in, Needs&) {
  HONE_RETURN_IF_ERROR(CheckAxis(reduce.first_axis, in[0]));
  HONE_RETURN_IF_ERROR(CheckAxis(reduce.end_axis - 1, in[0]));
  if (reduce.kind == op::Reduce::kMean) HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  TensorType out = in[0];
  if (out.dtype == DType::kBool && !reduce.picks_a_value()) {
    return Unsupported("it is not defined on bool");
  }
  if (reduce.kind == op::Reduce::kSum && IsByte(out.dtype)) out.dtype = reduce.is_wide ? DType::kInt64 : DType::kInt32;
  std::fill(out.shape.begin() + reduce.first_axis, out.shape.begin() + reduce.end_axis, 1);
  return Types{out};
}

Inferred Infer(const op::Rows& rows, const Types& in, Needs&) {
  HONE_ASSIGN_OR_RETURN(const Types values, TypesOfValues(rows, in));
  Types outputs;
  for (const int value : rows.outputs) outputs.push_back(values[value]);
  return outputs;
}

Inferred Infer(const op::Products& products, const Types&, Needs&) {
  const SizeList shape = products.ShapeWith(products.rows, products.products.back().columns);
  Types outputs = {{products.tail.back().dtype, Permuted(shape, products.permutation)}};
  if (products.gives_weights)
    outputs.push_back({DType::kFloat32, products.ShapeWith(products.rows, products.products.front().columns)});
  return outputs;
}

Inferred Infer(const op::CumulativeSum& sum, const Types& in, Needs&) {
  HONE_RETURN_IF_ERROR(CheckAxis(sum.axis, in[0]));
  if (in[0].dtype == DType::kBool) return Unsupported("it is not defined on bool");
  return in;
}

Inferred Infer(const op::ArgExtreme& arg, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckAxis(arg.axis, in[0]));
  SizeList shape = in[0].shape;
  shape[arg.axis] = 1;
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0], shape, needs));
  return Types{{DType::kInt64, shape}};
}

Inferred Infer(const op::Resize& resize, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], 4));
  if (!resize.rescale) HONE_RETURN_IF_ERROR(CheckFloat(in[0]));
  SizeList shape = in[0].shape;
  for (int axis = 0; axis < 2; ++axis) {
    // Coordinates are float32, which holds every whole number up to this.
    constexpr int64_t kMostCells = 1 << 24;
    HONE_RETURN_IF_ERROR(needs.Add(AtMost(shape[axis + 1], kMostCells) && Within(resize.axes[axis].size, 0, kMostCells),
                                   "it resizes ", shape[axis + 1], " cells to ", resize.axes[axis].size,
                                   "; the limit is ", kMostCells));
    shape[axis + 1] = resize.axes[axis].size;
  }
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0], shape, needs));
  return Types{{resize.rescale ? resize.rescale->output.dtype : in[0].dtype, shape}};
}

// For a result whose shape is among the operator's settings.
absl::Status CheckGivenShape(const TensorType& out, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckLimitsOfResult(out));
  for (const Size& size : out.shape)
    HONE_RETURN_IF_ERROR(needs.Add(AtMost(0, size), "shape ", out.shape, " has a negative size"));
  return absl::OkStatus();
}

// The sizes that both shapes have are left out, so that 2 * n * m cells are n * k if 2 * m is k, whatever n is.
Claim HaveSameCells(SizeList a, SizeList b) {
  if (Product(a) == Product(b)) return {};
  for (Size& size : a) {
    const auto partner = std::ranges::find(b, size);
    if (partner != b.end() && size != 0) *partner = size = 1;
  }
  return Same(Product(a), Product(b));
}

Inferred Infer(const op::Reshape& reshape, const Types& in, Needs& needs) {
  const TensorType out = {in[0].dtype, reshape.shape};
  HONE_RETURN_IF_ERROR(CheckGivenShape(out, needs));
  HONE_RETURN_IF_ERROR(
      needs.Add(HaveSameCells(in[0].shape, out.shape), "shape ", in[0].shape, " cannot be reshaped to ", out.shape));
  return Types{out};
}

Inferred Infer(const op::Transpose& transpose, const Types& in, Needs&) {
  Shape sorted = transpose.permutation;
  std::ranges::sort(sorted);
  if (sorted != Iota(in[0].rank())) return Invalid("its permutation does not fit shape ", ToString(in[0].shape));
  return Types{{in[0].dtype, Permuted(in[0].shape, transpose.permutation)}};
}

Inferred Infer(const op::Slice& slice, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], std::ssize(slice.shape)));
  const TensorType out = {in[0].dtype, slice.shape};
  HONE_RETURN_IF_ERROR(CheckGivenShape(out, needs));
  for (int64_t axis = 0; axis < out.rank() && !out.is_empty(); ++axis) {
    const Size& first = slice.starts[axis];
    const Size& size = in[0].shape[axis];
    const int64_t step = slice.steps[axis];
    if (first == 0 && step == 1 && slice.shape[axis] == size) continue;
    const Size last = first + (slice.shape[axis] - 1) * step;
    const Size& lowest = step < 0 ? last : first;
    const Size& highest = step < 0 ? first : last;
    // Where the slice has no cells along the axis, it does not matter where they would be.
    const Size has_cells = OneUnlessEmpty({slice.shape[axis]});
    const auto not_negative = [&](const Size& margin) {
      return IsAtMost(0, margin) ? Claim() : AtMost(0, margin * has_cells);
    };
    HONE_RETURN_IF_ERROR(
        needs.Add(Holds(std::abs(step) <= kMaxTensorBytes) && not_negative(lowest) && not_negative(size - 1 - highest),
                  "it reaches outside axis ", axis, " of shape ", in[0].shape));
  }
  return Types{out};
}

Inferred Infer(const op::Pad& pad, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckRank(in[0], std::ssize(pad.before)));
  if (in[1].dtype != in[0].dtype || in[1].elements() != 1) {
    return Invalid("it pads ", Name(in[0].dtype), " with ", ToString(in[1]));
  }
  TensorType out = in[0];
  for (int64_t axis = 0; axis < out.rank(); ++axis) {
    for (const Size& cells : {pad.before[axis], pad.after[axis]}) {
      HONE_RETURN_IF_ERROR(
          needs.Add(Within(cells, 0, kMaxTensorBytes), "padding of ", cells, " is negative or too large"));
      out.shape[axis] += cells;
    }
  }
  return Types{out};
}

Inferred Infer(const op::Concat& concat, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckAxis(concat.axis, in[0]));
  TensorType out = in[0];
  Size total = 0;
  for (const TensorType& part : in) {
    HONE_RETURN_IF_ERROR(CheckRank(part, out.rank()));
    total += out.shape[concat.axis] = part.shape[concat.axis];
    HONE_RETURN_IF_ERROR(needs.Add(Holds(part.dtype == out.dtype) && Same(part.shape, out.shape), in[0], " and ", part,
                                   " cannot be joined on axis ", concat.axis));
    std::ranges::transform(out.shape, part.shape, out.shape.begin(), SimplerOf);
  }
  out.shape[concat.axis] = total;
  return Types{out};
}

Inferred Infer(const op::Append& append, const Types& in, Needs& needs) {
  HONE_ASSIGN_OR_RETURN(Types out, Infer(op::Concat{append.axis}, {in[0], in[1]}, needs));
  const Size& new_cells = in[1].shape[append.axis];
  const Claim starts_fit = in.size() == 2
                               ? Same(append.filled + new_cells, append.end)
                               : Holds(in[2].dtype == DType::kInt64) && Same(in[2].shape, SizeList{out[0].shape[0]}) &&
                                     AtMost(0, append.least_start);
  HONE_RETURN_IF_ERROR(needs.Add(starts_fit && Within(append.filled, 0, in[0].shape[append.axis]) &&
                                     Within(append.end, new_cells, append.capacity),
                                 "a cache of ", append.end, " tokens cannot be made of ", in[0], " and ", in[1]));
  out[0].shape[append.axis] = append.capacity;
  return out;
}

Inferred Infer(const op::Gather& gather, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckAxis(gather.axis, in[0]));
  HONE_RETURN_IF_ERROR(CheckIndices(in[1]));
  SizeList shape = in[0].shape;
  shape.insert(shape.erase(shape.begin() + gather.axis), in[1].shape.begin(), in[1].shape.end());
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0], shape, needs));
  return Types{{in[0].dtype, shape}};
}

Inferred Infer(const op::GatherNd& gather, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckIndices(in[1]));
  HONE_RETURN_IF_ERROR(CheckAxis(gather.batch_axes, in[1]));
  const SizeList& data = in[0].shape;
  const SizeList& indices = in[1].shape;
  if (!indices.back().known()) return SizesError("the last axis of its indices cannot be open. ", kFixTheSizes);
  const int64_t addressed = gather.batch_axes + indices.back().known_value();
  const bool has_the_axes =
      addressed > gather.batch_axes && addressed <= in[0].rank() && gather.batch_axes < in[1].rank();
  HONE_RETURN_IF_ERROR(
      needs.Add(has_the_axes ? Same(data.Part(0, gather.batch_axes), indices.Part(0, gather.batch_axes)) : Holds(false),
                "indices of shape ", indices, " do not fit data of shape ", data));
  SizeList shape = indices.Part(0, in[1].rank() - 1);
  shape.insert(shape.end(), data.begin() + addressed, data.end());
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[0], shape, needs));
  return Types{{in[0].dtype, shape}};
}

Inferred Infer(const op::ScatterNd& scatter, const Types& in, Needs& needs) {
  HONE_ASSIGN_OR_RETURN(const Types addressed, Infer(op::GatherNd{}, in, needs));
  HONE_RETURN_IF_ERROR(needs.Add(Holds(in[2].dtype == in[0].dtype) && Same(in[2].shape, addressed[0].shape),
                                 "its updates are ", in[2], ", and its indices address ", addressed[0]));
  HONE_RETURN_IF_ERROR(CheckFormula(scatter.combine, {in[0].dtype, in[0].dtype}));
  return Types{in[0]};
}

Inferred Infer(const op::TopK& top, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckAxis(0, in[0]));
  SizeList shape = in[0].shape;
  HONE_RETURN_IF_ERROR(
      needs.Add(Within(top.k, 0, shape.back()), "it asks for ", top.k, " of ", shape.back(), " values"));
  shape.back() = top.k;
  return Types{{in[0].dtype, shape}, {DType::kInt64, shape}};
}

absl::Status CheckBoxes(const TensorType& boxes, const TensorType& scores, int boxes_axis_of_scores, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckFloat(boxes));
  HONE_RETURN_IF_ERROR(CheckFloat(scores));
  HONE_RETURN_IF_ERROR(CheckRank(scores, 3));
  return needs.Add(Same(boxes.shape, SizeList{scores.shape[0], scores.shape[boxes_axis_of_scores], 4}),
                   "boxes of shape ", boxes.shape, " do not fit scores of shape ", scores.shape);
}

Inferred Infer(const op::NonMaxSuppression& nms, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckBoxes(in[0], in[1], 2, needs));
  HONE_RETURN_IF_ERROR(CheckFloat(in[2]));
  HONE_RETURN_IF_ERROR(CheckFloat(in[3]));
  if (in[2].elements() != 1 || in[3].elements() != 1 || in[4].elements() != 1 || in[4].dtype != DType::kInt64)
    return Invalid("its thresholds and its limit must be single numbers");
  HONE_RETURN_IF_ERROR(needs.Add(AtMost(0, nms.most_per_class), "its limit is negative"));
  return Types{{DType::kInt64, {in[1].shape[0] * in[1].shape[1] * nms.most_per_class, 3}}, {DType::kInt64, {}}};
}

Inferred Infer(const op::SelectDetections& select, const Types& in, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckBoxes(in[0], in[1], 1, needs));
  for (const int64_t count : {select.max_detections, select.classes_per_detection, select.detections_per_class}) {
    if (count < 1 || count > kMaxWindow) return Invalid("a detection count of ", count, " is out of range");
  }
  const Size& batch = in[0].shape[0];
  HONE_RETURN_IF_ERROR(CheckNotEmpty(in[1], {batch}, needs));
  const int64_t slots = select.max_detections * select.classes_per_detection;
  constexpr DType kFloat = DType::kFloat32;
  return Types{{kFloat, {batch, slots, 4}}, {kFloat, {batch, slots}}, {kFloat, {batch, slots}}, {kFloat, {batch}}};
}

Inferred Infer(const op::If& branch, const Types& in, Needs& needs) { return InferBranch(branch, in, needs); }
Inferred Infer(const op::Loop& loop, const Types& in, Needs& needs) { return InferLoop(loop, in, needs); }
Inferred Infer(const op::Observe&, const Types& in, Needs&) { return in; }

Inferred Infer(const op::Noise& noise, const Types&, Needs& needs) {
  const TensorType out = {DType::kFloat32, noise.shape};
  HONE_RETURN_IF_ERROR(CheckGivenShape(out, needs));
  return Types{out};
}

Inferred InferState(const Types& in) {
  if (in[0].shape.known()) return in;
  return SizesError("the model's state cannot have an open size. ", kFixTheSizes);
}

Inferred Infer(const op::ReadState&, const Types& in, Needs&) { return InferState(in); }
Inferred Infer(const op::WriteState&, const Types& in, Needs&) { return InferState(in); }
Inferred Infer(const op::Opaque& opaque, const Types&, Needs&) { return opaque.outputs; }
Inferred Infer(const op::DefineSize&, const Types& in, Needs&) { return in; }

Inferred Infer(const op::Sizes& sizes, const Types&, Needs& needs) {
  for (const Size& value : sizes.values) {
    if (sizes.dtype == DType::kInt64) continue;
    HONE_RETURN_IF_ERROR(needs.Add(Within(value, Lowest(sizes.dtype), Highest(sizes.dtype)), "a size of ", value,
                                   " does not fit in ", Name(sizes.dtype)));
  }
  return Types{{sizes.dtype, sizes.shape}};
}

// The other operators take any type but float32 for an integer.
absl::Status CheckRareFloats(const Op& op, const Types& in) {
  const auto* conv = std::get_if<op::Conv>(&op);
  if (IsOneOf<op::Map, op::Reshape, op::Transpose, op::Slice, op::Pad, op::Concat, op::Gather, op::GatherNd, op::Opaque,
              op::Rows, op::Products, op::If, op::Loop, op::Observe>(op) ||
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

absl::StatusOr<std::vector<TensorType>> InferTypes(const Op& op, const std::vector<TensorType>& inputs, Needs& needs) {
  HONE_RETURN_IF_ERROR(CheckSettings(op, inputs));
  HONE_RETURN_IF_ERROR(CheckRareFloats(op, inputs));
  HONE_ASSIGN_OR_RETURN(Types outputs, std::visit([&](const auto& kind) { return Infer(kind, inputs, needs); }, op));
  for (const TensorType& type : outputs) HONE_RETURN_IF_ERROR(CheckLimitsOfResult(type));
  return outputs;
}

absl::StatusOr<std::vector<TensorType>> InferTypes(const Op& op, const std::vector<TensorType>& inputs) {
  Needs implied = Needs::Implied();
  return InferTypes(op, inputs, implied);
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
