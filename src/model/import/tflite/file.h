// A TFLite file as one flat list of operators: composites, and the subgraph that runs once, are written out in place.
#pragma once

#include "src/model/import/session.h"
#include "src/model/import/tflite/options.h"

namespace hone {

struct TfliteValue {
  const tfl::Tensor* tensor;
  const tfl::Subgraph* subgraph;

  std::string name;  // As the file has it.
};

struct TfliteOperator {
  const tfl::Operator* file;
  std::vector<int> intermediates;
  bool runs_once = false;  // Before the first run.
};

struct TfliteFile {
  absl::string_view bytes;
  const tfl::Model* model = nullptr;
  // The main subgraph's tensors come first, and keep their numbers. Each call of another gets values of its own.
  std::vector<TfliteValue> values;
  std::vector<int> inputs;
  std::vector<int> outputs;
  // A composite's node follows its subgraph's, and only hands on their results.
  std::vector<FileNode> nodes;
  std::vector<TfliteOperator> operators;  // One for each node.
};

// The result points into `bytes`.
absl::StatusOr<TfliteFile> ReadTfliteFile(const std::string& bytes);

}  // namespace hone
