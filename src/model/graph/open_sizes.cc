#include "src/model/graph/open_sizes.h"

#include <algorithm>

namespace hone {

void OpenSizes::Require(Requirement requirement) {
  if (std::ranges::find(requirements, requirement.comparison, &Requirement::comparison) == requirements.end())
    requirements.push_back(std::move(requirement));
}

const Requirement* OpenSizes::FirstUnmet(const IntList& values, int stage) const {
  Substitution value_of = SubstitutingValues(values);
  const auto unmet = std::ranges::find_if(requirements, [&](const Requirement& requirement) {
    const Comparison& comparison = requirement.comparison;
    return StageOf(comparison.surplus) == stage && !comparison.HoldsFor(value_of(comparison.surplus).known_value());
  });
  return unmet == requirements.end() ? nullptr : &*unmet;
}

}  // namespace hone
