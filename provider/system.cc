#include "provider/system.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>
#include <system_error>

namespace hone::provider {
namespace {

constexpr int kFirstOwnDescriptor = 8;

[[noreturn]] void ThrowErrno(const std::string& action, int code = errno) {
  throw std::system_error(code, std::generic_category(), action);
}

}  // namespace

File::File(int descriptor, const char* action) {
  if (descriptor < 0) ThrowErrno(action);
  number_ = fcntl(descriptor, F_DUPFD_CLOEXEC, kFirstOwnDescriptor);
  const int code = errno;
  close(descriptor);
  if (number_ < 0) ThrowErrno(action, code);
}

File::~File() {
  if (number_ >= 0) close(number_);
}

File File::InMemory() { return {memfd_create("hone", MFD_CLOEXEC), "cannot make a file in memory"}; }

std::string File::Contents() const {
  std::ostringstream contents;
  contents << std::ifstream(path(), std::ios::binary).rdbuf();
  return std::move(contents).str();
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "hone-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) ThrowErrno("cannot make '" + name + "', whose place TMPDIR changes");
  path_ = std::filesystem::absolute(name);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string RunProgram(std::vector<std::string> command, std::string variable, const std::vector<const File*>& files) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::vector<char*> environment = {variable.data()};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) environment.push_back(*entry);
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (size_t number = 0; number < files.size(); ++number)
    posix_spawn_file_actions_adddup2(&actions, files[number]->number(), static_cast<int>(number));
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) ThrowErrno("cannot start '" + command[0] + "'", error);

  // A host that collects all its children itself leaves no status. The program's answer then says how it went.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) return std::string("was ended by a signal: ") + strsignal(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : "exited with status " + std::to_string(WEXITSTATUS(status));
}

std::vector<File> ReceiveFiles(const File& socket) {
  std::array<int, 3> numbers{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof numbers)> control{};
  char byte = 0;
  iovec data = {&byte, 1};
  msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(socket.number(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1) ThrowErrno("cannot receive a library");
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  const size_t count = header == nullptr ? 0 : (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
  std::vector<File> files;
  for (size_t i = 0; i < count; ++i) {
    int number = 0;
    std::memcpy(&number, CMSG_DATA(header) + i * sizeof number, sizeof number);
    files.emplace_back(number, "cannot receive a library");
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) ThrowErrno("cannot receive a library", EMFILE);
  return files;
}

}  // namespace hone::provider
