#include <cmath>

#include "src/model/reference/operators.h"

namespace hone::reference {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float Combine(op::Reduce::Kind kind, float total, float x) {
  switch (kind) {
    case op::Reduce::kMax: return Larger(x, total);
    case op::Reduce::kMin: return Smaller(x, total);
    case op::Reduce::kMaxOrNan: return std::isnan(x) ? x : Larger(x, total);
    case op::Reduce::kMinOrNan: return std::isnan(x) ? x : Smaller(x, total);
    case op::Reduce::kProduct: return total * x;
    default: return total + x;
  }
}

int64_t Combine(op::Reduce::Kind kind, int64_t total, int64_t x) {
  switch (kind) {
    case op::Reduce::kMax:
    case op::Reduce::kMaxOrNan: return Larger(x, total);
    case op::Reduce::kMin:
    case op::Reduce::kMinOrNan: return Smaller(x, total);
    case op::Reduce::kProduct: return static_cast<int64_t>(static_cast<uint64_t>(total) * static_cast<uint64_t>(x));
    default: return static_cast<int64_t>(static_cast<uint64_t>(total) + static_cast<uint64_t>(x));
  }
}

float ReduceInOrder(op::Reduce::Kind kind, const float* values, int64_t count, int64_t stride) {
  if (kind == op::Reduce::kSum || kind == op::Reduce::kMean) {
    double total = 0;
    for (int64_t first = 0; first < count; first += op::kTermsInFloat32) {
      float run = 0;
      for (int64_t i = first; i < std::min(first + op::kTermsInFloat32, count); ++i) run += values[i * stride];
      total += run;
    }
    return static_cast<float>(total);
  }
  const bool is_maximum = kind == op::Reduce::kMax || kind == op::Reduce::kMaxOrNan;
  float total = kind == op::Reduce::kProduct ? 1 : is_maximum ? -kInfinity : kInfinity;
  for (int64_t i = 0; i < count; ++i) total = Combine(kind, total, values[i * stride]);
  return total;
}

float ReduceFloats(op::Reduce::Kind kind, const float* values, int64_t count, int64_t stride) {
  const int64_t lanes = stride == 1 ? op::Reduce::kSumLanes : 1;
  const int64_t in_each_lane = count / lanes;
  std::array<float, op::Reduce::kSumLanes> parts{};
  for (int64_t lane = 0; lane < lanes; ++lane) {
    parts[lane] = ReduceInOrder(kind, values + (lane < count ? lane : 0), in_each_lane, lanes * stride);
    if (lane < count % lanes) parts[lane] = Combine(kind, parts[lane], values[in_each_lane * lanes + lane]);
  }
  for (int64_t half = lanes / 2; half > 0; half /= 2) {
    for (int64_t i = 0; i < half; ++i) parts[i] = Combine(kind, parts[i], parts[i + half]);
  }
  return kind == op::Reduce::kMean ? parts[0] / static_cast<float>(count) : parts[0];
}

// For each column that a window covers, the offsets of the first channel of its cells.
std::vector<Shape> CellsUnder(const Window& window, const Shape& image, int64_t n, int64_t y, int64_t x) {
  std::vector<Shape> cells;
  const WindowAxis rows = window[0].fixed();
  const WindowAxis columns = window[1].fixed();
  for (int64_t kx = columns.TapsBelow(x, 0); kx < columns.TapsBelow(x, image[2]); ++kx) {
    Shape& column = cells.emplace_back();
    for (int64_t ky = rows.TapsBelow(y, 0); ky < rows.TapsBelow(y, image[1]); ++ky)
      column.push_back(((n * image[1] + rows.InputAt(y, ky)) * image[2] + columns.InputAt(x, kx)) * image[3]);
  }
  return cells;
}

int64_t CountedTaps(const op::Pool& pool, int axis, int64_t output, int64_t size) {
  const WindowAxis w = pool.window[axis].fixed();
  const op::Pool::Margin& margin = pool.counted[axis];
  return std::max<int64_t>(
      w.TapsBelow(output, size + margin.after.known_value()) - w.TapsBelow(output, -margin.before.known_value()), 1);
}

struct Tap {
  int64_t low;
  int64_t high;
  float weight;
};

std::vector<Tap> TapsAlong(const op::Resize& resize, int axis, int64_t from, int64_t to) {
  const auto number = [](int64_t value) { return Array::Scalar(DType::kFloat32, static_cast<double>(value)); };
  Arrays sources = {Array({DType::kFloat32, {to}})};
  Run(op::Map{resize.SourceInside(axis)}, {Array::FromInts(DType::kFloat32, {to}, Iota(to)), number(from), number(to)},
      sources);
  std::vector<Tap> taps;
  for (const float source : sources[0].Floats())
    taps.push_back({std::llrint(std::floor(source)), std::llrint(std::ceil(source)), source - std::floor(source)});
  return taps;
}

int64_t IntegerIdentity(op::Reduce::Kind kind, DType dtype) {
  if (kind == op::Reduce::kMax || kind == op::Reduce::kMaxOrNan) return Lowest(dtype);
  if (kind == op::Reduce::kMin || kind == op::Reduce::kMinOrNan) return Highest(dtype);
  return kind == op::Reduce::kProduct ? 1 : 0;
}

void PoolOne(const op::Pool& pool, const Array& in, const std::vector<Shape>& cells, int64_t channel, float divisor,
             Array& out, int64_t index) {
  const bool average = pool.kind == op::Pool::kAverage;
  const op::Reduce::Kind kind = average ? op::Reduce::kSum : op::Reduce::kMaxOrNan;
  const auto total_of = [&]<typename Number>(Number identity, const auto& value_at) {
    const auto combine = [&](Number total, Number term) {
      if constexpr (std::is_same_v<Number, double>)
        return total + term;
      else
        return Combine(kind, total, term);
    };
    Number total = identity;
    for (const Shape& column : cells) {
      Number of_column = identity;
      for (const int64_t cell : column) of_column = combine(of_column, value_at(cell + channel));
      total = combine(total, of_column);
    }
    return total;
  };
  if (IsFloat(in.dtype())) {
    const auto value_at = [&](int64_t i) { return in.FloatAt(i); };
    const float total = pool.sums_in_float64() ? static_cast<float>(total_of(0.0, value_at))
                                               : total_of(average ? 0.0F : -kInfinity, value_at);
    out.As<float>()[index] = average ? total * (1 / divisor) : total;
    return;
  }
  const int64_t zero_point = pool.rescale ? pool.rescale->input_zero_point : 0;
  int64_t total =
      total_of(average ? int64_t{0} : Lowest(in.dtype()), [&](int64_t i) { return in.IntAt(i) - zero_point; });
  if (pool.rescale)
    total = Requantize(static_cast<int32_t>(total), pool.rescale->ratio / divisor, pool.rescale->output);
  out.SetInt(index, total);
}

}  // namespace

