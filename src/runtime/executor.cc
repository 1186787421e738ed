#include "src/runtime/executor.h"

#include "src/runtime/cpu_features.h"

namespace hone::runtime {
namespace {

struct SharedCall {
  Kernel kernel;
  void* const* operands;
  int64_t units;
  int parts;
  char* scratch;
  int64_t scratch_bytes;
};

void RunPart(void* argument, int part) {
  const SharedCall& call = *static_cast<const SharedCall*>(argument);
  call.kernel(call.operands, call.scratch + part * call.scratch_bytes, call.units * part / call.parts,
              call.units * (part + 1) / call.parts);
}

struct CallInPieces {
  SharedCall each;
  int64_t pieces;
  int operand_count;
  const int64_t* piece_bytes;  // For each operand.
};

// The units of all pieces are dealt out as one row.
void RunPartOfPieces(void* argument, int part) {
  const CallInPieces& call = *static_cast<const CallInPieces*>(argument);
  const SharedCall& each = call.each;
  const int64_t end = call.pieces * each.units * (part + 1) / each.parts;
  for (int64_t unit = call.pieces * each.units * part / each.parts; unit < end;) {
    const int64_t piece = unit / each.units;
    const int64_t start = piece * each.units;
    const int64_t stop = end < start + each.units ? end : start + each.units;
    void* pointers[kMaxOperands + 1];
    for (int i = 0; i < call.operand_count; ++i)
      pointers[i] = static_cast<char*>(each.operands[i]) + piece * call.piece_bytes[i];
    each.kernel(pointers, each.scratch + part * each.scratch_bytes, unit - start, stop - start);
    unit = stop;
  }
}

// All that one run's calls share.
struct Run {
  const Variant& variant;
  const Values& values;
  const void* const* inputs;
  void* const* outputs;
  char* workspace;
  char* state;
  const char* constants;
  ParallelFor parallel_for;
  void* context;

  const void* BaseOf(const Operand& operand) const {
    switch (operand.space) {
      case Operand::kWorkspace: return workspace;
      case Operand::kInput: return inputs == nullptr ? nullptr : inputs[operand.port];
      case Operand::kOutput: return outputs == nullptr ? nullptr : outputs[operand.port];
      case Operand::kState: return state;
      case Operand::kSizes: return values.sizes();
      default: return constants;
    }
  }

