#include "src/kernels/families/winograd/kernel/transforms.h"

#include "src/kernels/families/winograd/exactness.h"

namespace hone::winograd {
namespace {

// All three wrap, so only a transform's results need to fit their type.
struct OnVectors {
  VectorBuilder& v;

  Vec Add(Vec a, Vec b) const { return v.Add(a, b); }
  Vec Sub(Vec a, Vec b) const { return v.Sub(a, b); }
  Vec Scale(Vec a, int64_t factor) const { return v.Mul(a, Number(a, factor)); }
  Vec Number(Vec like, int64_t value) const { return v.Splat(like.dtype, static_cast<double>(value), like.lanes); }
};

}  // namespace

void TransformInputs(VectorBuilder& v, const Task& task, const WinogradPlan& plan, const VectorMatrix& pixels,
                     const VectorMatrix& points) {
  const OnVectors arithmetic = {v};
  const LinearMap& down = plan.down->inputs;
  const LinearMap& across = plan.across->inputs;
  const auto get = [&](int64_t row, int64_t column) {
    return v.Convert(v.Load(pixels.At(row, column), ToDType(task.input_type()), plan.transform_lanes()), DType::kInt16);
  };
  // Centring the inputs is left until here, because a constant reaches few points: of F(4x4, 3x3), only one.
  const auto put = [&](int64_t row, int64_t column, Vec value) {
    const int64_t shift = InputShift(task) * down.RowSum(row) * across.RowSum(column);
    v.Store(points.At(row, column), shift == 0 ? value : v.Add(value, arithmetic.Number(value, shift)));
  };
  ApplyBothWays(arithmetic, down, across, get, put);
}

void TransformWeights(VectorBuilder& v, const WinogradPlan& plan, const VectorMatrix& taps,
                      std::optional<Pointer> minus_zero_points, const VectorMatrix& points) {
  const Dot& dot = plan.dot;
  std::optional<Vec> correction;
  if (minus_zero_points) {
    IntList low_halves;  // Of each channel's int32, once for each of its weights in a step.
    for (int64_t i = 0; i < dot.elements(); ++i) low_halves.push_back(i / dot.depth * 2);
    correction = v.Shuffle(v.Load(*minus_zero_points, DType::kInt16, 2 * dot.lanes), low_halves);
  }
  const auto get = [&](int64_t row, int64_t column) {
    const Vec weights = v.Convert(v.Load(taps.At(row, column), DType::kInt8, dot.elements()), DType::kInt16);
    return correction ? v.Add(weights, *correction) : weights;
  };
  const auto put = [&](int64_t row, int64_t column, Vec value) { v.Store(points.At(row, column), value); };
  ApplyBothWays(OnVectors{v}, plan.down->weights, plan.across->weights, get, put);
}

void TransformOutputs(VectorBuilder& v, const WinogradPlan& plan, const VectorMatrix& points,
                      const std::optional<VectorMatrix>& earlier, const VectorMatrix& pixels) {
  const OnVectors arithmetic = {v};
  const auto load = [&](const VectorMatrix& matrix, int64_t row, int64_t column) {
    return v.Load(matrix.At(row, column), DType::kInt32, plan.dot.lanes);
  };
  const auto get = [&](int64_t row, int64_t column) { return load(points, row, column); };
  const auto put = [&](int64_t row, int64_t column, Vec sum) {
    const Division division = DivisionBy(plan.down->divisors[row] * plan.across->divisors[column]);
    if (division.inverse != 1) sum = arithmetic.Scale(sum, division.inverse);
    if (division.shift != 0) sum = v.Apply(Opcode::kShiftRight, sum, arithmetic.Number(sum, division.shift));
    if (earlier) sum = v.Add(sum, load(*earlier, row, column));
    v.Store(pixels.At(row, column), sum);
  };
  ApplyBothWays(arithmetic, plan.down->outputs, plan.across->outputs, get, put);
}

}  // namespace hone::winograd
