#include "src/quantize/search/ladder.h"

#include <algorithm>

namespace hone::quantize {
namespace {

struct Step {
  size_t unit;
  Precision precision;
  double harm_removed;
  double cost_added;

  double worth() const { return harm_removed / cost_added; }
};

// A task's time varies between timings, and a mix pays for changing its type between layers. So another precision
// counts as faster than the usual one only where it clearly is.
double CostOf(const Unit& unit, Precision precision) {
  constexpr double kClearShare = 0.8;
  constexpr double kClearMicroseconds = 3;
  constexpr double kLeastSurcharge = 1.05;
  const double usual = unit.offers.at(unit.usual).cost;
  const double own = unit.offers.at(precision).cost;
  if (precision == unit.usual || own < kClearShare * usual - kClearMicroseconds) return own;
  return std::max(own, kLeastSurcharge * usual + std::numeric_limits<float>::epsilon());
}

double HarmOf(const Unit& unit, Precision precision) { return unit.offers.at(precision).harm.value_or(INFINITY); }

Precision FastestOffer(const Unit& unit) {
  Precision fastest = unit.usual;
  for (const auto& [precision, offer] : unit.offers) {
    if (offer.harm && CostOf(unit, precision) <= CostOf(unit, fastest)) fastest = precision;
  }
  return fastest;
}

// They go along the lower convex hull of the unit's offers, so each is worth less than the one before.
void AddSteps(const Unit& unit, size_t number, Precision from, std::vector<Step>& steps) {
  for (;;) {
    std::optional<Step> best;
    for (const auto& [precision, offer] : unit.offers) {
      const Step step = {number, precision, HarmOf(unit, from) - HarmOf(unit, precision),
                         CostOf(unit, precision) - CostOf(unit, from)};
      if (step.harm_removed > 0 && step.cost_added >= 0 && (!best || step.worth() >= best->worth())) best = step;
    }
    if (!best) return;
    steps.push_back(*best);
    from = best->precision;
  }
}

}  // namespace

std::vector<Rung> MakeLadder(const std::vector<Unit>& units) {
  constexpr double kNoticeableHarm = 0.94;  // A quarter of a decibel.
  constexpr double kNoticeableCost = 1.02;
  Rung rung;
  Rung all_float = {Choices(units.size(), Precision::kFloat)};
  std::vector<Step> steps;
  for (size_t i = 0; i < units.size(); ++i) {
    const Precision fastest = rung.choices.emplace_back(FastestOffer(units[i]));
    rung.harm += HarmOf(units[i], fastest);
    rung.cost += CostOf(units[i], fastest);
    all_float.cost += CostOf(units[i], Precision::kFloat);
    AddSteps(units[i], i, fastest, steps);
  }
  std::ranges::stable_sort(steps, std::greater(), &Step::worth);

  std::vector<Rung> ladder = {rung};
  for (const Step& step : steps) {
    rung.choices[step.unit] = step.precision;
    rung.harm = std::max(rung.harm - step.harm_removed, 0.0);
    rung.cost += step.cost_added;
    if (rung.harm < kNoticeableHarm * ladder.back().harm || rung.cost > kNoticeableCost * ladder.back().cost)
      ladder.push_back(rung);
  }
  if (ladder.back().choices == all_float.choices) ladder.pop_back();
  ladder.push_back(all_float);
  return ladder;
}

}  // namespace hone::quantize
