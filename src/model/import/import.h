// The door: model files are recognised, validated and turned into graphs here. Later layers rely on these checks.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "src/model/arrays/array_names.h"
#include "src/model/graph/sized_model.h"

namespace hone {

struct ImportOptions {
  GivenSizes sizes;
  // Whether `sizes` may also name inputs and axes of other models.
  bool allow_other_shapes = false;
  // Of the arrays that the model is to run on. They settle what `sizes` leaves unknown.
  std::vector<ArrayName> array_names;
  std::vector<Shape> array_shapes;
  // Whether to fill ImportedModel::parts.
  bool with_parts = false;
};

// What an ONNX file says of itself, under onnxruntime's names.
struct ModelMetadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = INT64_MAX;
  std::map<std::string, std::string> custom_metadata_map;
  bool has_overridable_weights = false;  // onnxruntime lets a run replace them, and hone takes them as constants.
};

// What onnxruntime's provider runs of a file with nodes that hone cannot run.
struct ImportedParts {
  std::vector<SizedModel> models;
  int64_t nodes = 0;
  int64_t all_nodes = 0;
};

struct ImportedModel {
  // With a node that hone cannot run, an axis with a list of sizes has only the first.
  SizedModel sized;
  std::string format;  // "TFLite" or "ONNX".
  std::string sha256;
  int64_t file_bytes = 0;                   // With the weights that it keeps in other files.
  std::vector<std::string> external_files;  // Those files, as the model names them.
  std::string onnx_notes;                   // See onnx/notes.h. Empty for TFLite.
  bool has_typical_sizes = false;           // Its usual sizes come from the user's sample.
  ModelMetadata metadata;
  ImportedParts parts;
  std::vector<std::string> notices;  // Choices made for the user, such as a batch of 1.

  const Graph& graph() const { return sized.graph(); }
};

absl::StatusOr<std::string> ReadModelFile(const std::filesystem::path& path);

// A node that hone cannot run does not fail the import: it is marked in Graph::origins, and what follows it is imported
// as far as shapes are known.
absl::StatusOr<ImportedModel> ImportModelFile(const std::filesystem::path& path, const ImportOptions& options);

// Sets those of a model whose axes are known.
absl::Status ChooseUsualSizes(const GivenSizes& given, ImportedModel& model);

bool IsOnnxFile(const std::string& bytes);

// `path` is where the bytes came from, for ONNX external data.
absl::StatusOr<ImportedModel> ImportModel(const std::string& bytes, const std::filesystem::path& path,
                                          const ImportOptions& options);

}  // namespace hone
