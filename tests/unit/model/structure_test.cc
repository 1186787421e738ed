#include "src/model/structure/structure.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/task/extract.h"
#include "src/model/import/import.h"
#include "src/model/passes/passes.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"
#include "worker/model_trial/agreement.h"
#include "worker/model_trial/stopwatch.h"

namespace hone {
namespace {

class StructureTest : public testing::Test {
 protected:
  static std::vector<std::string> TasksAndValues(const SizedModel& model) {
    std::vector<std::string> tasks;
    for (const TaskUses& uses : Must(ExtractTasks(Must(OptimizeModel(model, DType::kUInt8)))))
      tasks.push_back(absl::StrCat(uses.key, " ", uses.count(), " ", ToString(uses.values)));
    return tasks;
  }

  static LoadedModel Load(const SizedModel& model) {
    const BuildOptions options = {{NativeTarget()}};
    return Must(LoadedModel::Load(Must(PlanBuild(model, ScheduleBook(), options)), options.object));
  }

  SizedModel model_ = Must(ImportModelFile(HONE_EXAMPLE_MODEL, {})).sized;
  v1::ModelStructure structure_ = Must(DescribeStructure(model_, /*file_bytes=*/0));
};

TEST_F(StructureTest, GivesTheSameTasksWithValuesOfTheSameClasses) {
  EXPECT_EQ(TasksAndValues(Must(MakeUpModel(structure_))), TasksAndValues(model_));
}

TEST_F(StructureTest, HoldsNoRunOfWeights) {
  constexpr size_t kRun = 6;
  const std::string sent = structure_.SerializeAsString();
  int64_t runs = 0;
  for (const Tensor& tensor : model_.graph().tensors) {
    const absl::string_view bytes = tensor.constant ? tensor.constant->bytes() : "";
    for (size_t at = 0; at + kRun <= bytes.size(); at += kRun) {
      const absl::string_view run = bytes.substr(at, kRun);
      if (std::set(run.begin(), run.end()).size() < kRun - 1) continue;  // Zeros and the like are anywhere.
      ++runs;
      ASSERT_EQ(sent.find(std::string(run)), std::string::npos);
    }
  }
  EXPECT_GT(runs, 100);
}

TEST_F(StructureTest, ADamagedOneIsRefusedOrPlanned) {
  Random random(1);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    v1::ModelStructure damaged = structure_;
    const auto any_of = [&](auto* list) -> auto& {
      return list->at(static_cast<int>(random.Int(0, list->size() - 1)));
    };
    const auto number = random.Pick<int32_t>({-2, -1, 0, 1, 2, 3, 9, 300, INT32_MAX, INT32_MIN});
    v1::ModelStructure::Operator& op = any_of(damaged.mutable_operators());
    v1::ModelStructure::Node& node = any_of(damaged.mutable_regions(0)->mutable_samples(0)->mutable_nodes());
    switch (random.Int(0, 4)) {
      case 0: op.set_kind(number); break;
      case 1: node.set_op(number); break;
      case 2: any_of(node.mutable_inputs()) = number; break;
      case 3: any_of(damaged.mutable_constants()).mutable_type()->set_element(number); break;
      default: op.settings().empty() ? op.add_settings(number) : void(any_of(op.mutable_settings()) = number);
    }
    const absl::StatusOr<SizedModel> made = MakeUpModel(damaged);
    if (!made.ok() || !PlanBuild(*made, ScheduleBook(), {{NativeTarget()}}).ok()) ++refused;
  }
  EXPECT_GT(refused, 100);
}

TEST_F(StructureTest, ABuildWithOtherOutputsIsFoundOut) {
  LoadedModel real = Load(model_);
  LoadedModel made_up = Load(Must(MakeUpModel(structure_)));
  const std::vector<Array> inputs = RandomInputs(real);
  const std::vector<Array> expected = Must(real.Run(inputs));
  EXPECT_EQ(CheckAgreement(real.program(), Must(real.Run(inputs)), real.program(), expected), absl::OkStatus());
  EXPECT_TRUE(absl::IsDataLoss(CheckAgreement(made_up.program(), Must(made_up.Run(inputs)), real.program(), expected)));
}

}  // namespace
}  // namespace hone
