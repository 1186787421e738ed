// A TFLite file as one list of operators. Composites, and the subgraph that runs once, are written out in place.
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
  bool runs_once = false;        // Before the first run.
  std::vector<FileBody> bodies;  // The two branches of an IF, or the condition and the body of a WHILE.
};

struct TfliteFile {
  absl::string_view bytes;
  const tfl::Model* model = nullptr;
  // The main subgraph's tensors come first, and keep their numbers. Each call of another gets values of its own.
  std::vector<TfliteValue> values;
  FileBody main;
  // What the main subgraph's signature calls its inputs and its outputs, by their values.
  std::map<int, std::string> signed_inputs;
  std::map<int, std::string> signed_outputs;
  std::vector<std::string> signatures;  // The keys of all.
  // A composite's node follows its subgraph's, and only hands on their results.
  std::vector<FileNode> nodes;
  std::vector<TfliteOperator> operators;  // One for each node.
};

// The main subgraph is that of the signature with this key, or else the first. The result points into `bytes`.
absl::StatusOr<TfliteFile> ReadTfliteFile(const std::string& bytes, const std::string& signature);

}  // namespace hone
