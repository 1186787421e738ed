#include "src/model/graph/ops.h"

#include <algorithm>

namespace hone {

Op OpOf(const op::Rows::Step& step, const TensorType& first_input) {
  if (step.reduce) return op::Reduce{*step.reduce, first_input.rank() - 1, first_input.rank()};
  return op::Map{step.formula};
}

FilterSums SumFilter(const Array& weights, int64_t channel, int64_t zero_point) {
  const int64_t depth = Product(weights.shape(), 1);
  const uint8_t flip = IsSigned(weights.dtype()) ? 128 : 0;  // Reads either type as uint8.
  FilterSums sums;
  for (const uint8_t bits : weights.As<uint8_t>().subspan(channel * depth, depth)) {
    const int64_t weight = (bits ^ flip) - flip - zero_point;
    sums.positive += std::max<int64_t>(weight, 0);
    sums.negative += std::max<int64_t>(-weight, 0);
  }
  return sums;
}

Expr op::Resize::Source(int axis, Expr index, Expr from, Expr to) const {
  const Expr zero = index.Constant(0);
  if (mode == kAlignCorners)
    return Select(1 < to, multiplies ? index * ((from - 1) / (to - 1)) : index * (from - 1) / (to - 1), zero);
  const auto scaled = [&](Expr x) {
    if (multiplies) return x * (from / to);
    return axes[axis].scale == 0 ? x / (to / from) : x / axes[axis].scale;
  };
  if (mode == kAsymmetric) return scaled(index);
  const Expr centered = scaled(index + 0.5) - 0.5;
  return mode == kHalfPixel ? centered : Select(1 < to, centered, zero);
}

Formula op::Resize::SourceInside(int axis) const {
  return MakeFormula(std::vector(3, DType::kFloat32), [&](const std::vector<Expr>& in) {
    return Min(Max(Source(axis, in[0], in[1], in[2]), 0), in[1] - 1);
  });
}

SizeList op::Products::BatchInGroups() const {
  SizeList shape = batch;
  if (group > 1) shape.back() = FloorDivide(shape.back(), group);
  shape.push_back(group);
  return shape;
}

SizeList op::Products::StridesInGroups(const Operand& operand, bool is_right_side) const {
  SizeList strides = operand.strides;
  const Size along_group = is_right_side || group == 1 ? 0 : strides[batch.size() - 1];
  if (along_group != 0) strides[batch.size() - 1] *= group;
  strides.insert(strides.begin() + std::ssize(batch), along_group);
  return strides;
}

bool op::Loop::is_open_ended() const {
  constexpr int64_t kManyTurns = 1 << 16;
  return is_conditional || (slices.empty() && (turns.depends_on_data() || turns.least() > kManyTurns));
}

std::vector<TensorType> op::Loop::parameters() const {
  std::vector<TensorType> types = slices;
  types.insert(types.end(), carried.types.begin(), carried.types.end());
  return types;
}

SizeList IndexedAxes(const Op& op, const SizeList& data, const SizeList& indices) {
  if (const auto* gather = std::get_if<op::Gather>(&op)) return {data[gather->axis]};
  if (!IsOneOf<op::GatherNd, op::ScatterNd>(op)) return {};
  const auto* gather = std::get_if<op::GatherNd>(&op);
  const int64_t first = gather == nullptr ? 0 : gather->batch_axes;
  return data.Part(first, first + indices.back().known_value());
}

std::string DescribeBadIndex(const std::string& index, const std::string& size) {
  return absl::StrCat("index ", index, " is out of range for an axis of size ", size,
                      ". Check the inputs; token ids must come from the model's own vocabulary");
}

bool HasOpenImages(const op::Conv& conv, const SizeList& input) {
  const SizeList image = ImageShape(conv, input);
  // An image without cells has no task of its own size.
  return !image.Part(1, 3).known() || image[1] == 0 || image[2] == 0 ||
         !std::ranges::all_of(conv.window, &SizedWindowAxis::has_known_padding);
}

SizeList ImageShape(const op::Conv& conv, const SizeList& input) {
  if (conv.dense) return {1, 1, Product(input, 0, std::ssize(input) - 1), input.back()};
  return conv.input_layout == Layout::kNchw ? Permuted(input, {0, 2, 3, 1}) : input;
}

}  // namespace hone
