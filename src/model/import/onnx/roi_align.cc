// ONNX's RoiAlign, as a loop over the regions. Inside it a second loop takes one sample for every bin in each turn, so
// the values of a region stay in the cache, and no size depends on how large it is.
#include <array>

#include <limits>

#include "src/model/graph/functions.h"
#include "src/model/import/lowering/loops.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

class RoiAligner {
 public:
  // Inputs: images, regions [count, 4] as x1, y1, x2, y2, and the image that each lies in.
  explicit RoiAligner(Call n)
      : n_(n),
        b_(n.b),
        bins_{n.Int("output_height", 1), n.Int("output_width", 1)},
        ratio_(n.Int("sampling_ratio", 0)),
        takes_maximum_(n.Choice("mode", {"avg", "max"}) == "max") {}

  TensorId Run() {
    constexpr int64_t kMostBins = 1 << 12;
    if (std::ranges::min(bins_) < 1 || std::ranges::max(bins_) > kMostBins || ratio_ < 0 || ratio_ > kMostBins)
      b_.Fail(Invalid("its output size or its sampling_ratio is out of range"));
    if (!IsFloat(b_.dtype(n_.in(0)))) b_.Fail(Unsupported("it is not defined on ", Name(b_.dtype(n_.in(0)))));
    if (!HasRank(b_, n_.in(0), 4) || !HasRank(b_, n_.in(1), 2)) return kNoTensor;
    images_ = b_.shape(n_.in(0));
    pixels_ = b_.Reshape(MoveAxis(b_, n_.in(0), 1, -1), {images_[0] * images_[2] * images_[3], images_[1]});
    const Size count = b_.shape(n_.in(1))[0];
    const TensorId first_pixels =
        b_.Binary(Opcode::kMul, Gather(b_, Positions(b_, images_[0]), b_.Reshape(n_.in(2), {count}), 0),
                  b_.SizeAs(DType::kInt64, images_[2] * images_[3]));
    const LoopInputs regions = {count, {DescribeRegions(b_.Reshape(n_.in(1), {count, 4})), first_pixels}};
    const Turn all = AddLoop(b_, regions, 1, [&](const TensorIds& slices, const TensorIds&) {
      return Turn{{PoolRegion(slices[0], slices[1])}};
    });
    return MoveAxis(b_, all.results[0], -1, 1);
  }

 private:
  // What is known of a region, for each of its two axes.
  enum Fact : uint8_t { kStart, kBinSize, kSamples };

  // Gives [count, facts, 2], with the rows first.
  TensorId DescribeRegions(TensorId boxes) const {
    const bool is_centered =
        n_.Choice("coordinate_transformation_mode", {n_.opset >= 16 ? "half_pixel" : "output_half_pixel", "half_pixel",
                                                     "output_half_pixel"}) == "half_pixel";
    const float scale = n_.Float("spatial_scale", 1);
    const auto corner = [&](int64_t first) {
      return b_.Map(Unsqueeze(b_, Reverse(b_, SliceAxis(b_, boxes, 1, first, first + 2), 1), {1}),
                    [&](Expr x) { return x * scale - (is_centered ? 0.5 : 0); });
    };
    const TensorId bins = b_.Convert(b_.Ints({bins_[0], bins_[1]}), DType::kFloat32);
    const TensorId bin_sizes = b_.MapAll({corner(0), corner(2), bins}, [&](const std::vector<Expr>& in) {
      return (is_centered ? in[1] - in[0] : Max(in[1] - in[0], 1)) / in[2];
    });
    const TensorId samples =
        ratio_ > 0 ? BroadcastTo(b_, b_.Scalar(DType::kFloat32, static_cast<double>(ratio_)), b_.shape(bin_sizes))
                   : b_.Map(bin_sizes, [](Expr size) { return Max(Ceil(size), 0); });
    return Concat(b_, {corner(0), bin_sizes, samples}, 1);
  }

  TensorId FactOf(TensorId region, Fact fact, int axis) const {
    return b_.Reshape(SliceAxis(b_, b_.Reshape(region, {6}), 0, 2 * fact + axis, 2 * fact + axis + 1), {});
  }

  // Along one axis, the two cells around this sample of each bin, and their weights. Both are [2, bins].
  std::array<TensorId, 2> Neighbours(TensorId region, int axis, TensorId sample) const {
    const TensorIds operands = {b_.Convert(Positions(b_, bins_[axis]), DType::kFloat32),
                                FactOf(region, kStart, axis),
                                FactOf(region, kBinSize, axis),
                                FactOf(region, kSamples, axis),
                                sample,
                                b_.SizeAs(DType::kFloat32, images_[2 + axis]),
                                b_.Constant(Array::FromFloats({2, 1}, {0, 1}))};
    const auto of_place = [&](const std::function<Expr(Expr place, Expr inside, Expr size, Expr is_far)>& write) {
      return b_.MapAll(operands, [&](const std::vector<Expr>& in) {
        const Expr place = in[1] + in[0] * in[2] + (in[4] + 0.5) * in[2] / in[3];
        return write(place, Min(Max(place, 0), in[5] - 1), in[5], in[6]);
      });
    };
    return {of_place([](Expr, Expr inside, Expr size, Expr is_far) {
              return Cast(Min(Floor(inside) + is_far, size - 1), DType::kInt64);
            }),
            of_place([](Expr place, Expr inside, Expr size, Expr is_far) {
              const Expr fraction = inside - Floor(inside);
              return Select(Max(place < -1, size < place), place.Constant(0),
                            Select(0 < is_far, fraction, 1 - fraction));
            })};
  }

