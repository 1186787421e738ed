// Integer helpers for sizes and tilings. Divisors are positive and dividends are not negative.
#pragma once

#include <cstdint>

namespace hone {

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }
constexpr double Ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

}  // namespace hone
