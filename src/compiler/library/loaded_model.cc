#include "src/compiler/library/loaded_model.h"

#include <algorithm>
#include <cstdlib>

#include "src/base/arithmetic.h"
#include "src/compiler/placement/workspace.h"

namespace hone {
namespace {

absl::StatusOr<std::shared_ptr<void>> Allocate(int64_t bytes) {
  std::shared_ptr<void> memory(std::aligned_alloc(kAlignment, RoundUp(bytes + 1, kAlignment)), std::free);
  if (memory != nullptr) return memory;
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot allocate ", bytes, " bytes of memory for the model to run in"));
}

// They stay loaded while the result lives, which holds the library too.
absl::StatusOr<std::shared_ptr<void>> LoadWeights(const WeightsFile& weights, const LoadedLibrary& library,
                                                  const std::string& name) {
  HONE_ASSIGN_OR_RETURN(const FileDescriptor file, MakeTemporaryFile(weights.pieces()));
  if (library.Find<int (*)(const char*)>(name + "_load_weights")(file.Path().c_str()) != runtime::kOk)
    return absl::ResourceExhaustedError(absl::StrCat("cannot map the model's ", weights.size(), " bytes of weights"));
  return std::shared_ptr<void>(nullptr,
                               [library, name](void*) { library.Find<void (*)()>(name + "_unload_weights")(); });
}

}  // namespace

absl::StatusOr<LoadedModel> LoadedModel::Load(BuildPlan plan, ObjectOptions options) {
  options.export_observed_run = true;
  HONE_ASSIGN_OR_RETURN(const Library library, CompileLibrary(plan, options));
  LoadedModel model;
  model.plan_ = std::make_shared<const BuildPlan>(std::move(plan));
  HONE_ASSIGN_OR_RETURN(model.library_, LoadedLibrary::Load(library.files.shared_library.bytes));
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = model.library_.Find<Function>(options.name + name);
  };
  if (library.weights) {
    HONE_ASSIGN_OR_RETURN(model.weights_, LoadWeights(*library.weights, model.library_, options.name));
  }
  const char* (*cpu)() = nullptr;
  const char* (*isa)() = nullptr;
  find(cpu, "_cpu");
  find(isa, "_isa");
  find(model.create_pool_, "_pool_create");
  find(model.destroy_pool_, "_pool_destroy");
  find(model.parallel_for_, "_pool_parallel_for");
  find(model.workspace_size_at_, "_workspace_size_at");
  find(model.run_observed_, "_run_observed");
  find(model.seed_next_run_, "_seed_next_run");
  find(model.result_shape_, "_result_shape");
  find(model.room_needed_, "_room_needed");
  find(model.explain_, "_explain");
  if (cpu() == nullptr) return absl::FailedPreconditionError("this CPU lacks instructions that the built model needs");
  while (model.program().target.name != cpu()) ++model.variant_;
  model.target_ = model.program().target;
  if (absl::string_view(isa()) != model.target_.isa->name) model.target_ = WithoutTiles(model.target_);
  for (const CallInfo& call : model.program().call_infos) {
    if (call.observed) model.observed_.try_emplace(call.observed->first);
  }
  model.StartAfresh();
  return model;
}

void LoadedModel::StartAfresh() {
  state_ = program().first_state;
  // The deleter holds the library, so that the pool's threads end before their code goes, also in an assignment.
  pool_.reset(create_pool_(), [destroy = destroy_pool_, library = library_](void* pool) { destroy(pool); });
  sizes_ = sized().usual_sizes;
  workspace_.reset();
}

LoadedModel LoadedModel::AnotherInstance() const {
  LoadedModel instance = *this;
  instance.StartAfresh();
  return instance;
}

absl::Status LoadedModel::Explain(const void* workspace) const {
  std::string text(explain_(sizes_.data(), workspace, nullptr, 0), ' ');
  explain_(sizes_.data(), workspace, text.data(), std::ssize(text) + 1);
  return Invalid(text);
}

