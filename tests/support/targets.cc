#include "tests/support/targets.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "src/base/files.h"
#include "src/compiler/library/loaded_model.h"
#include "src/kernels/cpu/cpus.h"
#include "tests/support/folder.h"

namespace hone {
namespace {

// `folder` holds the library.
absl::StatusOr<std::vector<Array>> RunInChild(const std::string& runner, const TemporaryFolder& folder,
                                              const SizedModel& model, const std::vector<Array>& inputs) {
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Array::shape);
  HONE_ASSIGN_OR_RETURN(const IntList sizes, model.SizesOfInputs(shapes));
  const std::vector<TensorType> output_types = model.TypesAt(&Graph::outputs, sizes);

  std::string command =
      absl::StrCat(runner, " ", folder / "model.so", " ", absl::StrJoin(sizes, ","), ", ", inputs.size());
  std::string input_bytes;
  for (const Array& input : inputs) {
    absl::StrAppend(&command, " ", input.bytes().size());
    absl::StrAppend(&input_bytes, input.bytes());
  }
  for (const TensorType& type : output_types) absl::StrAppend(&command, " ", type.bytes().known_value());
  HONE_RETURN_IF_ERROR(WriteFile(folder / "in", input_bytes));
  const int status = std::system(absl::StrCat(command, " <", folder / "in", " >", folder / "out").c_str());
  if (status != 0)
    return absl::InternalError(
        absl::StrCat("the run with ", DescribeSizes(model.axes, sizes), " ended with wait status ", status));

  HONE_ASSIGN_OR_RETURN(const std::string output_bytes, ReadFile(folder / "out"));
  absl::string_view rest = output_bytes;
  std::vector<Array> outputs;
  for (const TensorType& type : output_types) {
    outputs.push_back(Array::FromBytes(type, rest.substr(0, type.bytes().known_value())));
    rest.remove_prefix(type.bytes().known_value());
  }
  return outputs;
}

}  // namespace

std::string CpuTestName(const testing::TestParamInfo<const char*>& info) {
  return absl::StrReplaceAll(info.param, {{"-", "_"}});
}

void EachCpuTest::SetUp() {
  target_ = *TargetNamed(GetParam());
  // AVX-512 VNNI can run the IR for AVX-VNNI, with its 256 bits and 16 registers, in another encoding.
  const Target wider = *TargetNamed("cascadelake");
  if (target_.has(runtime::kAvxVnni) && !HostRuns(target_) && HostRuns(wider)) target_.features = wider.features;
  if (target_.has(runtime::kTiles) && CanEmulate(target_)) {
    emulation_.emplace();
  } else if (HostRuns(target_)) {
    runner_ = HONE_NATIVE_RUNNER;
  } else if (target_.architecture() == Architecture::kArm && !std::string(HONE_ARM_RUNNER).empty()) {
    // The oldest CPU that will do, so that code which used a later instruction would fail.
    const char* cpu = target_.has(runtime::kI8mm)      ? "max "
                      : target_.has(runtime::kDotProd) ? "neoverse-n1 "
                                                       : "cortex-a53 ";
    runner_ = absl::StrCat("qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu ", cpu, HONE_ARM_RUNNER);
  } else {
    GTEST_SKIP() << "this machine cannot run " << target_.isa->name << " code for " << target_.name;
  }
}

absl::StatusOr<std::vector<Array>> EachCpuTest::BuildAndRun(const Graph& graph, const std::vector<Array>& inputs,
                                                            const ScheduleBook& book, int threads) const {
  HONE_ASSIGN_OR_RETURN(const std::vector<Arrays> outputs, BuildAndRunEach(graph, {inputs}, book, threads));
  return outputs.front();
}

absl::StatusOr<std::vector<EachCpuTest::Arrays>> EachCpuTest::BuildAndRunEach(const SizedModel& model,
                                                                              const std::vector<Arrays>& inputs,
                                                                              const ScheduleBook& book,
                                                                              int threads) const {
  const BuildOptions options = {{target_}, {.name = "model", .threads = threads}, /*weight_room=*/INT64_MAX};
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(model, book, options));
  std::vector<Arrays> outputs;
  if (emulation_) {
    HONE_ASSIGN_OR_RETURN(LoadedModel loaded, LoadedModel::Load(std::move(plan), options.object));
    for (const Arrays& each : inputs) {
      HONE_ASSIGN_OR_RETURN(outputs.emplace_back(), loaded.Run(each));
    }
    return outputs;
  }
  HONE_ASSIGN_OR_RETURN(const Library library, CompileLibrary(plan, options.object));
  const TemporaryFolder folder;
  HONE_RETURN_IF_ERROR(WriteFile(folder / "model.so", library.files.shared_library.bytes));
  for (const Arrays& each : inputs) {
    HONE_ASSIGN_OR_RETURN(outputs.emplace_back(), RunInChild(runner_, folder, model, each));
  }
  return outputs;
}

}  // namespace hone
