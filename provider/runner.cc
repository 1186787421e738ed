#include "provider/runner.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

namespace hone::provider {
namespace {

using Extents = std::array<int64_t, Library::kMaxRank>;

std::optional<size_t> PlaceOfName(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(found - names.begin());
}

size_t BytesOf(const Library::Tensor& tensor, const Extents& shape) {
  return std::accumulate(shape.begin(), shape.begin() + tensor.rank, tensor.element_bytes(), std::multiplies());
}

// An empty tensor may have no address, and the library takes a null pointer for a mistake.
void* NeverNull(const void* data) {
  static char nothing = 0;
  return data == nullptr ? &nothing : const_cast<void*>(data);
}

}  // namespace

struct Runner::Call {
  Ort::KernelContext context;
  std::array<int64_t, runtime::kMaxAxes> sizes = {};
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::map<size_t, Buffer> staged;  // For the outputs that are not computed where onnxruntime wants them.
};

Runner::Runner(std::unique_ptr<Library> library, const HeldSizes& held) : library_(std::move(library)) {
  const std::vector<std::string>& axes = library_->axes;
  for (size_t input = 0; input < library_->inputs.size(); ++input) {
    const auto words = held.find(library_->inputs[input]->name);
    for (size_t element = 0; words != held.end() && element < words->second.size(); ++element) {
      const std::string& word = words->second[element];
      const auto axis = std::ranges::find(axes, word);
      held_.push_back(axis == axes.end() ? HeldElement{input, element, -1, std::stoll(word)}
                                         : HeldElement{input, element, static_cast<int>(axis - axes.begin())});
    }
  }
}

void Runner::Bind(const std::vector<std::string>& input_names, const std::vector<std::string>& output_names) {
  for (const Library::Tensor* input : library_->inputs)
    input_places_.push_back(PlaceOfName(input_names, input->name).value());
  for (const Library::Tensor* output : library_->outputs)
    output_places_.push_back(PlaceOfName(output_names, output->name));
}

std::optional<std::string> Runner::ReadInputs(Call& call) const {
  std::array<bool, runtime::kMaxAxes> is_set = {};
  call.inputs.reserve(input_places_.size());
  for (size_t i = 0; i < input_places_.size(); ++i) {
    const Library::Tensor& declared = *library_->inputs[i];
    const Ort::ConstValue value = call.context.GetInput(input_places_[i]);
    ONNXTensorElementDataType type{};
    const int64_t* shape = nullptr;
    size_t rank = 0;
    Ort::ThrowOnError(Ort::GetApi().GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank));
    bool fits = static_cast<int>(rank) == declared.rank;
    for (size_t place = 0; place < rank && fits; ++place) {
      const int axis = declared.axes[place];
      if (axis >= 0 && !std::exchange(is_set[axis], true)) call.sizes[axis] = shape[place];
      fits = shape[place] == (axis >= 0 ? call.sizes[axis] : declared.shape[place]);
    }
    if (!fits) return std::string("the shape of '") + declared.name + "' is not as the model declares it";
    call.inputs.push_back(NeverNull(value.GetTensorRawData()));
  }
  for (const HeldElement& held : held_) {
    const Library::Tensor& declared = *library_->inputs[held.input];
    const void* data = call.inputs[held.input];
    const int64_t value = declared.element_bytes() == sizeof(int64_t) ? static_cast<const int64_t*>(data)[held.element]
                                                                      : static_cast<const int32_t*>(data)[held.element];
    if (value != (held.axis >= 0 ? call.sizes[held.axis] : held.number))
      return std::string("the sizes in '") + declared.name + "' are not those that the model declares";
  }
  return std::nullopt;
}

void Runner::PlaceOutputs(Call& call) const {
  call.outputs.resize(output_places_.size());
  call.staged.clear();
  for (size_t i = 0; i < output_places_.size(); ++i) {
    const Library::Tensor& declared = *library_->outputs[i];
    Extents shape = {};
    library_->output_shape(static_cast<int>(i), call.sizes.data(), shape.data());
    void* target = nullptr;
    if (output_places_[i] && !library_->finds_sizes)
      target = call.context.GetOutput(*output_places_[i], shape.data(), declared.rank).GetTensorMutableRawData();
    // A caller may bind an output to the buffer of an input, and the library's must not overlap.
    if (target == nullptr || std::ranges::count(call.inputs, target) > 0) {
      const bool is_unbounded = std::ranges::count(shape, -1) > 0;
      const size_t bytes = is_unbounded ? call.sizes[library_->room_axis] : BytesOf(declared, shape);
      target = call.staged.emplace(i, Buffer(bytes)).first->second.get();
    }
    call.outputs[i] = target;
  }
}

void Runner::CopyResults(Call& call, const void* workspace) const {
  for (const auto& [i, buffer] : call.staged) {
    if (!output_places_[i]) continue;
    const Library::Tensor& declared = *library_->outputs[i];
    Extents shape = {};
    library_->result_shape(static_cast<int>(i), call.sizes.data(), workspace, shape.data());
    void* target = call.context.GetOutput(*output_places_[i], shape.data(), declared.rank).GetTensorMutableRawData();
    std::memcpy(NeverNull(target), buffer.get(), BytesOf(declared, shape));
  }
}

std::optional<std::string> Runner::Run(Ort::KernelContext context, Workspaces& workspaces) {
  Call call = {context};
  if (std::optional<std::string> cause = ReadInputs(call)) return cause;
  const int64_t* sizes = call.sizes.data();
  while (true) {
    if (library_->room_axis >= 0) call.sizes[library_->room_axis] = room_;
    const size_t bytes = library_->workspace_size_at(sizes);
    if (bytes == 0) return library_->Explain(sizes, nullptr);
    std::unique_ptr<Buffer> workspace = workspaces.Take(bytes);
    PlaceOutputs(call);
    int result = runtime::kOk;
    threads_.Run(context.GetOrtKernelContext(), [&](runtime::ParallelFor parallel_for, void* threads) {
      result = library_->run_sized(sizes, call.inputs.data(), call.outputs.data(), workspace->get(), nullptr,
                                   parallel_for, threads);
    });
    std::optional<std::string> cause;
    if (result == runtime::kOk) {
      CopyResults(call, workspace->get());
    } else if (result == runtime::kNeedsRoom) {
      room_ = 2 * static_cast<int64_t>(library_->room_needed(workspace->get()));  // Later stages may need more still.
    } else {
      cause = library_->Explain(sizes, workspace->get());
    }
    workspaces.GiveBack(std::move(workspace));
    if (result != runtime::kNeedsRoom) return cause;
  }
}

}  // namespace hone::provider
