// One part of a model as onnxruntime runs it: the kernel of a fused node.
#pragma once

#include <mutex>

#include "provider/compiler.h"
#include "provider/stand_in.h"

namespace hone::provider {

// What the parts of one session have in common.
struct SessionShare {
  Compiler compiler;
  std::map<std::string, size_t> digests;  // Of the constants that the parts were built with.
  Workspaces workspaces;                  // The parts run one after another.
};

size_t DigestOf(const Ort::ConstValue& tensor);

class Part : public OrtNodeComputeInfo {
 public:
  Part(BuiltPart built, const Ort::ConstNode& fused, std::shared_ptr<SessionShare> share);
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;
  ~Part() { delete stand_in_.load(); }

 private:
  void Run(Ort::KernelContext context);
  Constants ConstantsOf(Ort::KernelContext context) const;
  void FollowReplacedConstants(Ort::KernelContext context);

  BuiltPart built_;  // Without a runner if it could not be built again.
  std::shared_ptr<SessionShare> share_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
  std::once_flag first_run_;
  std::atomic<StandIn*> stand_in_ = nullptr;  // It is made when first needed, without a lock that a fork could inherit.
};

}  // namespace hone::provider
