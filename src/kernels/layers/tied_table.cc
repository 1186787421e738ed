#include "src/kernels/layers/tied_table.h"

namespace hone {

std::optional<int64_t> ShiftFromWeights(const Array& table, const Array& weights) {
  if (table.shape() != Shape{weights.shape()[0], weights.shape().back()} || table.size() != weights.size())
    return std::nullopt;
  if (!IsByte(table.dtype()) || !IsByte(weights.dtype())) {
    const bool are_same = IsFloat(table.dtype()) && IsFloat(weights.dtype()) && table.bytes() == weights.bytes();
    return are_same ? std::optional(0) : std::nullopt;
  }
  const auto shift = static_cast<uint8_t>(table.data()[0] - weights.data()[0]);
  const auto is_shifted = [&](uint8_t entry, uint8_t weight) { return entry == static_cast<uint8_t>(weight + shift); };
  return std::ranges::equal(table.As<uint8_t>(), weights.As<uint8_t>(), is_shifted) ? std::optional(shift)
                                                                                    : std::nullopt;
}

KernelCode MakeTiedLookup(const TensorType& table, const TensorType& indices, const WeightPlaces& weights,
                          int64_t shift) {
  const int64_t rows = table.shape[0].known_value();
  const int64_t width = table.shape[1].known_value();
  IntList both_tiles = weights.places;
  both_tiles.insert(both_tiles.end(), weights.places_in_last_tile.begin(), weights.places_in_last_tile.end());
  const Array places = Array::FromInts(DType::kInt64, {2, width}, both_tiles);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Pointer of_all_tiles = v.Data(places.bytes());
    v.For(arguments.begin, arguments.end, [&](Index unit) {
      // A run has checked its indices by now. One that is only being timed goes on with bad ones.
      const Index given = v.LoadIndex(arguments.operands[1] + unit * SizeOf(indices.dtype), indices.dtype);
      const Index row = (Min(Max(given, -rows), rows - 1) + rows) % rows;
      const Index tile = row / weights.tile_channels;
      const Pointer lane = arguments.operands[0] + (tile * weights.tile_bytes + weights.first_tile +
                                                    row % weights.tile_channels * (weights.lane_bits / 8));
      const Pointer own = of_all_tiles + Select(Equal(tile, (rows - 1) / weights.tile_channels), 8 * width, 0);
      v.For(width, [&](Index k) {
        const Index bit = v.LoadIndex(own + k * 8, DType::kInt64);
        const Pointer to = arguments.operands[2] + (unit * width + k) * SizeOf(table.dtype);
        if (IsFloat(table.dtype)) return v.Store(to, v.Load(lane + bit / 8, table.dtype, 1));
        const Index byte = v.LoadIndex(lane + bit / 8, DType::kUInt8);
        const Index field = Select(Equal(bit % 8, 0), byte, byte / 16);
        // The weight has a sign, and so many bits. The 256 keeps the dividend from being negative.
        const int64_t half = int64_t{1} << (weights.bits - 1);
        const Index weight = (field + (256 + half - weights.added)) % (2 * half) - half;
        v.StoreIndex(to, table.dtype, weight + shift);
      });
    });
  };
  return {.units = indices.elements(), .emit = emit};
}

}  // namespace hone
