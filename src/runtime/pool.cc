#include "src/runtime/pool.h"

#include "src/runtime/libc.h"

namespace hone::runtime {
namespace {

// Long enough to bridge the gap between two layers; a fraction of a millisecond.
constexpr int kSpinsBeforeSleep = 1 << 12;

// A counter that one thread raises and one other waits on. It fills a cache line, so that neighbours do not share one.
class Signal {
 public:
  void Raise() {
    __atomic_add_fetch(&count_, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&sleeping_, __ATOMIC_SEQ_CST) != 0) Futex(kWake, 1);
  }

  void AwaitChangeFrom(uint32_t seen) {
    for (int spin = 0; spin < kSpinsBeforeSleep; ++spin) {
      if (__atomic_load_n(&count_, __ATOMIC_ACQUIRE) != seen) return;
#ifdef __x86_64__
      __asm__ volatile("pause");
#else
      __asm__ volatile("isb");
#endif
    }
    __atomic_store_n(&sleeping_, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&count_, __ATOMIC_SEQ_CST) == seen) Futex(kWait, seen);
    __atomic_store_n(&sleeping_, 0, __ATOMIC_RELAXED);
  }

 private:
  static constexpr int64_t kWait = 128;  // FUTEX_WAIT_PRIVATE
  static constexpr int64_t kWake = 129;  // FUTEX_WAKE_PRIVATE

  void Futex(int64_t operation, int64_t value) {
    libc::SystemCall(libc::kFutexCall, &count_, operation, value, nullptr);
  }

  uint32_t count_ = 0;
  uint32_t sleeping_ = 0;
  [[maybe_unused]] char padding_[56] = {};
};

struct Helper {
  Pool* pool;
  int index;
  uint64_t thread;
  Signal started;
  Signal finished;
};

int AllowedCpus() {
  uint64_t mask[16] = {};
  if (libc::GetAffinity(0, sizeof mask, mask) != 0) return kMaxThreads;
  int count = 0;
  for (const uint64_t word : mask) count += __builtin_popcountll(word);
  return count;
}

}  // namespace

struct Pool {
  int threads;
  bool busy;
  uint32_t round;
  Job job;  // Null tells helpers to end.
  void* argument;
  int count;
  Helper helpers[kMaxThreads - 1];

  // A thread always gets the same indices, so that it finds its part of the previous layer in its own cache.
  void DoShare(int index) const {
    for (; index < count; index += threads) job(argument, index);
  }
};

namespace {

void* Help(void* argument) {
  Helper& helper = *static_cast<Helper*>(argument);
  for (uint32_t round = 0;; ++round) {
    helper.started.AwaitChangeFrom(round);
    if (helper.pool->job == nullptr) return nullptr;
    helper.pool->DoShare(helper.index);
    helper.finished.Raise();
  }
}

}  // namespace

Pool* hone_pool_create(int threads) {
  auto* pool = static_cast<Pool*>(libc::Allocate(1, sizeof(Pool)));
  if (pool == nullptr) return nullptr;
  const int allowed = AllowedCpus();
  for (pool->threads = 1; pool->threads < threads && pool->threads < allowed && pool->threads < kMaxThreads;
       ++pool->threads) {
    Helper& helper = pool->helpers[pool->threads - 1];
    helper.pool = pool;
    helper.index = pool->threads;
    if (libc::CreateThread(&helper.thread, nullptr, Help, &helper) != 0) break;
  }
  return pool;
}

void hone_pool_destroy(Pool* pool) {
  if (pool == nullptr) return;
  pool->job = nullptr;
  for (int i = 0; i < pool->threads - 1; ++i) {
    pool->helpers[i].started.Raise();
    libc::JoinThread(pool->helpers[i].thread, nullptr);
  }
  libc::Free(pool);
}

void hone_serial_for(void*, Job job, void* argument, int count) {
  for (int index = 0; index < count; ++index) job(argument, index);
}

void hone_pool_parallel_for(void* context, Job job, void* argument, int count) {
  auto* pool = static_cast<Pool*>(context);
  if (pool == nullptr || count < 2 || __atomic_test_and_set(&pool->busy, __ATOMIC_ACQUIRE)) {
    return hone_serial_for(nullptr, job, argument, count);
  }
  pool->job = job;
  pool->argument = argument;
  pool->count = count;
  for (int i = 0; i < pool->threads - 1; ++i) pool->helpers[i].started.Raise();
  pool->DoShare(0);
  for (int i = 0; i < pool->threads - 1; ++i) pool->helpers[i].finished.AwaitChangeFrom(pool->round);
  ++pool->round;
  __atomic_clear(&pool->busy, __ATOMIC_RELEASE);
}

}  // namespace hone::runtime
