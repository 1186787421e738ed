// The layout of packed weights, which packers write and emitters read.
//
//   | header | table, if any | group 0: | tile 0 | tile 1 | ... | group 1: ...
//
// A channel tile, here of 2 vectors with 4 lanes (channels a to h), for a dot depth of 2:
//
//                                vector 0             vector 1
//   biases                    a    b    c    d     e    f    g    h
//   multipliers               a    b    c    d     e    f    g    h       if the output is bytes
//   offsets                   a    b    c    d     e    f    g    h       if the sums are float bits
//   minus zero points         a    b    c    d     e    f    g    h       if the family asks for them
//   panel of step 0          a0a1 b0b1 c0c1 d0d1  e0e1 f0f1 g0g1 h0h1
//   panel of step 1          a2a3 b2b3 c2c3 d2d3  e2e3 f2f3 g2g3 h2h3
//
// Lanes beyond the last channel hold zeros. Where a channel takes several lanes, its scalars are in the first. Biases
// already hold the input zero point's share of the sum, so the inner loop only loads and multiplies.
#pragma once

#include <array>

#include "src/kernels/codegen/module.h"
#include "src/kernels/parts/kernel_spec.h"

namespace hone {

// A layer's scalars. Narrow ones are repeated to fill 32 bits, which every ISA can broadcast straight from memory.
struct alignas(kAlignment) PackedHeader {
  uint32_t operand_padding;  // The input's zero point, as an operand of the dot step.
  uint32_t input_padding;    // The same, as the input stores it.
  uint32_t output_zero_point;
  std::array<uint32_t, 2> output_bounds;
  int32_t minus_weight_zero_point;
  // The range of the convolution's own result, less its zero point.
  float low;
  float high;
  // The residual add: (result * own_multiplier + residual * residual_multiplier + add_offset) >> add_shift.
  int32_t own_multiplier;
  int32_t residual_multiplier;
  int32_t add_offset;
  int32_t add_shift;
  // The same range and multipliers for 16-bit arithmetic. Each pair of parts is of its own and the residual's.
  uint32_t low_word;
  uint32_t high_word;
  std::array<int16_t, 2> low_multipliers;
  std::array<int16_t, 2> high_multipliers;
};
static_assert(sizeof(PackedHeader) == kAlignment);

// An addend of 9 bits that is shifted by this much fits int16, and so does the rest of a multiplier of 21 bits.
inline constexpr int kLowMultiplierBits = 7;

// The address of a field of the header, for an emitter.
#define HONE_HEADER_FIELD(arguments, field) \
  ((arguments).operands[kConvWeights] + int64_t{offsetof(PackedHeader, field)})

// What a family decides of the layout.
struct PackedShape {
  DType weight_type;
  ChannelTiling channels;  // Of one group.
  int64_t groups = 1;
  int64_t steps = 0;
  bool has_zero_points = false;
  int64_t trailer_bytes = 0;  // After each tile's panels, for the family's own use.
};

class PackedLayout {
 public:
  PackedLayout(const KernelSpec& spec, const PackedShape& shape);

  const PackedShape& shape() const { return shape_; }
  DType weight_type() const { return shape_.weight_type; }
  int64_t steps() const { return shape_.steps; }
  int64_t size() const { return tiles_start_ + shape_.groups * group_bytes_; }
  static constexpr int64_t kTable = sizeof(PackedHeader);

  template <typename Number>
  Number TileStart(Number group, Number tile) const {
    return group * group_bytes_ + tile * full_tile_bytes_ + tiles_start_;
  }
  // From the start of a tile of this many vectors.
  int64_t Bias(int64_t vector) const { return vector * dot_.sum_lanes() * 4; }
  int64_t Multiplier(int64_t vectors, int64_t vector) const { return Bias(vectors + vector); }
  // The multiplier times -kSumOffset.
  int64_t Offset(int64_t vectors, int64_t vector) const { return Bias(2 * vectors + vector); }
  int64_t MinusZeroPoint(int64_t vectors, int64_t vector) const { return Bias((scalar_rows_ - 1) * vectors + vector); }
  int64_t Panels(int64_t vectors) const { return Bias(scalar_rows_ * vectors); }
  int64_t Trailer(int64_t vectors) const { return Panels(vectors) + shape_.steps * PanelBytes(vectors); }
  int64_t TileBytes(int64_t vectors) const { return vectors == 0 ? 0 : Trailer(vectors) + shape_.trailer_bytes; }
  int64_t PanelBytes(int64_t vectors) const { return vectors * dot_.elements() * SizeOf(weight_type()); }

 private:
  Dot dot_;
  PackedShape shape_;
  int64_t tiles_start_;
  int64_t scalar_rows_;  // Those above the panels in the picture.
  int64_t full_tile_bytes_;
  int64_t group_bytes_;
};

// See KernelSpec::sums_are_float_bits.
inline constexpr float kSumOffset = 0x1p23F;

}  // namespace hone
