// Why Winograd gives the bytes of the direct sum. The proof needs only the task's shape and types, so it holds for any
// weights and any input, and a trial needs to know neither.
//
//  1. Inputs are centred on 0, so they lie within 128; weights less their zero point lie within 128, or 255 if they
//     have one. Transformed, both still fit int16: for F(4x4, 3x3), 100 * 128 and 49 * 255.
//  2. Everything after that is additions and multiplications in int32, which may wrap. So the result is
//     divisor * sum, modulo 2^32.
//  3. A divisor is odd * 2^shift. Multiplying by the odd factor's inverse modulo 2^32 leaves sum * 2^shift. An
//     arithmetic shift then gives the sum, if that fits in 32 - shift bits. For 576 = 9 * 2^6, that is +-2^25.
//  4. So input channels are summed in sections that cannot exceed this: 227 channels for 3x3 with int8 weights. The
//     sections' sums are added in int32, and wrap as the reference's sum does.
#pragma once

#include "src/kernels/families/winograd/forms.h"
#include "src/kernels/task/task.h"

namespace hone::winograd {

// What centres an input.
inline int64_t InputShift(const Task& task) { return task.input_type() == Task::U8 ? -128 : 0; }

// Step 3: sum = (result * inverse) >> shift.
struct Division {
  int32_t inverse;
  int64_t shift;
};
Division DivisionBy(int64_t divisor);

// The most input channels in a section; 0 if step 1 fails.
int64_t ExactDepth(const Task& task, const Form& down, const Form& across);

}  // namespace hone::winograd