void Run(const op::Pool& pool, const Arrays& in, Arrays& out) {
  const Shape& shape = out[0].shape();
  for (int64_t pixel = 0; pixel < Product(shape, 0, 3); ++pixel) {
    const int64_t y = pixel / shape[2] % shape[1];
    const int64_t x = pixel % shape[2];
    const std::vector<Shape> cells = CellsUnder(pool.window, in[0].shape(), pixel / (shape[1] * shape[2]), y, x);
    const auto divisor =
        static_cast<float>(CountedTaps(pool, 0, y, in[0].shape()[1]) * CountedTaps(pool, 1, x, in[0].shape()[2]));
    for (int64_t c = 0; c < shape[3]; ++c) PoolOne(pool, in[0], cells, c, divisor, out[0], pixel * shape[3] + c);
  }
}

void Run(const op::Reduce& reduce, const Arrays& in, Arrays& out) {
  const int64_t count = Product(in[0].shape(), reduce.first_axis, reduce.end_axis);
  const int64_t inner = Product(in[0].shape(), reduce.end_axis);
  for (int64_t index = 0; index < out[0].size(); ++index) {
    const int64_t first = index / inner * count * inner + index % inner;
    if (IsFloat(in[0].dtype())) {
      out[0].As<float>()[index] =
          ReduceFloats(reduce.kind, in[0].As<float>().data() + (count == 0 ? 0 : first), count, inner);
      continue;
    }
    int64_t total = IntegerIdentity(reduce.kind, in[0].dtype());
    for (int64_t i = 0; i < count; ++i) total = Combine(reduce.kind, total, in[0].IntAt(first + i * inner));
    out[0].SetInt(index, total);
  }
}

