// A built library, loaded into this process and run through its C interface.
#pragma once

#include <memory>

#include "src/compiler/library/library.h"
#include "src/kernels/link/linker.h"

namespace hone {

class LoadedModel {
 public:
  // Compiles the plan, with NAME_run_calls. Fails if this CPU runs none of its variants. Open axes start at their usual
  // sizes.
  static absl::StatusOr<LoadedModel> Load(BuildPlan plan, ObjectOptions options);

  const SizedModel& sized() const { return plan_.model; }
  // The variant that the library chose.
  const Program& program() const { return plan_.programs[variant_]; }
  // Its target as it runs here, which may be without tiles.
  const Target& target() const { return target_; }

  // For later runs. Fails if the model does not take the sizes. REQUIRES: the axes allow them.
  absl::Status SetSizes(const IntList& sizes);
  const IntList& sizes() const { return sizes_; }
  const std::vector<MadeCall>& calls() const { return calls_; }

  // Takes the sizes from the inputs. Each run goes on from the state that the last one left.
  absl::StatusOr<std::vector<Array>> Run(const std::vector<Array>& inputs, runtime::RunMode mode = runtime::kChecked);

  // These two are for timing, at the sizes that are set, and take any index. Their outputs are not kept.
  absl::Status RunForTiming(const std::vector<const void*>& inputs) { return RunWhole(inputs, runtime::kAnyIndex); }
  // Makes one call of the program.
  absl::Status RunCall(const std::vector<const void*>& inputs, int64_t call);

 private:
  // It runs again with more room until that is enough.
  absl::Status RunWhole(const std::vector<const void*>& inputs, runtime::RunMode mode);
  int RunCalls(const std::vector<const void*>& inputs, int64_t first, int64_t end, runtime::RunMode mode);
  absl::Status Explain(const void* workspace) const;

  BuildPlan plan_;
  size_t variant_ = 0;
  Target target_;
  LoadedLibrary library_;
  std::shared_ptr<void> pool_;  // After the library, so that its threads end before their code goes.
  std::shared_ptr<void> workspace_;
  std::vector<std::shared_ptr<void>> outputs_;
  std::vector<void*> output_pointers_;
  bool has_run_ = false;  // In this workspace, and to the end.
  std::string state_;
  runtime::ParallelFor parallel_for_ = nullptr;
  IntList sizes_;
  std::vector<MadeCall> calls_;
  int64_t (*workspace_size_at_)(const int64_t*) = nullptr;
  int (*run_calls_)(const int64_t*, const void* const*, void* const*, void*, void*, runtime::ParallelFor, void*,
                    int64_t, int64_t, int64_t) = nullptr;
  int (*result_shape_)(int, const int64_t*, const void*, int64_t*) = nullptr;
  int64_t (*room_needed_)(const void*) = nullptr;
  int64_t (*explain_)(const int64_t*, const void*, char*, int64_t) = nullptr;
};

}  // namespace hone
