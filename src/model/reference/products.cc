#include <cmath>

#include "src/model/reference/operators.h"

namespace hone::reference {
namespace {

// Calls finish(output index, channel, sum) for every output. Taps outside the image add nothing, which is what padding
// with the zero point means. `Sum` is double, or uint32_t because int32 accumulators wrap.
template <typename Sum, typename Element, typename Finish>
void Convolve(const op::Conv& conv, const Shape& image, const Shape& filter, std::span<const Element> x,
              std::span<const Element> w, std::span<const Sum> bias, Finish finish) {
  const WindowAxis rows = conv.window[0].fixed();
  const WindowAxis columns = conv.window[1].fixed();
  const int64_t depth = filter[3];
  const int64_t outputs_per_group = filter[0] / conv.groups;
  const int64_t height = rows.Outputs(image[1]);
  const int64_t width = columns.Outputs(image[2]);
  std::vector<Sum> sums;
  for (int64_t pixel = 0; pixel < image[0] * height * width; ++pixel) {
    sums.assign(bias.begin(), bias.end());
    for (int64_t tap = 0; tap < rows.kernel * columns.kernel; ++tap) {
      const int64_t row = rows.InputAt(pixel / width % height, tap / columns.kernel);
      const int64_t column = columns.InputAt(pixel % width, tap % columns.kernel);
      if (row < 0 || row >= image[1] || column < 0 || column >= image[2]) continue;
      const Element* inputs = &x[((pixel / (height * width) * image[1] + row) * image[2] + column) * image[3]];
      for (int64_t group = 0; group < conv.groups; ++group, inputs += depth) {
        for (int64_t o = group * outputs_per_group; o < (group + 1) * outputs_per_group; ++o) {
          const Element* weights = &w[(o * rows.kernel * columns.kernel + tap) * depth];
          Sum sum = sums[o];
          for (int64_t c = 0; c < depth; ++c) sum += static_cast<Sum>(inputs[c] * weights[c]);
          sums[o] = sum;
        }
      }
    }
    for (int64_t o = 0; o < filter[0]; ++o) finish(pixel * filter[0] + o, o, sums[o]);
  }
}

// Subtracts zero_points[i] from the i-th of as many equal runs of `array`.
std::vector<int16_t> Centered(const Array& array, const std::vector<int64_t>& zero_points) {
  std::vector<int16_t> values(array.size());
  const int64_t run = array.size() / std::ssize(zero_points);
  int64_t i = 0;
  for (const int64_t zero_point : zero_points) {
    for (const int64_t end = i + run; i < end; ++i) values[i] = static_cast<int16_t>(array.IntAt(i) - zero_point);
  }
  return values;
}

void RoundBlock(std::span<float> block) {
  float largest = 0;
  for (const float value : block) largest = std::isnan(value) ? value : Larger(std::abs(value), largest);
  constexpr float kSteps = op::BlockedWeights::kInputSteps;
  const float inverse = largest > op::BlockedWeights::kLeastRoundedMagnitude ? kSteps / largest : 0;
  for (float& value : block) value = std::nearbyint(value * inverse) * (largest / kSteps);
}

void MultiplyByBlocks(const op::Conv& conv, const op::BlockedWeights& blocked, const Arrays& in, Array& out) {
  const int64_t depth = in[0].shape().back();
  const int64_t rows = in[0].size() / depth;
  Array x = Array::FromBytes({DType::kFloat32, {rows, depth}}, in[0].bytes());
  if (blocked.rounds_input) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t first = 0; first < depth; first += blocked.block)
        RoundBlock(x.As<float>().subspan(row * depth + first, std::min(blocked.block, depth - first)));
    }
  }
  x = Transposed(x, {1, 0});  // So that the sums of all rows go together.
  const int64_t blocks = blocked.scales.shape()[1];
  std::vector<float> sums;
  for (int64_t o = 0; o < in[2].size(); ++o) {
    sums.assign(rows, in[2].FloatAt(o));
    for (int64_t block = 0; block < blocks; ++block) {
      const float scale = blocked.scales.FloatAt(o * blocks + block);
      const int64_t zero_point = blocked.zero_points ? blocked.zero_points->IntAt(o * blocks + block) : 0;
      for (int64_t k = block * blocked.block; k < std::min((block + 1) * blocked.block, depth); ++k) {
        const float weight = static_cast<float>(in[1].As<int8_t>()[o * depth + k] - zero_point) * scale;
        const float* column = &x.As<float>()[k * rows];
        for (int64_t row = 0; row < rows; ++row) sums[row] += column[row] * weight;
      }
    }
    for (int64_t row = 0; row < rows; ++row)
      out.As<float>()[row * in[2].size() + o] = Smaller(conv.clamp.max, Larger(conv.clamp.min, sums[row]));
  }
}

// `product` is 0 to begin with.
template <typename T>
void MultiplyRow(const T* row, const T* matrix, int64_t depth, int64_t columns, T* product) {
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < columns; ++j) product[j] += row[k] * matrix[k * columns + j];
  }
}

