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

// Null if all of the checks [first, end) hold.
const Check* FirstFailed(const Variant& variant, int64_t first, int64_t end, const Values& values) {
  for (const Check* check = variant.checks + first; check != variant.checks + end; ++check) {
    const int64_t a = values.Of(check->a);
    const int64_t b = values.Of(check->b);
    if (b == kOverflow || (check->kind == Check::kEqual ? a != b : a > b)) return check;
  }
  return nullptr;
}

const Check* FirstFailed(const Variant& variant, const Routine& routine, const Values& values) {
  return FirstFailed(variant, routine.first_check, routine.check_end, values);
}

// It differs between processes too, such as those that one has forked.
uint64_t ReadCounterOfTime() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  uint64_t ticks = 0;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#endif
}

void ChooseNoise(const Model& model, Report& report) {
  if (report.seeded_for != &model) {
    const uint64_t run = __atomic_fetch_add(model.runs, 1, __ATOMIC_RELAXED);
    report.noise.of_series = run;
    report.noise.of_run =
        KeyOfTurn(Scramble(ReadCounterOfTime()) + reinterpret_cast<uintptr_t>(&report), static_cast<int64_t>(run));
  }
  report.seeded_for = nullptr;
}

// All that one run's calls share.
struct Run {
  const Variant& variant;
  const Routine& routine;
  Values& values;
  const void* const* inputs;
  void* const* outputs;
  char* workspace;
  char* state;
  const char* constants;
  ParallelFor parallel_for;
  void* context;
  Report& report;
  int64_t mode;
  const Observer* observer;

  const void* BaseOf(const Operand& operand) const {
    switch (operand.space) {
      case Operand::kWorkspace:
      case Operand::kReport: return workspace;
      case Operand::kInput: return inputs == nullptr ? nullptr : inputs[operand.port];
      case Operand::kOutput: return outputs == nullptr ? nullptr : outputs[operand.port];
      case Operand::kState: return state;
      case Operand::kSizes: return values.symbols();
      default: return constants;
    }
  }

  // False if a pointer that it needs is null. Its arrays stay out of the frames of nested bodies.
  __attribute__((noinline)) bool Make(int64_t number, int64_t turn) const {
    const Call& call = variant.calls[number];
    const int64_t pieces = values.Of(call.pieces);
    const int64_t units = values.Of(call.units);
    if (pieces <= 0 || units <= 0) return true;
    if (values.Of(call.scratch_bytes) > 0 && workspace == nullptr) return false;
    void* pointers[kMaxOperands + 1];
    int64_t piece_bytes[kMaxOperands + 1];
    for (int i = 0; i < call.operand_count; ++i) {
      const Operand& operand = variant.operands[call.first_operand + i];
      const void* base = BaseOf(operand);
      if (base == nullptr) return false;
      pointers[i] = const_cast<char*>(static_cast<const char*>(base)) + values.Of(operand.offset) +
                    turn * values.Of(operand.step);
      piece_bytes[i] = operand.piece_bytes;
    }
    if (call.kernel != kNoKernel) RunKernel(call, pointers, piece_bytes, pieces, units);
    if (observer != nullptr) observer->after_call(observer->context, number, pieces, pointers, values.symbols());
    return true;
  }

  void RunKernel(const Call& call, void* const* pointers, const int64_t* piece_bytes, int64_t pieces,
                 int64_t units) const {
    const int64_t scratch_bytes = values.Of(call.scratch_bytes);
    const int64_t wanted = parallel_for == nullptr ? 1 : values.Of(call.parts);
    const auto parts = static_cast<int>(wanted > 1 && wanted > pieces * units ? pieces * units : wanted);
    const Kernel kernel = variant.kernels[call.kernel];
    char* scratch = workspace + values.Of(call.scratch_offset);
    if (pieces == 1) {
      hone_call_kernel(kernel, pointers, units, parts, scratch, scratch_bytes, parallel_for, context);
      return;
    }
    CallInPieces whole = {
        {kernel, pointers, units, parts, scratch, scratch_bytes}, pieces, call.operand_count, piece_bytes};
    parts == 1 ? RunPartOfPieces(&whole, 0) : parallel_for(context, RunPartOfPieces, &whole, parts);
  }

  Result Fail(Result result, int64_t message = kNoMessage) const {
    report.message = message;
    report.result = result;
    return result;
  }

  Result MakeChecks(int64_t first, int64_t end) const {
    const Check* failed = FirstFailed(variant, first, end, values);
    if (failed == nullptr) return kOk;
    if (failed->kind != Check::kFitsRoom) return Fail(kBadSize, failed->message);
    report.room = values.Of(failed->a);
    return Fail(kNeedsRoom, failed->message);
  }

