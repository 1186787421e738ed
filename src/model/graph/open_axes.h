// The axes of a model whose sizes are given when it runs.
#pragma once

#include <map>
#include <span>

#include "src/model/graph/size.h"

namespace hone {

inline constexpr int64_t kMaxSizeInRange = 1 << 15;
// Of the axes that have a range at once. Each triples the samples.
inline constexpr int kMaxRanges = 3;
// Combinations of the axes' listed sizes. Each gets a graph of its own.
inline constexpr int kMaxRegions = 64;

// Both ends are included.
struct SizeRange {
  int64_t least = 1;
  int64_t most = 1;

  bool is_single() const { return least == most; }
  bool Holds(int64_t size) const { return size >= least && size <= most; }
  auto operator<=>(const SizeRange&) const = default;
};

// What an axis may be: ranges and single sizes, in rising order.
using AxisSizes = std::vector<SizeRange>;

// "1..512" or "224,320".
std::string SizesText(const AxisSizes& sizes);
// Sorts them. Fails if two overlap, or if one is out of bounds.
absl::StatusOr<AxisSizes> MakeAxisSizes(AxisSizes sizes);
inline bool IsFixed(const AxisSizes& sizes) { return sizes.size() == 1 && sizes[0].is_single(); }

// What the user says of the inputs' sizes.
struct GivenSizes {
  // Whole shapes, by the input's name. The empty name stands for a model's only input.
  std::map<std::string, std::vector<AxisSizes>> shapes;
  // By the name that the file gives an axis. An unknown first axis without a name is "batch".
  std::map<std::string, AxisSizes> dims;
  // An unknown batch that nothing else settles is left open up to this size.
  int64_t most_batch = 1;
};

// The model needs sizes that were not given, or does not take those that were. A caller that chose them can tell this
// from other failures, and choose again.
template <typename... Parts>
absl::Status SizesError(const Parts&... parts) {
  return absl::OutOfRangeError(absl::StrCat(parts...));
}
inline bool IsAboutSizes(const absl::Status& status) { return absl::IsOutOfRange(status); }

struct OpenAxis {
  std::string name;
  AxisSizes sizes;
  bool is_batch = false;  // It is the first axis of an input.

  bool Allows(int64_t size) const;
  // What to time and to describe where no size is given: a batch near 1, and another axis near 128.
  int64_t UsualSize() const;
};

// "batch=1, length=128".
std::string DescribeSizes(const std::vector<OpenAxis>& axes, const IntList& sizes);

// The sizes at which a model is imported to learn how it depends on them. Along each range there are three, which
// settle a polynomial of degree 2, and one more point checks that. With two ranges:
//
//   length
//     43 |          x      the check
//     41 | o  o  o
//     37 | o  o  o         the grid
//     31 | o  o  o
//        +------------
//         17 19 23 29      batch
class SampleGrid {
 public:
  static constexpr int kSizesOfARange = 4;

  // Without ranges, there is one point.
  SampleGrid() : points_(1) {}
  explicit SampleGrid(std::vector<SizeRange> bounds, std::vector<IntList> sizes_of_ranges = {});

  const std::vector<SizeRange>& bounds() const { return bounds_; }
  const std::vector<IntList>& sizes_of_ranges() const { return sizes_of_ranges_; }
  bool has_ranges() const { return !ranges_.empty(); }
  // Each has a size for every open axis.
  const std::vector<IntList>& points() const { return points_; }
  // Each combination of the ranges' ends, from the smallest to the largest.
  std::vector<IntList> Corners() const;
  // A bound on the size, within the ranges.
  int64_t MostOf(const Size& size) const;

  // The polynomial that has these values at the points, if there is one.
  std::optional<Size> Fit(std::span<const int64_t> values) const;
  // The same for each place of the points' lists. Nothing if those differ in length.
  std::optional<SizeList> FitEach(const std::vector<IntList>& lists) const;

 private:
  std::optional<Size> FitFrom(size_t range, std::span<const int64_t> values) const;

  std::vector<SizeRange> bounds_;
  std::vector<int> ranges_;  // The axes that have one.
  std::vector<IntList> sizes_of_ranges_;
  std::vector<IntList> points_;
};

}  // namespace hone
