// The dot steps of a register tile: pixels by vectors of channels, whose sums stay in registers.
//
//                    panel:   vector 0   vector 1
//   pixel 0, broadcast        sums[0]    sums[1]
//   pixel 1, broadcast        sums[2]    sums[3]
//
// A matrix instruction holds the same tile as a row for each pair of pixels, and a column for each half of a vector.
// Here, a and b are the sums of two pixels for channels 0 to 3:
//
//   by pixel      [a0 a1 a2 a3]   [b0 b1 b2 b3]
//   as matrices   [a0 a1 b0 b1]   [a2 a3 b2 b3]
#pragma once

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/vector_builder.h"
#include "src/kernels/schedule/dot.h"

namespace hone {

class RegisterTile {
 public:
  // With `paired_inputs`, a matrix instruction finds a step of the second pixel right after that of the first.
  RegisterTile(VectorBuilder& v, const Dot& dot, int64_t pixels, int64_t vectors, bool paired_inputs = false)
      : v_(v), dot_(dot), pixels_(pixels), vectors_(vectors), paired_inputs_(paired_inputs) {}

  // Between sums by pixel and the instruction's own arrangement, which steps work on.
  Vecs Arrange(Vecs by_pixel);
  Vecs ByPixel(const Vecs& arranged);

  // Adds the products of the activations at `inputs`, one for each pixel, and of a panel of weights.
  void Step(const std::vector<Pointer>& inputs, Pointer panel, DType weight_type, Vecs& arranged);
  // The same for Dot::StepsInOneLoad steps in a row, with one load for each pixel. REQUIRES: those are several.
  void StepsByElement(const std::vector<Pointer>& inputs, Pointer panels, Vecs& arranged);

 private:
  int64_t rows() const { return CeilDiv(pixels_, dot_.pixels()); }
  int64_t columns() const { return vectors_ * dot_.pixels(); }
  Vec LoadActivations(const std::vector<Pointer>& inputs, int64_t row);

  VectorBuilder& v_;
  const Dot& dot_;
  int64_t pixels_;
  int64_t vectors_;
  bool paired_inputs_;
};

// Moves pointers on by `bytes`. Those with the base of the first keep sharing one, so that they take one register.
std::vector<Pointer> Advance(const std::vector<Pointer>& pointers, Index bytes);

}  // namespace hone