  Result MakeCalls(int64_t first, int64_t end, int64_t turn) const {
    for (int64_t number = first; number < end; ++number) {
      if (!Make(number, turn)) return Fail(kBadArgument);
      const Call& call = variant.calls[number];
      if (call.checks_indices == 0 || report.result == kOk) continue;
      if (mode == kChecked) return Fail(kBadIndex, call.message);
      report.result = kOk;
    }
    return kOk;
  }

  Result Repeat(const Instruction& loop, int64_t first) const {
    int64_t turns = values.Of(loop.turns);
    if (mode == kMadeUpInputs && turns > loop.first) turns = loop.first;
    const uint64_t around = report.noise.of_turns;
    for (int64_t turn = 0; turn < turns && (loop.kind != Instruction::kWhile || report.condition != 0); ++turn) {
      if (__atomic_load_n(&report.is_interrupted, __ATOMIC_RELAXED) != 0) return Fail(kInterrupted);
      report.noise.of_turns = KeyOfTurn(around, turn);
      if (const Result result = Follow(first, loop.end, turn); result != kOk) return result;
    }
    report.noise.of_turns = around;
    return kOk;
  }

  // The instructions [first, end), in this turn of the innermost loop around them.
  Result Follow(int64_t first, int64_t end, int64_t turn) const {
    Result result = kOk;
    for (int64_t place = first; place < end && result == kOk;) {
      const Instruction& next = variant.instructions[place++];
      switch (next.kind) {
        case Instruction::kCalls: result = MakeCalls(next.first, next.end, turn); break;
        case Instruction::kResize: values.Define(report.defined, routine.defined_count); [[fallthrough]];
        case Instruction::kCheck: result = MakeChecks(next.first, next.end); break;
        case Instruction::kBranch:
          result = report.condition != 0 ? Follow(place, next.first, turn) : Follow(next.first, next.end, turn);
          place = next.end;
          break;
        case Instruction::kRepeat:
        case Instruction::kWhile:
          result = Repeat(next, place);
          place = next.end;
          break;
      }
    }
    return result;
  }

