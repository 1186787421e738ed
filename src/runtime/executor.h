// Runs a built model: tables of kernel calls that `hone build` writes, one for each CPU variant.
#pragma once

#include <stdint.h>

#include "src/runtime/numbers.h"
#include "src/runtime/pool.h"

namespace hone::runtime {

// Every generated function. It does units [begin, end) of its work; calls with separate scratch may run at once.
using Kernel = void (*)(void* const* operands, void* scratch, int64_t begin, int64_t end);

// One more may hold the sizes.
inline constexpr int kMaxOperands = 16;

// Tables hold offsets, not pointers, so that loading a library relocates next to nothing.
struct Operand {
  enum Space : int32_t { kWorkspace, kConstants, kInput, kOutput, kState, kSizes };
  Space space;
  int32_t port;
  Number offset;
  Number step;         // What each turn of a loop adds to it.
  int64_t item_bytes;  // What each item adds.
};

struct Call {
  int32_t kernel;
  int32_t first_operand;
  int32_t operand_count;
  // The calls from this one up to `loop_end` are made `turns` times over. Outside loops, that is itself once.
  int32_t loop_end;
  Number turns;
  // The kernel does so many pieces, one after the other, from an item on; see task/pieces.h. Without open axes, one.
  Number pieces;
  Number first_item;
  int64_t piece_items;
  Number units;           // Of one piece.
  Number parts;           // How many threads share the units of all pieces.
  Number scratch_offset;  // In the workspace.
  int64_t scratch_bytes;  // For each part.
};

// The calls for one region of sizes. It has a stretch of each of its variant's tables.
struct Routine {
  int64_t least[kMaxAxes];
  int64_t most[kMaxAxes];
  int64_t first_step;
  int64_t step_count;
  int64_t first_call;
  int64_t call_end;
  int64_t first_extent;
  Number workspace_bytes;
};

struct Variant {
  const char* cpu;
  const char* isa;
  int64_t features;
  const Kernel* kernels;
  const Routine* routines;
  const Step* steps;
  const Call* calls;
  const Operand* operands;
  const Number* extents;  // The shapes of the inputs, then of the outputs.
};

struct Model {
  const Variant* variants;  // Best first.
  int64_t variant_count;
  int64_t routine_count;  // In each.
  int64_t axis_count;
  const char* constants;
  const char* first_state;
  int64_t state_bytes;
  const int64_t* port_starts;  // Where each port's shape starts among a routine's extents, and where the last ends.
};

// All that a library remembers between calls. It starts as zeros.
struct Dispatch {
  const Variant* chosen;
  int64_t tiles_forbidden;
};

// The values that NAME_run returns.
enum Result : uint8_t { kOk = 0, kUnsupportedCpu = 1, kBadArgument = 2, kNeedsState = 3, kBadSize = 4 };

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

// Enough for any variant. 0 if the sizes are out of range.
int64_t hone_workspace_bytes(const Model* model, const int64_t* sizes);
// Of one of the `count` ports from `first` on.
int hone_port_shape(const Model* model, int first, int count, int index, const int64_t* sizes, int64_t* shape);
// Makes those of the variant's calls [first, end) that are for these sizes. Those in a loop are made for each turn.
int hone_run(const Model* model, const Variant* variant, const int64_t* sizes, const void* const* inputs,
             void* const* outputs, char* workspace, char* state, ParallelFor parallel_for, void* context, int64_t first,
             int64_t end);
}

}  // namespace hone::runtime
