/* Runs a model in onnxruntime with hone as its provider, on an input of halves, and prints its first output.
   The model has one input, of floats.

     cc in_onnxruntime.c -lonnxruntime && ./a.out /path/to/libhone_provider.so model.onnx */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

/* These are the only steps that hone adds to a program. */
static void use_hone(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  const OrtEpDevice* const* devices;
  size_t count;
  check(ort->RegisterExecutionProviderLibrary(env, "HoneExecutionProvider", library));
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), "HoneExecutionProvider") == 0)
      check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, NULL, NULL, 0));
  }
}

static float* elements_of(OrtValue* tensor, size_t* count) {
  void* data;
  check(ort->GetTensorSizeInBytes(tensor, count));
  *count /= sizeof(float);
  check(ort->GetTensorMutableData(tensor, &data));
  return data;
}

/* Unknown sizes are 1. */
static OrtValue* make_input(OrtSession* session, OrtAllocator* allocator) {
  OrtTypeInfo* type;
  const OrtTensorTypeAndShapeInfo* facts;
  int64_t shape[8];
  size_t rank, count;
  OrtValue* input;
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &facts));
  check(ort->GetDimensionsCount(facts, &rank));
  if (rank > sizeof shape / sizeof *shape) exit(1);
  check(ort->GetDimensions(facts, shape, rank));
  ort->ReleaseTypeInfo(type);
  for (size_t axis = 0; axis < rank; ++axis) shape[axis] = shape[axis] < 0 ? 1 : shape[axis];
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  float* elements = elements_of(input, &count);
  for (size_t i = 0; i < count; ++i) elements[i] = 0.5f;
  return input;
}

int main(int argc, char** argv) {
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  OrtAllocator* allocator;
  char *input_name, *output_name;
  OrtValue* output = NULL;
  size_t count;
  if (argc != 3) return 2;
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSessionOptions(&options));
  use_hone(env, options, argv[1]);
  check(ort->CreateSession(env, argv[2], options, &session));

  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
  OrtValue* input = make_input(session, allocator);
  check(ort->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)&output_name, 1, &output));
  const float* results = elements_of(output, &count);
  for (size_t i = 0; i < count; ++i) printf("%.9g\n", results[i]);

  ort->ReleaseValue(input);
  ort->ReleaseValue(output);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
