#include "src/model/import/session.h"

#include <queue>
#include <ranges>

#include "src/base/text.h"
#include "src/model/graph/junctions.h"

namespace hone {
namespace {

// Noise goes by its place among the nodes that are left, so that a file which hone writes of this graph draws the same.
void NumberStreamsOfNoise(Graph& graph) {
  int64_t streams = 0;
  for (Node& node : graph.nodes) {
    if (auto* noise = std::get_if<op::Noise>(&node.op); noise != nullptr && !noise->is_seeded)
      noise->stream = streams++;
  }
}

}  // namespace

absl::StatusOr<std::vector<int>> SortNodes(const std::vector<FileNode>& all, const FileBody& body,
                                           const FileReader& reader) {
  const auto nodes = std::views::transform(body.nodes, [&](int number) -> const FileNode& { return all[number]; });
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
    const int index = ready.top();
    ready.pop();
    order.push_back(body.nodes[index]);
    for (const int next : readers[index]) {
      if (--waits_for[next] == 0) ready.push(next);
    }
  }
  if (order.size() == nodes.size()) return order;
  const auto stuck = std::ranges::find_if(waits_for, [](int count) { return count > 0; }) - waits_for.begin();
  return Invalid("the graph has a cycle at or before ", nodes[stuck].origin.Describe(), ". Export the model again");
}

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

