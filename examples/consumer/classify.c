/* Classifies a made-up image with the library that hone built from tiny_mobilenet.onnx. */
#include <stdio.h>

#include "net.h"

enum { kValues = NET_INPUT_0_BYTES / sizeof(float), kClasses = NET_OUTPUT_0_BYTES / sizeof(float) };

int main(void) {
  static float image[kValues];
  float probabilities[kClasses];
  for (int i = 0; i < kValues; ++i) image[i] = (float)(i % 97) / 48 - 1;

  const void* inputs[] = {image};
  void* outputs[] = {probabilities};
  static _Alignas(64) char workspace[NET_WORKSPACE_SIZE];
  if (net_run(inputs, outputs, workspace) != NET_OK) {
    fputs("this CPU cannot run the model\n", stderr);
    return 1;
  }

  int best = 0;
  for (int i = 1; i < kClasses; ++i) best = probabilities[i] > probabilities[best] ? i : best;
  printf("%s[%d] = %.3f on %s\n", net_output(0)->name, best, probabilities[best], net_cpu());
  return 0;
}
