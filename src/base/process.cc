#include "src/base/process.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>

#include "absl/base/config.h"
#include "absl/strings/str_split.h"
#include "src/base/check.h"
#include "src/base/files.h"

namespace hone {

absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, const std::vector<int>& descriptors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const int count = static_cast<int>(descriptors.size());
  for (int number = 0; number < count; ++number) {
    if (descriptors[number] >= 0) posix_spawn_file_actions_adddup2(&actions, descriptors[number], number);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  errno = error;
  return ErrnoError("cannot start a process");
}

absl::Status SendDescriptors(int socket, const std::vector<int>& files) {
  const size_t bytes = files.size() * sizeof(int);
  std::vector<char> control(CMSG_SPACE(bytes));
  char byte = 0;
  iovec data = {&byte, 1};
  msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(bytes);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), files.data(), bytes);
  // The receiver reads only when this process has ended, so waiting for room would be for ever.
  if (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1) return absl::OkStatus();
  return ErrnoError("cannot hand over a library");
}

std::optional<int64_t> ContainersMemory(const std::filesystem::path& root) {
  constexpr int64_t kNoLimit = int64_t{1} << 60;  // Version 1 of control groups gives a number for that too.
  int64_t lowest = kNoLimit;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || (!fields[1].empty() && fields[1] != "memory")) continue;
    std::filesystem::path folder = root / "sys/fs/cgroup" / fields[1];
    for (const absl::string_view step : absl::StrSplit(fields[2], '/')) {
      folder /= std::string(step);
      std::ifstream limit(folder / (fields[1].empty() ? "memory.max" : "memory.limit_in_bytes"));
      if (int64_t bytes = 0; limit >> bytes) lowest = std::min(lowest, bytes);
    }
  }
  return lowest < kNoLimit ? std::optional(lowest) : std::nullopt;
}

// A name in the abstract socket namespace needs no folder, and dies with its process. Nothing listens on it.
FileDescriptor TryHostLock(const std::string& name) {
  FileDescriptor lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address = {.sun_family = AF_UNIX};
  HONE_CHECK(name.size() < sizeof address.sun_path);
  std::ranges::copy(name, address.sun_path + 1);
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return bind(lock.get(), reinterpret_cast<const sockaddr*>(&address), length) == 0 ? std::move(lock)
                                                                                    : FileDescriptor();
}

void BehaveAsChild(int descriptors, [[maybe_unused]] int64_t most_memory) {
  std::vector<int> inherited;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    inherited.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : inherited) {
    if (descriptor >= descriptors) close(descriptor);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
#ifndef ABSL_HAVE_ADDRESS_SANITIZER  // Its shadow memory would count.
  if (const std::optional<int64_t> shared = ContainersMemory()) {
    int64_t parents_size = 0;
    int64_t parents_resident_pages = 0;
    std::ifstream(absl::StrCat("/proc/", getppid(), "/statm")) >> parents_size >> parents_resident_pages;
    // An eighth is left for the parent to grow by, and for what the kernel charges besides.
    const int64_t room = *shared - *shared / 8 - parents_resident_pages * sysconf(_SC_PAGESIZE);
    most_memory = std::min(most_memory, std::max(room, *shared / 4));
  }
  rlimit memory = {};
  getrlimit(RLIMIT_DATA, &memory);
  memory.rlim_cur = std::min(memory.rlim_cur, static_cast<rlim_t>(most_memory));
  setrlimit(RLIMIT_DATA, &memory);
#endif
}

}  // namespace hone
