// The operator set that both importers produce, with the meaning of each operator.
//
// Importers write a quantized operator as Dequantize, the float operator, Quantize. Passes then fill in the fields that
// are marked "fused". Images are NHWC.
#pragma once

#include <algorithm>
#include <concepts>
#include <limits>
#include <optional>
#include <string>
#include <variant>

#include "src/model/graph/array.h"
#include "src/model/graph/quantization.h"
#include "src/model/graph/window.h"

namespace hone {

enum class Layout : uint8_t { kNhwc, kNchw };

namespace op {

// A formula over inputs that broadcast as in numpy.
struct Map {
  Formula formula;
  bool operator==(const Map&) const = default;
};

// table[x] for an 8-bit x, indexed by its bits.
struct Lookup {
  Array table;
  bool operator==(const Lookup&) const = default;
};

// On float32. NaN stays NaN.
struct Clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  bool operator==(const Clamp&) const = default;
};

// clamp(rne(x / scale) + zero_point, min, max), in float32.
struct Quantize {
  Quantization quantization;
  DType dtype = DType::kUInt8;
  int64_t min = 0;
  int64_t max = UINT8_MAX;

  OutputRange range() const { return {dtype, quantization.zero_point(), min, max}; }
  bool operator==(const Quantize&) const = default;
};

// float(x - zero_point) * scale.
struct Dequantize {
  Quantization quantization;
  bool operator==(const Dequantize&) const = default;
};

// The same for constant weights that have a scale and a zero point for each `block` cells along `axis`. Inputs: the
// bytes, the float32 scales, and zero points of the bytes' type. The last block may be short.
struct DequantizeBlocks {
  int64_t axis = 0;
  int64_t block = 1;
  int64_t bits = 8;              // 4 or 8: the width of the values in the file.
  bool may_round_input = false;  // The file lets a product with these weights round its other side to 8 bits.
  bool operator==(const DequantizeBlocks&) const = default;
};

// Fused, on two 8-bit inputs that broadcast.
struct QuantizedAdd {
  FixedPointAdd add;
  bool operator==(const QuantizedAdd&) const = default;
};

// What a layer makes of each of its results, which is the formula's first input. The others are the node's inputs after
// the bias.
struct Tail {
  enum Extent : uint8_t { kScalar, kPerChannel, kPerPixels, kWhole };
  struct Input {
    DType dtype = DType::kFloat32;
    Extent extent = kScalar;
    Size pixels = 1;  // That share a value of kPerPixels: one row of a dense layer, or a whole image.
    auto operator<=>(const Input&) const = default;
  };

  Formula formula;
  std::vector<Input> inputs;
  auto operator<=>(const Tail&) const = default;
};

// acc = bias + sum((x - input_zero_point) * (w - weight_zero_point)) in int32, which wraps.
struct IntegerConv {
  int64_t input_zero_point = 0;
  std::vector<int64_t> weight_zero_points;  // One for each output channel.
  std::vector<float> multipliers;           // Likewise. If there are none, the output is `acc`.
  OutputRange output;
  std::optional<FixedPointAdd> residual;  // Adds the fourth input, as `b`, to the requantized result.
  std::optional<Array> table;             // Fused: a Lookup, last of all, that keeps the type.

  // Before any residual or tail.
  DType own_type() const { return multipliers.empty() ? DType::kInt32 : output.dtype; }
  bool operator==(const IntegerConv&) const = default;
};

// A dense layer on float32 whose weights are (w - zero_point) * scale, with one of each for every `block` inputs.
struct BlockedWeights {
  // A block of inputs is rounded to multiples of its largest magnitude over this.
  static constexpr float kInputSteps = 127;
  static constexpr float kLeastRoundedMagnitude = 1e-30F;  // Smaller blocks count as zeros.

  static bool CanRound(int64_t block) { return block % 16 == 0 && block <= 256; }

  int64_t bits = 8;  // All of w, and the zero points, fit in so many with a sign.
  int64_t block = 1;
  Array scales;                      // [O,blocks].
  std::optional<Array> zero_points;  // Likewise, as int8.
  bool rounds_input = false;
  bool operator==(const BlockedWeights&) const = default;
};

// Inputs: x [N,H,W,C], weights [O,KH,KW,C/groups], bias [O], and perhaps a residual. If `dense`, x is [...,C] and the
// weights are [O,1,1,C]. Without `integer` or `blocked`, all inputs are int32, or all are float32 and their products
// are added up in float64.
struct Conv {
  static constexpr size_t kResidualInput = 3;