absl::Status CheckBodyNesting(int depth) {
  if (depth < kMaxFileNesting) return absl::OkStatus();
  return Invalid("the model's branches and loops nest too deeply; the limit is ", kMaxFileNesting,
                 ". Unroll the outer ones, or run them in your own code");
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
  builder_.graph().inputs.push_back(
      {.name = Printable(input.name), .tensor = tensor, .open_axes = settled.open_axes, .alias = input.alias});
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
    MarkUnsupported(node, absl::StrCat("its output number ", number, " is not supported"));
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

void ImportSession::MarkUnsupported(int index, std::string reason) {
  builder_.graph().origins[index].unsupported = std::move(reason);
  unsupported_.push_back(index);
}

void ImportSession::GoBackTo(const GraphBuilder::Checkpoint& mark, size_t unsupported_count) {
  for (; unsupported_.size() > unsupported_count; unsupported_.pop_back())
    builder_.graph().origins[unsupported_.back()].unsupported.clear();
  builder_.GoBackTo(mark);
}

absl::Status ImportSession::AddNode(int index, bool draws_conclusions) {
  // Bodies are converted again for each attempt of the nodes around them.
  constexpr int64_t kMostConversions = 2 * kMaxNodes;
  if (++conversions_ > kMostConversions)
    return absl::ResourceExhaustedError("its branches and loops take too long to work out. Unroll or split them");
  const FileNode& node = (*nodes_)[index];
  const FileReader& reader = *reader_;
  builder_.set_origin(index);
  builder_.graph().origins[index].unsupported.clear();
  const auto is_hidden = [&](int value) { return tensors_.contains(value) && tensors_.at(value) == kNoTensor; };
  const auto leave_out = [&](absl::string_view reason) {
    MarkUnsupported(index, std::string(reason));
    for (const int value : node.outputs) tensors_[value] = kNoTensor;
    tensors_.erase(-1);
    return absl::OkStatus();
  };
  // Its weights need not be read.
  if (purpose_ == kSurvey && std::ranges::any_of(node.inputs, is_hidden)) return leave_out("");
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
  const GraphBuilder::Checkpoint before = builder_.Mark();
  const TensorIds outputs = builder_.ok() && !hidden ? reader.convert(index, inputs) : TensorIds();
  if (builder_.ok() && draws_conclusions) builder_.DrawConclusions();
  const absl::Status status = builder_.TakeStatus();
  // Inside a body, a fault may only mean that the body is never run.
  const bool is_tolerated = absl::IsUnimplemented(status) || (purpose_ == kSurvey && draws_conclusions);
  if (!status.ok() && !is_tolerated) return WithContext(status, node.origin.Describe());
  if (!status.ok() || hidden) {
    builder_.GoBackTo(before);  // It may have left a body without its node.
    if (purpose_ == kSurvey) return leave_out(status.message());
    MarkUnsupported(index, std::string(status.message()));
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

bool ImportSession::TakesBranch(std::span<const int> rest, bool side) {
  const GraphBuilder::Checkpoint before = builder_.Mark();
  const size_t unsupported_count = unsupported_.size();
  const std::map<int, std::string> dead_ends = control_.dead_ends;
  control_.decided[rest.front()] = side;
  const bool works = AddInOrder(rest, /*draws_conclusions=*/false).ok() && unsupported_.size() == unsupported_count &&
                     control_.dead_ends.size() <= dead_ends.size();
  control_.dead_ends = dead_ends;
  GoBackTo(before, unsupported_count);
  return works;
}

absl::Status ImportSession::AddInOrder(std::span<const int> order, bool draws_conclusions) {
  for (; !order.empty(); order = order.subspan(1)) {
    const int index = order.front();
    const GraphBuilder::Checkpoint before = builder_.Mark();
    const size_t unsupported_count = unsupported_.size();
    absl::Status status = AddNode(index, draws_conclusions);
    if (std::exchange(control_.undecided, std::nullopt) == index && reader_->can_go_back) {
      GoBackTo(before, unsupported_count);
      // The condition is mostly that a size is 1, and the branch for other sizes is soon found to lead nowhere.
      const bool takes_second = TakesBranch(order, /*side=*/false);
      const bool takes_both = takes_second && TakesBranch(order, /*side=*/true);
      control_.decided[index] = !takes_second;
      if (takes_both) control_.decided.erase(index);
      status = AddNode(index, draws_conclusions);
      control_.undecided.reset();
    }
    control_.decided.erase(index);
    HONE_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status ImportSession::AddNodes(const std::vector<FileNode>& nodes, const FileBody& main,
                                     const FileReader& reader) {
  HONE_RETURN_IF_ERROR(sizes_.Finish());
  nodes_ = &nodes;
  reader_ = &reader;
  builder_.graph().sizes.axes = sizes_.symbols();
  for (const FileNode& node : nodes) builder_.graph().origins.push_back(node.origin);
  for (const auto& [value, elements] : held_) {
    const TensorType type = builder_.type(tensors_.at(value));
    tensors_[value] = builder_.Add(op::Sizes{type.dtype, type.shape.known_values(), elements}, {});
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<int> order, SortNodes(nodes, main, reader));
  HONE_RETURN_IF_ERROR(AddInOrder(order, /*draws_conclusions=*/true));
  for (const auto& [index, cause] : control_.dead_ends)
    AddNotice(absl::StrCat(nodes[index].origin.Describe(), ": ", cause));
  return absl::OkStatus();
}

TensorIds ImportSession::AddBody(const FileBody& body, const TensorIds& arguments) {
  if (arguments.size() != body.inputs.size())
    builder_.Fail(
        Invalid("its body takes ", Count(std::ssize(body.inputs), "input"), ", and is given ", arguments.size()));
  TensorIds results(body.outputs.size(), kNoTensor);
  if (!builder_.ok()) return results;
  for (size_t i = 0; i < arguments.size(); ++i) tensors_[body.inputs[i]] = arguments[i];
  const int origin = builder_.origin();
  const absl::StatusOr<std::vector<int>> order = SortNodes(*nodes_, body, *reader_);
  builder_.Fail(order.ok() ? AddInOrder(*order, /*draws_conclusions=*/false) : order.status());
  builder_.set_origin(origin);
  for (size_t i = 0; i < results.size() && builder_.ok(); ++i) {
    const absl::StatusOr<TensorId> result =
        body.outputs[i] < 0 ? Invalid("an output of its body names no tensor") : Resolve(body.outputs[i], *reader_);
    results[i] = result.ok() ? *result : builder_.Fail(result.status());
    // An unsupported node hides it. That one has the reason, so this node needs none.
    if (results[i] == kNoTensor) builder_.Fail(absl::UnimplementedError(""));
  }
  return results;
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
  Graph graph = builder_.Finish();
  NumberStreamsOfNoise(graph);
  return ImportedModel{.sized = std::move(graph), .file_bytes = external_bytes_, .notices = std::move(notices_)};
}

}  // namespace hone
