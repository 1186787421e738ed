#include "provider/part.h"

#include <algorithm>

namespace hone::provider {

size_t DigestOf(const Ort::ConstValue& tensor) {
  if (tensor.GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return 0;
  return std::hash<std::string_view>()(
      {static_cast<const char*>(tensor.GetTensorRawData()), tensor.GetTensorSizeInBytes()});
}

Part::Part(BuiltPart built, const Ort::ConstNode& fused, std::shared_ptr<SessionShare> share)
    : OrtNodeComputeInfo{ORT_API_VERSION}, built_(std::move(built)), share_(std::move(share)) {
  for (const Ort::ConstValueInfo& value : fused.GetInputs()) input_names_.push_back(value.GetName());
  for (const Ort::ConstValueInfo& value : fused.GetOutputs()) output_names_.push_back(value.GetName());
  built_.runner->Bind(input_names_, output_names_);
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return StatusOf([&] { static_cast<Part*>(self)->Run(Ort::KernelContext(context)); });
  };
}

Constants Part::ConstantsOf(Ort::KernelContext context) const {
  Constants constants;
  for (size_t place = 0; place < input_names_.size(); ++place) {
    if (share_->digests.contains(input_names_[place])) constants.emplace(input_names_[place], context.GetInput(place));
  }
  return constants;
}

// A session's options can replace initializers. The graph that a provider is shown still has the file's values, and
// only a run brings the true ones.
void Part::FollowReplacedConstants(Ort::KernelContext context) {
  const Constants constants = ConstantsOf(context);
  const auto is_as_built = [&](const auto& entry) { return DigestOf(entry.second) == share_->digests.at(entry.first); };
  if (std::ranges::all_of(constants, is_as_built)) return;
  built_.runner.reset();
  try {
    const TemporaryFolder folder;
    WriteWithConstants(built_.model, constants, folder.path());
    BuiltParts again = share_->compiler.Build(folder.path(), context.GetLogger());
    if (again.parts.size() != 1 || again.parts[0].nodes.size() != built_.nodes.size()) return;
    again.parts[0].runner->Bind(input_names_, output_names_);
    built_.runner = std::move(again.parts[0].runner);
  } catch (const std::exception& error) {
    Log(context.GetLogger(), ORT_LOGGING_LEVEL_WARNING, error.what());
  }
}

void Part::Run(Ort::KernelContext context) {
  std::call_once(first_run_, [&] { FollowReplacedConstants(context); });
  const std::optional<std::string> cause =
      built_.runner != nullptr ? built_.runner->Run(context, share_->workspaces)
                               : "hone cannot compile it with the initializers of the session's options";
  if (!cause) return;
  // If the inputs are at fault, onnxruntime finds that too, and its error is the one that the host expects.
  if (stand_in_ == nullptr) {
    Log(context.GetLogger(), ORT_LOGGING_LEVEL_WARNING, "onnxruntime makes such runs of a part itself: " + *cause);
    auto made = std::make_unique<StandIn>(built_.model, ConstantsOf(context), built_.threads);
    if (StandIn* none = nullptr; stand_in_.compare_exchange_strong(none, made.get())) std::ignore = made.release();
  }
  stand_in_.load()->Run(context, input_names_, output_names_);
}

}  // namespace hone::provider
