// What the two importers share: inputs and their shapes, the order of nodes, and going on past an unsupported one.
#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "src/model/import/input_sizes.h"
#include "src/model/import/lowering/control.h"
#include "src/model/import/lowering/element_type.h"

namespace hone {

inline constexpr int64_t kMaxNodes = 1'000'000;
// For importers to call before they spend memory on the nodes.
absl::Status CheckNodeCount(int64_t nodes);

// For a function, or a composite, that is called from so many others.
absl::Status CheckNesting(int depth);

// For a branch or a loop that lies in so many others.
absl::Status CheckBodyNesting(int depth);

// The main graph of a file, or one that a node runs. Nodes go by their numbers, which count those of all graphs.
struct FileBody {
  std::vector<int> nodes;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// A node as the file has it. Values are numbered by the importer; -1 is an absent one.
struct FileNode {
  Origin origin;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// What an importer knows that the session does not.
struct FileReader {
  std::function<std::string(int value)> name;
  // The value of a constant in the file, or kNoTensor for another kind of value.
  std::function<absl::StatusOr<TensorId>(int value)> constant;
  // The type that the file declares, if it is complete and holds for this run's input shapes.
  std::function<std::optional<TensorType>(int value)> declared_type;
  // What the file means the value's elements to be, if they are held in this type.
  std::function<ElementType(int value, DType held)> element_type;
  // Adds node `index` to the builder, and gives its outputs. Failures go to the builder.
  std::function<TensorIds(int index, const TensorIds& inputs)> convert;
  // Whether there is a converter for the node's operator.
  std::function<bool(int index)> is_known;
  // Whether an unknown operator's output has the type of its first input.
  std::function<bool(int index)> keeps_type = [](int) { return false; };
  // Whether converting a node a second time leaves no trace of the first.
  bool can_go_back = false;
};

// The nodes of a body in an order that their data allows, which is the file's wherever it can be.
absl::StatusOr<std::vector<int>> SortNodes(const std::vector<FileNode>& all, const FileBody& body,
                                           const FileReader& reader);

class ImportSession {
 public:
  // A survey only finds out which nodes run. Whatever is wrong with one counts as unsupported, and hides its results.
  enum Purpose : uint8_t { kImport, kSurvey };

  // `sizes` must outlive it.
  explicit ImportSession(InputSizes& sizes, Purpose purpose = kImport) : sizes_(sizes), purpose_(purpose) {}

  const GivenSizes& given_sizes() const { return sizes_.given(); }
  const std::map<int, TensorId>& tensors() const { return tensors_; }
  const std::vector<int>& unsupported() const { return unsupported_; }
  GraphBuilder& builder() { return builder_; }
  void AddNotice(std::string notice) { notices_.push_back(std::move(notice)); }
  // Of weights that were read from other files than the model's own.
  void CountExternalBytes(int64_t bytes) { external_bytes_ += bytes; }

  // Gives the shape that is used.
  absl::StatusOr<SizeList> AddInput(int value, ElementType element, const DeclaredInput& input);
  // Nodes read these in place of that input's elements. REQUIRES: it has as many.
  void HoldSizes(int value, SizeList elements) { held_[value] = std::move(elements); }
  // Converts the nodes in an order that their data allows.
  // The arguments must outlive the conversion, in which `reader` may call AddBody.
  absl::Status AddNodes(const std::vector<FileNode>& nodes, const FileBody& main, const FileReader& reader);
  // Converts a body's nodes for these arguments, and gives its results. Failures go to the builder.
  TensorIds AddBody(const FileBody& body, const TensorIds& arguments);
  ControlNotes& control() { return control_; }
  absl::Status AddOutput(int value, const FileReader& reader);
  // The result has one region, and its `file_bytes` are only the external ones.
  absl::StatusOr<ImportedModel> Finish();

 private:
  // What follows from a node's requirements is taken for granted only where no attempt may be taken back.
  absl::Status AddInOrder(std::span<const int> order, bool draws_conclusions);
  absl::Status AddNode(int index, bool draws_conclusions);
  // Whether the rest of a body suits this branch of its first node.
  bool TakesBranch(std::span<const int> rest, bool side);
  void MarkUnsupported(int index, std::string reason);
  void GoBackTo(const GraphBuilder::Checkpoint& mark, size_t unsupported_count);
  void AddStandIn(int index, const FileNode& node, const TensorIds& inputs, const FileReader& reader);
  absl::StatusOr<TensorId> Resolve(int value, const FileReader& reader);

  InputSizes& sizes_;
  Purpose purpose_;
  std::map<int, SizeList> held_;
  GraphBuilder builder_;
  const std::vector<FileNode>* nodes_ = nullptr;
  const FileReader* reader_ = nullptr;
  ControlNotes control_;
  std::vector<int> unsupported_;  // The nodes, in the order in which they were found to be so.
  int64_t conversions_ = 0;
  int64_t external_bytes_ = 0;
  std::map<int, TensorId> tensors_;  // kNoTensor for a value that an unsupported node hides.
  // Outputs that hone does not compute, which matters only if they are read: their node, and their number there.
  std::map<int, std::pair<int, size_t>> missing_outputs_;
  std::vector<std::string> notices_;
};

// A model file that has been parsed.
struct Importer {
  // Adds its inputs, nodes and outputs to a session. It may be called for several.
  std::function<absl::Status(ImportSession&)> add_to;
  // As in ImportedModel.
  std::vector<std::string> external_files;
  std::string onnx_notes;
  ModelMetadata metadata;
};

// `bytes` must outlive the result.
absl::StatusOr<Importer> OpenTflite(const std::string& bytes, const std::string& signature);
absl::StatusOr<Importer> OpenOnnx(const std::string& bytes, const std::filesystem::path& path);

}  // namespace hone
