// Which nodes of an ONNX model hone can run without the others' results, and what it then knows of their values.
#pragma once

#include "src/model/import/import.h"

namespace onnx {
class ModelProto;
}

namespace hone {

// A size as one part hands it to the next. Those of one name are equal.
struct Extent {
  std::string name;
  SizeRange range = kAnySize;
  std::optional<int64_t> usual;

  bool is_fixed() const { return range.is_single(); }
};

// A tensor that could be an input or an output of a library.
struct ValueFacts {
  int element_type = 0;  // ONNX's number for it.
  std::vector<Extent> shape;
  std::optional<std::vector<Extent>> elements;  // If it is a short list of integers that follow from sizes.
};

struct NodeFacts {
  bool runs = true;
  std::string refusal;  // Empty too if it only reads what a node that does not run gives.
  int64_t macs = 0;     // At the usual sizes, with a small batch if that is open.
};

struct Survey {
  std::vector<NodeFacts> nodes;  // Those of the main graph, in the file's order.
  std::map<std::string, ValueFacts> values;
};

// `path` is for external data. `tag` sets the names of sizes that depend on data apart from those of other surveys.
absl::StatusOr<Survey> SurveyOnnx(const onnx::ModelProto& model, const std::filesystem::path& path,
                                  const GivenSizes& sizes, const std::string& tag);

// Whether an input or an output can have ONNX's element type of this number.
bool IsTypeOfPorts(int element_type);

}  // namespace hone
