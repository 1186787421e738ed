// Failures that cannot come back as a status.
#pragma once

namespace hone::cli {

inline constexpr const char* kOutOfMemory =
    "out of memory: the model is too large for this machine, or for its limit on memory. Use a smaller batch or input";

// Makes LLVM's fatal errors, and exceptions that nothing catches, end in a message and exit status 1. A file that may
// grow no more then fails to be written, where it would raise a signal. A child of another hone has its own exit status
// for lack of memory or threads.
void InstallLastResort(bool is_child);

}  // namespace hone::cli
