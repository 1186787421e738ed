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
};

class InputSizes {
 public:
  // `point` has a size for each open axis. Without it, each gets its usual size.
  explicit InputSizes(const ImportOptions& options, std::optional<IntList> point = {})
      : options_(options), point_(std::move(point)) {}

  // For each input in turn. A size that is missing is 1 until Finish refuses it.
  absl::StatusOr<Shape> Settle(const DeclaredInput& input);
  // Fails if sizes are missing, with all of them in one message, or if the options name what the model lacks.
  absl::Status Finish() const;

  const std::vector<OpenAxis>& axes() const { return axes_; }
  const std::vector<IntList>& input_axes() const { return input_axes_; }
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  // For the input that is being settled. Null if there is no array.
  const Shape* ArrayShape() const;
  std::optional<AxisSizes> SizesOf(const DeclaredInput& input, size_t axis, const std::vector<AxisSizes>* given);
  int64_t OpenAxisFor(const DeclaredInput& input, size_t axis, const AxisSizes& sizes);
  void NoteMissing(const DeclaredInput& input, const std::vector<size_t>& axes);

  const ImportOptions& options_;
  std::optional<IntList> point_;
  std::vector<std::string> input_names_;
  std::set<std::string> axis_names_;  // That --dim can take.
  std::vector<OpenAxis> axes_;
  std::vector<IntList> input_axes_;
  std::vector<std::string> notices_;
  std::vector<std::string> unsettled_;  // A line for each such input.
  std::vector<std::string> missing_flags_;
};

}  // namespace hone
