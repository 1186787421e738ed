#include "src/kernels/schedule/family.h"

namespace hone {

// Narrow vectors pay only where wide ones would be left partly empty.
KnobValues VectorBitsKnob(const Isa& isa, int64_t channels) {
  KnobValues knob = {Schedule::kVectorBitsFieldNumber};
  for (int64_t bits = isa.vector_bits; bits >= 128; bits /= 2) {
    knob.values.push_back(Knob(bits));
    if (channels % (bits / 32) == 0 && knob.values.size() >= 2) break;
  }
  return knob;
}

void ForEachRegisterTile(const Isa& isa, int64_t channels, const std::function<void(Schedule)>& visit) {
  Schedule schedule;
  for (int64_t bits = isa.vector_bits; bits >= 128; bits /= 2) {
    schedule.set_vector_bits(Knob(bits));
    for (const uint32_t vectors : {1, 2, 3, 4, 5, 6, 8}) {
      for (const uint32_t pixels : {1, 2, 3, 4, 5, 6, 7, 8, 12, 14, 16}) {
        if (pixels * vectors >= isa.registers) continue;
        schedule.set_tile_vectors(vectors);
        schedule.set_tile_pixels(pixels);
        visit(schedule);
      }
    }
    const bool more_than_half_full = channels > bits / 64;
    if (more_than_half_full) break;
  }
}

uint32_t EvenBlocks(int64_t total, int64_t limit, int threads) {
  const int64_t blocks = RoundUp(CeilDiv(total, AtLeastOne(limit)), threads);
  return AtLeastOne(CeilDiv(total, blocks));
}

Schedule WithThinBlocks(Schedule schedule, uint32_t most_rows) {
  schedule.clear_block_channels();
  if (schedule.block_rows() == 0 || schedule.block_rows() > most_rows) schedule.set_block_rows(most_rows);
  return schedule;
}

absl::Status CheckScratch(const IntList& factors) {
  constexpr double kMaxScratchBytes = 0x1p31;
  double bytes = 1;
  for (const int64_t factor : factors) bytes *= Real(factor);
  return bytes < kMaxScratchBytes ? absl::OkStatus() : Invalid("its scratch memory would be too large");
}

}  // namespace hone
