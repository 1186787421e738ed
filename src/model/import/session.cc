#include "src/model/import/session.h"

#include <queue>

#include "src/base/text.h"

namespace hone {
namespace {

// Keeps the file's order wherever its data allows.
absl::StatusOr<std::vector<int>> SortNodes(const std::vector<FileNode>& nodes, const FileReader& reader) {
  std::map<int, int> producers;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (const int value : nodes[index].outputs) {
      if (value >= 0 && !producers.emplace(value, index).second) {
        return Invalid(nodes[index].origin.Describe(), " writes '", reader.name(value), "', which is already written");
      }
    }
  }
  std::vector<std::vector<int>> readers(nodes.size());
  std::vector<int> waits_for(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (const int value : nodes[index].inputs) {
      if (const auto producer = producers.find(value); producer != producers.end()) {
        readers[producer->second].push_back(index);
        ++waits_for[index];
      }
    }
    if (waits_for[index] == 0) ready.push(index);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int next : readers[order.back()]) {
      if (--waits_for[next] == 0) ready.push(next);
    }
  }
  if (order.size() == nodes.size()) return order;
  const auto stuck = std::ranges::find_if(waits_for, [](int count) { return count > 0; }) - waits_for.begin();
  return Invalid("the graph has a cycle at or before ", nodes[stuck].origin.Describe(), ". Export the model again");
}

}  // namespace

absl::Status CheckNodeCount(int64_t nodes) {
  if (nodes <= kMaxNodes) return absl::OkStatus();
  return Invalid("the graph is too large; the limit is ", kMaxNodes, " nodes. Split the model into several");
}

absl::Status CheckNesting(int depth) {
  constexpr int kMaxNesting = 100;
  if (depth < kMaxNesting) return absl::OkStatus();
  return Invalid("the model's functions call themselves, or nest deeper than ", kMaxNesting,
                 ". Export it with them inlined");
}

absl::StatusOr<SizeList> ImportSession::AddInput(int value, ElementType element, const DeclaredInput& input) {
  const std::string what = absl::StrCat("input '", Printable(input.name), "'");
  const absl::StatusOr<DType> dtype = PortType(element);
  HONE_RETURN_IF_ERROR(WithContext(dtype.status(), what));
  HONE_ASSIGN_OR_RETURN(const InputSizes::Settled settled, sizes_.Settle(input));
  const TensorType type = {*dtype, settled.shape};
  HONE_RETURN_IF_ERROR(WithContext(CheckLimits(type), what));
  const TensorId tensor = builder_.Input(type);
  if (!tensors_.emplace(value, tensor).second) return Invalid(what, " is listed twice");
  builder_.graph().inputs.push_back({.name = Printable(input.name), .tensor = tensor, .open_axes = settled.open_axes});
  return type.shape;
}

absl::StatusOr<TensorId> ImportSession::Resolve(int value, const FileReader& reader) {
  if (value < 0) return kNoTensor;
  if (const auto known = tensors_.find(value); known != tensors_.end()) {
    // A float16 input is widened by its first reader.
    if (builder_.dtype(known->second) == DType::kFloat16 && builder_.ok())
      known->second = builder_.Convert(known->second, DType::kFloat32);
    return known->second;
  }
  if (const auto missing = missing_outputs_.find(value); missing != missing_outputs_.end()) {
    const auto [node, number] = missing->second;
    builder_.graph().origins[node].unsupported = absl::StrCat("its output number ", number, " is not supported");
    return kNoTensor;
  }
  const absl::StatusOr<TensorId> constant = reader.constant(value);
  if (!constant.ok()) return WithContext(constant.status(), absl::StrCat("tensor '", reader.name(value), "'"));
  if (*constant == kNoTensor)
    return Invalid("nothing gives tensor '", reader.name(value), "' a value. Export the model again");
  return tensors_[value] = *constant;
}

