// The page of `hone quantize --html`: accuracy against time, and the choices along the model. It is one file, without
// scripts.
#pragma once

#include "src/quantize/quantize.h"

namespace hone::cli {

// REQUIRES: there was a search, with a curve.
std::string QuantizePage(const quantize::QuantizedModel& model, const std::string& name);

bool IsQuantizePage(const std::string& contents);

}  // namespace hone::cli
