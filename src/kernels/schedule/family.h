// A kernel family: one way to compute tasks. This is the half that the tuner sees, which is free of LLVM; the other is
// a KernelWriter. Each family is a folder of src/kernels/families/, and a row of src/kernels/families/table.h.
#pragma once

#include <functional>

#include "src/kernels/schedule/plan.h"

namespace hone {

struct KnobValues {
  int field;  // A Schedule::k...FieldNumber.
  std::vector<uint32_t> values;
};

// All but `applies` are called only for tasks that it applies to.
struct Family {
  const char* name;
  bool (*applies)(const Task& task, const Isa& isa);
  // What the search may set.
  std::vector<KnobValues> (*knobs)(const Task& task, const Isa& isa);
  // Schedules by rule of thumb, among which the estimate picks. They need not be legal.
  std::vector<Schedule> (*default_candidates)(const Task& task, const Isa& isa, int threads);
  // Fails if the schedule is illegal. Knobs of other families are ignored.
  absl::StatusOr<std::unique_ptr<Plan>> (*make_plan)(const Task& task, const Isa& isa, const Schedule& wanted);
  // How many times lower than the others' its estimate must be to make it the default. Estimates compare less well
  // between ways of computing than within one.
  double margin = 1;
};

// The rest is what families share.

// It keeps compile time in bounds.
inline constexpr int64_t kMaxUnrolledDots = 320;

inline uint32_t Knob(int64_t value) { return static_cast<uint32_t>(value); }
inline uint32_t AtLeastOne(int64_t value) { return Knob(std::clamp<int64_t>(value, 1, INT32_MAX)); }
inline bool IsPowerOfTwoUpTo(int64_t value, int64_t limit) { return value <= limit && (value & (value - 1)) == 0; }
inline KnobValues FlagKnob(int field) { return {field, {0, 1}}; }

// The vector widths that are worth trying for so many channels.
KnobValues VectorBitsKnob(const Isa& isa, int64_t channels);

// Visits schedules that have only a vector width and a register tile, for a default to start from.
void ForEachRegisterTile(const Isa& isa, int64_t channels, const std::function<void(Schedule)>& visit);

// The largest block size up to `limit` that gives each thread as many blocks.
uint32_t EvenBlocks(int64_t total, int64_t limit, int threads);

// `schedule` with units of all channels, and a `block_rows` of at most `most_rows`.
Schedule WithThinBlocks(Schedule schedule, uint32_t most_rows);

// Fails if the product of these, in bytes, is too much scratch memory.
absl::Status CheckScratch(const IntList& factors);

}  // namespace hone
