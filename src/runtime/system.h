// All that the runtime asks of an operating system. linux/, macos/ and windows/ each answer it in a system.cc, which
// declares what it calls, since hone is built without those systems' headers. Each also defines hone_request_tiles.
#pragma once

#include <stdint.h>

namespace hone::runtime::system {

// Null if out of memory.
void* AllocateZeros(uint64_t bytes);
void Free(void* memory);
// It is another in a forked child.
int ProcessId();

// How many threads of this process can run at once. At least 1.
int UsableCpus();
void Yield();

// It starts as zeros.
struct Thread {
  uint64_t handle;
  void* bell;  // What it and its maker sleep on, where a word of memory will not do.
};
// The thread leaves the program's signals to the program's own threads.
bool StartThread(Thread& thread, void* (*serve)(void*), void* argument);
void JoinThread(Thread& thread);
// For a thread and its maker. It returns at once unless `word` is `present`, and may return without a cause.
void SleepWhile(Thread& thread, uint32_t& word, uint32_t present);
// REQUIRES: the word has been changed.
void Wake(Thread& thread, uint32_t& word);

struct MappedFile {
  const char* bytes;  // Null for an empty file.
  int64_t size;       // Negative if the file cannot be opened or mapped.
};
// For reading, and shared with other processes. The path is in UTF-8.
MappedFile MapFile(const char* path);
void Unmap(const char* bytes, int64_t size);

#ifdef __x86_64__
// Whether the system keeps the registers of AVX-512 for a thread, though the CPU does not say so yet.
bool EnablesAvx512OnFirstUse();
#else
// Of runtime::Feature.
uint32_t ArmFeatures();
#endif

}  // namespace hone::runtime::system
