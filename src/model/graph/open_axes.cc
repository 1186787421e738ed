#include "src/model/graph/open_axes.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace hone {
namespace {

constexpr size_t kGridSide = 3;

// Each point of `points` once with each of the axis's sizes.
std::vector<IntList> Crossed(const std::vector<IntList>& points, int axis, std::span<const int64_t> sizes) {
  std::vector<IntList> crossed;
  for (IntList point : points) {
    for (const int64_t size : sizes) {
      point[axis] = size;
      crossed.push_back(point);
    }
  }
  return crossed;
}

IntList LeastOf(const std::vector<SizeRange>& bounds) {
  IntList sizes(bounds.size());
  std::ranges::transform(bounds, sizes.begin(), &SizeRange::least);
  return sizes;
}

}  // namespace

std::string SizesText(const AxisSizes& sizes) {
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
    if (range.least < 1 || range.most < range.least)
      return Invalid("sizes are positive, and a range starts with its least");
    if (!range.is_single() && range.most > kMaxSizeInRange)
      return Invalid("a range may reach ", kMaxSizeInRange, " at most");
    if (i > 0 && range.least <= sizes[i - 1].most)
      return Invalid("two of the ranges in ", SizesText(sizes), " overlap");
  }
  return sizes;
}

bool OpenAxis::Allows(int64_t size) const {
  return std::ranges::any_of(sizes, [&](const SizeRange& range) { return range.Holds(size); });
}

int64_t OpenAxis::UsualSize() const {
  constexpr int64_t kUsualLength = 128;
  const int64_t wanted = is_batch ? 1 : kUsualLength;
  const auto nearest_in = [&](const SizeRange& range) { return std::clamp(wanted, range.least, range.most); };
  return nearest_in(
      std::ranges::min(sizes, {}, [&](const SizeRange& range) { return std::abs(nearest_in(range) - wanted); }));
}

std::string DescribeSizes(const std::vector<OpenAxis>& axes, const IntList& sizes) {
  std::string text;
  for (size_t i = 0; i < axes.size(); ++i) absl::StrAppend(&text, i == 0 ? "" : ", ", axes[i].name, "=", sizes[i]);
  return text;
}

SampleGrid::SampleGrid(std::vector<SizeRange> bounds, std::vector<IntList> sizes_of_ranges)
    : bounds_(std::move(bounds)), sizes_of_ranges_(std::move(sizes_of_ranges)), points_{LeastOf(bounds_)} {
  for (int axis = 0; axis < std::ssize(bounds_); ++axis) {
    if (!bounds_[axis].is_single()) ranges_.push_back(axis);
  }
  HONE_CHECK(ranges_.size() == sizes_of_ranges_.size());
  IntList check = points_.front();
  for (size_t range = 0; range < ranges_.size(); ++range) {
    HONE_CHECK(std::ssize(sizes_of_ranges_[range]) == kSizesOfARange);
    points_ = Crossed(points_, ranges_[range], std::span(sizes_of_ranges_[range]).first(kGridSide));
    check[ranges_[range]] = sizes_of_ranges_[range].back();
  }
  if (has_ranges()) points_.push_back(check);
}

std::vector<IntList> SampleGrid::Corners() const {
  std::vector<IntList> corners = {LeastOf(bounds_)};
  for (const int axis : ranges_) corners = Crossed(corners, axis, IntList{bounds_[axis].least, bounds_[axis].most});
  return corners;
}

int64_t SampleGrid::MostOf(const Size& size) const {
  int64_t most = size.constant();
  for (const Size::Term& term : size.terms()) {
    int64_t product = term.factor;
    for (size_t axis = 0; axis < bounds_.size(); ++axis) {
      for (int power = 0; power < term.powers[axis]; ++power)
        product *= term.factor > 0 ? bounds_[axis].most : bounds_[axis].least;
    }
    most += product;
  }
  return most;
}

// Newton's divided differences, which are whole numbers if the polynomial's factors are.
std::optional<Size> SampleGrid::FitFrom(size_t range, std::span<const int64_t> values) const {
  if (range == ranges_.size()) return values[0];
  const IntList& x = sizes_of_ranges_[range];
  const size_t part = values.size() / kGridSide;
  SizeList differences;
  for (size_t i = 0; i < kGridSide; ++i) {
    const std::optional<Size> along_the_others = FitFrom(range + 1, values.subspan(i * part, part));
    if (!along_the_others) return std::nullopt;
    differences.push_back(*along_the_others);
  }
  for (size_t order = 1; order < kGridSide; ++order) {
    for (size_t i = kGridSide - 1; i >= order; --i) {
      const std::optional<Size> slope = (differences[i] - differences[i - 1]).DividedBy(x[i] - x[i - order]);
      if (!slope) return std::nullopt;
      differences[i] = *slope;
    }
  }
  const Size axis = Size::OfAxis(ranges_[range]);
  const Size fitted = differences[0] + (axis - x[0]) * (differences[1] + (axis - x[1]) * differences[2]);
  // No size has larger factors, and the next range would multiply them until they overflow.
  const auto is_modest = [](int64_t factor) { return std::abs(factor) <= kMaxTensorBytes; };
  const bool fits = is_modest(fitted.constant()) && std::ranges::all_of(fitted.terms(), is_modest, &Size::Term::factor);
  return fits ? std::optional(fitted) : std::nullopt;
}

std::optional<Size> SampleGrid::Fit(std::span<const int64_t> values) const {
  HONE_CHECK(values.size() == points_.size());
  const auto [lowest, highest] = std::ranges::minmax(values);
  if (lowest == highest) return lowest;
  if (lowest < -kMaxTensorBytes || highest > kMaxTensorBytes) return std::nullopt;
  const std::optional<Size> fitted = FitFrom(0, values.first(values.size() - 1));
  return fitted && fitted->At(points_.back()) == values.back() ? fitted : std::nullopt;
}

std::optional<SizeList> SampleGrid::FitEach(const std::vector<IntList>& lists) const {
  const size_t length = lists.front().size();
  if (std::ranges::any_of(lists, [&](const IntList& list) { return list.size() != length; })) return std::nullopt;
  SizeList sizes;
  IntList values(lists.size());
  for (size_t place = 0; place < length; ++place) {
    std::ranges::transform(lists, values.begin(), [&](const IntList& list) { return list[place]; });
    const std::optional<Size> size = Fit(values);
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

}  // namespace hone
