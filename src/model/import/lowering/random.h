// Random values, as formulas of op::Noise. Failures go to the builder.
#pragma once

#include <optional>

#include "src/model/builder/builder.h"

namespace hone {

// `seed` is the file's, if it gives one. The results are float32.
TensorId UniformNoise(GraphBuilder& b, const SizeList& shape, std::optional<int64_t> seed);
TensorId NormalNoise(GraphBuilder& b, const SizeList& shape, std::optional<int64_t> seed);
// For each row of logits [batch, classes], so many draws of a class, as int64.
TensorId DrawClasses(GraphBuilder& b, TensorId logits, const Size& draws, std::optional<int64_t> seed);

}  // namespace hone
