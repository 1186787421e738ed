// What a run leaves at the start of its workspace: how it ended, and the sizes that it found.
#pragma once

#include <stdint.h>

#include "src/runtime/noise.h"
#include "src/runtime/numbers.h"

namespace hone::runtime {

// The values that NAME_run returns.
enum Result : uint8_t {
  kOk = 0,
  kUnsupportedCpu = 1,
  kBadArgument = 2,
  kNeedsState = 3,
  kBadSize = 4,
  kBadIndex = 5,
  kNeedsRoom = 6,
  kInterrupted = 7,
  kNeedsWeights = 8,
  kOtherWeights = 9,
  kDamagedWeights = 10,
};

struct alignas(64) Report {
  const void* model;  // Whose run wrote it. A workspace that has not been run in holds anything.
  int64_t result;
  int64_t message;         // Where its text is among the model's messages, or kNoMessage.
  int64_t index;           // That was out of range,
  int64_t extent;          // and the size of the axis that it was for.
  int64_t room;            // With kNeedsRoom, how much would have let the run go on.
  int64_t is_interrupted;  // Another thread may set it.
  const void* seeded_for;  // If it is the model, `noise` holds the caller's seed for the next run.
  NoiseKeys noise;
  uint8_t condition;  // Of the next branch, or of a loop's next turn.
  int64_t defined[kMaxSymbols - kMaxAxes];
};

inline constexpr int64_t kNoMessage = -1;

// A message is a C string, in which this byte and the next stand for a number. That next byte, less 1, is the number of
// a symbol or one of the two slots below.
inline constexpr char kNumberMark = '\1';
inline constexpr int kIndexSlot = kMaxSymbols;
inline constexpr int kExtentSlot = kMaxSymbols + 1;

extern "C" {

// The indices, of 4 or 8 bytes each, are for `depth` axes of these sizes in turn. A negative one counts from the end.
// The first that is out of range goes into the report.
void hone_check_indices(const char* indices, int64_t element_bytes, int64_t count, const int64_t* sizes, int64_t depth,
                        Report* report);

// For the kernel of op::Noise.
void hone_draw_noise(char* values, int64_t count, int64_t stream, int64_t is_seeded, const Report* report);

// Writes as snprintf does, and gives the length of the whole text.
int64_t hone_fill_message(const char* message, const int64_t* symbols, int64_t symbol_count, const Report* report,
                          char* text, int64_t capacity);
}

}  // namespace hone::runtime
