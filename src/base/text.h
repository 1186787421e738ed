// Text for people to read.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace hone {

// Escapes control characters and broken UTF-8, so that a name from a file cannot steer a terminal or spoil JSON.
std::string Printable(absl::string_view text);

// "1 task", "2 tasks".
std::string Count(int64_t n, absl::string_view noun);

// The word as a shell needs it.
std::string ShellWord(const std::string& word);

// The same for a file, whose name must not pass for a flag.
std::string ShellPath(const std::string& path);

// A SHA-256 digest in hexadecimal.
std::string Sha256(absl::string_view bytes);

}  // namespace hone
