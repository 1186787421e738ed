#include "src/model/graph/open_sizes.h"

#include <algorithm>

namespace hone {

bool OpenSizes::Requires(const Comparison& comparison, int body) const {
  return std::ranges::any_of(requirements, [&](const Requirement& known) {
    return known.comparison == comparison && (known.body == body || known.body == 0);
  });
}

void OpenSizes::Require(Requirement requirement) {
  if (!Requires(requirement.comparison, requirement.body)) requirements.push_back(std::move(requirement));
}

const Requirement* OpenSizes::FirstUnmet(const IntList& values) const {
  Substitution value_of = SubstitutingValues(values);
  const auto unmet = std::ranges::find_if(requirements, [&](const Requirement& requirement) {
    const Comparison& comparison = requirement.comparison;
    return requirement.body == 0 && !comparison.surplus.depends_on_data() &&
           !comparison.HoldsFor(value_of(comparison.surplus).known_value());
  });
  return unmet == requirements.end() ? nullptr : &*unmet;
}

}  // namespace hone
