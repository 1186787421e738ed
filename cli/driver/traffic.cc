#include "cli/driver/traffic.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "cli/driver/arrays.h"

namespace hone::driver {
namespace {

using SampleShapes = std::vector<std::pair<std::string, Shape>>;

bool HasExtension(const std::filesystem::path& path, const char* extension) {
  return absl::AsciiStrToLower(path.extension().string()) == extension;
}

}  // namespace

absl::StatusOr<std::vector<std::vector<std::string>>> ListSamples(const std::vector<std::string>& arguments) {
  std::vector<std::vector<std::string>> samples;
  std::vector<std::string> loose;
  for (const std::string& argument : arguments) {
    std::error_code error;
    if (!std::filesystem::is_directory(argument, error)) {
      (HasExtension(argument, ".npz") ? samples.emplace_back() : loose).push_back(argument);
      continue;
    }
    const size_t before = samples.size();
    for (std::filesystem::directory_iterator entry(argument, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::filesystem::path& file = entry->path();
      if (!file.filename().string().starts_with('.') && (HasExtension(file, ".npy") || HasExtension(file, ".npz")))
        samples.push_back({file.string()});
    }
    if (error) return Invalid(argument, ": the folder cannot be read: ", error.message());
    if (samples.size() == before) return Invalid(argument, ": the folder has no .npy or .npz file");
  }
  if (!loose.empty()) samples.push_back(loose);
  return samples;
}

absl::StatusOr<SampleShapes> FindMedianSample(const std::vector<std::string>& arguments) {
  HONE_ASSIGN_OR_RETURN(const auto listed, ListSamples(arguments));
  std::vector<std::pair<int64_t, SampleShapes>> samples;  // With their elements first.
  for (const std::vector<std::string>& files : listed) {
    HONE_ASSIGN_OR_RETURN(const GivenArrays given, ReadArrays(files));
    auto& [elements, shapes] = samples.emplace_back();
    for (size_t i = 0; i < given.arrays.size(); ++i) {
      const std::optional<Array>& array = given.arrays[i].contents.array;
      if (!array) continue;
      shapes.emplace_back(given.names[i].name, array->shape());
      elements += array->size();
    }
    if (shapes.empty()) return Invalid(files.front(), ": it has no array that a model could take");
  }
  std::ranges::sort(samples);
  return samples.empty() ? SampleShapes() : samples[samples.size() / 2].second;
}

}  // namespace hone::driver