  Window window;
  int64_t groups = 1;
  bool dense = false;
  std::optional<IntegerConv> integer;
  std::optional<BlockedWeights> blocked;  // Fused. The weights are int8.
  Clamp clamp;                            // Fused, on float32.
  Layout input_layout = Layout::kNhwc;    // Fused.
  Layout output_layout = Layout::kNhwc;   // Fused.
  std::optional<Tail> tail;               // Fused, in place of a residual and a table, for an NHWC output.

  DType type_before_tail() const { return integer ? integer->own_type() : DType::kFloat32; }
  bool operator==(const Conv&) const = default;
};

// [...,M,K] x [...,K,N] on float32 or int32, summed in order of k. Leading axes broadcast.
struct MatMul {
  // A float sum is taken in runs, as in Reduce. These are longer, so that usual layers keep their sums in registers.
  static constexpr int64_t kTermsInARun = 4096;

  std::optional<std::array<int64_t, 2>> zero_points;  // Fused: both sides are bytes, and the result is int32.
  bool operator==(const MatMul&) const = default;
};

// Maps 8-bit values that were combined as they are stored to the output: (value - input_zero_point) * ratio.
struct Rescale {
  int64_t input_zero_point = 0;
  float ratio = 1;
  OutputRange output;
  bool operator==(const Rescale&) const = default;
};

// How many terms a float32 sum may have. Its rounding error grows with their number, so a longer sum is kept in
// float64.
inline constexpr int64_t kTermsInFloat32 = 64;

// Over the cells of each window that lie in the image: down each column, and then across those totals. A maximum is NaN
// if any cell is. An average multiplies the sum by ratio / (rows * columns), which count the taps in the image and in
// the `counted` padding, and are at least 1.
struct Pool {
  enum Kind : uint8_t { kMax, kAverage } kind = kMax;
  Window window;
  struct Margin {
    Size before = 0;
    Size after = 0;
    bool operator==(const Margin&) const = default;
  };
  std::array<Margin, 2> counted;
  std::optional<Rescale> rescale;  // Fused.

  bool sums_in_float64() const { return kind == kAverage && window[0].kernel * window[1].kernel > kTermsInFloat32; }
  bool operator==(const Pool&) const = default;
};

// Over axes [first_axis, end_axis), which stay with size 1. A sum of 8-bit values is int32, which holds kBytesInInt32
// of them.
//
// A float sum is taken *in runs*: kTermsInFloat32 terms at a time are added in order, these totals are added in
// float64, and that is rounded to float32. When no axis follows, there are kSumLanes such sums side by side:
//
//   lane 0    x0   x16  x32 ... in runs    + x[n - n % 16]       the last n % 16 terms come after the rounding
//   lane 1    x1   x17  x33 ... in runs    + the next one
//   ...                                                          then the upper half of the lanes is added to the
//   lane 15   x15  x31  x47 ... in runs                          lower, until one is left
struct Reduce {
  static constexpr int64_t kSumLanes = 16;
  static constexpr int64_t kBytesInInt32 = INT32_MAX / UINT8_MAX;
  // kMax and kMin pass over NaN, which takes fewer instructions. They are for steps that either meet it again, as a
  // softmax does, or must not let it spoil other values, as the range of a dynamic quantization.
  enum Kind : uint8_t { kSum, kMean, kMax, kMin, kProduct, kMaxOrNan, kMinOrNan } kind = kSum;
  int64_t first_axis = 0;
  int64_t end_axis = 0;

  bool is_wide = false;  // Fused: it sums bytes to int64.

  bool picks_a_value() const { return kind == kMax || kind == kMin || kind == kMaxOrNan || kind == kMinOrNan; }
  bool operator==(const Reduce&) const = default;
};

// Fused: Maps, and Reduces over the last axis, that run in one pass over each row. Values are numbered: first the
// node's inputs, which broadcast, then the result of each step.
struct Rows {
  struct Step {
    std::optional<Reduce::Kind> reduce;
    Formula formula;  // Unless it reduces.
    std::vector<int> inputs;
    auto operator<=>(const Step&) const = default;
  };

