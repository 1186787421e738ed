// Winograd's minimal filtering along one axis, in integers.
//
// A form makes a patch's outputs y from its inputs x and the kernel's taps w with one product for each *point*:
//
//   divisors * y = Outputs( Inputs(x) * Weights(w) )          (both * are element by element)
//
// F(4, 3), four outputs of three taps, has 6 points where the direct sum has 12 products. Two axes nest, so that
// F(4x4, 3x3) has 36 for 144. A longer kernel is cut into pieces of up to three taps, and a strided one first into its
// phases; the form is then the pieces' forms side by side:
//
//   7 taps:             a a a b b b c        6 + 6 + 4 points for 28 products
//   3 taps, stride 2:   a b a                5 + 4 points for 12 products
#pragma once

#include "src/kernels/families/winograd/linear_map.h"

namespace hone::winograd {

inline constexpr int64_t kMaxTaps = 16;
inline constexpr int64_t kMaxStride = 2;

struct Form {
  LinearMap inputs;   // To points.
  LinearMap weights;  // To points.
  LinearMap outputs;  // From points.
  IntList divisors;   // For each output.

  int64_t points() const { return inputs.outputs(); }
  int64_t patch_size() const { return outputs.outputs(); }
};

// Some points need a constant factor, which costs nothing in weights that are transformed when the model is built.
enum class FactorsIn : uint8_t { kWeights, kOutputs };

// Thread-safe. REQUIRES: taps and stride are within the limits above, and `patch_size` is 1, 2 or 4.
const Form& FormFor(int64_t taps, int64_t stride, int64_t patch_size, FactorsIn factors);

}  // namespace hone::winograd
