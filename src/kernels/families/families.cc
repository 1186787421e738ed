#include "src/kernels/families/families.h"

#include "src/kernels/families/shared_weights.h"
#include "src/kernels/families/table.h"

namespace hone {

#define HONE_DECLARE(number, folder) \
  namespace folder {                 \
  extern const Family kFamily;       \
  }
HONE_KERNEL_FAMILIES(HONE_DECLARE)
#undef HONE_DECLARE

namespace {

#define HONE_ENTRY(number, folder) NumberedFamily{number, &folder::kFamily},
constexpr std::array kFamilies = {HONE_KERNEL_FAMILIES(HONE_ENTRY)};
#undef HONE_ENTRY

}  // namespace

std::span<const NumberedFamily> AllFamilies() { return kFamilies; }

std::vector<NumberedFamily> FamiliesFor(const Task& task, const Isa& isa) {
  const PlanPtr shared = PlanOfSharedWeights(task, isa);
  std::vector<NumberedFamily> families;
  for (const NumberedFamily& entry : kFamilies) {
    if (shared ? entry.number == shared->schedule.algorithm() : entry.family->applies(task, isa))
      families.push_back(entry);
  }
  return families;
}

absl::StatusOr<PlanPtr> MakePlan(const Task& task, const Isa& isa, const Schedule& schedule) {
  const uint32_t number = schedule.algorithm();
  const auto* entry = std::ranges::find(kFamilies, number, &NumberedFamily::number);
  if (entry == kFamilies.end()) return Invalid("there is no algorithm ", number, "; it may be from a newer hone");
  const Family& family = *entry->family;
  if (!family.applies(task, isa))
    return Invalid("algorithm ", number, " (", family.name, ") does not apply to this task on ", isa.name);

  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Plan> plan, family.make_plan(task, isa, schedule));
  plan->schedule.set_algorithm(number);
  return PlanPtr(std::move(plan));
}

}  // namespace hone
