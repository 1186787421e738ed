// The caller offers each helper a share of the jobs, does its own, and then takes back whatever has not been started.
// So it never waits for a helper that has no CPU, is asleep, or was left behind by a fork.
//
//             caller offers              helper starts
//     kIdle ----------------> kOffered ----------------> kTaken
//       ^                        | caller takes it back     | helper is done
//       +------------------------+--------------------------+
#include "src/runtime/pool.h"

#include "src/runtime/borrowed_pool.h"
#include "src/runtime/system.h"

namespace hone::runtime {
namespace {

// Long enough to bridge the gap between two layers; a fraction of a millisecond.
constexpr int kSpinsBeforeSleep = 1 << 12;
// A helper that shares its CPU gives way after a few microseconds.
constexpr int kSpinsBeforeYield = 1 << 7;
constexpr int kCacheLine = 64;

// The jobs `first`, `first + step`, and so on.
struct Share {
  Job job;
  void* argument;
  int first;
  int step;
  int count;

  void Do() const {
    for (int index = first; index < count; index += step) job(argument, index);
  }
};

// All that the caller and one helper exchange, in one cache line.
class alignas(kCacheLine) Helper {
 public:
  bool Start() { return system::StartThread(thread_, Serve, this); }

  // In place of Start and End, for a thread that is there already.
  void ServeOnThisThread() { Serve(this); }
  void Dismiss() { Set(kEnded, helper_sleeps_); }

  void End() {
    Dismiss();
    system::JoinThread(thread_);
  }

  void Offer(const Share& share) {
    share_ = share;
    Set(kOffered, helper_sleeps_);
  }

  void DoShareUnlessTaken() {
    if (Claim(kIdle)) share_.Do();
  }

  // It does not yield, since another program would then keep the CPU long after the helper is done.
  void AwaitShare() {
    while (state() == kTaken) AwaitChangeFrom(kTaken, caller_sleeps_, /*yields=*/false);
  }

 private:
  static constexpr uint32_t kIdle = 0;
  static constexpr uint32_t kOffered = 1;
  static constexpr uint32_t kTaken = 2;
  static constexpr uint32_t kEnded = 3;

  static void* Serve(void* argument) {
    Helper& self = *static_cast<Helper*>(argument);
    while (self.state() != kEnded) {
      self.AwaitChangeFrom(kIdle, self.helper_sleeps_, /*yields=*/true);
      if (!self.Claim(kTaken)) continue;
      self.share_.Do();
      self.Set(kIdle, self.caller_sleeps_);
    }
    return nullptr;
  }

  uint32_t state() const { return __atomic_load_n(&state_, __ATOMIC_SEQ_CST); }

  bool Claim(uint32_t next) {
    uint32_t offered = kOffered;
    return state() == kOffered &&
           __atomic_compare_exchange_n(&state_, &offered, next, /*weak=*/false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  }

  void Set(uint32_t next, bool& other_sleeps) {
    __atomic_store_n(&state_, next, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&other_sleeps, __ATOMIC_SEQ_CST)) system::Wake(thread_, state_);
  }

  // It returns once it is woken, though the share may have been taken back: the next one is likely to follow soon.
  void AwaitChangeFrom(uint32_t present, bool& sleeps, bool yields) {
    for (int spin = 1; spin <= kSpinsBeforeSleep; ++spin) {
      if (state() != present) return;
      if (yields && spin % kSpinsBeforeYield == 0) system::Yield();
#ifdef __x86_64__
      __asm__ volatile("pause");
#else
      __asm__ volatile("isb");
#endif
    }
    __atomic_store_n(&sleeps, true, __ATOMIC_SEQ_CST);
    system::SleepWhile(thread_, state_, present);
    __atomic_store_n(&sleeps, false, __ATOMIC_RELAXED);
  }

  uint32_t state_;
  bool helper_sleeps_;
  bool caller_sleeps_;
  Share share_;
  system::Thread thread_;
};
static_assert(sizeof(Helper) == kCacheLine);

int Least(int a, int b) { return a < b ? a : b; }

}  // namespace

struct Pool {
  void* memory;  // That it lies in, aligned.
  int process;
  int threads;
  bool busy;
  Helper helpers[kMaxThreads - 1];
};

Pool* hone_pool_create(int threads) {
  auto* memory = static_cast<char*>(system::AllocateZeros(sizeof(Pool) + kCacheLine));
  if (memory == nullptr) return nullptr;
  auto* pool = reinterpret_cast<Pool*>(memory + kCacheLine - reinterpret_cast<uintptr_t>(memory) % kCacheLine);
  pool->memory = memory;
  pool->process = system::ProcessId();
  threads = Least(threads, Least(system::UsableCpus(), kMaxThreads));
  pool->threads = 1;
  while (pool->threads < threads && pool->helpers[pool->threads - 1].Start()) ++pool->threads;
  return pool;
}

void hone_pool_destroy(Pool* pool) {
  if (pool == nullptr) return;
  const bool has_threads = pool->process == system::ProcessId();
  for (int i = 0; has_threads && i < pool->threads - 1; ++i) pool->helpers[i].End();
  system::Free(pool->memory);
}

void hone_with_borrowed_pool(ParallelFor lend, void* lender, int threads, void (*work)(void* argument, Pool* pool),
                             void* argument) {
  struct Loan {
    void (*work)(void*, Pool*);
    void* argument;
    int most_threads;
    Pool pool;  // Its threads are those that have arrived.
  };
  Loan loan = {work, argument, Least(threads, kMaxThreads), {}};
  // The first to arrive leads, whatever its index, since the jobs may also run one after another.
  const Job arrive = [](void* shared, int) {
    Loan& own = *static_cast<Loan*>(shared);
    const int place = __atomic_fetch_add(&own.pool.threads, 1, __ATOMIC_RELAXED);
    if (place > 0) return own.pool.helpers[place - 1].ServeOnThisThread();
    own.work(own.argument, &own.pool);
    for (int i = 0; i < own.most_threads - 1; ++i) own.pool.helpers[i].Dismiss();
  };
  lend(lender, arrive, &loan, loan.most_threads);
}

void hone_serial_for(void*, Job job, void* argument, int count) {
  for (int index = 0; index < count; ++index) job(argument, index);
}

void hone_pool_parallel_for(void* context, Job job, void* argument, int count) {
  auto* pool = static_cast<Pool*>(context);
  if (pool == nullptr || count < 2 || __atomic_test_and_set(&pool->busy, __ATOMIC_ACQUIRE)) {
    return hone_serial_for(nullptr, job, argument, count);
  }
  // A thread is always offered the same indices, so that it finds its part of the previous layer in its own cache.
  const int threads = __atomic_load_n(&pool->threads, __ATOMIC_RELAXED);
  const int helpers = Least(threads, count) - 1;
  for (int i = 0; i < helpers; ++i) pool->helpers[i].Offer({job, argument, i + 1, threads, count});
  Share{job, argument, 0, threads, count}.Do();
  for (int i = 0; i < helpers; ++i) pool->helpers[i].DoShareUnlessTaken();
  for (int i = 0; i < helpers; ++i) pool->helpers[i].AwaitShare();
  __atomic_clear(&pool->busy, __ATOMIC_RELEASE);
}

}  // namespace hone::runtime
