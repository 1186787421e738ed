// Lets the program that runs hone score a model's outputs, as `hone.quantize(score=...)` does.
//
// For each run, hone writes output_N.npy and expected_N.npy to a folder, and sends the event `score` with the numbers
// `outputs` and `sample`. It then reads a line with the score from its standard input.
#pragma once

#include "src/quantize/quality/judge.h"

namespace hone::cli {

absl::StatusOr<quantize::Scorer> ScorerThrough(const std::filesystem::path& folder);

}  // namespace hone::cli
