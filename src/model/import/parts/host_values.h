// What can be known of the values that onnxruntime computes: what the model declares, and what follows from inputs.
#pragma once

#include "src/model/import/parts/part_file.h"

namespace hone {

class HostValues {
 public:
  // With `may_guess`, a value that is not declared is taken to be like its node's first input. `flow` and `known` must
  // outlive it.
  HostValues(const OnnxFlow& flow, KnownValues& known, bool may_guess)
      : flow_(flow), known_(known), may_guess_(may_guess) {}

  // Adds those outputs of the node to the known values that a library could take.
  void Describe(int node);
  // A notice for each guess.
  const std::vector<std::string>& guesses() const { return guesses_; }

 private:
  std::optional<ValueFacts> LikeFirstInput(int node) const;
  std::optional<ValueFacts> AsDeclared(int value) const;
  Extent ExtentNamed(const std::string& name) const;

  const OnnxFlow& flow_;
  KnownValues& known_;
  bool may_guess_;
  std::vector<std::string> guesses_;
};

}  // namespace hone
