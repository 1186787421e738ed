// ONNX's Fourier transforms and window functions.
#include <array>
#include <numbers>

#include "src/model/graph/functions.h"
#include "src/model/import/lowering/fourier.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// The real signal of which x holds the first half of the spectrum. The other half is its mirror image, conjugated.
TensorId InverseOfHalf(GraphBuilder& b, TensorId x, int64_t length) {
  x = WithLength(b, WithLength(b, x, -1, 2), -2, length / 2 + 1);
  const TensorId mirrored = Reverse(b, SliceAxis(b, x, -2, 1, (length + 1) / 2), -2);
  const TensorId conjugated = b.Binary(Opcode::kMul, mirrored, b.Constant(Array::FromFloats({2}, {1, -1})));
  return SliceAxis(b, Fourier(b, Concat(b, {x, conjugated}, -2), length, length, /*is_inverse=*/true), -1, 0, 1);
}

TensorId Dft(Call n) {
  GraphBuilder& b = n.b;
  const int64_t rank = b.rank(n.in(0));
  const std::optional<int64_t> axis = ResolveAxis(b, n.has(2) ? n.Int(2) : n.Int("axis", n.opset >= 20 ? -2 : 1), rank);
  if (!axis) return kNoTensor;
  if (*axis == rank - 1) return b.Fail(Invalid("its last axis holds the real and imaginary parts, and is no signal"));
  const bool is_inverse = n.Flag("inverse");
  const bool is_half = n.Flag("onesided");
  const Size cells = b.shape(n.in(0))[*axis];
  const int64_t length = b.Fixed(n.has(1) ? n.OneSize(1) : is_inverse && is_half ? 2 * (cells - 1) : cells);
  if (!IsListable(b, length)) return kNoTensor;
  const TensorId x = MoveAxis(b, n.in(0), *axis, -2);
  const TensorId y = is_inverse && is_half ? InverseOfHalf(b, x, length)
                                           : Fourier(b, x, length, is_half ? length / 2 + 1 : length, is_inverse);
  return MoveAxis(b, y, -2, *axis);
}

// Inputs: the signal [batch, samples, parts], the step between frames, a window, and the length of a frame.
TensorId Stft(Call n) {
  GraphBuilder& b = n.b;
  const TensorId signal = b.rank(n.in(0)) == 2 ? Unsqueeze(b, n.in(0), {2}) : n.in(0);
  if (!HasRank(b, signal, 3) || (n.has(2) && !HasRank(b, n.in(2), 1))) return kNoTensor;
  const Size samples = b.shape(signal)[1];
  const Size step = n.OneSize(1);
  const int64_t length = b.Fixed(n.has(3) ? n.OneSize(3) : n.has(2) ? b.shape(n.in(2))[0] : samples);
  if (!b.Require(Within(step, 1, kMaxTensorBytes) && Within(length, 1, samples), "frames of ", length, " at a step of ",
                 step, " do not fit in ", samples, " samples"))
    return kNoTensor;
  const TensorId starts =
      b.Binary(Opcode::kMul, Positions(b, FloorDivide(samples - length, step) + 1, 1), b.SizeAs(DType::kInt64, step));
  TensorId frames = Gather(b, signal, b.Binary(Opcode::kAdd, starts, Positions(b, length)), 1);
  if (n.has(2)) frames = b.Binary(Opcode::kMul, frames, b.Reshape(n.in(2), {length, 1}));
  return Fourier(b, frames, length, n.Flag("onesided", true) ? length / 2 + 1 : length);
}

// a0 - a1 cos(angle) + a2 cos(2 angle), where the angle goes once round.
TensorId CosineWindow(Call n, const std::array<double, 3>& a) {
  GraphBuilder& b = n.b;
  const absl::StatusOr<ElementType> type = OnnxElementType(n.Int("output_datatype", 1));
  if (!type.ok()) return b.Fail(type.status());
  n.SetResultType(*type);
  const Size size = n.OneSize(0);
  if (!b.Require(Within(size, 0, kMaxTensorBytes), "a size of ", size, " is out of range")) return kNoTensor;
  const TensorId period = b.SizeAs(DType::kFloat32, n.Flag("periodic", true) ? size : size - 1);
  const TensorId window = b.Map(b.Convert(Positions(b, size), DType::kFloat32), period, [&](Expr cell, Expr cells) {
    const Expr angle = cell / cells * (2 * std::numbers::pi);
    const Expr two_terms = a[0] - Cos(angle) * a[1];
    return a[2] == 0 ? two_terms : two_terms + Cos(angle * 2) * a[2];
  });
  return CastTo(b, window, *type);
}

TensorId HammingWindow(Call n) {
  if (n.opset < 29) return CosineWindow(n, {25.0 / 46, 21.0 / 46, 0});
  return CosineWindow(n, {n.Float("alpha", 0.54F), n.Float("beta", 0.46F), 0});
}

}  // namespace

void AddOnnxSignals(OnnxConverters& c) {
  c.Add("DFT", Dft);
  c.Add("STFT", Stft);
  c.Add("HannWindow", [](Call n) { return CosineWindow(n, {0.5, 0.5, 0}); });
  c.Add("HammingWindow", HammingWindow);
  c.Add("BlackmanWindow", [](Call n) { return CosineWindow(n, {0.42, 0.5, 0.08}); });
}

}  // namespace hone
