#include "src/model/graph/open_axes.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace hone {

std::string SizesText(const AxisSizes& sizes) {
  if (sizes == AxisSizes{kAnySize}) return "any";
  return absl::StrJoin(sizes, ",", [](std::string* out, const SizeRange& range) {
    absl::StrAppend(out, range.least, range.is_single() ? "" : absl::StrCat("..", range.most));
  });
}

absl::StatusOr<AxisSizes> MakeAxisSizes(AxisSizes sizes) {
  if (sizes.empty()) return Invalid("an axis needs a size");
  std::ranges::sort(sizes);
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const SizeRange& range = sizes[i];
    if (range.least < 0 || range.most < range.least)
      return Invalid("sizes are not negative, and a range starts with its least");
    if (!range.is_single() && range.most > kAnySize.most)
      return Invalid("a range may reach ", kAnySize.most, " at most");
    if (i > 0 && range.least <= sizes[i - 1].most)
      return Invalid("two of the ranges in ", SizesText(sizes), " overlap");
  }
  return sizes;
}

bool OpenAxis::Allows(int64_t size) const {
  return std::ranges::any_of(sizes, [&](const SizeRange& range) { return range.Holds(size); });
}

int64_t OpenAxis::PreferredSize() const {
  constexpr std::array<int64_t, 6> kByKind = {128, 1, 224, 1 << 20, 0, 0};
  return Nearest(kByKind[kind]);
}

int64_t OpenAxis::Nearest(int64_t wanted) const {
  const auto nearest_in = [&](const SizeRange& range) { return std::clamp(wanted, range.least, range.most); };
  return nearest_in(
      std::ranges::min(sizes, {}, [&](const SizeRange& range) { return std::abs(nearest_in(range) - wanted); }));
}

std::string DescribeSizes(const std::vector<OpenAxis>& axes, const IntList& sizes) {
  std::string text;
  for (size_t i = 0; i < axes.size() && axes[i].kind < OpenAxis::kCapacity; ++i)
    absl::StrAppend(&text, i == 0 ? "" : ", ", axes[i].name, "=", sizes[i]);
  return text;
}

}  // namespace hone
