/* Uses the whole C interface of two libraries at once. The exit status is the line of the first check that fails. */
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#include "first.h"
#include "second.h"

#define CHECK(condition) \
  if (!(condition)) exit(__LINE__)

static char image[FIRST_INPUT_0_BYTES + 1];
static char expected[FIRST_OUTPUT_0_BYTES];
static int jobs;

static void Backwards(void* context, void (*job)(void*, int), void* argument, int count) {
  CHECK(context == &jobs && count <= FIRST_THREADS);
  for (jobs += count; count > 0; --count) job(argument, count - 1);
}

/* Inputs and outputs are at odd addresses. */
static int RunFirst(void* pool) {
  char output[FIRST_OUTPUT_0_BYTES + 1];
  const void* inputs[] = {image + 1};
  void* outputs[] = {output + 1};
  void* workspace = aligned_alloc(64, first_workspace_size());
  for (int i = 0; i < 200; ++i) {
    memset(output, 0, sizeof output);
    CHECK(first_run_parallel(inputs, outputs, workspace, pool == &jobs ? Backwards : first_pool_parallel_for, pool) ==
          0);
    CHECK(memcmp(output + 1, expected, sizeof expected) == 0);
  }
  free(workspace);
  return 0;
}

int main(void) {
  for (size_t i = 0; i < FIRST_INPUT_0_BYTES / sizeof(float); ++i) {
    const float value = (float)(i % 13) / 5;
    memcpy(image + 1 + i * sizeof value, &value, sizeof value);
  }
  const void* inputs[] = {image + 1};
  void* outputs[] = {expected};
  static _Alignas(64) char workspace[FIRST_WORKSPACE_SIZE];
  CHECK(first_run(inputs, outputs, NULL) == FIRST_BAD_ARGUMENT);
  CHECK(first_run(inputs, outputs, workspace + 8) == FIRST_BAD_ARGUMENT);
  CHECK(first_run(inputs, outputs, workspace) == FIRST_OK);

  RunFirst(&jobs);
  CHECK(jobs > 0);
  void* pool = first_pool_create();
  thrd_t other;
  CHECK(pool != NULL && thrd_create(&other, RunFirst, pool) == thrd_success);
  RunFirst(pool);
  thrd_join(other, NULL);
  first_pool_destroy(pool);

  const second_tensor* input = second_input(0);
  CHECK(strcmp(input->name, "a \"b\" */ ?\?/ \xC3\xA9\\") == 0 && strcmp(input->type, "int8") == 0);
  CHECK(input->rank == 2 && input->shape[1] == 3 && input->bytes == 6 && input->scale == 0.5F &&
        input->zero_point == -1);
  CHECK(second_input(SECOND_INPUT_COUNT) == NULL && second_pool_create() == NULL && second_cpu() != NULL);
  const int8_t values[] = {-5, -1, 0, 7, -128, 127};
  const int8_t rectified[] = {-1, -1, 0, 7, -1, 127};
  inputs[0] = values;
  CHECK(second_run(inputs, outputs, workspace) == SECOND_OK && memcmp(expected, rectified, sizeof rectified) == 0);
  return 0;
}
