#include "src/runtime/system.h"

#include "src/runtime/cpu_features.h"
#include "src/runtime/linux/cpu_quota.h"
#include "src/runtime/linux/libc.h"

namespace hone::runtime {
namespace system {
namespace {

constexpr int64_t kFutexWait = 128;  // FUTEX_WAIT_PRIVATE
constexpr int64_t kFutexWake = 129;  // FUTEX_WAKE_PRIVATE

// Linux gives a signal for the process to any thread that does not block it, and a new thread inherits its maker's
// mask. So while this lives, the threads that are made leave the program's signals to the program's own.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    // SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV and SIGSYS. A fault that is blocked skips the program's crash handler.
    constexpr int kFaults[] = {4, 5, 7, 8, 11, 31};
    libc::SignalSet blocked = {{UINT64_MAX}};
    for (const int fault : kFaults) blocked.bits[0] &= ~(uint64_t{1} << (fault - 1));
    libc::MaskSignals(libc::kBlockSignals, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { libc::MaskSignals(libc::kSetSignals, &before_, nullptr); }

 private:
  libc::SignalSet before_ = {};
};

}  // namespace

void* AllocateZeros(uint64_t bytes) { return libc::Allocate(1, bytes); }
void Free(void* memory) { libc::Free(memory); }
int ProcessId() { return libc::GetProcessId(); }

int UsableCpus() {
  uint64_t mask[16] = {};
  int count = libc::GetAffinity(0, sizeof mask, mask) == 0 ? 0 : 8 * sizeof mask;
  for (const uint64_t word : mask) count += __builtin_popcountll(word);
  const int quota = hone_cpu_quota("");
  return quota > 0 && quota < count ? quota : count;
}

void Yield() { libc::Yield(); }

bool StartThread(Thread& thread, void* (*serve)(void*), void* argument) {
  const SignalsBlocked blocked;
  return libc::CreateThread(&thread.handle, nullptr, serve, argument) == 0;
}

void JoinThread(Thread& thread) { libc::JoinThread(thread.handle, nullptr); }

void SleepWhile(Thread& /*thread*/, uint32_t& word, uint32_t present) {
  libc::SystemCall(libc::kFutexCall, &word, kFutexWait, int64_t{present}, nullptr);
}

void Wake(Thread& /*thread*/, uint32_t& word) { libc::SystemCall(libc::kFutexCall, &word, kFutexWake, int64_t{1}); }

MappedFile MapFile(const char* path) {
  const int file = libc::Open(path, libc::kCloseOnExec | libc::kNeverWait);
  if (file < 0) return {nullptr, -1};
  MappedFile mapped = {nullptr, libc::Seek(file, 0, libc::kFromEnd)};
  if (mapped.size > 0) mapped.bytes = libc::Map(nullptr, mapped.size, libc::kReadable, libc::kShared, file, 0);
  libc::Close(file);
  return reinterpret_cast<intptr_t>(mapped.bytes) == libc::kMapFailed ? MappedFile{nullptr, -1} : mapped;
}

void Unmap(const char* bytes, int64_t size) { libc::Unmap(bytes, size); }

#ifdef __x86_64__
bool EnablesAvx512OnFirstUse() { return false; }
#else
uint32_t ArmFeatures() {
  const bool dot_product = (libc::GetAuxiliaryValue(16) & 1 << 20) != 0;  // AT_HWCAP, HWCAP_ASIMDDP
  const bool matrices = (libc::GetAuxiliaryValue(26) & 1 << 13) != 0;     // AT_HWCAP2, HWCAP2_I8MM
  return (dot_product ? uint32_t{kDotProd} : 0) | (matrices ? uint32_t{kI8mm} : 0);
}
#endif

}  // namespace system

// Linux refuses where the CPU has no tiles, where it is too old, and where a thread's signal stack is too small for
// them.
bool hone_request_tiles() {
#ifdef __x86_64__
  constexpr int64_t kArchPrctlCall = 158;
  constexpr int64_t kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int64_t kTileData = 18;               // XFEATURE_XTILEDATA
  return libc::SystemCall(kArchPrctlCall, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace hone::runtime
