// What the user asks of the quantized model's accuracy.
#pragma once

#include <string>

#include "src/quantize/quality/quality.h"

namespace hone::quantize {

// All that are set must hold. With none, the noise must be safe; see watch.h.
struct Bound {
  std::optional<double> max_loss;       // Of accuracy, as a share of the samples.
  std::optional<double> min_agreement;  // Likewise.
  std::optional<double> min_decibels;
  std::optional<double> min_cosine;
  std::optional<double> min_score;

  bool is_stated() const { return counts_samples() || min_decibels || min_cosine; }
  bool counts_samples() const { return max_loss || min_agreement || min_score; }
  // "a loss of at most 1 point".
  std::string Describe() const;
};

struct Verdict {
  bool holds = false;
  // The noise over what the bound allows. Nothing if the bound goes by a count, which says too little of that.
  std::optional<double> excess;
};

// While searching, a loss must hold with its standard error added: of many mixes, one would get through by luck.
// REQUIRES: the quality has each figure that the bound names.
Verdict Check(const Bound& bound, const Quality& quality, bool is_searching);

}  // namespace hone::quantize
