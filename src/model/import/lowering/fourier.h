// Fourier transforms, as dense layers. Failures go to the builder.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

// The last axis of x has one entry for real values, or two for complex ones, and the axis before it is transformed.
// That is cut or padded with zeros to `length`. Gives [..., bins, 2], the first bins of the spectrum. An inverse
// transform is divided by the length.
TensorId Fourier(GraphBuilder& b, TensorId x, int64_t length, int64_t bins, bool is_inverse = false);

// Cuts an axis to this length, or pads it with zeros at its end.
TensorId WithLength(GraphBuilder& b, TensorId x, int64_t axis, const Size& length);

}  // namespace hone
