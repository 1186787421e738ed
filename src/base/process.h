// Child processes. They are started afresh, since a bare fork is unsafe beside gRPC's threads.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "src/base/files.h"

namespace hone {

// The child's descriptor i is `descriptors[i]`, or the parent's own for -1. It leads a group of its own, and so misses
// the terminal's Ctrl-C, which would pass for a crash.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, const std::vector<int>& descriptors);

// Sends open files through a Unix socket, with one byte.
absl::Status SendDescriptors(int socket, const std::vector<int>& files);

// A lock among all the processes of the host, whoever owns them, which lasts while the result is open. It is not valid
// if another has it.
FileDescriptor TryHostLock(const std::string& name);

// A child's exit status when the machine ran short of something. It has printed the cause.
inline constexpr int kExitShortOfResources = 75;

// For the child: it ends with its parent, and leaves no core file. If memory runs out it fails alone: it is the
// kernel's first victim, and stays clear of its container's limit, at which Kubernetes would end the parent too.
// It keeps only the first `descriptors`, since some libraries open sockets that a child inherits.
void BehaveAsChild(int descriptors, int64_t most_memory = INT64_MAX);

// The lowest limit on memory of the process's control group and of those above it. `root` is for tests.
std::optional<int64_t> ContainersMemory(const std::filesystem::path& root = "/");

}  // namespace hone
