// Some algorithms are faster for weights that are larger than the file's. This bounds what they add to a library.
#pragma once

#include "src/kernels/schedule/plan.h"

namespace hone {

// What weights may grow by in each CPU variant, unless the user says otherwise.
inline int64_t DefaultWeightRoom(int64_t model_file_bytes) {
  return std::max<int64_t>(2 * model_file_bytes, 16'000'000);
}

// One way to run a layer.
struct WeightOption {
  PlanPtr plan;
  int64_t extra_bytes = 0;
  double cycles = 0;
};

// A trial finds its layer's weights in the L3 cache, and a model with `model_bytes` of them in all may not. Whether the
// `tuned` option still beats the `usual` one when it has to fetch its further bytes from memory.
bool PaysInModel(const WeightOption& tuned, const WeightOption& usual, int64_t model_bytes);

// Picks an option for each layer, and gives their indices. Each gets its first if all those fit in `room` bytes. Else
// the room goes where it saves the most cycles for each byte. A layer takes its smallest option whether or not that
// fits.
std::vector<size_t> ShareWeightRoom(const std::vector<std::vector<WeightOption>>& layers, int64_t room);

}  // namespace hone