  Result Whole() const {
    // A symbol of a body that does not run still counts towards the places of later buffers.
    for (int64_t i = 0; i < routine.defined_count; ++i) report.defined[i] = 0;
    const Result checked = MakeChecks(routine.first_check, routine.check_end);
    return checked != kOk ? checked : Follow(routine.first_instruction, routine.instruction_end, /*turn=*/0);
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

// Gives what `use` gives. The values take only as much of the stack as this routine needs.
template <typename Use>
__attribute__((noinline)) auto WithValues(const Model& model, const Variant& variant, const Routine& routine,
                                          const int64_t* sizes, Use use) {
  auto* storage = static_cast<int64_t*>(__builtin_alloca((kMaxSymbols + routine.step_count) * sizeof(int64_t)));
  Values values(storage, sizes, model.axis_count, variant.steps + routine.first_step, routine.step_count);
  return use(values);
}

// Null if they have yet to be loaded.
const char* ConstantsOf(const Model& model) {
  if (model.weights == nullptr) return model.constants;
  const char* mapping = __atomic_load_n(&model.weights->mapping, __ATOMIC_ACQUIRE);
  return mapping == nullptr ? nullptr : mapping + kWeightsStart;
}

bool IsAligned(const void* workspace) { return reinterpret_cast<uintptr_t>(workspace) % alignof(Report) == 0; }
bool IsOfARun(const Report* report, const Model* model) {
  return report != nullptr && IsAligned(report) && report->model == model;
}

// Without a report, it is the shape as far as it is known before a run.
int WriteShape(const Model& model, int port, const int64_t* sizes, const Report* report, int64_t* shape) {
  const Variant& variant = model.variants[0];
  const Routine* routine = FindRoutine(model, variant, sizes);
  if (routine == nullptr) return kBadSize;
  return WithValues(model, variant, *routine, sizes, [&](Values& values) {
    if (FirstFailed(variant, *routine, values) != nullptr) return kBadSize;
    if (report != nullptr) values.Define(report->defined, routine->defined_count);
    const Number* extents = variant.extents + (report == nullptr ? routine->first_extent : routine->first_true_extent);
    for (int64_t i = model.port_starts[port]; i < model.port_starts[port + 1]; ++i) *shape++ = values.Of(extents[i]);
    return kOk;
  });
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
    const int64_t bytes = WithValues(*model, *variant, *routine, sizes, [&](const Values& values) {
      return FirstFailed(*variant, *routine, values) == nullptr ? values.Of(routine->workspace_bytes) : 0;
    });
    if (bytes == 0) return 0;
    if (bytes > most) most = bytes;
  }
  return most;
}

int hone_port_shape(const Model* model, int first, int count, int index, const int64_t* sizes, int64_t* shape) {
  if (index < 0 || index >= count || shape == nullptr) return kBadArgument;
  return WriteShape(*model, first + index, sizes, /*report=*/nullptr, shape);
}

int hone_result_shape(const Model* model, int first, int count, int index, const int64_t* sizes, const Report* report,
                      int64_t* shape) {
  if (index < 0 || index >= count || shape == nullptr || !IsOfARun(report, model)) return kBadArgument;
  return report->result != kOk ? static_cast<int>(report->result)
                               : WriteShape(*model, first + index, sizes, report, shape);
}

int64_t hone_room_needed(const Model* model, const Report* report) {
  return IsOfARun(report, model) && report->result == kNeedsRoom ? report->room : 0;
}

int64_t hone_explain(const Model* model, const int64_t* sizes, const Report* report, char* text, int64_t capacity) {
  const auto say = [&](const char* words) { return hone_fill_message(words, nullptr, 0, nullptr, text, capacity); };
  for (const Variant* variant = model->variants; variant != model->variants + model->variant_count; ++variant) {
    const Routine* routine = FindRoutine(*model, *variant, sizes);
    if (routine == nullptr) return say("the sizes are missing, or are not among those that the library was built for");
    const Check* failed = WithValues(*model, *variant, *routine, sizes,
                                     [&](const Values& values) { return FirstFailed(*variant, *routine, values); });
    if (failed != nullptr)
      return hone_fill_message(model->messages + failed->message, sizes, model->axis_count, nullptr, text, capacity);
  }
  if (!IsAligned(report)) return say("the workspace is not aligned to 64 bytes");
  if (!IsOfARun(report, model) || report->result == kOk) return say("");
  if (report->result == kNeedsState) return say("the model keeps a state between runs, and was given none");
  if (report->result == kNeedsWeights) return say("the model's weights are in a file, which has not been loaded");
  if (report->result == kInterrupted) return say("the run was interrupted");
  if (report->message == kNoMessage) return say("a pointer is null");
  int64_t symbols[kMaxSymbols] = {};
  for (int64_t axis = 0; axis < model->axis_count; ++axis) symbols[axis] = sizes[axis];
  for (int i = kMaxAxes; i < kMaxSymbols; ++i) symbols[i] = report->defined[i - kMaxAxes];
  return hone_fill_message(model->messages + report->message, symbols, kMaxSymbols, report, text, capacity);
}

int hone_run(const Model* model, const Variant* variant, const int64_t* sizes, const void* const* inputs,
             void* const* outputs, char* workspace, char* state, ParallelFor parallel_for, void* context, int64_t mode,
             const Observer* observer) {
  if (variant == nullptr) return kUnsupportedCpu;
  if (!IsAligned(workspace)) return kBadArgument;
  // A model whose calls use no workspace runs without one. Its report then goes nowhere.
  Report unread;
  Report& report = workspace == nullptr ? unread : *reinterpret_cast<Report*>(workspace);
  const Routine* routine = FindRoutine(*model, *variant, sizes);
  report.model = model;
  report.message = kNoMessage;
  report.noise.of_turns = 0;
  __atomic_store_n(&report.is_interrupted, 0, __ATOMIC_RELAXED);
  if (model->runs != nullptr && workspace != nullptr) ChooseNoise(*model, report);
  report.result = model->state_bytes > 0 && state == nullptr ? kNeedsState : routine == nullptr ? kBadSize : kOk;
  const char* constants = ConstantsOf(*model);
  if (constants == nullptr) report.result = kNeedsWeights;
  if (report.result != kOk) return static_cast<int>(report.result);
  return WithValues(*model, *variant, *routine, sizes, [&](Values& values) {
    return Run{*variant,  *routine,     values,  inputs, outputs, workspace, state,
               constants, parallel_for, context, report, mode,    observer}
        .Whole();
  });
}

void hone_seed_next_run(const Model* model, Report* report, uint64_t seed) {
  if (report == nullptr || !IsAligned(report) || model->runs == nullptr) return;
  report->seeded_for = model;
  report->noise = {seed, seed, 0};
}

void hone_interrupt(Report* report) {
  if (report != nullptr && IsAligned(report)) __atomic_store_n(&report->is_interrupted, 1, __ATOMIC_RELAXED);
}

}  // namespace hone::runtime
