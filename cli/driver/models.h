// Loads the user's models, and the arrays to run them on.
#pragma once

#include "cli/driver/arrays.h"
#include "cli/driver/callbacks.h"
#include "src/model/import/import.h"

namespace hone::driver {

struct ModelFile {
  std::string path;
  GivenSizes sizes;
};

// Several models, among which each size goes to those that have an input or an axis of its name.
struct ModelFiles {
  std::vector<std::string> paths;
  GivenSizes sizes;

  ImportOptions import_options() const { return {.sizes = sizes, .allow_other_shapes = paths.size() > 1}; }
  // For those who want the tasks, which the provider may run where hone alone cannot.
  ImportOptions options_with_parts() const {
    ImportOptions options = import_options();
    options.with_parts = true;
    return options;
  }
};

// Both pass on the importer's notices.
absl::StatusOr<ImportedModel> LoadModel(const std::string& path, const ImportOptions& options,
                                        const Callbacks& callbacks);
absl::StatusOr<ImportedModel> LoadModel(const ModelFile& file, const Callbacks& callbacks);

struct ModelWithInputs {
  ImportedModel model;
  std::vector<Array> inputs;
  IntList sizes;  // Of the open axes.
};

std::vector<std::string> NamesOf(const std::vector<Port>& ports);

// An array for each of the model's inputs, in their order. Fails if one is missing, or does not fit.
absl::StatusOr<std::vector<Array>> InputsFrom(const GivenArrays& given, const SizedModel& model);

// Reads an array for each of the model's inputs, as arrays.h has them. Their shapes settle the sizes that nothing else
// gives.
absl::StatusOr<ModelWithInputs> LoadModelWithInputs(const ModelFile& file, const std::vector<std::string>& arguments,
                                                    const Callbacks& callbacks);

}  // namespace hone::driver
