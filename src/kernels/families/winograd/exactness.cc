#include "src/kernels/families/winograd/exactness.h"

#include <algorithm>
#include <bit>

namespace hone::winograd {

Division DivisionBy(int64_t divisor) {
  HONE_CHECK(divisor > 0);
  const int shift = std::countr_zero(static_cast<uint64_t>(divisor));
  const auto odd = static_cast<uint32_t>(divisor >> shift);
  // An odd number is its own inverse in the low 3 bits, and each of Newton's steps doubles those.
  uint32_t inverse = odd;
  while (odd * inverse != 1) inverse *= 2 - odd * inverse;
  return {static_cast<int32_t>(inverse), shift};
}

int64_t ExactDepth(const Task& task, const Form& down, const Form& across) {
  constexpr int64_t kLargestInput = 128;
  const int64_t largest_weight = task.weight_zero_point() ? 255 : 128;
  if (down.inputs.growth() * across.inputs.growth() * kLargestInput > INT16_MAX ||
      down.weights.growth() * across.weights.growth() * largest_weight > INT16_MAX) {
    return 0;
  }
  const auto largest_shift = [](const Form& form) {
    int64_t shift = 0;
    for (const int64_t divisor : form.divisors) shift = std::max(shift, DivisionBy(divisor).shift);
    return shift;
  };
  const int64_t largest_sum = INT32_MAX >> (largest_shift(down) + largest_shift(across));
  return largest_sum / (task.height().kernel() * task.width().kernel() * kLargestInput * largest_weight);
}

}  // namespace hone::winograd