// In runs, as op::Reduce defines them, but for all columns at once, which vectorizes.
void MultiplyRow(const float* row, const float* matrix, int64_t depth, int64_t columns, float* product) {
  std::vector<double> totals(columns);
  for (int64_t first = 0; first < depth; first += op::MatMul::kTermsInARun) {
    MultiplyRow<float>(row + first, matrix + first * columns, std::min(op::MatMul::kTermsInARun, depth - first),
                       columns, product);
    for (int64_t j = 0; j < columns; ++j) totals[j] += std::exchange(product[j], 0.0F);
  }
  std::ranges::transform(totals, product, [](double total) { return static_cast<float>(total); });
}

template <typename T>
void Multiply(const Array& a, const Array& b, Array& out) {
  const auto leading = [](const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); };
  const int64_t m = out.shape()[out.shape().size() - 2];
  const int64_t n = out.shape().back();
  const int64_t depth = a.shape().back();
  Walk a_batches = Walk::Broadcasting(leading(a.shape()), leading(out.shape()));
  Walk b_batches = Walk::Broadcasting(leading(b.shape()), leading(out.shape()));
  for (int64_t batch = 0; batch < out.size() / (m * n); ++batch) {
    const T* left = &a.As<T>()[a_batches.Next() * m * depth];
    const T* right = &b.As<T>()[b_batches.Next() * depth * n];
    T* product = &out.As<T>()[batch * m * n];
    for (int64_t i = 0; i < m; ++i) MultiplyRow(left + i * depth, right, depth, n, product + i * n);
  }
}

}  // namespace

void Run(const op::Conv& conv, const Arrays& in, Arrays& out) {
  if (conv.blocked) return MultiplyByBlocks(conv, *conv.blocked, in, out[0]);
  if (conv.tail) {
    op::Conv bare = conv;
    bare.tail.reset();
    Arrays values = {Array({conv.type_before_tail(), out[0].shape()})};
    Run(bare, in, values);
    values.insert(values.end(), in.begin() + 3, in.end());
    return Run(op::Map{conv.tail->formula}, values, out);
  }
  const Shape to_nhwc = {0, 2, 3, 1};
  const bool nchw_output = conv.output_layout == Layout::kNchw;
  const Array x = conv.input_layout == Layout::kNchw ? Transposed(in[0], to_nhwc) : in[0];
  const Shape image = ImageShape(conv, in[0].shape()).known_values();
  const Shape& filter = in[1].shape();
  Array y = nchw_output ? Array({out[0].dtype(), Permuted(out[0].shape(), to_nhwc)}) : out[0];

  if (conv.integer) {
    const op::IntegerConv& integer = *conv.integer;
    Convolve<uint32_t, int16_t>(
        conv, image, filter, Centered(x, {integer.input_zero_point}), Centered(in[1], integer.weight_zero_points),
        in[2].As<uint32_t>(), [&](int64_t index, int64_t channel, uint32_t sum) {
          const auto acc = static_cast<int32_t>(sum);
          if (integer.multipliers.empty()) return y.SetInt(index, acc);
          int64_t value = Requantize(acc, integer.multipliers[channel], integer.output);
          if (integer.residual) value = integer.residual->Apply(value, in[3].IntAt(index));
          y.SetInt(index, integer.table ? integer.table->IntAt(static_cast<uint8_t>(value)) : value);
        });
  } else if (IsFloat(x.dtype())) {
    const std::vector<double> bias(in[2].As<float>().begin(), in[2].As<float>().end());
    Convolve<double, float>(
        conv, image, filter, x.As<float>(), in[1].As<float>(), bias, [&](int64_t index, int64_t, double sum) {
          y.As<float>()[index] = Smaller(conv.clamp.max, Larger(conv.clamp.min, static_cast<float>(sum)));
        });
  } else {
    Convolve<uint32_t, uint32_t>(conv, image, filter, x.As<uint32_t>(), in[1].As<uint32_t>(), in[2].As<uint32_t>(),
                                 [&](int64_t index, int64_t, uint32_t sum) { y.As<uint32_t>()[index] = sum; });
  }
  out[0] = nchw_output ? Transposed(y, InversePermutation(to_nhwc)) : y;
}

void Run(const op::MatMul& matmul, const Arrays& in, Arrays& out) {
  if (matmul.zero_points) {
    const auto centered = [&](int side) {
      Array wide({DType::kInt32, in[side].shape()});
      std::ranges::copy(Centered(in[side], {(*matmul.zero_points)[side]}), wide.As<int32_t>().begin());
      return wide;
    };
    Multiply<uint32_t>(centered(0), centered(1), out[0]);
  } else if (IsFloat(out[0].dtype())) {
    Multiply<float>(in[0], in[1], out[0]);
  } else {
    Multiply<uint32_t>(in[0], in[1], out[0]);
  }
}

}  // namespace hone::reference
