// macOS 11 and later, through libSystem's public functions only.
#include "src/runtime/system.h"

#include "src/runtime/cpu_features.h"

namespace hone::runtime {
namespace libsystem {

void* Allocate(uint64_t count, uint64_t size) __asm__("_calloc");
void Free(void* memory) __asm__("_free");
int GetProcessId() __asm__("_getpid");
int ReadSetting(const char* name, void* value, uint64_t* bytes, void* new_value,
                uint64_t new_bytes) __asm__("_sysctlbyname");

int Yield() __asm__("_sched_yield");
int CreateThread(uint64_t* thread, const void* attributes, void* (*start)(void*),
                 void* argument) __asm__("_pthread_create");
int JoinThread(uint64_t thread, void** result) __asm__("_pthread_join");
constexpr int kBlockSignals = 1;
constexpr int kSetSignals = 3;
// Signal n is bit n - 1.
int MaskSignals(int how, const uint32_t* signals, uint32_t* before) __asm__("_pthread_sigmask");

struct Mutex {
  uint64_t opaque[8];
};
int InitMutex(Mutex* mutex, const void* attributes) __asm__("_pthread_mutex_init");
int DestroyMutex(Mutex* mutex) __asm__("_pthread_mutex_destroy");
int Lock(Mutex* mutex) __asm__("_pthread_mutex_lock");
int Unlock(Mutex* mutex) __asm__("_pthread_mutex_unlock");
struct Condition {
  uint64_t opaque[6];
};
int InitCondition(Condition* condition, const void* attributes) __asm__("_pthread_cond_init");
int DestroyCondition(Condition* condition) __asm__("_pthread_cond_destroy");
int Wait(Condition* condition, Mutex* mutex) __asm__("_pthread_cond_wait");
int WakeAll(Condition* condition) __asm__("_pthread_cond_broadcast");

constexpr int kCloseOnExec = 0x1000000;
constexpr int kNeverWait = 4;
int Open(const char* path, int flags, ...) __asm__("_open");
int Close(int file) __asm__("_close");
constexpr int kFromEnd = 2;
int64_t Seek(int file, int64_t offset, int from) __asm__("_lseek");
constexpr int kReadable = 1;
constexpr int kShared = 1;
constexpr intptr_t kMapFailed = -1;
const char* Map(void* address, uint64_t bytes, int access, int kind, int file, int64_t offset) __asm__("_mmap");
int Unmap(const char* mapping, uint64_t bytes) __asm__("_munmap");

}  // namespace libsystem

namespace system {
namespace {

// Sleeping on a word of memory is public only since macOS 14.4.
struct Bell {
  libsystem::Mutex mutex;
  libsystem::Condition condition;
  int process;
};

void DestroyBell(Bell* bell) {
  libsystem::DestroyCondition(&bell->condition);
  libsystem::DestroyMutex(&bell->mutex);
  Free(bell);
}

// 0 if this macOS has no such setting.
int NumberOfSetting(const char* name) {
  int value = 0;
  uint64_t bytes = sizeof value;
  return libsystem::ReadSetting(name, &value, &bytes, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

void* AllocateZeros(uint64_t bytes) { return libsystem::Allocate(1, bytes); }
void Free(void* memory) { libsystem::Free(memory); }
int ProcessId() { return libsystem::GetProcessId(); }

int UsableCpus() {
  const int count = NumberOfSetting("hw.activecpu");
  return count > 0 ? count : 1;
}

void Yield() { libsystem::Yield(); }

bool StartThread(Thread& thread, void* (*serve)(void*), void* argument) {
  auto* bell = static_cast<Bell*>(AllocateZeros(sizeof(Bell)));
  if (bell == nullptr) return false;
  libsystem::InitMutex(&bell->mutex, nullptr);
  libsystem::InitCondition(&bell->condition, nullptr);
  bell->process = ProcessId();
  thread.bell = bell;

  // A new thread inherits its maker's mask. SIGILL, SIGTRAP, SIGFPE, SIGBUS, SIGSEGV and SIGSYS stay open, since a
  // fault that is blocked skips the program's crash handler.
  constexpr int kFaults[] = {4, 5, 8, 10, 11, 12};
  uint32_t blocked = UINT32_MAX;
  for (const int fault : kFaults) blocked &= ~(uint32_t{1} << (fault - 1));
  uint32_t before = 0;
  libsystem::MaskSignals(libsystem::kBlockSignals, &blocked, &before);
  const bool has_started = libsystem::CreateThread(&thread.handle, nullptr, serve, argument) == 0;
  libsystem::MaskSignals(libsystem::kSetSignals, &before, nullptr);
  if (!has_started) DestroyBell(bell);
  return has_started;
}

void JoinThread(Thread& thread) {
  libsystem::JoinThread(thread.handle, nullptr);
  DestroyBell(static_cast<Bell*>(thread.bell));
}

void SleepWhile(Thread& thread, uint32_t& word, uint32_t present) {
  Bell& bell = *static_cast<Bell*>(thread.bell);
  libsystem::Lock(&bell.mutex);
  if (__atomic_load_n(&word, __ATOMIC_SEQ_CST) == present) libsystem::Wait(&bell.condition, &bell.mutex);
  libsystem::Unlock(&bell.mutex);
}

void Wake(Thread& thread, uint32_t& /*word*/) {
  Bell& bell = *static_cast<Bell*>(thread.bell);
  // A forked child has no thread to wake, and the mutex may have been locked when it was copied.
  if (bell.process != ProcessId()) return;
  libsystem::Lock(&bell.mutex);
  libsystem::WakeAll(&bell.condition);
  libsystem::Unlock(&bell.mutex);
}

MappedFile MapFile(const char* path) {
  const int file = libsystem::Open(path, libsystem::kCloseOnExec | libsystem::kNeverWait);
  if (file < 0) return {nullptr, -1};
  MappedFile mapped = {nullptr, libsystem::Seek(file, 0, libsystem::kFromEnd)};
  if (mapped.size > 0)
    mapped.bytes = libsystem::Map(nullptr, mapped.size, libsystem::kReadable, libsystem::kShared, file, 0);
  libsystem::Close(file);
  return reinterpret_cast<intptr_t>(mapped.bytes) == libsystem::kMapFailed ? MappedFile{nullptr, -1} : mapped;
}

void Unmap(const char* bytes, int64_t size) { libsystem::Unmap(bytes, size); }

#ifdef __x86_64__
// Early versions of macOS 12, and those before, could lose the mask registers in a signal handler.
bool EnablesAvx512OnFirstUse() {
  constexpr int kDarwinOfMacos13 = 22;
  char release[32] = {};
  uint64_t bytes = sizeof release - 1;
  libsystem::ReadSetting("kern.osrelease", release, &bytes, nullptr, 0);
  int darwin = 0;
  for (int i = 0; i < 3 && release[i] >= '0' && release[i] <= '9'; ++i) darwin = 10 * darwin + (release[i] - '0');
  return darwin >= kDarwinOfMacos13 && NumberOfSetting("hw.optional.avx512f") != 0;
}
#else
// Every Mac with such a CPU has the dot product, though macOS 11 has no setting that says so.
uint32_t ArmFeatures() { return kDotProd | (NumberOfSetting("hw.optional.arm.FEAT_I8MM") != 0 ? uint32_t{kI8mm} : 0); }
#endif

}  // namespace system

// No Mac has Intel's tiles.
bool hone_request_tiles() { return false; }

}  // namespace hone::runtime