  std::vector<Step> steps;
  std::vector<int> outputs;
  auto operator<=>(const Rows&) const = default;
};

// Fused: one MatMul of two activations, or two with Rows between them, which is attention. For each index of `batch`:
//
//   left [rows, depth] x right [depth, columns] -> between -> [rows, depth'] x right' [depth', columns'] -> tail
//
// Inputs: left, the right side of each product, and what `between` reads besides the first product, such as a mask.
// Then come the `spans`.
struct Products {
  // Where an input's elements lie, which saves the transposes and slices before it.
  struct Operand {
    DType dtype = DType::kFloat32;
    Size offset = 0;
    SizeList strides;  // For each axis of `batch`, then for the rows and the columns of its matrix.
    auto operator<=>(const Operand&) const = default;
  };
  struct Product {
    Size depth = 1;
    Size columns = 1;
    std::array<int64_t, 2> zero_points = {};  // Of the left and the right side, if they are bytes.
    Operand right;
    auto operator<=>(const Product&) const = default;
  };

  SizeList batch;
  Size rows = 1;
  Operand left;
  std::vector<Product> products;
  Rows between;
  std::vector<Operand> extras;  // One with a last stride of 0 has one value for each row.
  // None, or two with an int32 for each row: the first key that a mask does not hide, and the end of the last, which is
  // 0 if it hides all. The other keys have no weight, so a kernel may leave them out.
  std::vector<Operand> spans;
  // The result of `between`, as float32, is a second output. It then has no spans.
  bool gives_weights = false;
  // So many neighbours along the last axis of `batch` have the same right sides, whose stride is from group to group.
  int64_t group = 1;
  Formula tail;       // Of each sum of the last product.
  Shape permutation;  // Of the result's axes, as in Transpose. The last stays last.

  bool is_attention() const { return products.size() == 2; }
  // Whether float32 multiply-adds may be fused, as in a layer. A single sum that may be longer than a run keeps its
  // order.
  bool may_fuse() const { return is_attention() || products[0].depth.most() <= MatMul::kTermsInARun; }
  // Of a matrix of this size for each index of `batch`.
  SizeList ShapeWith(const Size& height, const Size& width) const {
    SizeList shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  }
  // The batch with an axis more, along a group, and an operand's strides for that.
  SizeList BatchInGroups() const;
  SizeList StridesInGroups(const Operand& operand, bool is_right_side) const;
  auto operator<=>(const Products&) const = default;
};

// Each cell is the sum of those up to it along `axis`, in order. A float sum is kept in float64.
struct CumulativeSum {
  int64_t axis = 0;
  bool operator==(const CumulativeSum&) const = default;
};

// The int64 position of the extreme along `axis`, which stays with size 1.
struct ArgExtreme {
  int64_t axis = 0;
  bool minimum = false;
  bool last = false;  // Which of several equal values wins.
  bool operator==(const ArgExtreme&) const = default;
};

// Bilinear, in float32: first between rows, then between columns, each as low + (high - low) * weight.
struct Resize {
  // ONNX's coordinate modes of these names.
  enum Mode : uint8_t { kHalfPixel, kAsymmetric, kPytorchHalfPixel, kAlignCorners };
  struct Axis {
    Size size = 1;    // Of the output.
    float scale = 0;  // If it is 0, it is the ratio of the two sizes.
    bool operator==(const Axis&) const = default;
  };

  Mode mode = kHalfPixel;
  bool multiplies = false;  // As TFLite does: by the input's size over the output's, where ONNX divides by the scale.
  std::array<Axis, 2> axes;
  std::optional<Rescale> rescale;  // Fused.

  // Where an output cell lies in the input. The arguments are float32: its index, and the sizes of input and output.
  Expr Source(int axis, Expr index, Expr from, Expr to) const;
  // The same of those three inputs, kept between the first cell and the last.
  Formula SourceInside(int axis) const;
  bool operator==(const Resize&) const = default;
};

struct Reshape {
  SizeList shape;
  bool operator==(const Reshape&) const = default;
};

// Output axis i is input axis permutation[i].
struct Transpose {
  Shape permutation;
  bool operator==(const Transpose&) const = default;
};

// output[i] = input[starts + i * steps]. A step of 0 repeats, and a negative one reverses.
struct Slice {
  SizeList starts;
  Shape steps;
  SizeList shape;
  bool operator==(const Slice&) const = default;
};

// The second input is the scalar to pad with.
struct Pad {
  SizeList before;
  SizeList after;
  bool operator==(const Pad&) const = default;
};

struct Concat {
  int64_t axis = 0;
  bool operator==(const Concat&) const = default;
};

// A decoder's cache, with more cells along `axis`. Inputs: the past, the new cells, and perhaps an int64 start for each
// index of the first axis. Without those, the start is `filled`. One that is out of range fails the run.
//
//   past      | values                       | unused     |
//   result    | the past's | the new cells | zeros            | unused |
//             0          start             :  filled         end   capacity
//
// Where the result lies in the past's own buffer, the cells between the new ones and `filled` keep their values.
struct Append {
  static constexpr const char* kBadStart =
      "a text's length does not fit its cache. It must be at least that of the new tokens, and at most that of the "
      "past "
      "and the new tokens together. Check the attention mask";

