#include "src/kernels/schedule/dot.h"

#include <algorithm>

#include "src/base/arithmetic.h"

namespace hone {

absl::StatusOr<Dot> Dot::Make(const Isa& isa, const Multiply& multiply, const Schedule& schedule) {
  const int64_t bits = schedule.vector_bits();
  if ((bits != 128 && bits != 256 && bits != 512) || bits > isa.vector_bits)
    return Invalid(isa.name, " has no ", bits, "-bit vectors");
  if (std::min(schedule.tile_pixels(), schedule.tile_vectors()) < 1 ||
      std::max(schedule.tile_pixels(), schedule.tile_vectors()) > isa.registers) {
    return Invalid("its tile is empty or larger than the registers");
  }
  return Dot{.multiply = multiply,
             .lanes = bits / 32,
             .depth = multiply.depth * multiply.pixels,
             .free_registers = isa.registers - multiply.temporaries};
}

int64_t Dot::StepsInOneLoad(int64_t tile_pixels, int64_t tile_vectors) const {
  constexpr int64_t kRegistersForWeights = 2;
  const bool fits = tile_pixels * (tile_vectors + 1) + kRegistersForWeights <= free_registers;
  return multiply.kind == Multiply::kSdot && lanes_per_channel == 1 && fits ? lanes : 1;
}

absl::Status Dot::CheckTileFits(int64_t tile_pixels, int64_t tile_vectors) const {
  const int64_t rows = CeilDiv(tile_pixels, pixels());
  const int64_t columns = tile_vectors * pixels();
  if (rows * columns + std::min(rows, columns) + 1 <= free_registers) return absl::OkStatus();
  return Invalid("a tile of ", tile_pixels, " pixels by ", tile_vectors, " vectors needs too many registers");
}

}  // namespace hone
