// Owners of what the provider gets from Linux. Its functions throw std::system_error.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace hone::provider {

class File {
 public:
  File() = default;
  // Takes what a call has given. The number it keeps is above those that a child process is given.
  File(int descriptor, const char* action);
  File(File&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~File();

  static File InMemory();

  int number() const { return number_; }
  std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }
  std::string Contents() const;

 private:
  int number_ = -1;
};

// It goes with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Runs a program to its end, with this variable added to its environment. Its descriptor i is `files[i]`. Gives words
// for how it ended, or none if it succeeded.
std::string RunProgram(std::vector<std::string> command, std::string variable, const std::vector<const File*>& files);

// The files of the next message, which has arrived already.
std::vector<File> ReceiveFiles(const File& socket);

}  // namespace hone::provider
