// Windows 10 and later on x86-64. It calls only kernel32, so it suits a program with any C runtime.
#include "src/runtime/system.h"

#include "src/runtime/cpu_features.h"

namespace hone::runtime {
namespace kernel32 {

using Handle = uint64_t;
constexpr Handle kNoFile = UINT64_MAX;
constexpr uint32_t kForever = UINT32_MAX;
int Close(Handle handle) __asm__("CloseHandle");

Handle Heap() __asm__("GetProcessHeap");
constexpr uint32_t kZeroed = 8;
void* Allocate(Handle heap, uint32_t flags, uint64_t bytes) __asm__("HeapAlloc");
int Free(Handle heap, uint32_t flags, void* memory) __asm__("HeapFree");

constexpr Handle kThisProcess = UINT64_MAX;
int GetAffinity(Handle process, uint64_t* of_process, uint64_t* of_system) __asm__("GetProcessAffinityMask");
constexpr uint16_t kAllGroups = 0xFFFF;
uint32_t CountCpus(uint16_t group) __asm__("GetActiveProcessorCount");

int Yield() __asm__("SwitchToThread");
// It takes the low half of what `start` returns for the exit code.
Handle StartThread(void* security, uint64_t stack_bytes, void* (*start)(void*), void* argument, uint32_t flags,
                   uint32_t* id) __asm__("CreateThread");
uint32_t Await(Handle handle, uint32_t milliseconds) __asm__("WaitForSingleObject");

// Both kinds are one word, which starts as 0.
void Lock(uint64_t* lock) __asm__("AcquireSRWLockExclusive");
void Unlock(uint64_t* lock) __asm__("ReleaseSRWLockExclusive");
int Wait(uint64_t* condition, uint64_t* lock, uint32_t milliseconds,
         uint32_t flags) __asm__("SleepConditionVariableSRW");
void WakeAll(uint64_t* condition) __asm__("WakeAllConditionVariable");

constexpr uint32_t kUtf8 = 65001;
constexpr uint32_t kRefuseBrokenText = 8;
constexpr int kToTheZero = -1;
int Widen(uint32_t code_page, uint32_t flags, const char* text, int bytes, char16_t* wide,
          int capacity) __asm__("MultiByteToWideChar");
constexpr uint32_t kToRead = 0x80000000;
constexpr uint32_t kOthersMayReadOrDelete = 1 | 4;
constexpr uint32_t kOnlyIfItExists = 3;
Handle Open(const char16_t* path, uint32_t access, uint32_t sharing, void* security, uint32_t creation, uint32_t flags,
            Handle pattern) __asm__("CreateFileW");
int GetSize(Handle file, int64_t* bytes) __asm__("GetFileSizeEx");
constexpr uint32_t kReadOnlyPages = 2;
Handle MakeMapping(Handle file, void* security, uint32_t pages, uint32_t size_high, uint32_t size_low,
                   const char16_t* name) __asm__("CreateFileMappingW");
constexpr uint32_t kViewToRead = 4;
const char* MapView(Handle mapping, uint32_t access, uint32_t offset_high, uint32_t offset_low,
                    uint64_t bytes) __asm__("MapViewOfFile");
int UnmapView(const char* view) __asm__("UnmapViewOfFile");

}  // namespace kernel32

namespace system {
namespace {

// WaitOnAddress would do without, but a program would have to link one more library for it.
struct Bell {
  uint64_t lock;
  uint64_t condition;
};

kernel32::Handle OpenToRead(const char* path) {
  const auto widen = [&](char16_t* wide, int capacity) {
    return kernel32::Widen(kernel32::kUtf8, kernel32::kRefuseBrokenText, path, kernel32::kToTheZero, wide, capacity);
  };
  const int length = widen(nullptr, 0);
  auto* wide = length > 0 ? static_cast<char16_t*>(AllocateZeros(length * sizeof(char16_t))) : nullptr;
  if (wide == nullptr) return kernel32::kNoFile;
  widen(wide, length);
  const kernel32::Handle file = kernel32::Open(wide, kernel32::kToRead, kernel32::kOthersMayReadOrDelete, nullptr,
                                               kernel32::kOnlyIfItExists, 0, 0);
  Free(wide);
  return file;
}

// A view outlasts the handles that it was made from.
MappedFile MapWhole(kernel32::Handle file) {
  int64_t size = 0;
  if (kernel32::GetSize(file, &size) == 0) return {nullptr, -1};
  if (size == 0) return {nullptr, 0};
  const kernel32::Handle mapping = kernel32::MakeMapping(file, nullptr, kernel32::kReadOnlyPages, 0, 0, nullptr);
  if (mapping == 0) return {nullptr, -1};
  const char* view = kernel32::MapView(mapping, kernel32::kViewToRead, 0, 0, 0);
  kernel32::Close(mapping);
  return {view, view == nullptr ? -1 : size};
}

}  // namespace

void* AllocateZeros(uint64_t bytes) { return kernel32::Allocate(kernel32::Heap(), kernel32::kZeroed, bytes); }
void Free(void* memory) { kernel32::Free(kernel32::Heap(), 0, memory); }
int ProcessId() { return 0; }  // Windows does not fork.

// The mask is of one group of up to 64 CPUs, so it counts only where it leaves some of those out.
int UsableCpus() {
  uint64_t of_process = 0;
  uint64_t of_system = 0;
  kernel32::GetAffinity(kernel32::kThisProcess, &of_process, &of_system);
  const int count = of_process != of_system ? __builtin_popcountll(of_process)
                                            : static_cast<int>(kernel32::CountCpus(kernel32::kAllGroups));
  return count > 0 ? count : 1;
}

void Yield() { kernel32::Yield(); }

bool StartThread(Thread& thread, void* (*serve)(void*), void* argument) {
  thread.bell = AllocateZeros(sizeof(Bell));
  if (thread.bell == nullptr) return false;
  thread.handle = kernel32::StartThread(nullptr, 0, serve, argument, 0, nullptr);
  if (thread.handle == 0) Free(thread.bell);
  return thread.handle != 0;
}

void JoinThread(Thread& thread) {
  kernel32::Await(thread.handle, kernel32::kForever);
  kernel32::Close(thread.handle);
  Free(thread.bell);
}

void SleepWhile(Thread& thread, uint32_t& word, uint32_t present) {
  Bell& bell = *static_cast<Bell*>(thread.bell);
  kernel32::Lock(&bell.lock);
  if (__atomic_load_n(&word, __ATOMIC_SEQ_CST) == present)
    kernel32::Wait(&bell.condition, &bell.lock, kernel32::kForever, 0);
  kernel32::Unlock(&bell.lock);
}

void Wake(Thread& thread, uint32_t& /*word*/) {
  Bell& bell = *static_cast<Bell*>(thread.bell);
  kernel32::Lock(&bell.lock);
  kernel32::WakeAll(&bell.condition);
  kernel32::Unlock(&bell.lock);
}

MappedFile MapFile(const char* path) {
  const kernel32::Handle file = OpenToRead(path);
  if (file == kernel32::kNoFile) return {nullptr, -1};
  const MappedFile mapped = MapWhole(file);
  kernel32::Close(file);
  return mapped;
}

void Unmap(const char* bytes, int64_t /*size*/) { kernel32::UnmapView(bytes); }

bool EnablesAvx512OnFirstUse() { return false; }

}  // namespace system

// Windows gives a thread room for the tiles when it first uses them, so there is nothing to ask.
bool hone_request_tiles() { return AreTilesEnabled(); }

// Windows grows a stack only if its pages are touched in order. So before a frame of more than a page, code calls this
// with the frame's bytes in rax, and takes it to change no register. MSVC's and MinGW's have different names, and a DLL
// of hone's links neither. The linter's compiler does not know the directives for its unwind table.
#ifdef _WIN32
extern "C" __attribute__((naked)) void hone_probe_stack() {
  __asm__(
      ".seh_proc hone_probe_stack\n"
      "  push %r10\n"
      ".seh_pushreg %r10\n"
      "  push %r11\n"
      ".seh_pushreg %r11\n"
      ".seh_endprologue\n"
      "  lea 24(%rsp), %r10\n"  // The caller's stack pointer.
      "  mov %r10, %r11\n"
      "  sub %rax, %r11\n"  // What it will be.
      "1:sub $4096, %r10\n"
      "  cmp %r11, %r10\n"
      "  cmovb %r11, %r10\n"
      "  testb %al, (%r10)\n"
      "  cmp %r11, %r10\n"
      "  ja 1b\n"
      "  pop %r11\n"
      "  pop %r10\n"
      "  ret\n"
      ".seh_endproc\n");
}
#endif

}  // namespace hone::runtime
