// Random numbers without a state. Each is a hash of a key and its own place, so runs share nothing, and a seed gives
// the same values on every CPU.
#pragma once

#include <stdint.h>

namespace hone::runtime {

// The odd number nearest to 2^64 over the golden ratio, and the finalizer of Steele, Lea and Flood's SplitMix64.
inline constexpr uint64_t kGoldenStep = 0x9E3779B97F4A7C15;
inline uint64_t Scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// `around` is the key of the turns of the loops that this one lies in.
inline uint64_t KeyOfTurn(uint64_t around, int64_t turn) {
  return Scramble(around + kGoldenStep * (static_cast<uint64_t>(turn) + 1));
}

struct NoiseKeys {
  // Both are the caller's seed, if there is one.
  uint64_t of_run;     // Otherwise it is new in every run of every process.
  uint64_t of_series;  // Otherwise it counts this process's runs. It is for nodes that have a seed in the file.
  uint64_t of_turns;   // 0 outside loops.

  uint64_t Of(int64_t stream, bool is_seeded) const {
    const uint64_t start = Scramble((is_seeded ? ~of_series : of_run) + kGoldenStep);
    return KeyOfTurn(Scramble(start + of_turns), stream);
  }
};

// float32 multiples of 2^-24, from 0 to below 1. They need no alignment.
inline void FillWithNoise(uint64_t key, char* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const float value = static_cast<float>(static_cast<int32_t>(KeyOfTurn(key, i) >> 40)) * 0x1p-24F;
    __builtin_memcpy(values + i * sizeof value, &value, sizeof value);
  }
}

}  // namespace hone::runtime
