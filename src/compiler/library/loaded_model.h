// A built library, loaded into this process and run through its C interface.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include <memory>

#include "src/compiler/library/library.h"
#include "src/kernels/link/linker.h"

namespace hone {

// A call that a run has made.
struct MadeCall {
  int64_t index;  // Among the program's.
  CallInfo info;
  int64_t macs;  // Of all its pieces and turns.
};

class LoadedModel {
 public:
  // Compiles the plan, with NAME_run_observed. Fails if this CPU runs none of its variants. Open axes start at their
  // usual sizes.
  static absl::StatusOr<LoadedModel> Load(BuildPlan plan, ObjectOptions options);

  // It shares the code and the weights, and has its own threads, memory and state, so both can run at once.
  LoadedModel AnotherInstance() const;
  // Of memory, besides the inputs and the outputs. 0 if the model does not take the sizes.
  int64_t WorkspaceBytesAt(const IntList& sizes) const { return workspace_size_at_(sizes.data()); }

  const SizedModel& sized() const { return plan_->model; }
  // The variant that the library chose.
  const Program& program() const { return plan_->programs[variant_]; }
  // Its target as it runs here, which may be without tiles.
  const Target& target() const { return target_; }

  // For later runs. Fails if the model does not take the sizes. REQUIRES: the axes allow them.
  // The axes of caches may be left out, and are then 0.
  absl::Status SetSizes(IntList sizes);
  const IntList& sizes() const { return sizes_; }
  // Where an output goes, until the sizes change.
  void* output_buffer(int index) const { return output_pointers_.at(index); }
  // For later runs. Those on made-up inputs always have one.
  void set_seed(std::optional<uint64_t> seed) { seed_ = seed; }
  // Those of the first run at these sizes, in the program's order.
  const std::vector<MadeCall>& calls() const { return calls_; }

  // Takes the sizes from the inputs. Each run goes on from the state that the last one left.
  absl::StatusOr<std::vector<Array>> Run(const std::vector<Array>& inputs, runtime::RunMode mode = runtime::kChecked);

  // What the op::Observe of this label showed in that run, each time that it ran.
  std::vector<Array> TakeObserved(int64_t label) { return std::exchange(observed_[label], {}); }

  // For timing, at the sizes that are set. Its outputs are not kept. `after_call` gets the index of each call that has
  // been made. REQUIRES: if there is one, this is not the first run at these sizes.
  absl::Status RunForTiming(const std::vector<const void*>& inputs, runtime::RunMode mode,
                            const std::function<void(int64_t)>& after_call = nullptr);

 private:
  // It runs again with more room until that is enough.
  using AfterCall = std::function<void(int64_t call, int64_t pieces, void* const* operands, const int64_t* symbols)>;
  absl::Status RunWhole(const std::vector<const void*>& inputs, runtime::RunMode mode);
  int RunOnce(const std::vector<const void*>& inputs, runtime::RunMode mode, AfterCall after_call);
  absl::Status Explain(const void* workspace) const;
  void StartAfresh();

  std::shared_ptr<const BuildPlan> plan_;
  size_t variant_ = 0;
  Target target_;
  LoadedLibrary library_;
  std::shared_ptr<void> weights_;
  std::shared_ptr<void> pool_;
  std::shared_ptr<void> workspace_;
  std::vector<std::shared_ptr<void>> outputs_;
  std::vector<void*> output_pointers_;
  std::optional<uint64_t> seed_;
  std::map<int64_t, std::vector<Array>> observed_;
  std::string state_;
  runtime::ParallelFor parallel_for_ = nullptr;
  IntList sizes_;
  std::vector<MadeCall> calls_;
  void* (*create_pool_)() = nullptr;
  void (*destroy_pool_)(void*) = nullptr;
  int64_t (*workspace_size_at_)(const int64_t*) = nullptr;
  int (*run_observed_)(const int64_t*, const void* const*, void* const*, void*, void*, runtime::ParallelFor, void*,
                       int64_t, const runtime::Observer*) = nullptr;
  void (*seed_next_run_)(void*, uint64_t) = nullptr;
  int (*result_shape_)(int, const int64_t*, const void*, int64_t*) = nullptr;
  int64_t (*room_needed_)(const void*) = nullptr;
  int64_t (*explain_)(const int64_t*, const void*, char*, int64_t) = nullptr;
};

}  // namespace hone
