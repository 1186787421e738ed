#include "src/compiler/library/variants.h"

#include <algorithm>
#include <bit>

namespace hone {

bool IsPreferred(const Target& a, const Target& b) {
  const auto rank = [](const Target& target) {
    return std::tuple(target.isa, -std::popcount(target.features), !target.is_amd());
  };
  return rank(a) < rank(b);
}

std::vector<LibraryVariant> ListVariants(const std::vector<Program>& programs) {
  std::vector<LibraryVariant> variants;
  std::vector<LibraryVariant> fallbacks;
  for (size_t index = 0; index < programs.size(); ++index) {
    const Target& target = programs[index].target;
    const bool uses_tiles = std::ranges::any_of(programs[index].kernels, &KernelCode::uses_tiles);
    variants.push_back({index, uses_tiles ? target : WithoutTiles(target)});
    if (uses_tiles) fallbacks.push_back({.program = index, .target = WithoutTiles(target), .is_fallback = true});
  }
  const auto has_one_for_any_maker = [&](uint32_t features) {
    return std::ranges::any_of(variants, [&](const LibraryVariant& variant) {
      return variant.target.features == features && !variant.target.is_amd();
    });
  };
  // A CPU that was named has schedules of its own, which count for more than an extra feature.
  for (const LibraryVariant& fallback : fallbacks) {
    const bool is_served = std::ranges::any_of(variants, [&](const LibraryVariant& variant) {
      return variant.target.isa == fallback.target.isa && !variant.target.is_amd();
    });
    if (!is_served) variants.push_back(fallback);
  }
  for (LibraryVariant& variant : variants) {
    const bool only_for_amd = variant.target.is_amd() && has_one_for_any_maker(variant.target.features);
    variant.required_features = variant.target.features | (only_for_amd ? uint32_t{runtime::kMadeByAmd} : 0);
  }
  std::ranges::stable_sort(variants, IsPreferred, &LibraryVariant::target);
  return variants;
}

}  // namespace hone