void Run(const op::CumulativeSum& sum, const Arrays& in, Arrays& out) {
  const int64_t count = in[0].shape()[sum.axis];
  const int64_t inner = Product(in[0].shape(), sum.axis + 1);
  std::vector<double> totals(inner);
  for (int64_t i = 0; i < in[0].size(); ++i) {
    const bool first = i / inner % count == 0;
    if (IsFloat(in[0].dtype())) {
      double& total = totals[i % inner];
      total = (first ? 0 : total) + in[0].FloatAt(i);
      out[0].As<float>()[i] = static_cast<float>(total);
    } else {
      out[0].SetInt(i, Combine(op::Reduce::kSum, first ? 0 : out[0].IntAt(i - inner), in[0].IntAt(i)));
    }
  }
}

void Run(const op::ArgExtreme& arg, const Arrays& in, Arrays& out) {
  const Array& x = in[0];
  const int64_t count = x.shape()[arg.axis];
  const int64_t inner = Product(x.shape(), arg.axis + 1);
  const auto beats = [&](int64_t a, int64_t b) {
    if (arg.minimum) std::swap(a, b);
    return IsFloat(x.dtype()) ? x.FloatAt(b) < x.FloatAt(a) : x.IntAt(b) < x.IntAt(a);
  };
  for (int64_t index = 0; index < out[0].size(); ++index) {
    const int64_t first = index / inner * count * inner + index % inner;
    int64_t best = arg.last ? count - 1 : 0;
    for (int64_t step = 1; step < count; ++step) {
      const int64_t i = arg.last ? count - 1 - step : step;
      if (beats(first + i * inner, first + best * inner)) best = i;
    }
    out[0].SetInt(index, best);
  }
}

void Run(const op::Resize& resize, const Arrays& in, Arrays& out) {
  const Shape& image = in[0].shape();
  const auto zero_point = static_cast<float>(resize.rescale ? resize.rescale->input_zero_point : 0);
  const auto blend = [](float low, float high, float weight) { return low + (high - low) * weight; };
  const std::vector<Tap> rows = TapsAlong(resize, 0, image[1], out[0].shape()[1]);
  const std::vector<Tap> columns = TapsAlong(resize, 1, image[2], out[0].shape()[2]);
  int64_t index = 0;
  for (int64_t n = 0; n < image[0]; ++n) {
    for (const Tap& y : rows) {
      for (const Tap& x : columns) {
        for (int64_t c = 0; c < image[3]; ++c, ++index) {
          const auto at = [&](int64_t row, int64_t column) {
            return in[0].FloatAt(((n * image[1] + row) * image[2] + column) * image[3] + c) - zero_point;
          };
          const auto column = [&](int64_t which) { return blend(at(y.low, which), at(y.high, which), y.weight); };
          const float value = blend(column(x.low), column(x.high), x.weight);
          if (resize.rescale) {
            out[0].SetInt(index, RoundInto(value * resize.rescale->ratio, resize.rescale->output));
          } else {
            out[0].As<float>()[index] = value;
          }
        }
      }
    }
  }
}

}  // namespace hone::reference
