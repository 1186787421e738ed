// From a float model's file to the bytes of a quantized one.
#pragma once

#include "cli/driver/models.h"
#include "src/quantize/quantize.h"

namespace hone::driver {

struct Quantized {
  quantize::QuantizedModel model;
  std::vector<Port> outputs;
};

// The axes that `file` gives several sizes stay open, and so does a batch that the file leaves unknown, if it can.
absl::StatusOr<Quantized> Quantize(const ModelFile& file, const quantize::Options& options, const Callbacks& callbacks);

// False too if it cannot be read, which Quantize then says.
bool HoldsDecoder(const ModelFile& file);

}  // namespace hone::driver
