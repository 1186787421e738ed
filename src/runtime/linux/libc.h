// All that the runtime takes from glibc or musl, on 64-bit Linux. It is declared here because the runtime is compiled
// for both architectures, and only the host's headers are installed.
#pragma once

#include <stdint.h>

namespace hone::runtime::libc {

uint64_t GetAuxiliaryValue(uint64_t type) __asm__("getauxval");
void* Allocate(uint64_t count, uint64_t size) __asm__("calloc");
void Free(void* memory) __asm__("free");
int CreateThread(uint64_t* thread, const void* attributes, void* (*start)(void*),
                 void* argument) __asm__("pthread_create");
int JoinThread(uint64_t thread, void** result) __asm__("pthread_join");
struct SignalSet {
  uint64_t bits[16];  // Signal n is bit n - 1.
};
inline constexpr int kBlockSignals = 0;
inline constexpr int kSetSignals = 2;
int MaskSignals(int how, const SignalSet* signals, SignalSet* before) __asm__("pthread_sigmask");
int GetAffinity(int process, uint64_t bytes, uint64_t* mask) __asm__("sched_getaffinity");
int Yield() __asm__("sched_yield");
int GetProcessId() __asm__("getpid");
inline constexpr int kCloseOnExec = 02000000;
inline constexpr int kNeverWait = 04000;
int Open(const char* path, int flags, ...) __asm__("open");
int64_t Read(int file, void* bytes, uint64_t count) __asm__("read");
int Close(int file) __asm__("close");
inline constexpr int kFromEnd = 2;
int64_t Seek(int file, int64_t offset, int from) __asm__("lseek");
inline constexpr int kReadable = 1;
inline constexpr int kShared = 1;
inline constexpr intptr_t kMapFailed = -1;
const char* Map(void* address, uint64_t bytes, int access, int kind, int file, int64_t offset) __asm__("mmap");
int Unmap(const char* mapping, uint64_t bytes) __asm__("munmap");
int64_t SystemCall(int64_t number, ...) __asm__("syscall");

#ifdef __x86_64__
inline constexpr int64_t kFutexCall = 202;
#else
inline constexpr int64_t kFutexCall = 98;
#endif

}  // namespace hone::runtime::libc
