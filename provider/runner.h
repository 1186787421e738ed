// Runs a built library on the inputs and outputs of a fused node.
#pragma once

#include <map>
#include <optional>

#include "provider/host_threads.h"
#include "provider/library.h"
#include "provider/ort.h"
#include "provider/workspaces.h"

namespace hone::provider {

// For the inputs that hold sizes, what the library takes their elements to be: numbers, or the names of its axes.
using HeldSizes = std::map<std::string, std::vector<std::string>>;

class Runner {
 public:
  Runner(std::unique_ptr<Library> library, const HeldSizes& held);

  const Library& library() const { return *library_; }
  // Finds the library's inputs and outputs among those of the node. Call it before the first run.
  void Bind(const std::vector<std::string>& input_names, const std::vector<std::string>& output_names);
  // Gives the cause if the library does not take the run. Any number of threads may call it at once.
  std::optional<std::string> Run(Ort::KernelContext context, Workspaces& workspaces);

 private:
  struct HeldElement {
    size_t input;
    size_t element;
    int axis;  // Or -1 for the number.
    int64_t number;
  };
  struct Call;

  std::optional<std::string> ReadInputs(Call& call) const;
  void PlaceOutputs(Call& call) const;
  void CopyResults(Call& call, const void* workspace) const;

  std::unique_ptr<Library> library_;
  std::vector<HeldElement> held_;
  // For each of the library's, its place among the node's. The node may lack an output.
  std::vector<size_t> input_places_;
  std::vector<std::optional<size_t>> output_places_;
  HostThreads threads_;
  std::atomic<int64_t> room_ = 1 << 20;
};

}  // namespace hone::provider
