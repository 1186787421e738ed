/* run_library LIBRARY SIZES INPUT_COUNT BYTES...: reads a built model's inputs from stdin and writes its outputs to
   stdout. SIZES are those of the open axes, each followed by a comma. BYTES are of the inputs, then of the outputs.
   Every buffer ends at a page that must not be touched. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kMaxBuffers = 1024, kMaxAxes = 32 };

typedef void (*Job)(void*, int);
typedef void (*ParallelFor)(void*, Job, void*, int);

static void* Guarded(size_t bytes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t usable = (bytes + page - 1) / page * page;
  char* start = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start + page, usable, PROT_READ | PROT_WRITE) != 0) exit(3);
  memset(start + page, 0xA5, usable);
  return start + page + usable - bytes;
}

int main(int argc, char** argv) {
  void* library = argc < 4 || argc > kMaxBuffers ? NULL : dlopen(argv[1], RTLD_NOW);
  if (library == NULL) return 2;
  size_t (*workspace_size)(void) = dlsym(library, "model_workspace_size");
  size_t (*workspace_size_at)(const int64_t*) = dlsym(library, "model_workspace_size_at");
  void* (*pool_create)(void) = dlsym(library, "model_pool_create");
  void (*pool_destroy)(void*) = dlsym(library, "model_pool_destroy");
  int (*run)(const int64_t*, void**, void**, void*, void*, ParallelFor, void*) = dlsym(library, "model_run_sized");

  int64_t sizes[kMaxAxes] = {0};
  char* rest = argv[2];
  for (int axis = 0; axis < kMaxAxes && *rest != 0; ++axis, ++rest) sizes[axis] = strtol(rest, &rest, 10);
  if (workspace_size_at(sizes) > workspace_size()) return 5;

  const long inputs = strtol(argv[3], NULL, 10);
  static void* buffers[kMaxBuffers];
  static size_t bytes[kMaxBuffers];
  for (int i = 0; i < argc - 4; ++i) {
    bytes[i] = strtoul(argv[4 + i], NULL, 10);
    buffers[i] = Guarded(bytes[i]);
    if (i < inputs && fread(buffers[i], 1, bytes[i], stdin) != bytes[i]) return 4;
  }
  void* pool = pool_create();
  const int result = run(sizes, buffers, buffers + inputs, Guarded(workspace_size_at(sizes)), NULL,
                         dlsym(library, "model_pool_parallel_for"), pool);
  pool_destroy(pool);
  for (long i = inputs; i < argc - 4; ++i) fwrite(buffers[i], 1, bytes[i], stdout);
  return result == 0 ? 0 : 10 + result;
}
