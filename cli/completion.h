// Tab completion for any shell, from the declared flags. The scripts under deploy/completion call it.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace hone::cli {

inline constexpr const char* kCompletionCommand = "internal-complete";

// `words` follow "hone", and the last is the one being typed. Gives nothing where the shell should offer files.
std::vector<std::string> Complete(const CLI::App& root, const std::vector<std::string>& words);

}  // namespace hone::cli
