// TFLite's Fourier transform, its operators on complex values, and its random ones. The importer hands a complex input
// over as its two parts, and takes a complex output so.
#include "src/base/status.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/fourier.h"
#include "src/model/import/lowering/random.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

using Call = const TfliteNode&;

// Along the last axis, of whose spectrum it keeps half, and then along the one before it.
TensorIds RealFourier2d(Call n) {
  GraphBuilder& b = n.b;
  const Shape lengths = b.Fixed(n.Sizes(1));
  if (lengths.size() != 2) return {b.Fail(Invalid("it needs two lengths"))};
  if (!IsListable(b, lengths[0])) return {kNoTensor};
  TensorId y = Fourier(b, Unsqueeze(b, WithLength(b, n.in(0), -2, lengths[0]), {-1}), lengths[1], lengths[1] / 2 + 1);
  if (lengths[0] != 1) y = MoveAxis(b, Fourier(b, MoveAxis(b, y, -3, -2), lengths[0], lengths[0]), -2, -3);
  const auto part = [&](int64_t which) { return Squeeze(b, SliceAxis(b, y, -1, which, which + 1), {-1}); };
  return {part(0), part(1)};
}

TfliteConverter TakingPart(size_t which) {
  return [which](Call n) {
    const TensorIds parts = {n.in(0), n.in(1)};
    return TensorIds{parts[which]};
  };
}

// Two zeros ask for other values in each process.
std::optional<int64_t> SeedInOptions(Call n) {
  TfliteOptions& options = n.options<tfl::Random>();
  const auto first = static_cast<uint64_t>(options.Int("seed"));
  const auto second = static_cast<uint64_t>(options.Int("seed2"));
  if (first == 0 && second == 0) return std::nullopt;
  constexpr uint64_t kOddFactor = 1'000'003;
  return static_cast<int32_t>((first * kOddFactor + second) % INT32_MAX);
}

}  // namespace

void AddTfliteSignals(TfliteConverters& c) {
  c["RFFT2D"] = RealFourier2d;
  c["REAL"] = TakingPart(0);
  c["IMAG"] = TakingPart(1);
  c["COMPLEX_ABS"] = [](Call n) {  // In float64, where the squares cannot overflow.
    return TensorIds{n.b.Map(n.in(0), n.in(1), [](Expr real, Expr imaginary) {
      const Expr x = Cast(real, DType::kFloat64);
      const Expr y = Cast(imaginary, DType::kFloat64);
      return Cast(Sqrt(x * x + y * y), DType::kFloat32);
    })};
  };
  c["RANDOM_UNIFORM"] = [](Call n) { return TensorIds{UniformNoise(n.b, n.Sizes(0), SeedInOptions(n))}; };
  c["RANDOM_STANDARD_NORMAL"] = [](Call n) { return TensorIds{NormalNoise(n.b, n.Sizes(0), SeedInOptions(n))}; };
  c["MULTINOMIAL"] = [](Call n) { return TensorIds{DrawClasses(n.b, n.in(0), n.OneSize(1), SeedInOptions(n))}; };
}

}  // namespace hone
