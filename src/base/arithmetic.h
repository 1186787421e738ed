// Integer helpers for sizes and tilings. Divisors are positive and dividends are not negative.
#pragma once

#include <bit>
#include <cstdint>

namespace hone {

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }
constexpr int64_t PowerOfTwoUpTo(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(limit)));
}
constexpr int64_t PowerOfTwoFrom(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}
constexpr double Ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

}  // namespace hone
