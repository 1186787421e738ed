// A model's structure as a worker gets it, through to the plan of a build.
#include "src/compiler/library/library.h"
#include "src/kernels/cpu/cpus.h"
#include "src/model/structure/structure.h"
#include "tests/fuzz/fuzzing.h"

namespace hone::fuzz {
namespace {

// A few bytes may rightly stand for gigabytes of weights.
bool HasSmallConstants(const v1::ModelStructure& structure) {
  return std::ranges::all_of(structure.constants(), [](const v1::ModelStructure::Constant& constant) {
    double elements = 1;
    for (const int64_t size : constant.type().shape()) elements *= static_cast<double>(size);
    return elements <= 1 << 14;
  });
}

void TryStructure(const std::string& bytes) {
  v1::ModelStructure structure;
  if (!structure.ParseFromString(bytes) || !HasSmallConstants(structure)) return;
  const absl::StatusOr<SizedModel> model = MakeUpModel(structure);
  if (model.ok() && IsSmall(model->graph()))
    PlanBuild(*model, ScheduleBook(), {.targets = {TargetFor(bytes)}}).IgnoreError();
}

}  // namespace
}  // namespace hone::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  hone::v1::ModelStructure structure;
  return hone::fuzz::MutateMessage(structure, data, size, max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer quiet;
  hone::fuzz::TryStructure(hone::fuzz::Bytes(data, size));
  return 0;
}
