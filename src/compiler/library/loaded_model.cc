#include "src/compiler/library/loaded_model.h"

#include <algorithm>
#include <cstdlib>

#include "src/base/arithmetic.h"

namespace hone {
namespace {

absl::StatusOr<std::shared_ptr<void>> Allocate(int64_t bytes) {
  std::shared_ptr<void> memory(std::aligned_alloc(kAlignment, RoundUp(bytes + 1, kAlignment)), std::free);
  if (memory != nullptr) return memory;
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot allocate ", bytes, " bytes of memory for the model to run in"));
}

}  // namespace

absl::StatusOr<LoadedModel> LoadedModel::Load(BuildPlan plan, ObjectOptions options) {
  options.export_calls = true;
  HONE_ASSIGN_OR_RETURN(const Library library, CompileLibrary(plan, options));
  LoadedModel model;
  model.plan_ = std::move(plan);
  HONE_ASSIGN_OR_RETURN(model.library_, LoadedLibrary::Load(library.shared_library));
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = model.library_.Find<Function>(options.name + name);
  };
  const char* (*cpu)() = nullptr;
  const char* (*isa)() = nullptr;
  void* (*create_pool)() = nullptr;
  void (*destroy_pool)(void*) = nullptr;
  find(cpu, "_cpu");
  find(isa, "_isa");
  find(create_pool, "_pool_create");
  find(destroy_pool, "_pool_destroy");
  find(model.parallel_for_, "_pool_parallel_for");
  find(model.workspace_size_at_, "_workspace_size_at");
  find(model.run_calls_, "_run_calls");
  find(model.result_shape_, "_result_shape");
  find(model.room_needed_, "_room_needed");
  find(model.explain_, "_explain");
  if (cpu() == nullptr) return absl::FailedPreconditionError("this CPU lacks instructions that the built model needs");
  while (model.program().target.name != cpu()) ++model.variant_;
  model.target_ = model.program().target;
  if (absl::string_view(isa()) != model.target_.isa->name) model.target_ = WithoutTiles(model.target_);
  model.state_ = model.program().first_state;
  model.pool_.reset(create_pool(), destroy_pool);
  model.sizes_ = model.sized().usual_sizes;
  return model;
}

absl::Status LoadedModel::Explain(const void* workspace) const {
  std::string text(explain_(sizes_.data(), workspace, nullptr, 0), ' ');
  explain_(sizes_.data(), workspace, text.data(), std::ssize(text) + 1);
  return Invalid(text);
}

absl::Status LoadedModel::SetSizes(const IntList& sizes) {
  if (workspace_ != nullptr && sizes == sizes_) return absl::OkStatus();
  sizes_ = sizes;
  has_run_ = false;
  workspace_.reset();
  outputs_.clear();
  output_pointers_.clear();
  const int64_t bytes = workspace_size_at_(sizes_.data());
  if (bytes == 0) return Explain(/*workspace=*/nullptr);
  calls_ = CallsAt(program(), sized(), sizes_);
  for (const TensorType& type : sized().TypesAt(&Graph::outputs, sizes_)) {
    const bool takes_room = sized().room_axis() >= 0 && !type.shape.known();
    HONE_ASSIGN_OR_RETURN(outputs_.emplace_back(),
                          Allocate(takes_room ? sizes_.back() : std::min(type.bytes().most(), kMaxTensorBytes)));
    output_pointers_.push_back(outputs_.back().get());
  }
  HONE_ASSIGN_OR_RETURN(workspace_, Allocate(bytes));
  return absl::OkStatus();
}

int LoadedModel::RunCalls(const std::vector<const void*>& inputs, int64_t first, int64_t end, runtime::RunMode mode) {
  return run_calls_(sizes_.data(), inputs.data(), output_pointers_.data(), workspace_.get(), state_.data(),
                    parallel_for_, pool_.get(), first, end, mode);
}

absl::Status LoadedModel::RunWhole(const std::vector<const void*>& inputs, runtime::RunMode mode) {
  if (workspace_ == nullptr) HONE_RETURN_IF_ERROR(SetSizes(IntList(sizes_)));
  for (;;) {
    const int result = RunCalls(inputs, 0, INT64_MAX, mode);
    has_run_ = result == runtime::kOk;
    if (result != runtime::kNeedsRoom) return has_run_ ? absl::OkStatus() : Explain(workspace_.get());
    IntList roomier = sizes_;
    roomier.back() = 2 * room_needed_(workspace_.get());  // Later stages may need more still.
    HONE_RETURN_IF_ERROR(SetSizes(roomier));
  }
}

absl::Status LoadedModel::RunCall(const std::vector<const void*>& inputs, int64_t call) {
  if (!has_run_) HONE_RETURN_IF_ERROR(RunForTiming(inputs));
  const int result = RunCalls(inputs, call, call + 1, runtime::kSizesOfLastRun);
  return result == runtime::kOk ? absl::OkStatus() : Explain(workspace_.get());
}

absl::StatusOr<std::vector<Array>> LoadedModel::Run(const std::vector<Array>& inputs, runtime::RunMode mode) {
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Array::shape);
  HONE_ASSIGN_OR_RETURN(IntList sizes, sized().SizesOfInputs(shapes));
  if (sized().room_axis() >= 0) sizes.back() = sizes_.back();
  HONE_RETURN_IF_ERROR(SetSizes(sizes));
  std::vector<const void*> input_data(inputs.size());
  std::ranges::transform(inputs, input_data.begin(), [](const Array& input) { return input.data(); });
  HONE_RETURN_IF_ERROR(RunWhole(input_data, mode));

  std::vector<Array> results;
  for (const Port& output : sized().graph().outputs) {
    const auto index = static_cast<int>(results.size());
    const TensorType& type = sized().graph().type(output.tensor);
    Shape shape(kMaxRank);
    HONE_CHECK(result_shape_(index, sizes_.data(), workspace_.get(), shape.data()) == runtime::kOk);
    shape.resize(type.rank());
    Array& result = results.emplace_back(TensorType{type.dtype, shape});
    std::copy_n(static_cast<const char*>(output_pointers_[index]), result.bytes().size(), result.data());
  }
  return results;
}

}  // namespace hone
