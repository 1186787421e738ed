// write_seeds FOLDER: valid inputs for the request, lock and structure fuzzers to start from, each in its own folder
// there. The structures are those of the models in FOLDER/onnx and FOLDER/tflite.
#include <iostream>

#include "src/base/files.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"
#include "src/model/structure/structure.h"
#include "src/records/book/lock_file.h"
#include "tests/fuzz/fuzzing.h"
#include "tests/support/random.h"

namespace hone {
namespace {

constexpr std::initializer_list<const char*> kOtherKindsOfTask = {
    "matmul/2x9x16/o20/u8-s32", "attention/2x9x16/n11/o16/f32-f32", "dense/3x64/o24/f32-f32/w4x32",
    "dense/3x64/o24/f32-f32/w4x32/round8", "dense/8x64/o24/u8-u8/as32"};

absl::Status WriteStructures(const std::filesystem::path& models, const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(models, ignored)) {
    const absl::StatusOr<ImportedModel> model = ImportModelFile(file, fuzz::WithOpenAxes());
    if (!model.ok() || !CheckAllSupported(model->graph()).ok()) continue;
    const absl::StatusOr<v1::ModelStructure> structure = DescribeStructure(model->sized, model->file_bytes);
    if (structure.ok()) HONE_RETURN_IF_ERROR(WriteFile(folder / file.filename(), structure->SerializeAsString()));
  }
  return absl::OkStatus();
}

absl::Status WriteSeeds(const std::filesystem::path& folder) {
  for (const char* format : {"onnx", "tflite"})
    HONE_RETURN_IF_ERROR(WriteStructures(folder / format, folder / "structure"));
  Random random(0);
  for (int index = 0; index < 200; ++index) {
    Task task = random.AnyTask(random.Pick({Task::CONV2D, Task::DEPTHWISE, Task::DENSE}), random.OneIn(8));
    if (random.OneIn(4)) {
      HONE_ASSIGN_OR_RETURN(task, ParseKey(random.Pick(kOtherKindsOfTask)));
    }
    HONE_ASSIGN_OR_RETURN(const Target target,
                          TargetNamed(random.Pick({"sapphirerapids", "cascadelake", "skylake-avx512", "haswell",
                                                   "generic", "neoverse-v1", "neoverse-n1"})));
    const std::optional<Schedule> schedule = Space(task, *target.isa).Random(random.engine());
    if (!schedule) continue;
    v1::TrialRequest request;
    *request.mutable_task() = task;
    *request.add_schedules() = *schedule;
    request.set_target(target.name);
    request.set_threads(1);
    request.set_values(ToString(UsualValues(task)));
    BestRecord record = {{Key(task), target.name, 1}, target.name,      *schedule, 1.5, 2,
                         kGeneratorVersion,           UsualValues(task)};
    HONE_ASSIGN_OR_RETURN(record.between,
                          ParseBetween(index % 2 == 0 ? "" : "fuse=2,band_kb=128,copy_input=1,threads=2"));
    HONE_RETURN_IF_ERROR(WriteFile(folder / "request" / absl::StrCat(index), request.SerializeAsString()));
    HONE_RETURN_IF_ERROR(WriteFile(folder / "lock" / absl::StrCat(index), WriteLockFile({record})));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? hone::WriteSeeds(argv[1]) : hone::Invalid("usage: write_seeds FOLDER");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
