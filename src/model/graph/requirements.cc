#include "src/model/graph/requirements.h"

#include <algorithm>

namespace hone {
namespace {

// Sizes are mostly known, and then a claim that holds takes no memory.
Claim ClaimOf(const Comparison& comparison) {
  const Size& surplus = comparison.surplus;
  return surplus.known() && comparison.HoldsFor(surplus.constant()) ? Claim() : Claim{{comparison}};
}

}  // namespace

Claim Holds(bool fact) { return fact ? Claim() : Claim{{{-1}}}; }

Claim AtMost(const Size& a, const Size& b) {
  return a.known() && b.known() ? Holds(a.constant() <= b.constant()) : ClaimOf({b - a});
}

Claim Same(const Size& a, const Size& b) {
  if (a.known() && b.known()) return Holds(a == b);
  return ClaimOf({Size::Order()(a, b) ? b - a : a - b, /*is_exact=*/true});
}

Claim Same(const SizeList& a, const SizeList& b) {
  Claim claim = Holds(a.size() == b.size());
  for (size_t axis = 0; axis < std::min(a.size(), b.size()); ++axis) claim = std::move(claim) && Same(a[axis], b[axis]);
  return claim;
}

absl::Status Needs::AddLazily(const Claim& claim, const std::function<std::string()>& cause) {
  for (const Comparison& comparison : claim.comparisons) {
    const Size& surplus = comparison.surplus;
    if (surplus.most() < 0 || (comparison.is_exact && surplus.least() > 0)) return Invalid(cause());
    if (!collects_ || (IsAtMost(0, surplus) && (!comparison.is_exact || IsAtMost(surplus, 0)))) continue;
    open_.push_back({comparison, cause()});
  }
  return absl::OkStatus();
}

Size SimplerOf(const Size& a, const Size& b) {
  const auto cost = [](const Size& size) { return std::pair(size.depends_on_data(), size.complexity()); };
  return cost(a) < cost(b) || (cost(a) == cost(b) && Size::Order()(a, b)) ? a : b;
}

absl::StatusOr<SizeList> Broadcast(const SizeList& a, const SizeList& b, Needs& needs) {
  SizeList result = a.size() >= b.size() ? a : b;
  const SizeList& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Size& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] == 1 || shorter[i] == size) continue;
    const char* misfit = size.known() && shorter[i].known() ? " do not broadcast"
                                                            : " differ. An open axis must match, even where it is 1";
    HONE_RETURN_IF_ERROR(needs.Add(Same(size, shorter[i]), "shapes ", a, " and ", b, misfit));
    size = SimplerOf(size, shorter[i]);
  }
  return result;
}

Claim WithinLimit(const TensorType& type) {
  // An empty axis counts as 1, so that no product of the others can overflow either.
  Size bytes = SizeOf(type.dtype);
  for (const Size& size : type.shape) bytes *= Greater(size, 1);
  return AtMost(bytes, kMaxTensorBytes);
}

}  // namespace hone
