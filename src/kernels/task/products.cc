#include "src/kernels/task/products.h"

#include <cmath>

#include "src/model/graph/functions.h"

namespace hone {
namespace {

constexpr int64_t kUsualZeroPoint = 120;

int64_t FirstColumns(const Task& task) { return task.op() == Task::ATTENTION ? task.keys() : task.output_channels(); }

Task MakeTask(int64_t batch, int64_t rows, int64_t depth, int64_t keys, int64_t columns, Task::Type type) {
  Task task;
  task.set_op(keys == 0 ? Task::MATMUL : Task::ATTENTION);
  task.set_batch(batch);
  *task.mutable_height() = ToAxis(rows, {});
  *task.mutable_width() = ToAxis(1, {});
  task.set_input_channels(depth);
  task.set_keys(keys);
  task.set_output_channels(columns);
  task.set_groups(1);
  task.set_input_type(type);
  task.set_output_type(type == Task::F32 ? Task::F32 : Task::S32);
  return task;
}

// Values: 0 the sums, 1 the scores, 2 their largest, 3 the powers, 4 their total, 5 its inverse, 6 the result.
op::Rows UsualSoftmax(const Task& task) {
  constexpr DType kReal = DType::kFloat32;
  const DType stored = ToDType(task.input_type());
  // Random operands then give scores that differ by a few units.
  const double unit = (IsFloat(task) ? 4 : 1.0 / 4096) / std::sqrt(static_cast<double>(task.input_channels()));
  const auto score = [&](Expr sum) { return Cast(sum, kReal) * unit; };
  const auto power = [](const std::vector<Expr>& in) { return ExpUpToOne(in[0] - in[1]); };
  const auto share = [&](const std::vector<Expr>& in) {
    return IsFloat(task) ? in[0] * in[1]
                         : RoundInto(in[0] * in[1] / (1.0 / 255), OutputRange::Whole(stored, Lowest(stored)));
  };
  return {.steps = {{.formula = UnaryFormula(ToDType(task.output_type()), score), .inputs = {0}},
                    {.reduce = op::Reduce::kMax, .inputs = {1}},
                    {.formula = MakeFormula({kReal, kReal}, power), .inputs = {1, 2}},
                    {.reduce = op::Reduce::kSum, .inputs = {3}},
                    {.formula = UnaryFormula(kReal, [](Expr total) { return 1 / total; }), .inputs = {4}},
                    {.formula = MakeFormula({kReal, kReal}, share), .inputs = {3, 5}}},
          .outputs = {6}};
}

}  // namespace

Task TaskOf(const op::Products& products) {
  const op::Products::Product& first = products.products.front();
  return MakeTask(Product(products.batch).known_value(), products.rows.known_value(), first.depth.known_value(),
                  products.is_attention() ? first.columns.known_value() : 0,
                  products.products.back().columns.known_value(), ToTaskType(products.left.dtype));
}

absl::Status ValidateProducts(const Task& task) {
  const int64_t rows = task.height().size();
  const Task plain =
      MakeTask(task.batch(), rows, task.input_channels(), task.keys(), task.output_channels(), task.input_type());
  const bool type_fits = task.input_type() == Task::U8 || task.input_type() == Task::S8 || IsFloat(task);
  if (!type_fits || plain.SerializeAsString() != task.SerializeAsString())
    return Invalid("a product of activations has only sizes, and float32 or bytes that give int32");
  if (std::min({task.batch(), rows, task.input_channels(), task.output_channels(), FirstColumns(task)}) < 1)
    return Invalid("one of its sizes is not positive");
  if (task.keys() == 1) return Invalid("attention needs more than one key");
  for (const TensorType& type : UsualOperandTypes(task)) HONE_RETURN_IF_ERROR(CheckLimits(type));
  return CheckLimits({DType::kFloat32, {task.batch(), rows, std::max(task.keys(), task.output_channels())}});
}

std::vector<TensorType> UsualOperandTypes(const Task& task) {
  const DType dtype = ToDType(task.input_type());
  std::vector<TensorType> types = {{dtype, {task.batch(), task.height().size(), task.input_channels()}},
                                   {dtype, {task.batch(), FirstColumns(task), task.input_channels()}}};
  if (task.op() == Task::ATTENTION) types.push_back({dtype, {task.batch(), task.keys(), task.output_channels()}});
  return types;
}

op::Products UsualProducts(const Task& task) {
  const std::vector<TensorType> types = UsualOperandTypes(task);
  const DType dtype = types[0].dtype;
  const int64_t zero_point = IsFloat(task) ? 0 : Lowest(dtype) + kUsualZeroPoint;
  op::Products products = {.batch = {task.batch()},
                           .rows = task.height().size(),
                           .left = {dtype, 0, Strides(types[0].shape)},
                           .tail = UnaryFormula(ToDType(task.output_type()), [](Expr sum) { return sum; }),
                           .permutation = {0, 1, 2}};
  products.products.push_back({.depth = task.input_channels(),
                               .columns = FirstColumns(task),
                               .zero_points = {zero_point, zero_point},
                               .right = {dtype, 0, Permuted(Strides(types[1].shape), {0, 2, 1})}});
  if (task.op() != Task::ATTENTION) return products;
  products.between = UsualSoftmax(task);
  products.products.push_back({.depth = task.keys(),
                               .columns = task.output_channels(),
                               .zero_points = {IsFloat(task) ? 0 : Lowest(dtype), zero_point},
                               .right = {dtype, 0, Strides(types[2].shape)}});
  return products;
}

}  // namespace hone
