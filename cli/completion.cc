#include "cli/completion.h"

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/str_split.h"
#include "src/kernels/cpu/cpus.h"

namespace hone::cli {
namespace {

using Words = std::vector<std::string>;

std::vector<const CLI::Option*> FlagsOf(const CLI::App* command) {
  std::vector<const CLI::Option*> flags;
  for (; command != nullptr; command = command->get_fallthrough() ? command->get_parent() : nullptr) {
    for (const CLI::Option* flag : command->get_options(&CLI::Option::nonpositional)) flags.push_back(flag);
  }
  return flags;
}

// CLI11 shows a choice as "TEXT:{a,b}".
Words ValuesOf(const CLI::Option& flag, const std::string& typed) {
  if (flag.check_lname("cpu")) {
    Words names = CpuNames();
    for (std::string& name : names) name.insert(0, typed.substr(0, typed.rfind(',') + 1));
    return names;
  }
  const Words parts = absl::StrSplit(flag.get_type_name(), absl::ByAnyChar("{}"));
  return parts.size() == 3 ? Words(absl::StrSplit(parts[1], ',')) : Words();
}

Words Candidates(const CLI::App& root, const Words& words) {
  const CLI::App* command = &root;
  const CLI::Option* wants_value = nullptr;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (std::exchange(wants_value, nullptr) != nullptr) continue;
    for (const CLI::Option* flag : FlagsOf(command)) {
      if (flag->check_name(words[i]) && flag->get_items_expected_max() > 0) wants_value = flag;
    }
    for (const CLI::App* inner : command->get_subcommands({})) {
      if (inner->get_name() == words[i]) command = inner;
    }
  }
  if (wants_value != nullptr) return ValuesOf(*wants_value, words.back());
  Words candidates;
  if (words.back().starts_with('-')) {
    for (const CLI::Option* flag : FlagsOf(command)) candidates.push_back(flag->get_name());
  } else {
    for (const CLI::App* inner : command->get_subcommands({})) {
      if (!inner->get_group().empty()) candidates.push_back(inner->get_name());
    }
  }
  return candidates;
}

}  // namespace

Words Complete(const CLI::App& root, const Words& words) {
  if (words.empty()) return {};
  Words candidates = Candidates(root, words);
  std::erase_if(candidates, [&](const std::string& word) { return !word.starts_with(words.back()); });
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  return candidates;
}

}  // namespace hone::cli