  // `sample` has its row and its column within a bin. `so_far` is [bins, bins, channels].
  TensorId TakeSample(TensorId region, TensorId first_pixel, const std::array<TensorId, 2>& sample,
                      TensorId so_far) const {
    const auto [rows, row_weights] = Neighbours(region, 0, sample[0]);
    const auto [columns, column_weights] = Neighbours(region, 1, sample[1]);
    const SizeList down = {2, 1, bins_[0], 1};
    const SizeList across = {1, 2, 1, bins_[1]};
    const TensorId cells = b_.MapAll(
        {first_pixel, b_.Reshape(rows, down), b_.SizeAs(DType::kInt64, images_[3]), b_.Reshape(columns, across)},
        [](const std::vector<Expr>& in) { return in[0] + in[1] * in[2] + in[3]; });
    const TensorId values = Gather(b_, pixels_, b_.Reshape(cells, {4, bins_[0], bins_[1]}), 0);
    const TensorId weights =
        b_.Reshape(b_.Binary(Opcode::kMul, b_.Reshape(row_weights, down), b_.Reshape(column_weights, across)),
                   {4, bins_[0], bins_[1], 1});
    TensorIds operands = {so_far};
    for (int64_t corner = 0; corner < 4; ++corner) {
      for (const TensorId each : {values, weights})
        operands.push_back(Squeeze(b_, SliceAxis(b_, each, 0, corner, corner + 1), {0}));
    }
    // The standard's maximum is that of the weighted corners, and not of their sum.
    return b_.MapAll(operands, [&](const std::vector<Expr>& in) {
      const auto join = [&](Expr a, Expr b) { return takes_maximum_ ? Max(a, b) : a + b; };
      return join(in[0], join(join(join(in[1] * in[2], in[3] * in[4]), in[5] * in[6]), in[7] * in[8]));
    });
  }

  TensorId PoolRegion(TensorId region, TensorId first_pixel) const {
    const TensorId across = b_.Convert(FactOf(region, kSamples, 1), DType::kInt64);
    const TensorId count = b_.Binary(Opcode::kMul, b_.Convert(FactOf(region, kSamples, 0), DType::kInt64), across);
    const auto is_below_count = [&](TensorId number) {
      return b_.Map(number, count, [](Expr a, Expr b) { return a < b; });
    };
    // The carried values are the condition if there is one, the sample's number, and the pooled values.
    const TensorId zero = b_.Scalar(DType::kInt64, 0);
    const TensorId nothing = b_.Scalar(DType::kFloat32, takes_maximum_ ? -std::numeric_limits<float>::infinity() : 0);
    LoopInputs samples = {.turns = ratio_ > 0 ? ratio_ * ratio_ : kEndless,
                          .first = {zero, BroadcastTo(b_, nothing, {bins_[0], bins_[1], images_[1]})},
                          .is_conditional = ratio_ == 0};
    if (samples.is_conditional) samples.first.insert(samples.first.begin(), is_below_count(zero));
    const Turn last = AddLoop(b_, samples, 0, [&](const TensorIds&, const TensorIds& carried) {
      const TensorId number = carried[carried.size() - 2];
      const auto real = [&](Expr (*part)(Expr, Expr)) {
        return b_.Convert(b_.Map(number, across, part), DType::kFloat32);
      };
      TensorIds next = {b_.Map(number, [](Expr x) { return x + 1; }),
                        TakeSample(region, first_pixel, {real(FloorDiv), real(FloorMod)}, carried.back())};
      if (samples.is_conditional) next.insert(next.begin(), is_below_count(next[0]));
      return Turn{.carried = next};
    });
    return b_.Map(last.carried.back(), b_.Convert(count, DType::kFloat32), [&](Expr pooled, Expr terms) {
      return takes_maximum_ ? Select(0 < terms, pooled, pooled.Constant(0)) : pooled / Max(terms, 1);
    });
  }

  Call n_;
  GraphBuilder& b_;
  std::array<int64_t, 2> bins_;
  int64_t ratio_;  // Samples along each side of a bin, or 0 for one in each of its cells.
  bool takes_maximum_;
  SizeList images_;
  TensorId pixels_ = kNoTensor;  // The images as [pixels, channels].
};

}  // namespace

void AddOnnxRoiAlign(OnnxConverters& c) {
  c.Add("RoiAlign", [](Call n) { return RoiAligner(n).Run(); });
}

}  // namespace hone
