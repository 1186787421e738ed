// All that a kernel's code depends on of a layer's values. It is no part of a task's key, so a retrained model keeps
// its schedules; a trial is told the class, and so runs the code that the build will emit without seeing a weight.
#pragma once

#include <compare>

#include "src/kernels/task/task.h"

namespace hone {

// Each default is the general case. The others let a kernel drop work, and change no byte.
struct ValueClass {
  bool clamps = true;             // The output's range is narrower than its type's.
  bool output_zero_point = true;  // It is not 0.
  bool may_overflow = true;       // A scaled sum might exceed int32.
  // The output has a ReLU, and every sum lies within 2^23: see KernelSpec::sums_are_float_bits.
  bool small_sums = false;
  // Where in its type's range the input's zero point is. Padding that is 0 as an operand can be skipped.
  enum InputZeroPoint : uint8_t { kAnywhere, kLowest, kMiddle } input_zero_point = kAnywhere;
  // Of the weights as int8, where the task is not depthwise.
  enum WeightZeroPoints : uint8_t { kNone, kShared, kPerChannel } weight_zero_points = kNone;
  // For depthwise: how many int8 terms add up to a weight less its zero point.
  int64_t weight_terms = 1;
  bool four_bit_weights = false;  // They are int8 from -8 to 7, and the task is not depthwise.
  // Less their zero points they lie within 64, and they have more than four bits. The task is not depthwise.
  bool seven_bit_weights = false;
  bool table = false;  // A Lookup follows. This one is more work, not less.
  // A tail follows, and how much work it is. Trials run one of about that length.
  enum Tail : uint8_t { kNoTail, kShortTail, kLongTail } tail = kNoTail;

  // How many of the input's values are outliers; see outliers.h. No code depends on it, but the time of some does. Only
  // samples can tell, so ValuesOf leaves it as it is here.
  enum Outliers : uint8_t { kRare, kFew, kSome, kMany, kMost, kUnknown } outliers = kUnknown;

  auto operator<=>(const ValueClass&) const = default;

  bool has_small_weights() const { return four_bit_weights || seven_bit_weights; }
  bool GivesTheCodeOf(ValueClass other) const {
    other.outliers = outliers;
    return *this == other;
  }
};

ValueClass ValuesOf(const Layer& layer);

// For a task whose layers are not at hand.
ValueClass UsualValues(const Task& task);

// The tail that a trial runs.
std::optional<op::Tail> UsualTail(ValueClass::Tail length, DType input);

// For a class from a file or from another process: fails if it speaks of what the task does not have.
absl::Status CheckFitsTask(const ValueClass& values, const Task& task);

// Whether code for `assumed` gives the right answer for a layer of class `actual`.
bool Covers(const ValueClass& assumed, const ValueClass& actual);

// Words with commas between them, such as "no-clamp,small-sums", or "general". Logs and lock files hold it.
std::string ToString(const ValueClass& values);
absl::StatusOr<ValueClass> ParseValueClass(absl::string_view text);
// For a field of a message, where no text stands for the usual class.
absl::StatusOr<ValueClass> ValuesOrUsual(const Task& task, absl::string_view text);

// What is added to a value of type `from` to keep it as type `to`.
inline int64_t SignShift(DType from, DType to) {
  return !IsByte(to) || from == to ? 0 : to == DType::kUInt8 ? 128 : -128;
}

}  // namespace hone