  // False if a pointer that it needs is null.
  bool Make(const Call& call, int64_t turn) const {
    const int64_t pieces = values.Of(call.pieces);
    if (pieces == 0) return true;
    if (call.scratch_bytes > 0 && workspace == nullptr) return false;
    void* pointers[kMaxOperands + 1];
    int64_t piece_bytes[kMaxOperands + 1];
    for (int i = 0; i < call.operand_count; ++i) {
      const Operand& operand = variant.operands[call.first_operand + i];
      const void* base = BaseOf(operand);
      if (base == nullptr) return false;
      pointers[i] = const_cast<char*>(static_cast<const char*>(base)) + values.Of(operand.offset) +
                    turn * values.Of(operand.step) + values.Of(call.first_item) * operand.item_bytes;
      piece_bytes[i] = call.piece_items * operand.item_bytes;
    }
    const int64_t units = values.Of(call.units);
    const int64_t wanted = parallel_for == nullptr ? 1 : values.Of(call.parts);
    const auto parts = static_cast<int>(wanted > 1 && wanted > pieces * units ? pieces * units : wanted);
    const Kernel kernel = variant.kernels[call.kernel];
    char* scratch = workspace + values.Of(call.scratch_offset);
    if (pieces == 1) {
      hone_call_kernel(kernel, pointers, units, parts, scratch, call.scratch_bytes, parallel_for, context);
      return true;
    }
    CallInPieces whole = {
        {kernel, pointers, units, parts, scratch, call.scratch_bytes}, pieces, call.operand_count, piece_bytes};
    parts == 1 ? RunPartOfPieces(&whole, 0) : parallel_for(context, RunPartOfPieces, &whole, parts);
    return true;
  }
};

// Null if none takes the sizes.
const Routine* FindRoutine(const Model& model, const Variant& variant, const int64_t* sizes) {
  if (model.axis_count > 0 && sizes == nullptr) return nullptr;
  for (const Routine* routine = variant.routines; routine != variant.routines + model.routine_count; ++routine) {
    int64_t axis = 0;
    while (axis < model.axis_count && sizes[axis] >= routine->least[axis] && sizes[axis] <= routine->most[axis]) ++axis;
    if (axis == model.axis_count) return routine;
  }
  return nullptr;
}

Values ValuesOf(const Model& model, const Variant& variant, const Routine& routine, const int64_t* sizes) {
  return {sizes, model.axis_count, variant.steps + routine.first_step, routine.step_count};
}

}  // namespace

void hone_call_kernel(Kernel kernel, void* const* operands, int64_t units, int parts, char* scratch,
                      int64_t scratch_bytes, ParallelFor parallel_for, void* context) {
  if (parts == 1 || parallel_for == nullptr) {
    kernel(operands, scratch, 0, units);
    return;
  }
  SharedCall call = {kernel, operands, units, parts, scratch, scratch_bytes};
  parallel_for(context, RunPart, &call, parts);
}

// Threads that race here may each store a choice. Any will do, since all variants give the same bytes.
const Variant* hone_choose_variant(const Model* model, Dispatch* dispatch) {
  const bool forbidden = __atomic_load_n(&dispatch->tiles_forbidden, __ATOMIC_RELAXED) != 0;
  const auto uses_tiles = [](const Variant* variant) { return (variant->features & kTiles) != 0; };
  const Variant* known = __atomic_load_n(&dispatch->chosen, __ATOMIC_RELAXED);
  if (known != nullptr && !(forbidden && uses_tiles(known))) return known;

  const int64_t features = hone_cpu_features() | kTiles;
  for (const Variant* variant = model->variants; variant != model->variants + model->variant_count; ++variant) {
    if ((variant->features & ~features) != 0) continue;
    if (uses_tiles(variant) && (forbidden || !hone_request_tiles())) continue;
    __atomic_store_n(&dispatch->chosen, variant, __ATOMIC_RELAXED);
    return variant;
  }
  return nullptr;
}

void hone_forbid_tiles(Dispatch* dispatch) { __atomic_store_n(&dispatch->tiles_forbidden, 1, __ATOMIC_RELAXED); }

const char* hone_variant_isa(const Variant* variant) { return variant == nullptr ? nullptr : variant->isa; }

const char* hone_variant_name(const Variant* variant) { return variant == nullptr ? nullptr : variant->cpu; }

void hone_reset_state(const Model* model, char* state) {
  if (state == nullptr) return;
  for (int64_t i = 0; i < model->state_bytes; ++i) state[i] = model->first_state[i];
}

const char* hone_table_row(const char* table, int64_t row_bytes, int count, int index) {
  return index >= 0 && index < count ? table + index * row_bytes : nullptr;
}

int64_t hone_workspace_bytes(const Model* model, const int64_t* sizes) {
  int64_t most = 0;
  for (const Variant* variant = model->variants; variant != model->variants + model->variant_count; ++variant) {
    const Routine* routine = FindRoutine(*model, *variant, sizes);
    if (routine == nullptr) return 0;
    most = Apply(Step::kMax, most, ValuesOf(*model, *variant, *routine, sizes).Of(routine->workspace_bytes));
  }
  return most;
}

int hone_port_shape(const Model* model, int first, int count, int index, const int64_t* sizes, int64_t* shape) {
  if (index < 0 || index >= count || shape == nullptr) return kBadArgument;
  const Variant& variant = model->variants[0];
  const Routine* routine = FindRoutine(*model, variant, sizes);
  if (routine == nullptr) return kBadSize;
  const Values values = ValuesOf(*model, variant, *routine, sizes);
  const int64_t* starts = model->port_starts + first + index;
  for (int64_t i = starts[0]; i < starts[1]; ++i) *shape++ = values.Of(variant.extents[routine->first_extent + i]);
  return kOk;
}

int hone_run(const Model* model, const Variant* variant, const int64_t* sizes, const void* const* inputs,
             void* const* outputs, char* workspace, char* state, ParallelFor parallel_for, void* context, int64_t first,
             int64_t end) {
  if (variant == nullptr) return kUnsupportedCpu;
  if (reinterpret_cast<uintptr_t>(workspace) % 64 != 0) return kBadArgument;
  if (model->state_bytes > 0 && state == nullptr) return kNeedsState;
  const Routine* routine = FindRoutine(*model, *variant, sizes);
  if (routine == nullptr) return kBadSize;
  const Values values = ValuesOf(*model, *variant, *routine, sizes);
  const Run run = {*variant, values, inputs, outputs, workspace, state, model->constants, parallel_for, context};
  end = Apply(Step::kMin, end, routine->call_end);
  for (int64_t start = Apply(Step::kMax, first, routine->first_call); start < end;) {
    const Call& leader = variant->calls[start];
    const int64_t stop = Apply(Step::kMin, leader.loop_end, end);
    const int64_t turns = values.Of(leader.turns);
    for (int64_t turn = 0; turn < turns; ++turn) {
      for (int64_t index = start; index < stop; ++index) {
        if (!run.Make(variant->calls[index], turn)) return kBadArgument;
      }
    }
    start = stop;
  }
  return kOk;
}

}  // namespace hone::runtime
