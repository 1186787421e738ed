// Runs a part in onnxruntime after all. A library takes for granted what the model declares, such as that two axes of
// one name are equal, and has limits on its sizes. onnxruntime has neither, and a model must not fail for them.
#pragma once

#include "provider/graph_writer.h"

namespace hone::provider {

class StandIn {
 public:
  StandIn(const std::string& model, const Constants& constants, int threads);

  // The names are those of the context's inputs and outputs. Any number of threads may call it at once.
  void Run(Ort::KernelContext context, const std::vector<std::string>& input_names,
           const std::vector<std::string>& output_names);

 private:
  Ort::Env environment_;  // A process has only one, so this is the host's.
  Ort::Session session_{nullptr};
};

}  // namespace hone::provider
