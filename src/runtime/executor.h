// Runs a built model: tables of kernel calls that `hone build` writes, one for each CPU variant.
#pragma once

#include <stdint.h>

#include "src/runtime/numbers.h"
#include "src/runtime/pool.h"
#include "src/runtime/report.h"
#include "src/runtime/weights.h"

namespace hone::runtime {

// Every generated function. It does units [begin, end) of its work; calls with separate scratch may run at once.
using Kernel = void (*)(void* const* operands, void* scratch, int64_t begin, int64_t end);

// One more may hold the sizes.
inline constexpr int kMaxOperands = 16;

// Tables hold offsets, not pointers, so that loading a library relocates next to nothing.
struct Operand {
  enum Space : int32_t { kWorkspace, kConstants, kInput, kOutput, kState, kSizes, kReport };
  Space space;
  int32_t port;
  Number offset;
  Number step;          // What each turn of a loop adds to it.
  int64_t piece_bytes;  // What each piece adds.
};

inline constexpr int32_t kNoKernel = -1;

struct Call {
  int32_t kernel;  // Or kNoKernel, for a call that only shows its operands to an Observer.
  int32_t first_operand;
  int32_t operand_count;
  int32_t checks_indices;  // If so, `message` says what is wrong with a bad one.
  // How often the kernel runs: once, once for each image (see task/layer_work.h), or never if its result is empty.
  Number pieces;
  Number units;           // Of one piece.
  Number parts;           // How many threads share the units of all pieces.
  Number scratch_offset;  // In the workspace.
  Number scratch_bytes;   // For each part.
  int64_t message;
};

// A routine is a list of these. A branch or a loop is followed by the instructions that it runs:
//
//   0  kCalls                      4  kRepeat  end=7
//   1  kBranch  first=3, end=4     5    kCalls
//   2    kCalls     if true        6    kCheck
//   3    kCalls     if false       7  kCalls
struct Instruction {
  // NOLINTNEXTLINE(performance-enum-size): a table's rows have no padding.
  enum Kind : int64_t {
    kCalls,   // Makes the calls [first, end).
    kCheck,   // Makes the checks [first, end).
    kResize,  // The same, after it has taken in the sizes that kernels have put into the report.
    kBranch,  // On the report's condition.
    kRepeat,  // `turns` times. On made-up inputs, it stops after `first`.
    kWhile,   // The same, but only while the report's condition holds.
  };
  Kind kind;
  int64_t first;
  int64_t end;
  Number turns;
};

struct Check {
  // NOLINTNEXTLINE(performance-enum-size): a table's rows have no padding.
  enum Kind : int64_t { kAtMost, kEqual, kFitsRoom };
  Kind kind;
  Number a;
  Number b;
  int64_t message;
};

// The calls for one region of sizes. It has a stretch of each of its variant's tables.
struct Routine {
  int64_t least[kMaxAxes];
  int64_t most[kMaxAxes];
  int64_t first_step;
  int64_t step_count;
  int64_t first_instruction;
  int64_t instruction_end;
  int64_t first_check;  // These are on the open axes alone, and come before all else.
  int64_t check_end;
  int64_t defined_count;
  // The shapes of the inputs and outputs are there twice: as they are known before a run, and after it.
  int64_t first_extent;
  int64_t first_true_extent;
  Number workspace_bytes;
};

struct Variant {
  const char* cpu;
  const char* isa;
  int64_t features;
  const Kernel* kernels;
  const Routine* routines;
  const Step* steps;
  const Instruction* instructions;
  const Call* calls;
  const Operand* operands;
  const Check* checks;
  const Number* extents;
};

struct Model {
  const Variant* variants;  // Best first.
  int64_t variant_count;
  int64_t routine_count;  // In each.
  int64_t axis_count;
  const char* constants;
  const OutsideWeights* weights;  // Unless it is null, the constants are there instead.
  const char* messages;
  const char* first_state;
  int64_t state_bytes;
  const int64_t* port_starts;  // Where each port's shape starts among a routine's extents, and where the last ends.
  uint64_t* runs;              // Counts them, if the model draws noise. Else it is null.
};

// All that a library remembers between calls. It starts as zeros.
struct Dispatch {
  const Variant* chosen;
  int64_t tiles_forbidden;
};

enum RunMode : uint8_t {
  kChecked,
  // For timing. Kernels stay within their tensors whatever an index is, and a loop that might never end is cut short.
  kMadeUpInputs,
};

// It is told of each call that has been made, with the value of every symbol.
struct Observer {
  void (*after_call)(void* context, int64_t call, int64_t pieces, void* const* operands, const int64_t* symbols);
  void* context;
};

extern "C" {

// Splits `units` evenly into `parts`. `parallel_for` may be null.
void hone_call_kernel(Kernel kernel, void* const* operands, int64_t units, int parts, char* scratch,
                      int64_t scratch_bytes, ParallelFor parallel_for, void* context);

// The first variant that this process can run, or null. It asks for tile data only if that is all a variant lacks.
const Variant* hone_choose_variant(const Model* model, Dispatch* dispatch);
// Later choices pass over the variants that use tiles.
void hone_forbid_tiles(Dispatch* dispatch);
const char* hone_variant_name(const Variant* variant);
const char* hone_variant_isa(const Variant* variant);

void hone_reset_state(const Model* model, char* state);

// Null unless 0 <= index < count.
const char* hone_table_row(const char* table, int64_t row_bytes, int count, int index);

// In these, `sizes` may be null if the model has no open axes.

// Enough for any variant. 0 if the model does not take the sizes.
int64_t hone_workspace_bytes(const Model* model, const int64_t* sizes);
// Of one of the `count` ports from `first` on.
int hone_port_shape(const Model* model, int first, int count, int index, const int64_t* sizes, int64_t* shape);
// The same after a run, so with the sizes that depend on data.
int hone_result_shape(const Model* model, int first, int count, int index, const int64_t* sizes, const Report* report,
                      int64_t* shape);
int64_t hone_room_needed(const Model* model, const Report* report);
// Why the sizes are refused, or else why the run failed. `report` may be null. It writes as snprintf does.
int64_t hone_explain(const Model* model, const int64_t* sizes, const Report* report, char* text, int64_t capacity);
// `observer` may be null.
int hone_run(const Model* model, const Variant* variant, const int64_t* sizes, const void* const* inputs,
             void* const* outputs, char* workspace, char* state, ParallelFor parallel_for, void* context, int64_t mode,
             const Observer* observer);
void hone_seed_next_run(const Model* model, Report* report, uint64_t seed);
void hone_interrupt(Report* report);
}

}  // namespace hone::runtime
