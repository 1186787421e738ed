/* Those functions of macOS whose constants or types differ from Linux's, under the names "macos_...". The tests bind a
   library's imports to these, and all others to glibc's. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int macos_sysctlbyname(const char* name, void* value, size_t* bytes, void* new_value, size_t new_bytes) {
  cpu_set_t allowed;
  if (new_value != NULL || new_bytes != 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) abort();
  if (*bytes != sizeof(int)) return -1;
  if (strcmp(name, "hw.activecpu") == 0) {
    *(int*)value = CPU_COUNT(&allowed);
  } else if (strcmp(name, "hw.optional.arm.FEAT_I8MM") == 0 && getenv("HAS_I8MM") != NULL) {
    *(int*)value = 1;
  } else {
    return -1;
  }
  return 0;
}

/* It changes no mask. It checks that the library blocks SIGINT and not SIGSEGV, and then restores what there was. */
int macos_pthread_sigmask(int how, const uint32_t* signals, uint32_t* before) {
  enum { kBlock = 1, kSet = 3, kEarlierMask = 0x5000 };
  const int blocks = how == kBlock && (*signals >> (SIGINT - 1) & 1) == 1 && (*signals >> (SIGSEGV - 1) & 1) == 0;
  if (!blocks && (how != kSet || *signals != kEarlierMask)) abort();
  if (before != NULL) *before = kEarlierMask;
  return 0;
}

int macos_open(const char* path, int flags) {
  enum { kCloseOnExec = 0x1000000, kNeverWait = 4 };
  if (flags != (kCloseOnExec | kNeverWait)) abort();
  return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

void macos___bzero(void* bytes, size_t count) { memset(bytes, 0, count); }

/* Every pointer has been bound beforehand. */
void macos_dyld_stub_binder(void) { abort(); }
