// Tasks: their sizes, their keys, and what makes one valid.
#pragma once

#include <string>

#include "hone/v1/task.pb.h"
#include "src/model/graph/ops.h"

namespace hone {

using v1::Task;

// A stable, readable name that holds the whole task, such as "conv2d/1x224x224x3/o32/k3x3/s2x2/p0.1.0.1/u8-u8".
// docs/tuning.md has the grammar. Stored logs and lock files rely on it.
std::string Key(const Task& task);
absl::StatusOr<Task> ParseKey(absl::string_view key);

// For tasks from a file or from another process. Everything else here takes its task to be valid.
absl::Status Validate(const Task& task);

// "conv2d", "depthwise", "dense", "matmul" or "attention".
std::string OpName(const Task& task);
int64_t Macs(const Task& task);
// `peak` is in multiply-adds a second, for all threads together.
inline double ShareOfPeak(int64_t macs, double us, double peak) {
  return static_cast<double>(macs) / (us * 1e-6) / peak;
}
inline bool IsFloat(const Task& task) { return task.input_type() == Task::F32; }
// Of two activations, so without weights.
inline bool IsProducts(const Task& task) { return task.op() == Task::MATMUL || task.op() == Task::ATTENTION; }
inline bool IsBlocked(const Task& task) { return task.weight_bits() != 0; }
inline bool HasFloatWeights(const Task& task) { return IsFloat(task) && !IsBlocked(task) && !IsProducts(task); }

// The same layer on another batch, height and width, with weights of its own.
Task WithImages(Task task, const Shape& sizes);
inline Shape ImagesOf(const Task& task) { return {task.batch(), task.height().size(), task.width().size()}; }
inline bool SharesWeights(const Task& task) { return !task.packed_as().empty(); }
inline Task WithOwnWeights(const Task& task) { return WithImages(task, ImagesOf(task)); }
// REQUIRES: it shares its weights.
inline Task WeightsOwner(const Task& task) {
  return WithImages(task, {task.packed_as().begin(), task.packed_as().end()});
}

DType ToDType(Task::Type type);
Task::Type ToTaskType(DType dtype);
Task::Axis ToAxis(int64_t size, const WindowAxis& window);
WindowAxis ToWindow(const Task::Axis& axis);
inline bool IsPadded(const Task::Axis& axis) { return axis.pad_before() + axis.pad_after() > 0; }
inline int64_t OutputHeight(const Task& task) { return ToWindow(task.height()).Outputs(task.height().size()); }
inline int64_t OutputWidth(const Task& task) { return ToWindow(task.width()).Outputs(task.width().size()); }
inline int64_t OutputPixels(const Task& task) { return task.batch() * OutputHeight(task) * OutputWidth(task); }
inline int64_t OutputPixelBytes(const Task& task) {
  return task.output_channels() * SizeOf(ToDType(task.output_type()));
}
inline int64_t OutputBytes(const Task& task) { return OutputPixels(task) * OutputPixelBytes(task); }
// Depthwise, but for the few whose kernel is so tall that they run as convolutions with many groups.
inline bool HasShortDepthwiseKernel(const Task& task) {
  return task.op() == Task::DEPTHWISE && task.height().kernel() <= 32;
}

// A convolution with its values: what a task leaves out.
struct Layer {
  op::Conv conv;
  std::vector<TensorType> input_types;  // As the node has them: input, weights, bias, and perhaps a residual.
  Array weights;
  Array bias;
  std::optional<op::Products> products;  // If it is that instead. In a trial, `weights` is the first right side.
  // Its float32 weights or biases are known only when the model runs, and those above are zeros.
  bool weights_arrive = false;
};

// REQUIRES: the sizes of its input and of its padding are known.
Task TaskOf(const Layer& layer);

// A layer of this task, with zeros for all values.
Layer BlankLayer(const Task& task);

}  // namespace hone
