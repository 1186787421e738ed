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

// Goes down through fields that are picked by chance, until one holds a number.
void ChangeAnyNumber(google::protobuf::Message& message, int32_t number, Random& random) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Descriptor& kind = *message.GetDescriptor();
  const google::protobuf::Reflection& fields = *message.GetReflection();
  if (kind.field_count() == 0) return;
  const Field* field = kind.oneof_decl_count() > 0 && !random.OneIn(4)
                           ? fields.GetOneofFieldDescriptor(message, kind.oneof_decl(0))
                           : kind.field(static_cast<int>(random.Int(0, kind.field_count() - 1)));
  const int count = field->is_repeated() ? fields.FieldSize(message, field) : 0;
  const auto index = static_cast<int>(random.Int(0, std::max(count - 1, 0)));
  if (field->is_repeated() && count == 0) return;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return ChangeAnyNumber(
          count > 0 ? *fields.MutableRepeatedMessage(&message, field, index) : *fields.MutableMessage(&message, field),
          number, random);
    case Field::CPPTYPE_INT32:
      return count > 0 ? fields.SetRepeatedInt32(&message, field, index, number)
                       : fields.SetInt32(&message, field, number);
    case Field::CPPTYPE_INT64:
      return count > 0 ? fields.SetRepeatedInt64(&message, field, index, number)
                       : fields.SetInt64(&message, field, number);
    case Field::CPPTYPE_ENUM: return fields.SetEnumValue(&message, field, number);
    default: return;
  }
}

class StructureTest : public testing::Test {
 protected:
  static std::vector<std::string> TasksAndValues(const SizedModel& model) {
    std::vector<std::string> tasks;
    for (const TaskUses& uses : ExtractTasks(Must(OptimizeModel(model, DType::kUInt8))))
      tasks.push_back(absl::StrCat(uses.key, " ", uses.count(), " ", ToString(uses.values)));
    return tasks;
  }

  static LoadedModel Load(const SizedModel& model) {
    const BuildOptions options = {{NativeTarget()}};
    return Must(LoadedModel::Load(Must(PlanBuild(model, ScheduleBook(), options)), options.object));
  }

  SizedModel model_ =
      Must(ImportModelFile(HONE_EXAMPLE_MODEL,
                           {.sizes = {.shapes = {{"", {{{1, 4}}, {{3, 3}}, {{32, 200}}, {{32, 200}}}}}}}))
          .sized;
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
    v1::ModelStructure::Graph& graph = *damaged.mutable_graphs(0);
    v1::ModelStructure::Node& node = any_of(graph.mutable_nodes());
    switch (random.Int(0, 4)) {
      case 0: ChangeAnyNumber(any_of(graph.mutable_atoms()), number, random); break;
      case 1: node.set_op(number); break;
      case 2: node.inputs().empty() ? node.add_inputs(number) : void(any_of(node.mutable_inputs()) = number); break;
      case 3:
        any_of(damaged.mutable_constants()).mutable_type()->set_element(static_cast<v1::Operator::ElementType>(number));
        break;
      default: ChangeAnyNumber(any_of(graph.mutable_operators()), number, random);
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
