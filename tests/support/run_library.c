/* run_library LIBRARY INPUT_COUNT BYTES...: reads a built model's inputs from stdin and writes its outputs to stdout.
   BYTES are the sizes of the inputs, then of the outputs. Every buffer ends at a page that must not be touched. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kMaxBuffers = 1024 };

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
  void* library = argc < 3 || argc > kMaxBuffers ? NULL : dlopen(argv[1], RTLD_NOW);
  if (library == NULL) return 2;
  size_t (*workspace_size)(void) = dlsym(library, "model_workspace_size");
  void* (*pool_create)(void) = dlsym(library, "model_pool_create");
  void (*pool_destroy)(void*) = dlsym(library, "model_pool_destroy");
  int (*run)(void**, void**, void*, ParallelFor, void*) = dlsym(library, "model_run_parallel");

  const long inputs = strtol(argv[2], NULL, 10);
  static void* buffers[kMaxBuffers];
  static size_t sizes[kMaxBuffers];
  for (int i = 0; i < argc - 3; ++i) {
    sizes[i] = strtoul(argv[3 + i], NULL, 10);
    buffers[i] = Guarded(sizes[i]);
    if (i < inputs && fread(buffers[i], 1, sizes[i], stdin) != sizes[i]) return 4;
  }
  void* pool = pool_create();
  const int result =
      run(buffers, buffers + inputs, Guarded(workspace_size()), dlsym(library, "model_pool_parallel_for"), pool);
  pool_destroy(pool);
  for (long i = inputs; i < argc - 3; ++i) fwrite(buffers[i], 1, sizes[i], stdout);
  return result == 0 ? 0 : 10 + result;
}
