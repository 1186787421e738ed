// Interval arithmetic, for the ranges of sizes. Each result holds every value that its operands can give.
#pragma once

#include <algorithm>

#include "src/model/graph/size.h"

namespace hone {

inline int64_t SaturatedSum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -kUnbounded : kUnbounded;
  return std::max(sum, -kUnbounded);
}

inline int64_t SaturatedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) != (b < 0) ? -kUnbounded : kUnbounded;
  return std::max(product, -kUnbounded);
}

// As FloorDivide.
inline int64_t FloorOfQuotient(int64_t a, int64_t divisor) {
  if (divisor == 0) return 0;
  if (divisor == -1) return SaturatedProduct(a, -1);
  return a / divisor - (a % divisor != 0 && (a < 0) != (divisor < 0) ? 1 : 0);
}

inline SizeRange RangeOfSum(SizeRange a, SizeRange b) {
  return {std::min(a.least, b.least) <= -kUnbounded ? -kUnbounded : SaturatedSum(a.least, b.least),
          std::max(a.most, b.most) == kUnbounded ? kUnbounded : SaturatedSum(a.most, b.most)};
}

inline SizeRange RangeOfProduct(SizeRange a, SizeRange b) {
  const auto [least, most] = std::minmax({SaturatedProduct(a.least, b.least), SaturatedProduct(a.least, b.most),
                                          SaturatedProduct(a.most, b.least), SaturatedProduct(a.most, b.most)});
  return {least, most};
}

inline SizeRange RangeOfQuotient(SizeRange a, SizeRange divisor) {
  if (divisor.least < 0) {
    const int64_t magnitude = std::max(SaturatedProduct(a.least, -1), a.most);
    return {-magnitude, magnitude};
  }
  const auto divided = [](int64_t end, int64_t by) {
    return end == kUnbounded || end <= -kUnbounded ? end : FloorOfQuotient(end, std::max<int64_t>(by, 1));
  };
  SizeRange range = {divided(a.least, a.least < 0 ? divisor.least : divisor.most),
                     divided(a.most, a.most < 0 ? divisor.most : divisor.least)};
  if (a.least == kUnbounded || (divisor.most == kUnbounded && a.least > 0)) range.least = 0;
  if (divisor.least == 0) range = {std::min<int64_t>(range.least, 0), std::max<int64_t>(range.most, 0)};
  return range;
}

// For any kind but a symbol.
inline SizeRange RangeOfAtom(Size::Atom::Kind kind, SizeRange a, SizeRange b) {
  if (kind == Size::Atom::kQuotient) return RangeOfQuotient(a, b);
  if (kind == Size::Atom::kMin) return {std::min(a.least, b.least), std::min(a.most, b.most)};
  return {std::max(a.least, b.least), std::max(a.most, b.most)};
}

}  // namespace hone
