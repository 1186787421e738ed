#include "src/compiler/library/loaded_model.h"

#include <algorithm>
#include <cstdlib>

#include "src/base/arithmetic.h"

namespace hone {
namespace {

absl::Status FromResult(int result) {
  return result == runtime::kOk ? absl::OkStatus()
                                : absl::InternalError(absl::StrCat("the built model returned ", result));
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
  if (cpu() == nullptr) return absl::FailedPreconditionError("this CPU lacks instructions that the built model needs");
  while (model.program().target.name != cpu()) ++model.variant_;
  model.target_ = model.program().target;
  if (absl::string_view(isa()) != model.target_.isa->name) model.target_ = WithoutTiles(model.target_);
  model.state_ = model.program().first_state;
  model.pool_.reset(create_pool(), destroy_pool);
  HONE_RETURN_IF_ERROR(model.SetSizes(model.sized().UsualSizes()));
  return model;
}

absl::Status LoadedModel::SetSizes(const IntList& sizes) {
  if (workspace_ != nullptr && sizes == sizes_) return absl::OkStatus();
  sizes_ = sizes;
  calls_ = CallsAt(program(), sizes);
  const int64_t bytes = workspace_size_at_(sizes.data());
  workspace_.reset(std::aligned_alloc(kAlignment, bytes), std::free);
  if (workspace_ != nullptr) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("cannot allocate a workspace of ", bytes, " bytes"));
}

absl::Status LoadedModel::Run(const std::vector<const void*>& inputs, const std::vector<void*>& outputs) {
  return FromResult(run_calls_(sizes_.data(), inputs.data(), outputs.data(), workspace_.get(), state_.data(),
                               parallel_for_, pool_.get(), 0, INT64_MAX));
}

absl::Status LoadedModel::RunCall(const std::vector<const void*>& inputs, const std::vector<void*>& outputs,
                                  int64_t call) {
  return FromResult(run_calls_(sizes_.data(), inputs.data(), outputs.data(), workspace_.get(), state_.data(),
                               parallel_for_, pool_.get(), call, call + 1));
}

absl::StatusOr<std::vector<Array>> LoadedModel::Run(const std::vector<Array>& inputs) {
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Array::shape);
  HONE_ASSIGN_OR_RETURN(const IntList sizes, sized().SizesOfInputs(shapes));
  HONE_RETURN_IF_ERROR(SetSizes(sizes));
  std::vector<Array> outputs;
  std::vector<const void*> input_data(inputs.size());
  std::vector<void*> output_data;
  std::ranges::transform(inputs, input_data.begin(), [](const Array& input) { return input.data(); });
  for (const TensorType& type : TypesOf(&Graph::outputs)) output_data.push_back(outputs.emplace_back(type).data());
  HONE_RETURN_IF_ERROR(Run(input_data, output_data));
  return outputs;
}

}  // namespace hone
