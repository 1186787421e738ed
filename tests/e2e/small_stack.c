/* Runs a model on stacks of many sizes, each with a guard page below it and other memory below that. A stack may be too
   small, but then the run must stop at the guard. Exits with 1 if one wrote past it, and 2 if none was too small. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "model.h"

enum { kPage = 4096, kBelow = 16 * kPage, kLargestStack = 16 * kPage, kStep = 512, kUntouched = 0x5A };

static _Alignas(64) char workspace[MODEL_WORKSPACE_SIZE];
static char input[MODEL_INPUT_0_BYTES], output[MODEL_OUTPUT_0_BYTES];
static const void* inputs[] = {input};
static void* outputs[] = {output};

static void run(void) { _exit(model_run(inputs, outputs, workspace)); }

int main(void) {
  const struct rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  char* below = mmap(NULL, kBelow + kPage + kLargestStack, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  memset(below, kUntouched, kBelow);
  mprotect(below + kBelow, kPage, PROT_NONE);
  int stopped = 0, status = 0;
  for (size_t size = kStep; size <= kLargestStack; size += kStep) {
    if (fork() == 0) {
      ucontext_t context;
      getcontext(&context);
      context.uc_stack = (stack_t){.ss_sp = below + kBelow + kPage, .ss_size = size};
      makecontext(&context, run, 0);
      setcontext(&context);
    }
    wait(&status);
    stopped += WIFSIGNALED(status);
    for (int i = 0; i < kBelow; ++i) {
      if (below[i] != kUntouched) return 1;
    }
  }
  return stopped > 0 && status == 0 ? 0 : 2;
}
