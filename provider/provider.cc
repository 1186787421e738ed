#include "provider/provider.h"

#include <set>
#include <span>
#include <sstream>

namespace hone::provider {
namespace {

// A library escapes what it cannot print of a name, and would not be found under it.
void CheckNames(const BuiltPart& part, const std::vector<Ort::ConstNode>& nodes) {
  std::set<std::string> names;
  for (const size_t place : part.nodes) {
    const Ort::ConstNode& node = nodes.at(place);
    for (const auto& values : {node.GetInputs(), node.GetImplicitInputs(), node.GetOutputs()}) {
      for (const Ort::ConstValueInfo& value : values) names.insert(value ? value.GetName() : "");
    }
  }
  for (const auto* ports : {&part.runner->library().inputs, &part.runner->library().outputs}) {
    for (const Library::Tensor* port : *ports) {
      if (!names.contains(port->name))
        throw std::runtime_error(std::string("the name of tensor '") + port->name + "' is not plain UTF-8 text");
    }
  }
}

void LogShare(const BuiltParts& built, size_t all_nodes, bool is_first_look, const Ort::Logger& logger) {
  size_t nodes = 0;
  for (const BuiltPart& part : built.parts) nodes += part.nodes.size();
  for (const std::string& refusal : built.refusals) Log(logger, ORT_LOGGING_LEVEL_INFO, "onnxruntime runs " + refusal);
  std::ostringstream share;
  share << "hone runs " << nodes << " of " << all_nodes << " nodes, in " << built.parts.size()
        << (built.parts.size() == 1 ? " part" : " parts");
  // Whoever asked for hone and gets nothing of it should hear why.
  const bool is_surprise = is_first_look && built.parts.empty() && !built.refusals.empty();
  if (is_surprise) share << ". It cannot run " << built.refusals.front();
  Log(logger, is_surprise ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO, share.str());
}

}  // namespace

Provider::Provider(Compiler compiler, Ort::Logger logger) : OrtEp{ORT_API_VERSION}, logger_(logger) {
  share_->compiler = std::move(compiler);
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return StatusOf([&] { static_cast<Provider*>(self)->TakeNodes(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** kernels,
               OrtNode**) noexcept {
    return StatusOf([&] {
      Provider& provider = *static_cast<Provider*>(self);
      for (size_t i = 0; i < count; ++i)
        kernels[i] = provider.MakeKernel(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i])).release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Part*>(kernel);
  };
}

std::vector<BuiltPart> Provider::BuildParts(const Ort::ConstGraph& graph) try {
  const TemporaryFolder folder;
  WriteGraph(graph, folder.path());
  BuiltParts built = share_->compiler.Build(folder.path(), logger_);
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  for (const BuiltPart& part : built.parts) CheckNames(part, nodes);
  for (const Ort::ConstValueInfo& value : graph.GetInitializers()) {
    if (built.parts.empty() || !value.IsConstantInitializer()) continue;
    Ort::ConstValue tensor{nullptr};
    Ort::ThrowOnError(value.GetInitializer(tensor));
    share_->digests[value.GetName()] = DigestOf(tensor);
  }
  // onnxruntime asks again once it has replaced functions with their nodes.
  LogShare(built, nodes.size(), /*is_first_look=*/!std::exchange(has_looked_, true), logger_);
  return std::move(built.parts);
} catch (const std::exception& error) {
  Log(logger_, ORT_LOGGING_LEVEL_WARNING,
      std::string("onnxruntime runs the model itself, since hone cannot compile it: ") + error.what());
  return {};
}

// The parts are built before they are claimed, since onnxruntime cannot take a node back.
void Provider::TakeNodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support) {
  const std::vector<Ort::ConstNode> all = graph.GetNodes();
  // Bodies are shown first. Taking nodes of one would keep hone from taking its branch or loop whole.
  if (graph.GetParentNode() || all.empty()) return;
  waiting_.clear();
  for (BuiltPart& part : BuildParts(graph)) {
    std::vector<const OrtNode*> nodes;
    for (const size_t place : part.nodes) nodes.push_back(all[place]);
    // The constants stay inputs, for Part to see whether they have been replaced.
    const OrtNodeFusionOptions fusion = {.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = false};
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
    waiting_.emplace(Ort::ConstNode(nodes.front()).GetId(), std::move(part));
  }
}

std::unique_ptr<Part> Provider::MakeKernel(const Ort::ConstGraph& nodes, const Ort::ConstNode& fused) {
  for (const Ort::ConstNode& node : nodes.GetNodes()) {
    if (auto entry = waiting_.extract(node.GetId()))
      return std::make_unique<Part>(std::move(entry.mapped()), fused, share_);
  }
  throw std::logic_error("onnxruntime has fused nodes that hone did not claim");
}

}  // namespace hone::provider
