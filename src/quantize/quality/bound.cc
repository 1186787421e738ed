#include "src/quantize/quality/bound.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace hone::quantize {

std::string Bound::Describe() const {
  std::vector<std::string> parts;
  if (max_loss)
    parts.push_back(absl::StrCat("a loss of at most ", 100 * *max_loss, *max_loss == 0.01 ? " point" : " points"));
  if (min_agreement) parts.push_back(absl::StrCat("top-1 agreement of at least ", 100 * *min_agreement, "%"));
  if (min_decibels) parts.push_back(absl::StrCat("at least ", *min_decibels, " dB at each output"));
  if (min_cosine) parts.push_back(absl::StrCat("a cosine of at least ", *min_cosine, " at each output"));
  if (min_score) parts.push_back(absl::StrCat("a mean score of at least ", *min_score));
  return parts.empty() ? "noise well below the outputs' variation" : absl::StrJoin(parts, ", and ");
}

Verdict Check(const Bound& bound, const Quality& quality, bool is_searching) {
  if (!bound.is_stated()) {
    // The default aims well inside what is safe. Two decibels of that are for the luck of the few samples that confirm
    // it.
    constexpr double kRoomInConfirming = 1.6;
    const double excess = quality.strain / (is_searching ? 1 : kRoomInConfirming);
    return {excess <= 1, excess};
  }
  // A share that is just at its bound must not fail by the rounding of a division.
  constexpr double kSlack = 1e-9;
  double excess = 0;
  if (bound.min_decibels) excess = std::pow(10, (*bound.min_decibels - quality.decibels()) / 10);
  if (bound.min_cosine) excess = std::max(excess, (1 - quality.cosine()) / (1 - *bound.min_cosine + kSlack));
  bool holds = excess <= 1;
  if (bound.max_loss) {
    HONE_CHECK(quality.float_accuracy.has_value());
    const double loss = quality.float_accuracy.value_or(0) - quality.quantized_accuracy.value_or(0);
    holds = holds && loss + (is_searching ? quality.error_of_loss : 0) <= *bound.max_loss + kSlack;
  }
  if (bound.min_agreement) holds = holds && quality.agreement >= *bound.min_agreement - kSlack;
  if (bound.min_score) holds = holds && quality.score >= *bound.min_score - kSlack;
  return {holds, bound.counts_samples() ? std::nullopt : std::optional(excess)};
}

}  // namespace hone::quantize
