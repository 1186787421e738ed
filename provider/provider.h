// The execution provider of one session. onnxruntime asks it which nodes it takes, fuses those, and asks for kernels.
#pragma once

#include "provider/part.h"

namespace hone::provider {

class Provider : public OrtEp {
 public:
  Provider(Compiler compiler, Ort::Logger logger);

 private:
  std::vector<BuiltPart> BuildParts(const Ort::ConstGraph& graph);
  void TakeNodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support);
  std::unique_ptr<Part> MakeKernel(const Ort::ConstGraph& nodes, const Ort::ConstNode& fused);

  Ort::Logger logger_;
  bool has_looked_ = false;
  std::shared_ptr<SessionShare> share_ = std::make_shared<SessionShare>();
  std::map<size_t, BuiltPart> waiting_;  // For their kernels, by the id of one of their nodes.
};

}  // namespace hone::provider