void ImportSession::AddStandIn(int index, const FileNode& node, const TensorIds& inputs, const FileReader& reader) {
  op::Opaque opaque;
  std::vector<int> values;
  for (const int value : node.outputs) {
    std::optional<TensorType> type = value < 0 ? std::nullopt : reader.declared_type(value);
    if (!type && reader.keeps_type(index) && !inputs.empty() && inputs[0] != kNoTensor) type = builder_.type(inputs[0]);
    if (value >= 0) tensors_[value] = kNoTensor;
    if (value < 0 || !type || !CheckLimits(*type).ok()) continue;
    opaque.outputs.push_back(*type);
    values.push_back(value);
  }
  TensorIds known = inputs;
  std::erase(known, kNoTensor);
  const TensorIds outputs = builder_.AddWithOutputs(opaque, known, values.size());
  for (size_t i = 0; i < values.size(); ++i) tensors_[values[i]] = outputs[i];
}

absl::Status ImportSession::AddNode(int index, const FileNode& node, const FileReader& reader) {
  builder_.set_origin(index);
  TensorIds inputs;
  bool hidden = false;
  for (const int value : node.inputs) {
    const absl::StatusOr<TensorId> input = Resolve(value, reader);
    inputs.push_back(input.ok() ? *input : builder_.Fail(input.status()));
    hidden |= value >= 0 && inputs.back() == kNoTensor;
  }
  if (!reader.is_known(index)) {
    builder_.TakeStatus().IgnoreError();  // Its inputs may be states or resources that nothing writes.
    builder_.Fail(Unsupported("hone has no such operator"));
  }
  const TensorIds outputs = builder_.ok() && !hidden ? reader.convert(index, inputs) : TensorIds();
  if (builder_.ok()) builder_.DrawConclusions();
  const absl::Status status = builder_.TakeStatus();
  if (!status.ok() && !absl::IsUnimplemented(status)) return WithContext(status, node.origin.Describe());
  if (!status.ok() || hidden) {
    builder_.graph().origins[index].unsupported = std::string(status.message());
    AddStandIn(index, node, inputs, reader);
    return absl::OkStatus();
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] < 0) continue;
    if (i < outputs.size()) tensors_[node.outputs[i]] = outputs[i];
    if (i >= outputs.size()) missing_outputs_[node.outputs[i]] = {index, i + 1};
  }
  return absl::OkStatus();
}

absl::Status ImportSession::AddNodes(const std::vector<FileNode>& nodes, const FileReader& reader) {
  HONE_RETURN_IF_ERROR(sizes_.Finish());
  builder_.graph().sizes.axes = sizes_.symbols();
  for (const FileNode& node : nodes) builder_.graph().origins.push_back(node.origin);
  HONE_ASSIGN_OR_RETURN(const std::vector<int> order, SortNodes(nodes, reader));
  for (const int index : order) HONE_RETURN_IF_ERROR(AddNode(index, nodes[index], reader));
  return absl::OkStatus();
}

absl::Status ImportSession::AddOutput(int value, const FileReader& reader) {
  if (value < 0) return Invalid("an output of the model names no tensor");
  const auto given = tensors_.find(value);
  const bool is_as_given = given != tensors_.end() && builder_.dtype(given->second) == DType::kFloat16;
  HONE_ASSIGN_OR_RETURN(TensorId tensor,
                        is_as_given ? absl::StatusOr<TensorId>(given->second) : Resolve(value, reader));
  if (tensor != kNoTensor && !is_as_given) {
    const absl::StatusOr<DType> dtype = PortType(reader.element_type(value, builder_.dtype(tensor)));
    HONE_RETURN_IF_ERROR(WithContext(dtype.status(), absl::StrCat("output '", reader.name(value), "'")));
    if (const Node* maker = builder_.graph().producer(tensor)) builder_.set_origin(maker->origin);
    tensor = builder_.Convert(tensor, *dtype);
  }
  builder_.graph().outputs.push_back({reader.name(value), tensor});
  return builder_.TakeStatus();
}

absl::StatusOr<ImportedModel> ImportSession::Finish() {
  if (builder_.graph().outputs.empty()) return Invalid("the model has no outputs");
  notices_.insert(notices_.begin(), sizes_.notices().begin(), sizes_.notices().end());
  return ImportedModel{.sized = builder_.Finish(), .file_bytes = external_bytes_, .notices = std::move(notices_)};
}

}  // namespace hone
