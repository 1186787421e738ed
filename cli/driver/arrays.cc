#include "cli/driver/arrays.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/model/arrays/archive.h"

namespace hone::driver {
namespace {

constexpr int64_t kMaxFileBytes = kMaxTensorBytes + kMaxNpyHeaderBytes;

// A name and a path may both hold '=', so the cut goes where it leaves a file that exists.
std::pair<std::string, std::string> SplitNameOff(const std::string& argument) {
  std::error_code ignored;
  const size_t first = argument.find('=');
  if (first == std::string::npos || std::filesystem::exists(argument, ignored)) return {"", argument};
  size_t cut = first;
  while (cut != std::string::npos && !std::filesystem::exists(argument.substr(cut + 1), ignored))
    cut = argument.find('=', cut + 1);
  if (cut == std::string::npos) cut = first;
  return {Printable(argument.substr(0, cut)), argument.substr(cut + 1)};
}

// What hone cannot read is a fault only if the model needs it, so the cause goes where the type would.
absl::StatusOr<NpyContents> ReadMember(const ArraySource& source) {
  constexpr int64_t kPartBytes = 1 << 20;
  std::string bytes;
  for (int64_t last = kPartBytes; last == kPartBytes;) {
    if (std::ssize(bytes) > kMaxFileBytes) return NpyContents{"more than 2 GiB"};
    HONE_ASSIGN_OR_RETURN(const std::string part, source.read(kPartBytes));
    bytes += part;
    last = std::ssize(part);
  }
  const absl::StatusOr<NpyContents> contents = ParseNpy(bytes);
  return contents.value_or(NpyContents{absl::StrCat("no array that hone reads (", contents.status().message(), ")")});
}

absl::Status AddArchive(const std::string& name, const std::string& path, GivenArrays& given) {
  HONE_ASSIGN_OR_RETURN(const std::vector<ArraySource> sources, OpenArrayFile(path));
  if (!name.empty() && sources.size() != 1)
    return Invalid("it holds ", Count(std::ssize(sources), "array"), ", so it cannot stand for '", name, "' alone");
  for (const ArraySource& source : sources) {
    HONE_ASSIGN_OR_RETURN(NpyContents contents, ReadMember(source));
    const bool goes_by_place = source.name == absl::StrCat("arr_", &source - sources.data());  // As numpy.savez has it.
    given.names.push_back({!name.empty() ? name : goes_by_place ? "" : source.name, /*from_archive=*/name.empty()});
    given.arrays.push_back({absl::StrCat("array '", source.name, "' of ", path), std::move(contents)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GivenArrays> ReadArrays(const std::vector<std::string>& arguments) {
  GivenArrays given;
  for (const std::string& argument : arguments) {
    const auto [name, path] = SplitNameOff(argument);
    HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxFileBytes));
    if (absl::StartsWith(bytes, "PK")) {
      HONE_RETURN_IF_ERROR(WithContext(AddArchive(name, path, given), path));
      continue;
    }
    absl::StatusOr<NpyContents> contents = ParseNpy(bytes);
    if (!contents.ok()) return WithContext(contents.status(), path);
    given.names.push_back({name});
    given.arrays.push_back({path, *std::move(contents)});
  }
  return given;
}

absl::StatusOr<std::vector<const GivenArray*>> GivenArrays::Match(const std::vector<Port>& of_model, const char* flag,
                                                                  const char* kind) const {
  std::vector<const GivenArray*> matched;
  std::vector<std::string> ports;
  std::vector<ArrayName> own_names = names;
  for (const Port& port : of_model) {
    ReplaceAlias(own_names, port.alias, ports.emplace_back(Printable(port.name)));
    const std::optional<size_t> found = FindArray(own_names, ports);
    matched.push_back(found ? &arrays[*found] : nullptr);
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (std::ranges::count(matched, &arrays[i]) > 0) continue;
    const std::string& name = own_names[i].name;
    if (!name.empty() && std::ranges::count(ports, name) > 0) return Invalid(flag, " gives '", name, "' twice");
    if (names[i].from_archive) continue;
    const std::string all = absl::StrJoin(ports, "', '");
    if (!name.empty()) return Invalid(flag, " names '", name, "', but the ", kind, "s are '", all, "'");
    return Invalid("the model has ", Count(std::ssize(ports), kind), ", and ", flag, " gives ", arrays.size(),
                   ". Give one array for each of '", all, "'");
  }
  return matched;
}

}  // namespace hone::driver