  int64_t axis = 1;
  Size filled = 0;
  Size end = 0;
  Size capacity = 0;
  Size least_start = 0;

  Size most_start(const Size& new_cells) const { return Lesser(filled, end - new_cells); }
  bool operator==(const Append&) const = default;
};

// Inputs: data, indices. In both gathers a negative index counts from the end, and one out of range fails the run.
struct Gather {
  int64_t axis = 0;
  bool operator==(const Gather&) const = default;
};

// The last axis of the indices addresses the axes of the data that follow its first `batch_axes`.
struct GatherNd {
  int64_t batch_axes = 0;
  bool operator==(const GatherNd&) const = default;
};

// Inputs: data, indices as for GatherNd, and updates. Each update in turn becomes combine(what is there, update).
struct ScatterNd {
  Formula combine;
  bool operator==(const ScatterNd&) const = default;
};

// Along the last axis. Outputs: values in order, and their int64 positions; the earlier of equal values comes first.
struct TopK {
  Size k = 1;
  bool largest = true;
  bool operator==(const TopK&) const = default;
};

// Inputs: boxes [B,N,4], scores [B,C,N], the scalar IoU and score thresholds, and an int64 limit for each class.
// Outputs, both int64: [B*C*most_per_class, 3] of (batch, class, box), and how many rows are used. The others hold 0.
struct NonMaxSuppression {
  Size most_per_class = 0;
  bool centered_boxes = false;
  bool operator==(const NonMaxSuppression&) const = default;
};

// The selecting half of TFLite's SSD post-processing. Inputs: corner boxes [B,N,4], scores [B,N,C] without background.
// Outputs, all float32 and padded with 0: boxes [B,D,4], classes [B,D], scores [B,D], and the count [B].
struct SelectDetections {
  int64_t max_detections = 0;
  int64_t classes_per_detection = 1;
  int64_t detections_per_class = 0;
  bool per_class = false;  // Suppress within each class, not across the best classes of the boxes.
  float score_threshold = 0;
  float iou_threshold = 0;
  bool operator==(const SelectDetections&) const = default;
};

// Where values from several places meet: the results of two branches, or what enters a loop and what each turn hands
// on. A size in which they differ is one of the symbols that the node `defines`, and takes that of the values which
// arrive.
struct Junction {
  std::vector<TensorType> types;
  SizeList defines;  // Their numbers follow each other.
  bool operator==(const Junction&) const = default;
};

// Runs the first of its two bodies if the condition holds, and else the second. They have no parameters.
// Inputs: the condition, which is a bool scalar; the first body's results; the second's.
struct If {
  Junction results;
  bool operator==(const If&) const = default;
};

// Runs its body `turns` times. If it `is_conditional`, the first carried value is a bool scalar, no turn begins while
// that is false, and nothing is stacked.
//
//   inputs         sequences [turns,...] | first carried values | next carried values | results of a turn
//                                                                 \____________ the body's results ______/
//   parameters     a slice of each       | carried values
//   outputs        last carried values   | results [turns,...]
struct Loop {
  // What tuning and timing take for a loop whose data says when it ends.
  static constexpr int64_t kUsualTurns = 16;
  Size turns = 1;
  std::vector<TensorType> slices;
  Junction carried;
  bool is_conditional = false;

