// How much CPU time a container allows this process.
#pragma once

namespace hone::runtime {

extern "C" {

// In CPUs, rounded up: the lowest quota of the process's control group and of those above it. 0 if there is none.
// `root` goes before every path, and is empty outside tests.
int hone_cpu_quota(const char* root);
}

}  // namespace hone::runtime
