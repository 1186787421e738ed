#include "src/kernels/families/gemm/kernel/input_sums.h"

#include "src/kernels/parts/packed_layout.h"

namespace hone::gemm {

// Adds up one pixel's window into a vector, as dot steps against ones.
Vec InputSums::SumWindow(const PixelTile& pixel) {
  const Multiply& multiply = spec_.isa().fastest_multiply_by_lane();
  const DType operand = multiply.operand;
  const int64_t length = plan_.segment_length;
  const int64_t lanes = std::clamp<int64_t>(PowerOfTwoUpTo(length) / multiply.depth, 4, v_.lanes());
  const int64_t chunk = lanes * multiply.depth;
  // Counts only the values from `first` to `end`.
  const auto add = [&](Vec sum, Vec values, int64_t first, int64_t end) {
    IntList ones(chunk);
    std::fill(ones.begin() + first, ones.begin() + end, 1);
    const Vec weights = v_.Constant(Array::FromInts(IsByte(operand) ? DType::kInt8 : operand, {chunk}, ones));
    return Vecs{v_.MultiplyAccumulate(multiply, sum, values, weights)};
  };
  const auto add_segment = [&](Index, const std::vector<Pointer>& inputs, Vecs sums) {
    if (length < chunk) {  // Only staged rows have room to be read past.
      return add(sums[0], v_.LoadFirst(inputs[0], operand, plan_.staged() ? chunk : length, chunk), 0, length);
    }
    const auto load = [&](Index first) { return v_.Load(inputs[0] + first * SizeOf(operand), operand, chunk); };
    sums = v_.ForCarrying(0, length / chunk, sums,
                          [&](Index i, Vecs sum) { return add(sum[0], load(i * chunk), 0, chunk); });
    return length % chunk == 0 ? sums : add(sums[0], load(length - chunk), chunk - length % chunk, chunk);
  };
  return windows_.ForSegments(pixel, /*unroll=*/plan_.segments <= 3, {v_.Splat(DType::kInt32, 0, lanes)},
                              add_segment)[0];
}

// Four pixels at a time, so that they share the additions across lanes.
void InputSums::Emit() {
  const auto add_pairs = [&](Vec a, Vec b) {
    return v_.Add(v_.Shuffle(a, b, {0, 2, 4, 6}), v_.Shuffle(a, b, {1, 3, 5, 7}));
  };
  v_.For(spec_.task().groups(), [&](Index group) {
    windows_.ForPixelTiles(group, 4, [&](const PixelTile& tile) {
      Vecs parts;
      for (size_t i = 0; i < tile.pixels.size(); ++i)
        parts.push_back(SumWindow({.pixels = {tile.pixels[i]}, .windows = {tile.windows[i]}}));
      parts.resize(4, parts.back());
      for (Vec& part : parts) {
        while (part.lanes > 4)
          part = v_.Add(v_.Slice(part, 0, part.lanes / 2), v_.Slice(part, part.lanes / 2, part.lanes / 2));
      }
      Vec sums = add_pairs(add_pairs(parts[0], parts[1]), add_pairs(parts[2], parts[3]));
      if (spec_.values().weight_zero_points == ValueClass::kShared)
        sums =
            v_.Mul(sums, v_.LoadRepeated(HONE_HEADER_FIELD(arguments_, minus_weight_zero_point), DType::kInt32, 1, 4));
      v_.Store(At(group, tile.first), v_.Resize(sums, std::ssize(tile.pixels)));
    });
  });
}

}  // namespace hone::gemm