absl::Status LoadedModel::SetSizes(IntList sizes) {
  sizes.resize(sized().axes.size());
  if (workspace_ != nullptr && sizes == sizes_) return absl::OkStatus();
  sizes_ = sizes;
  calls_.clear();
  workspace_.reset();
  outputs_.clear();
  output_pointers_.clear();
  const int64_t bytes = workspace_size_at_(sizes_.data());
  if (bytes == 0) return Explain(/*workspace=*/nullptr);
  for (const TensorType& type : sized().TypesAt(&Graph::outputs, sizes_)) {
    const bool takes_room = sized().room_axis() >= 0 && !type.shape.known();
    HONE_ASSIGN_OR_RETURN(outputs_.emplace_back(),
                          Allocate(takes_room ? sizes_.back() : std::min(type.bytes().most(), kMaxTensorBytes)));
    output_pointers_.push_back(outputs_.back().get());
  }
  HONE_ASSIGN_OR_RETURN(workspace_, Allocate(bytes));
  return absl::OkStatus();
}

int LoadedModel::RunOnce(const std::vector<const void*>& inputs, runtime::RunMode mode, AfterCall after_call) {
  if (seed_ || mode == runtime::kMadeUpInputs) seed_next_run_(workspace_.get(), seed_.value_or(0));
  const auto forward = [](void* context, auto... arguments) { (*static_cast<AfterCall*>(context))(arguments...); };
  const runtime::Observer observer = {forward, &after_call};
  return run_observed_(sizes_.data(), inputs.data(), output_pointers_.data(), workspace_.get(), state_.data(),
                       parallel_for_, pool_.get(), mode, after_call ? &observer : nullptr);
}

absl::Status LoadedModel::RunWhole(const std::vector<const void*>& inputs, runtime::RunMode mode) {
  if (workspace_ == nullptr) HONE_RETURN_IF_ERROR(SetSizes(sizes_));
  std::map<int64_t, int64_t> macs_of_call;
  const auto note = [&](int64_t call, int64_t pieces, void* const* operands, const int64_t* symbols) {
    const CallInfo& info = program().call_infos[call];
    const auto value_of = [&](const SizeList& sizes) {
      if (sizes.known()) return sizes.known_values();
      Substitution now = SubstitutingValues({symbols, symbols + kMaxSymbols});
      return Substituted(sizes, now).known_values();
    };
    macs_of_call[call] += pieces * value_of({info.macs}).front();
    if (!info.observed) return;
    const auto& [label, type] = *info.observed;
    Array& seen = observed_[label].emplace_back(TensorType{type.dtype, value_of(type.shape)});
    std::copy_n(static_cast<const char*>(operands[0]), seen.bytes().size(), seen.data());
  };
  for (;;) {
    const bool takes_notes = calls_.empty() || !observed_.empty();
    macs_of_call.clear();
    for (auto& [label, arrays] : observed_) arrays.clear();
    const int result = RunOnce(inputs, mode, takes_notes ? AfterCall(note) : nullptr);
    if (result == runtime::kOk) break;
    if (result != runtime::kNeedsRoom) return Explain(workspace_.get());
    IntList roomier = sizes_;
    roomier.back() = 2 * std::min(room_needed_(workspace_.get()), kMaxWorkspaceBytes);  // Later stages may need more.
    HONE_RETURN_IF_ERROR(SetSizes(roomier));
  }
  if (!calls_.empty()) return absl::OkStatus();
  for (const auto& [call, macs] : macs_of_call) calls_.push_back({call, program().call_infos[call], macs});
  return absl::OkStatus();
}

absl::Status LoadedModel::RunForTiming(const std::vector<const void*>& inputs, runtime::RunMode mode,
                                       const std::function<void(int64_t)>& after_call) {
  if (!after_call) return RunWhole(inputs, mode);
  HONE_CHECK(workspace_ != nullptr);
  const int result = RunOnce(inputs, mode, [&](int64_t call, auto...) { after_call(call); });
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
