// What `hone quantize` prints at its end.
#pragma once

#include "cli/driver/quantize.h"
#include "cli/output.h"

namespace hone::cli {

// `path` is where the model was written.
Json QuantizeJson(const driver::Quantized& quantized, const std::string& path, const std::string& method);
std::string QuantizeText(const driver::Quantized& quantized, const std::string& path);

// The layers and the attention in the order in which they run, each with its number: "12", or "attention 0".
std::vector<std::pair<std::string, const quantize::PartSummary*>> NumberedParts(const quantize::QuantizedModel& model);

std::string Decibels(double value);

}  // namespace hone::cli
