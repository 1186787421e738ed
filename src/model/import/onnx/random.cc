// ONNX's random operators.
#include <bit>

#include "src/model/import/lowering/random.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

std::optional<int64_t> SeedOf(Call n) {
  return n.Has("seed") ? std::optional<int64_t>(std::bit_cast<int32_t>(n.Float("seed", 0))) : std::nullopt;
}

// In the type that the attribute names, or else in this one.
TensorId InResultType(Call n, TensorId x, ElementType usual) {
  const absl::StatusOr<ElementType> type = n.Has("dtype") ? OnnxElementType(n.Int("dtype", 0)) : usual;
  if (!type.ok()) return n.b.Fail(type.status());
  n.SetResultType(*type);
  return CastTo(n.b, x, *type);
}

// The forms that end in "Like" take their shape and their type from an input.
TensorId Draw(Call n, bool is_normal, bool is_like) {
  const SizeList shape = is_like ? n.b.shape(n.in(0)) : SizeList(n.Ints("shape", {}));
  const float start = n.Float(is_normal ? "mean" : "low", 0);
  const float spread = is_normal ? n.Float("scale", 1) : n.Float("high", 1) - start;
  const TensorId noise = (is_normal ? NormalNoise : UniformNoise)(n.b, shape, SeedOf(n));
  const TensorId values =
      start == 0 && spread == 1 ? noise : n.b.Map(noise, [&](Expr x) { return x * spread + start; });
  return InResultType(n, values, is_like ? n.TypeOfInput(0) : ElementType());
}

}  // namespace

void AddOnnxRandom(OnnxConverters& c) {
  for (const bool is_normal : {false, true}) {
    const std::string name = is_normal ? "RandomNormal" : "RandomUniform";
    c.Add(name, [=](Call n) { return Draw(n, is_normal, /*is_like=*/false); });
    c.Add(name + "Like", [=](Call n) { return Draw(n, is_normal, /*is_like=*/true); });
  }
  c.Add("Bernoulli", [](Call n) {
    const TensorId noise = UniformNoise(n.b, n.b.shape(n.in(0)), SeedOf(n));
    const TensorId hits = n.b.Map(noise, n.b.Convert(n.in(0), DType::kFloat32), [](Expr u, Expr p) { return u < p; });
    return InResultType(n, hits, n.TypeOfInput(0));
  });
  c.Add("Multinomial", [](Call n) {
    return InResultType(n, DrawClasses(n.b, n.in(0), n.Int("sample_size", 1), SeedOf(n)), {DType::kInt32});
  });
}

}  // namespace hone
