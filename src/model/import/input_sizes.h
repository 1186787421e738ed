// Settles the size of each axis of a model's inputs, from what the file declares and what the user gives.
#pragma once

#include <set>

#include "src/model/import/import.h"

namespace hone {

struct DeclaredInput {
  enum Rank : uint8_t { kKnown, kUnknown, kScalarUnlessGiven };

  std::string name;
  Shape shape;  // A negative size is unknown.
  Rank rank = kKnown;
  std::vector<std::string> axis_names;  // Empty where the file has none.
  std::string alias;                    // As in a Port.
  int only_branch = -1;                 // If one branch of an If alone reads it, a number for that.
};

class InputSizes {
 public:
  // `region` says for each open axis which entry of its list of sizes it has. Without it, each has the first.
  explicit InputSizes(const ImportOptions& options, IntList region = {})
      : options_(options), region_(std::move(region)), array_names_(options.array_names) {}

  struct Settled {
    SizeList shape;
    IntList open_axes;  // As in a Port.
  };

  // For each input in turn. A size that is missing is 1 until Finish refuses it.
  absl::StatusOr<Settled> Settle(const DeclaredInput& input);
  // Fails if sizes are missing, with all of them in one message, or if the options name what the model lacks.
  absl::Status Finish() const;

  const GivenSizes& given() const { return options_.sizes; }
  const std::vector<OpenAxis>& axes() const { return axes_; }
  // Each axis in this region.
  const SizeList& symbols() const { return symbols_; }
  bool has_lists() const;
  // "height=224, length=2..256".
  std::string DescribeRegion() const;
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  // For the input that is being settled. Null if there is no array.
  const Shape* ArrayShape() const;
  std::optional<AxisSizes> SizesOf(const DeclaredInput& input, size_t axis, const std::vector<AxisSizes>* given);
  int64_t OpenAxisFor(const DeclaredInput& input, size_t axis, const AxisSizes& sizes, const IntList& own_axes);
  void NoteMissing(const DeclaredInput& input, const std::vector<size_t>& axes);

  const ImportOptions& options_;
  IntList region_;
  std::vector<ArrayName> array_names_;  // With the inputs' own names in the place of their aliases.
  std::set<std::string> aliases_;
  std::vector<std::string> input_names_;
  std::set<std::string> axis_names_;           // That --dim can take.
  std::map<std::string, int> branch_of_name_;  // That of the first such input with an axis of the name.
  std::vector<OpenAxis> axes_;
  SizeList symbols_;
  std::vector<std::string> notices_;
  std::vector<std::string> unsettled_;  // A line for each such input.
  std::vector<std::string> missing_flags_;
};

}  // namespace hone
