#include "src/model/import/lowering/fourier.h"

#include <cmath>
#include <complex>
#include <numbers>

#include "src/base/status.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {
namespace {

// Up to this length, one dense layer costs less than two smaller ones and the transposes around them.
constexpr int64_t kLongestInOneStep = 512;
constexpr int64_t kLargestPrimeFactor = 4096;
constexpr int64_t kLongestTransform = 1 << 22;

// A turn of -step / length, or the other way for an inverse. It is exact on the axes, so that a bin which must be real
// has no imaginary part whose sign would be chance.
std::complex<double> RootOfUnity(int64_t step, int64_t length, bool is_inverse) {
  const double angle =
      (is_inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(step % length) / static_cast<double>(length);
  const std::complex<double> root = std::polar(1.0, angle);
  return 4 * step % length == 0 ? std::complex(std::round(root.real()), std::round(root.imag())) : root;
}

// These two take [rows, length, parts], and give [rows, bins, 2].
TensorId InOneStep(GraphBuilder& b, TensorId x, int64_t bins, bool is_inverse) {
  const Size rows = b.shape(x)[0];
  const int64_t length = b.Fixed(b.shape(x)[1]);
  const int64_t parts = b.Fixed(b.shape(x)[2]);
  std::vector<std::complex<float>> roots(length);
  for (int64_t step = 0; step < length; ++step)
    roots[step] = RootOfUnity(step, length, is_inverse) / static_cast<double>(is_inverse ? length : 1);
  Array weights({DType::kFloat32, {2 * bins, length * parts}});
  const std::span<float> all = weights.As<float>();
  for (int64_t bin = 0; bin < bins; ++bin) {
    const std::span<float> for_real = all.subspan(2 * bin * length * parts);
    const std::span<float> for_imaginary = for_real.subspan(length * parts);
    for (int64_t cell = 0; cell < length; ++cell) {
      const std::complex<float> root = roots[bin * cell % length];
      for_real[cell * parts] = root.real();
      for_imaginary[cell * parts] = root.imag();
      if (parts == 1) continue;
      for_real[cell * parts + 1] = -root.imag();
      for_imaginary[cell * parts + 1] = root.real();
    }
  }
  return b.Reshape(Dense(b, b.Reshape(x, {rows, length * parts}), b.Constant(weights), std::nullopt), {rows, bins, 2});
}

// Cooley and Tukey's split of a length n1 * n2. Cell j1 * n2 + j2 goes to bin k2 * n1 + k1:
//
//   [j1, j2]  transpose, transform j1  [j2, k1]  turn by j2 * k1,  transpose, transform j2  [k1, k2]  transpose
TensorId InSteps(GraphBuilder& b, TensorId x, int64_t bins, bool is_inverse) {
  if (!b.ok()) return kNoTensor;
  const Size rows = b.shape(x)[0];
  const int64_t length = b.Fixed(b.shape(x)[1]);
  auto n1 = static_cast<int64_t>(std::sqrt(length));
  while (length % n1 != 0) --n1;
  if (n1 == 1 && length > kLargestPrimeFactor)
    return b.Fail(Unsupported("its length has the prime factor ", length, "; the limit is ", kLargestPrimeFactor));
  if (length <= kLongestInOneStep || n1 == 1) return InOneStep(b, x, bins, is_inverse);

  const int64_t n2 = length / n1;
  const auto transform_columns = [&](TensorId cells, int64_t height, int64_t width) {
    const Size parts = b.ok() ? b.shape(cells).back() : 1;
    const TensorId columns = b.Transpose(b.Reshape(cells, {rows, height, width, parts}), {0, 2, 1, 3});
    return b.Reshape(InSteps(b, b.Reshape(columns, {rows * width, height, parts}), height, is_inverse),
                     {rows, width, height, 2});
  };
  std::vector<float> cosines;
  std::vector<float> sines;
  for (int64_t cell = 0; cell < length; ++cell) {
    const auto root = std::complex<float>(RootOfUnity(cell / n1 * (cell % n1), length, is_inverse));
    cosines.insert(cosines.end(), {root.real(), root.real()});
    sines.insert(sines.end(), {-root.imag(), root.imag()});
  }
  const TensorId first = transform_columns(x, n1, n2);
  const TensorId turned = b.MapAll({first, b.Constant(Array::FromFloats({n2, n1, 2}, cosines)), Reverse(b, first, -1),
                                    b.Constant(Array::FromFloats({n2, n1, 2}, sines))},
                                   [](const std::vector<Expr>& in) { return in[0] * in[1] + in[2] * in[3]; });
  const TensorId spectrum = b.Transpose(transform_columns(turned, n2, n1), {0, 2, 1, 3});
  return SliceAxis(b, b.Reshape(spectrum, {rows, length, 2}), 1, 0, bins);
}

}  // namespace

TensorId WithLength(GraphBuilder& b, TensorId x, int64_t axis, const Size& length) {
  const std::optional<int64_t> along = ResolveAxis(b, axis, b.rank(x));
  if (!along) return kNoTensor;
  SizeList shape = b.shape(x);
  SizeList after(shape.size());
  after[*along] = length - std::exchange(shape[*along], length);
  return b.Reshape(Pad(b, x, SizeList(shape.size()), after), shape);
}

TensorId Fourier(GraphBuilder& b, TensorId x, int64_t length, int64_t bins, bool is_inverse) {
  if (length < 1 || length > kLongestTransform)
    return b.Fail(Invalid("a transform of length ", length, " is out of range; the limit is ", kLongestTransform));
  if (!IsFloat(b.dtype(x))) return b.Fail(Unsupported("it is not defined on ", Name(b.dtype(x))));
  x = WithLength(b, x, -2, length);
  if (!b.ok()) return kNoTensor;
  SizeList shape = b.shape(x);
  const int64_t parts = b.Fixed(shape.back());
  if (parts != 1 && parts != 2) return b.Fail(Invalid("the last axis of shape ", ToString(shape), " must be 1 or 2"));
  shape.resize(shape.size() - 2);
  const TensorId spectrum = InSteps(b, b.Reshape(x, {Product(shape), length, parts}), bins, is_inverse);
  shape.insert(shape.end(), {bins, 2});
  return b.Reshape(spectrum, shape);
}

}  // namespace hone
