/* Runs a built model on any platform, with nothing of its system but reading, writing and memory. Its numbers are
   64-bit.

   It reads   the weights file's path, the open axes' sizes, each input, and each output's capacity in bytes.
   It writes  the result, the variant's name, how many jobs another thread did, and each output's shape and buffer.
   A path, a name, an input or a buffer has its length before it. */
#include "model.h"

#ifdef _WIN32
void* GetStdHandle(int32_t which);
int ReadFile(void* file, void* bytes, uint32_t count, uint32_t* done, void* overlapped);
int WriteFile(void* file, const void* bytes, uint32_t count, uint32_t* done, void* overlapped);
uint32_t GetCurrentThreadId(void);
void Sleep(uint32_t milliseconds);
void ExitProcess(uint32_t status);
uint16_t RtlCaptureStackBackTrace(uint32_t skip, uint32_t most, void** frames, uint32_t* hash);
#define exit ExitProcess
static int64_t ReadSome(void* bytes, int64_t count) {
  uint32_t done = 0;
  return ReadFile(GetStdHandle(-10), bytes, (uint32_t)count, &done, NULL) ? done : 0;
}
static int64_t WriteSome(const void* bytes, int64_t count) {
  uint32_t done = 0;
  return WriteFile(GetStdHandle(-11), bytes, (uint32_t)count, &done, NULL) ? done : 0;
}
static uintptr_t ThisThread(void) { return GetCurrentThreadId(); }
static void Pause(void) { Sleep(20); }
#else
int64_t read(int file, void* bytes, size_t count);
int64_t write(int file, const void* bytes, size_t count);
uintptr_t pthread_self(void);
int usleep(unsigned microseconds);
void exit(int status);
static int64_t ReadSome(void* bytes, int64_t count) { return read(0, bytes, (size_t)count); }
static int64_t WriteSome(const void* bytes, int64_t count) { return write(1, bytes, (size_t)count); }
static uintptr_t ThisThread(void) { return pthread_self(); }
static void Pause(void) { usleep(20000); }
#endif
void* malloc(size_t bytes);

enum { kCutShort = 3, kNoUnwindTables = 4 };

static void* Aligned(int64_t bytes) {
  char* memory = malloc((size_t)bytes + 64);
  return memory + (64 - (uintptr_t)memory % 64) % 64;
}

static void* Read(int64_t count) {
  char* bytes = Aligned(count);
  for (int64_t done = 0, more = 0; done < count; done += more) {
    if ((more = ReadSome(bytes + done, count - done)) <= 0) exit(kCutShort);
  }
  return bytes;
}
static int64_t ReadNumber(void) { return *(int64_t*)Read(8); }

static void Write(const void* bytes, int64_t count) {
  for (int64_t done = 0, more = 0; done < count; done += more) {
    if ((more = WriteSome((const char*)bytes + done, count - done)) <= 0) exit(kCutShort);
  }
}
static void WriteNumber(int64_t number) { Write(&number, 8); }

static void* return_address_of_run;

static void ParallelFor(void* pool, void (*job)(void*, int), void* argument, int count) {
#ifdef _WIN32
  /* Windows finds its way through the library's frames by their unwind tables alone. */
  void* frames[48];
  int depth = RtlCaptureStackBackTrace(0, 48, frames, NULL);
  while (depth > 0 && frames[depth - 1] != return_address_of_run) --depth;
  if (depth == 0) exit(kNoUnwindTables);
#endif
  model_pool_parallel_for(pool, job, argument, count);
}

static uintptr_t main_thread;
static volatile int64_t jobs_of_helpers;

/* The first job gives a helper that has fallen asleep the time to wake. */
static void CountHelpers(void* argument, int index) {
  (void)argument;
  for (int pauses = 0; index == 0 && jobs_of_helpers == 0 && pauses < 250; ++pauses) Pause();
  if (ThisThread() != main_thread) jobs_of_helpers = 1;
}

__attribute__((noinline)) static int Run(void) {
  return_address_of_run = __builtin_return_address(0);
  int result = model_load_weights(Read(ReadNumber()));
  const int64_t* sizes = Read(8 * MODEL_AXIS_COUNT);
  const void** inputs = Aligned(8 * MODEL_INPUT_COUNT);
  for (int i = 0; i < MODEL_INPUT_COUNT; ++i) inputs[i] = Read(ReadNumber());
  const int64_t* capacities = Read(8 * MODEL_OUTPUT_COUNT);
  void** outputs = Aligned(8 * MODEL_OUTPUT_COUNT);
  for (int i = 0; i < MODEL_OUTPUT_COUNT; ++i) outputs[i] = Aligned(capacities[i]);
  void* workspace = Aligned((int64_t)model_workspace_size_at(sizes));
  void* state = Aligned((int64_t)model_state_size());
  model_state_reset(state);
  model_seed_next_run(workspace, 1);

  void* pool = model_pool_create();
  if (result == MODEL_OK) result = model_run_sized(sizes, inputs, outputs, workspace, state, ParallelFor, pool);
#ifdef AWAITS_A_HELPER
  Pause();
  main_thread = ThisThread();
  model_pool_parallel_for(pool, CountHelpers, NULL, 2);
#else
  (void)CountHelpers;
#endif
  model_pool_destroy(pool);
  model_unload_weights();

  WriteNumber(result);
  const char* cpu = model_cpu();
  int64_t length = 0;
  while (cpu != NULL && cpu[length] != 0) ++length;
  WriteNumber(length);
  Write(cpu, length);
  WriteNumber(jobs_of_helpers);
  for (int i = 0; result == MODEL_OK && i < MODEL_OUTPUT_COUNT; ++i) {
    int64_t* shape = Aligned(sizeof model_output(i)->shape);
    model_result_shape(i, sizes, workspace, shape);
    WriteNumber(8 * model_output(i)->rank);
    Write(shape, 8 * model_output(i)->rank);
    WriteNumber(capacities[i]);
    Write(outputs[i], capacities[i]);
  }
  return 0;
}

int main(void) {
  exit(Run());
  return 0;
}
