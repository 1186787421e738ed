#include "src/kernels/task/task.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "src/base/arithmetic.h"
#include "src/kernels/task/products.h"

namespace hone {
namespace {

Task::Op OpOf(bool dense, int64_t groups, int64_t input_channels) {
  return dense ? Task::DENSE : groups > 1 && groups == input_channels ? Task::DEPTHWISE : Task::CONV2D;
}

// A layer's operator and types, without the arrays that would take memory.
Layer Outline(const Task& task) {
  const auto layout = [](Task::Layout value) { return value == Task::NCHW ? Layout::kNchw : Layout::kNhwc; };
  Layer layer = {
      .conv = {.window = {SizedWindowAxis::Of(ToWindow(task.height())), SizedWindowAxis::Of(ToWindow(task.width()))},
               .groups = task.groups(),
               .dense = task.op() == Task::DENSE,
               .input_layout = layout(task.input_layout()),
               .output_layout = layout(task.output_layout())}};
  const Shape image = {task.batch(), task.height().size(), task.width().size(), task.input_channels()};
  const DType integers = task.weight_zero_point() && !IsBlocked(task) ? DType::kUInt8 : DType::kInt8;
  const DType weights = HasFloatWeights(task) ? DType::kFloat32 : integers;
  layer.input_types = {
      {ToDType(task.input_type()), task.input_layout() == Task::NCHW ? Permuted(image, {0, 3, 1, 2}) : image},
      {weights,
       {task.output_channels(), task.height().kernel(), task.width().kernel(), task.input_channels() / task.groups()}},
      {IsFloat(task) ? DType::kFloat32 : DType::kInt32, {task.output_channels()}}};
  if (IsBlocked(task))
    layer.conv.blocked = {
        .bits = task.weight_bits(), .block = task.weight_block(), .rounds_input = task.rounds_input()};
  if (IsFloat(task)) return layer;

  op::IntegerConv& integer = layer.conv.integer.emplace();
  if (task.output_type() == Task::S32) return layer;
  integer.multipliers = {0};
  integer.output = OutputRange::Whole(ToDType(task.output_type()), 0);
  if (task.residual_type() != Task::NONE) integer.residual = {.output = integer.output};
  return layer;
}

bool BlocksFit(const Task& task) {
  if (!IsBlocked(task)) return task.weight_block() == 0 && !task.rounds_input();
  return IsFloat(task) && task.op() == Task::DENSE && (task.weight_bits() == 4 || task.weight_bits() == 8) &&
         task.weight_block() >= 1 && task.weight_block() <= task.input_channels() &&
         (!task.rounds_input() || op::BlockedWeights::CanRound(task.weight_block()));
}

}  // namespace

absl::Status Validate(const Task& task) {
  if (IsProducts(task)) return ValidateProducts(task);
  if (task.keys() != 0) return Invalid("only attention has keys");
  if (SharesWeights(task)) {
    if (task.packed_as_size() != 3) return Invalid("the size that its weights are packed for needs three numbers");
    HONE_RETURN_IF_ERROR(Validate(WeightsOwner(task)));
  }
  const auto is_byte = [](Task::Type type) { return type == Task::U8 || type == Task::S8; };
  const bool residual_fits =
      task.residual_type() == Task::NONE || (is_byte(task.residual_type()) && is_byte(task.output_type()));
  const bool types_fit =
      IsFloat(task) ? task.output_type() == Task::F32 && (IsBlocked(task) || !task.weight_zero_point())
                    : is_byte(task.input_type()) && (is_byte(task.output_type()) || task.output_type() == Task::S32);
  if (!types_fit || !residual_fits) return Invalid("its types do not go together");
  if (!BlocksFit(task)) return Invalid("its blocks of weights do not fit it");
  if (!Task::Layout_IsValid(task.input_layout()) || !Task::Layout_IsValid(task.output_layout()))
    return Invalid("a layout is unknown");
  if (task.groups() < 1 || task.op() != OpOf(task.op() == Task::DENSE, task.groups(), task.input_channels())) {
    return Invalid("its operator does not fit its groups");
  }
  const Layer layer = Outline(task);
  for (const TensorType& type : layer.input_types) HONE_RETURN_IF_ERROR(CheckLimits(type));
  HONE_RETURN_IF_ERROR(InferTypes(layer.conv, layer.input_types).status());
  if (task.op() != Task::DENSE) return absl::OkStatus();
  const bool plain = task.batch() == 1 && task.groups() == 1 && task.input_layout() == Task::NHWC &&
                     task.output_layout() == Task::NHWC &&
                     task.height().SerializeAsString() == ToAxis(1, {}).SerializeAsString() &&
                     task.width().SerializeAsString() == ToAxis(task.width().size(), {}).SerializeAsString();
  return plain ? absl::OkStatus() : Invalid("a dense task has no window, batch, groups or layout");
}

std::string OpName(const Task& task) { return absl::AsciiStrToLower(Task::Op_Name(task.op())); }

int64_t Macs(const Task& task) {
  if (task.op() == Task::ATTENTION)
    return OutputPixels(task) * task.keys() * (task.input_channels() + task.output_channels());
  return task.batch() * OutputHeight(task) * OutputWidth(task) * task.output_channels() * task.height().kernel() *
         task.width().kernel() * (task.input_channels() / task.groups());
}

Task WithImages(Task task, const Shape& sizes) {
  HONE_CHECK(sizes.size() == 3);
  task.set_batch(sizes[0]);
  task.mutable_height()->set_size(sizes[1]);
  task.mutable_width()->set_size(sizes[2]);
  task.clear_packed_as();
  return task;
}

DType ToDType(Task::Type type) {
  switch (type) {
    case Task::U8: return DType::kUInt8;
    case Task::S8: return DType::kInt8;
    case Task::S32: return DType::kInt32;
    default: return DType::kFloat32;
  }
}

Task::Type ToTaskType(DType dtype) {
  switch (dtype) {
    case DType::kUInt8: return Task::U8;
    case DType::kInt8: return Task::S8;
    case DType::kInt32: return Task::S32;
    default: return Task::F32;
  }
}

Task::Axis ToAxis(int64_t size, const WindowAxis& window) {
  Task::Axis axis;
  axis.set_size(size);
  axis.set_kernel(window.kernel);
  axis.set_stride(window.stride);
  axis.set_dilation(window.kernel == 1 ? 1 : window.dilation);
  axis.set_pad_before(window.pad_before);
  axis.set_pad_after(window.pad_after);
  return axis;
}

WindowAxis ToWindow(const Task::Axis& axis) {
  return {axis.kernel(), axis.stride(), axis.dilation(), axis.pad_before(), axis.pad_after()};
}

Task TaskOf(const Layer& layer) {
  if (layer.products) return TaskOf(*layer.products);
  const op::Conv& conv = layer.conv;
  const std::vector<TensorType>& in = layer.input_types;
  const Shape image = ImageShape(conv, in[0].shape).known_values();
  Task task;
  task.set_op(OpOf(conv.dense, conv.groups, image[3]));
  task.set_batch(image[0]);
  *task.mutable_height() = ToAxis(image[1], conv.window[0].fixed());
  *task.mutable_width() = ToAxis(image[2], conv.window[1].fixed());
  task.set_input_channels(image[3]);
  task.set_output_channels(in[1].shape[0].known_value());
  task.set_groups(conv.groups);
  task.set_input_layout(conv.input_layout == Layout::kNchw ? Task::NCHW : Task::NHWC);
  task.set_output_layout(conv.output_layout == Layout::kNchw ? Task::NCHW : Task::NHWC);
  task.set_input_type(ToTaskType(in[0].dtype));
  // A tail is no part of the key, as a table is none.
  task.set_output_type(ToTaskType(conv.tail ? conv.type_before_tail() : InferTypes(conv, in)->front().dtype));
  if (conv.blocked) {
    task.set_weight_bits(conv.blocked->bits);
    task.set_weight_block(conv.blocked->block);
    task.set_weight_zero_point(conv.blocked->zero_points.has_value());
    task.set_rounds_input(conv.blocked->rounds_input);
  }
  if (!conv.integer) return task;
  // uint8 weights count even at a zero point of 128, which is chance: retraining must not change the key.
  task.set_weight_zero_point(in[1].dtype == DType::kUInt8 ||
                             std::ranges::any_of(conv.integer->weight_zero_points, [](int64_t z) { return z != 0; }));
  if (conv.integer->residual) task.set_residual_type(ToTaskType(in[3].dtype));
  return task;
}

Layer BlankLayer(const Task& task) {
  Layer layer = Outline(task);
  layer.weights = Array(layer.input_types[1]);
  layer.bias = Array(layer.input_types[2]);
  if (std::optional<op::BlockedWeights>& blocked = layer.conv.blocked) {
    const Shape shape = {task.output_channels(), CeilDiv(task.input_channels(), task.weight_block())};
    blocked->scales = Array({DType::kFloat32, shape});
    if (task.weight_zero_point()) blocked->zero_points = Array({DType::kInt8, shape});
  }
  if (!layer.conv.integer) return layer;
  op::IntegerConv& integer = *layer.conv.integer;
  integer.weight_zero_points.resize(task.output_channels());
  if (!integer.multipliers.empty()) integer.multipliers.resize(task.output_channels());
  if (integer.residual) {
    layer.input_types.push_back(
        {ToDType(task.residual_type()), {task.batch(), OutputHeight(task), OutputWidth(task), task.output_channels()}});
  }
  return layer;
}

}  // namespace hone
