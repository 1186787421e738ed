#include "provider/options.h"

#include <array>
#include <cstdlib>
#include <map>
#include <sstream>

namespace hone::provider {
namespace {

// onnxruntime keeps a provider's options among the session's entries, with this before their names.
constexpr std::string_view kPrefix = "ep.honeexecutionprovider.";

struct Option {
  const char* name;
  const char* flag;
  const char* variable = nullptr;
  bool is_list = false;  // With semicolons, since sizes have commas.
};

constexpr std::array kOptions = {Option{"threads", "--threads", "HONE_THREADS"},
                                 Option{"db", "--db", "HONE_DB"},
                                 Option{"lock", "--lock", "HONE_LOCK"},
                                 Option{"cpu", "--cpu"},
                                 Option{"max_batch", "--max-batch"},
                                 Option{.name = "dims", .flag = "--dim", .is_list = true},
                                 Option{.name = "shapes", .flag = "--shape", .is_list = true},
                                 Option{"scraps", "--scraps"}};

std::map<std::string, std::string> GivenOptions(const OrtSessionOptions* session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> given;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) given[key.substr(kPrefix.size())] = value;
  }
  // A log that the program names is not to be overruled by a lock file in the environment.
  const bool names_schedules = given.contains("db") || given.contains("lock");
  for (const Option& option : kOptions) {
    const char* value = option.variable == nullptr ? nullptr : std::getenv(option.variable);
    const bool is_overruled = names_schedules && std::string_view(option.name) != "threads";
    if (value != nullptr && *value != '\0' && !is_overruled) given.emplace(option.name, value);
  }
  given.emplace("threads", "all");
  return given;
}

}  // namespace

std::vector<std::string> FlagsFromOptions(const OrtSessionOptions* session, const Ort::Logger& logger) {
  std::map<std::string, std::string> given = GivenOptions(session);
  std::vector<std::string> flags;
  std::string names;
  for (const Option& option : kOptions) {
    names += std::string(names.empty() ? "" : ", ") + option.name;
    const auto entry = given.extract(option.name);
    if (entry.empty()) continue;
    std::istringstream values(entry.mapped());
    for (std::string value; std::getline(values, value, option.is_list ? ';' : '\0');)
      flags.push_back(option.flag + ("=" + value));
  }
  for (const auto& [name, value] : given)
    Log(logger, ORT_LOGGING_LEVEL_WARNING, "there is no provider option '" + name + "'; there are " + names);
  return flags;
}

}  // namespace hone::provider
