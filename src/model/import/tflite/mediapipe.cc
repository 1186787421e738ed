// MediaPipe's three custom operators. Their options are the runtime's own C structs, as lists of int32.
#include "src/base/status.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

using Call = const TfliteNode&;

// A transposed convolution has only the first three.
enum CustomField : uint8_t { kPadding, kStrideAcross, kStrideDown, kKernelWidth, kKernelHeight, kActivation };
constexpr int64_t kSamePadding = 1;
constexpr int64_t kValidPadding = 2;

Shape CustomFields(Call n, int64_t count) {
  const flatbuffers::Vector<uint8_t>* bytes = n.details.file.custom_options();
  Array fields({DType::kInt32, {count}});
  if (LengthOf(bytes) >= std::ssize(fields.bytes())) std::copy_n(bytes->data(), fields.bytes().size(), fields.data());
  if (fields.IntAt(kPadding) != kSamePadding && fields.IntAt(kPadding) != kValidPadding)
    n.b.Fail(Invalid("its options are damaged"));
  return fields.Ints();
}

Window WindowOfPool(const Shape& fields) {
  return {{{fields[kKernelHeight], fields[kStrideDown]}, {fields[kKernelWidth], fields[kStrideAcross]}}};
}

// The second output has the number of each maximum's tap in its window, as a float that is a tenth more.
TensorIds PoolWithTaps(Call n) {
  GraphBuilder& b = n.b;
  const Shape fields = CustomFields(n, kActivation + 1);
  Window window = WindowOfPool(fields);
  if (fields[kActivation] != 0) b.Fail(Unsupported("a fused activation is not supported"));
  if (!HasRank(b, n.in(0), 4) || !IsSane(b, window)) return {};
  for (int axis = 0; axis < 2 && fields[kPadding] == kSamePadding; ++axis)
    window[axis] = window[axis].PaddedSame(b.shape(n.in(0))[axis + 1]);
  const TensorId maxima = Pool(b, op::Pool::kMax, window, n.in(0));
  return {maxima,
          b.Map(TapsOfMaxima(b, window, n.in(0), maxima), [](Expr tap) { return Cast(tap, DType::kFloat32) + 0.1; })};
}

// Each value goes to its tap of a window, and the other taps are 0.
TensorIds UnpoolByTaps(Call n) {
  GraphBuilder& b = n.b;
  const Window window = WindowOfPool(CustomFields(n, kKernelHeight + 1));
  const auto& [rows, columns] = window;
  if (!HasRank(b, n.in(0), 4) || !IsSane(b, window)) return {};
  if (rows.kernel != rows.stride || columns.kernel != columns.stride)
    return {b.Fail(Unsupported("its strides must be the size of its window"))};
  const SizeList in = b.shape(n.in(0));
  const SizeList apart = {in[0], in[1], 1, in[2], 1, in[3]};
  const TensorId taps = b.Reshape(Positions(b, rows.kernel * columns.kernel), {rows.kernel, 1, columns.kernel, 1});
  const TensorId spread =
      b.MapAll({b.Reshape(n.in(0), apart), b.Reshape(n.in(1), apart), b.Convert(taps, DType::kInt32)},
               [](const std::vector<Expr>& x) {
                 return Select(Equal(Cast(x[1], DType::kInt32), x[2]), x[0], x[0].Constant(0));
               });
  return {b.Reshape(spread, {in[0], in[1] * rows.kernel, in[2] * columns.kernel, in[3]})};
}

// Inputs: x, weights [O,KH,KW,C] and a bias.
TensorIds TransposeConvWithBias(Call n) {
  GraphBuilder& b = n.b;
  const Shape fields = CustomFields(n, kStrideDown + 1);
  if (!HasRank(b, n.in(0), 4) || !HasRank(b, n.in(1), 4)) return {};
  const Shape filter = b.Fixed(b.shape(n.in(1)));
  Window window = {{{filter[1], fields[kStrideDown]}, {filter[2], fields[kStrideAcross]}}};
  if (!IsSane(b, window)) return {};
  SizeList size(2);
  for (int axis = 0; axis < 2; ++axis) {
    SizedWindowAxis& w = window[axis];
    const Size gaps = b.shape(n.in(0))[axis + 1] - 1;
    // The runtime works the padding out as for a convolution of the input's size, and not of the output's.
    const Size remainder = gaps - FloorDivide(gaps, w.stride) * w.stride;
    const Size padding = fields[kPadding] == kSamePadding ? Greater(w.kernel - 1 - remainder, 0) : 0;
    size[axis] = gaps * w.stride + w.kernel - padding;
    w.pad_before = FloorDivide(padding, 2);
  }
  return {TransposedConv(b, window, 1, size, n.in(0), n.in(1), n.in(2))};
}

}  // namespace

void AddTfliteMediaPipe(TfliteConverters& c) {
  c["MaxPoolingWithArgmax2D"] = PoolWithTaps;
  c["MaxUnpooling2D"] = UnpoolByTaps;
  c["Convolution2DTransposeBias"] = TransposeConvWithBias;
}

}  // namespace hone