  // Whether no tensor's size limits how long it runs.
  bool is_open_ended() const;
  std::vector<TensorType> parameters() const;
  size_t first_carried() const { return slices.size(); }
  size_t first_next() const { return slices.size() + carried.types.size(); }
  size_t first_result() const { return slices.size() + 2 * carried.types.size(); }
  bool operator==(const Loop&) const = default;
};

// Uniform float32 values from 0 to below 1, as runtime/noise.h makes them. It has no inputs.
struct Noise {
  SizeList shape;
  int64_t stream = 0;      // Nodes with the same one draw the same values.
  bool is_seeded = false;  // The file gives a seed, so each process draws the same series of runs.
  bool operator==(const Noise&) const = default;
};

// Shows its input, which is also its output, to whoever watches the run. That reaches tensors inside bodies.
struct Observe {
  int64_t label = 0;
  bool operator==(const Observe&) const = default;
};

// The bytes at `offset` in the state that the caller keeps between runs. The input is their value before the first.
struct ReadState {
  int64_t offset = 0;
  bool operator==(const ReadState&) const = default;
};
// Its input is what the next run reads there. These come after all reads.
struct WriteState {
  int64_t offset = 0;
  bool operator==(const WriteState&) const = default;
};

// A small tensor of integers that follow from the sizes of other tensors. It has no inputs.
struct Sizes {
  DType dtype = DType::kInt64;
  Shape shape;
  SizeList values;
  bool operator==(const Sizes&) const = default;
};

// From here on, the symbol has the value of the input, an int64 scalar. The output is that too.
// REQUIRES: the value is in the symbol's range.
struct DefineSize {
  int symbol = kMaxOpenAxes;
  bool operator==(const DefineSize&) const = default;
};

// Stands for a node that hone cannot run, so that the tasks around it can still be tuned.
struct Opaque {
  std::vector<TensorType> outputs;
  bool operator==(const Opaque&) const = default;
};

}  // namespace op

using Op =
    std::variant<op::Map, op::Lookup, op::Clamp, op::Quantize, op::Dequantize, op::QuantizedAdd, op::Conv, op::MatMul,
                 op::Pool, op::Reduce, op::ArgExtreme, op::Resize, op::Reshape, op::Transpose, op::Slice, op::Pad,
                 op::Concat, op::Gather, op::GatherNd, op::TopK, op::NonMaxSuppression, op::SelectDetections,
                 op::Opaque, op::DequantizeBlocks, op::CumulativeSum, op::ScatterNd, op::If, op::Loop, op::ReadState,
                 op::WriteState, op::Rows, op::Products, op::Sizes, op::DefineSize, op::Noise, op::Observe, op::Append>;

const char* Name(const Op& op);

template <typename... Kinds>
bool IsOneOf(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

// For lists of kinds in visitors that have no catch-all, so that a new kind does not compile until each has its place.
template <typename Kind, typename... Kinds>
concept AnyOf = (std::same_as<Kind, Kinds> || ...);

// The verifier: gives the types of the outputs, and fails if the operator's settings or its inputs do not suit it. Once
// it passes, and what it adds to `needs` holds, no index goes out of range.
absl::StatusOr<std::vector<TensorType>> InferTypes(const Op& op, const std::vector<TensorType>& inputs, Needs& needs);
// For known sizes, or for an operator whose needs a graph has already.
absl::StatusOr<std::vector<TensorType>> InferTypes(const Op& op, const std::vector<TensorType>& inputs);

// The sizes of the axes that the indices of a gather or a scatter address, in turn. Empty for any other operator.
SizeList IndexedAxes(const Op& op, const SizeList& data, const SizeList& indices);
std::string DescribeBadIndex(const std::string& index, const std::string& size);

// Each size among the operator's settings.
std::vector<Size*> SizesIn(Op& op);
bool HasKnownSettings(Op op);

// The Map or the Reduce that a step stands for.
Op OpOf(const op::Rows::Step& step, const TensorType& first_input);
// The given types of the inputs, then that of each step's result.
absl::StatusOr<std::vector<TensorType>> TypesOfValues(const op::Rows& rows, std::vector<TensorType> values);

// The magnitudes of one output channel's 8-bit weights, less their zero point, summed by sign.
struct FilterSums {
  int64_t positive = 0;
  int64_t negative = 0;

  // No sum of their products with bytes is larger.
  int64_t reach() const { return UINT8_MAX * (positive + negative); }
};
FilterSums SumFilter(const Array& weights, int64_t channel, int64_t zero_point);

// Whether it runs as a task even if its weights are not constant. Its kernel then packs them on each run.
inline bool TakesArrivingWeights(const op::Conv& conv, const TensorType& weights) {
  constexpr int64_t kMostWeights = 1 << 23;  // Each thread has a copy.
  constexpr int64_t kDeepest = 8192;         // A task sums in float32, whose error grows with the terms.
  return !conv.integer && IsFloat(weights.dtype) && weights.elements().most() <= kMostWeights &&
         Product(weights.shape, 1).most() <= kDeepest;
}

// The input of a convolution as [N,H,W,C], whatever its layout or rank.
SizeList ImageShape(const op::Conv& conv, const SizeList& input);
// Whether more than its batch is open, so that a kernel must take its sizes when it runs.
bool HasOpenImages(const op::Conv& conv, const SizeList& input);

}  // namespace hone
