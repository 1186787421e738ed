// Has the hone program split a model and build its parts. That is a child process, so neither LLVM nor a crash reaches
// the host.
#pragma once

#include "provider/runner.h"

namespace hone::provider {

struct BuiltPart {
  std::vector<size_t> nodes;  // Their places in the model's main graph.
  std::string model;          // Those nodes as an ONNX file, without its external data.
  std::unique_ptr<Runner> runner;
  int threads = 1;
};

struct BuiltParts {
  std::vector<BuiltPart> parts;
  std::vector<std::string> refusals;  // For each node that hone cannot run, its name and the cause.
};

struct Compiler {
  std::filesystem::path program;
  std::vector<std::string> flags;

  // The folder holds the files that graph_writer.h names. The program's notices go to the log.
  BuiltParts Build(const std::filesystem::path& folder, const Ort::Logger& logger) const;
};

// The program that was built or installed with this library.
std::filesystem::path FindProgram();

}  // namespace hone::provider
