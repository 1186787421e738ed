#include "worker/trial/fixture.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "src/model/reference/reference.h"

namespace hone {
namespace {

// What lies between the pixels of a view. A kernel must neither count it nor change it.
constexpr char kBetweenPixels = 0x3C;

// Calls visit(dense, viewed, bytes) for each run of bytes that is contiguous in the view, with its two offsets.
template <typename Visit>
void ForEachRun(const TensorType& type, const ViewedImages& images, Visit visit) {
  if (images.is_dense()) return visit(0, 0, type.bytes().known_value());
  const int64_t pixel_bytes = images.channels * SizeOf(type.dtype);
  for (int64_t pixel = 0; pixel < type.bytes().known_value() / pixel_bytes; ++pixel)
    visit(pixel * pixel_bytes, images.Offset(pixel) * SizeOf(type.dtype), pixel_bytes);
}

// All else is `filling`.
absl::StatusOr<GuardedBuffer> ReadOnlyCopy(const Array& array, const ViewedImages& images, char filling) {
  HONE_ASSIGN_OR_RETURN(const GuardedBuffer buffer, GuardedBuffer::Make(images.elements() * SizeOf(array.dtype())));
  std::memset(buffer.data(), filling, buffer.bytes().size());
  ForEachRun(array.type(), images, [&](int64_t dense, int64_t viewed, int64_t bytes) {
    std::memcpy(buffer.data() + viewed, array.bytes().data() + dense, bytes);
  });
  buffer.MakeReadOnly();
  return buffer;
}

// How many of the steps to an output a kernel may round otherwise than the reference.
int64_t RoundedSteps(const Layer& layer) {
  if (!IsFloat(layer.input_types[0].dtype)) return 0;
  if (layer.products) return layer.products->may_fuse() ? layer.products->products[0].depth.known_value() + 1 : 0;
  return Product(layer.weights.shape(), 1) + 1;
}

absl::Status Compare(const Array& got, const Array& expected, int64_t rounded_steps) {
  if (got.bytes() == expected.bytes()) return absl::OkStatus();
  const float tolerance = 1e-6F * static_cast<float>(rounded_steps);
  for (int64_t i = 0; i < got.size(); ++i) {
    if (IsFloat(got.dtype()) ? std::abs(got.FloatAt(i) - expected.FloatAt(i)) <= tolerance
                             : got.IntAt(i) == expected.IntAt(i))
      continue;
    const auto text = [&](const Array& array) {
      return IsFloat(array.dtype()) ? absl::StrCat(array.FloatAt(i)) : absl::StrCat(array.IntAt(i));
    };
    return absl::DataLossError(
        absl::StrCat("output element ", i, " is ", text(got), ", and the reference has ", text(expected)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Fixture>> Fixture::Make(const SampleLayer& sample, const ValueClass& values,
                                                       const View& output, const View& residual) {
  const Task task = TaskOf(sample.layer);
  HONE_ASSIGN_OR_RETURN(
      const std::vector<Array> outputs,
      Evaluate(sample.layer.products ? Op(*sample.layer.products) : sample.layer.conv, sample.inputs));
  auto fixture = std::make_shared<Fixture>();
  fixture->layer_ = sample.layer;
  fixture->values_ = values;
  fixture->input_ = sample.inputs[0];
  fixture->expected_ = outputs[0];
  fixture->output_images_ = OutputIn(task, output);
  fixture->residual_view_ = residual;
  if (task.residual_type() != Task::NONE) {
    HONE_ASSIGN_OR_RETURN(fixture->residual_, ReadOnlyCopy(sample.inputs[3], OutputIn(task, residual), kBetweenPixels));
  }
  if (task.op() == Task::ATTENTION) {  // Its values are in the residual's place.
    const ViewedImages values = {task.batch(), task.keys(), 1, task.output_channels()};
    HONE_ASSIGN_OR_RETURN(fixture->residual_, ReadOnlyCopy(sample.inputs[2], values, kBetweenPixels));
  }
  HONE_ASSIGN_OR_RETURN(fixture->output_,
                        GuardedBuffer::Make(fixture->output_images_.elements() * SizeOf(outputs[0].dtype())));
  return fixture;
}

absl::StatusOr<GuardedBuffer> Fixture::InputIn(const View& view) {
  const ViewedImages images = hone::InputIn(TaskOf(layer_), view);
  const View key = images.is_dense() ? View() : view;
  if (const auto known = inputs_.find(key); known != inputs_.end()) return known->second;
  const char filling = view.has_halo() && layer_.conv.integer ? static_cast<char>(layer_.conv.integer->input_zero_point)
                                                              : kBetweenPixels;
  HONE_ASSIGN_OR_RETURN(const GuardedBuffer input, ReadOnlyCopy(input_, images, filling));
  return inputs_[key] = input;
}

int64_t Fixture::bytes() const {
  constexpr int64_t kUsualInputCopies = 3;
  return layer_.weights.type().bytes().known_value() + kUsualInputCopies * input_.type().bytes().known_value() +
         std::ssize(residual_.bytes()) + 2 * std::ssize(output_.bytes());
}

void Fixture::SpoilOutput() {
  std::memset(output_.data(), kBetweenPixels, output_.bytes().size());
  ForEachRun(expected_.type(), output_images_, [&](int64_t dense, int64_t viewed, int64_t bytes) {
    std::ranges::transform(expected_.bytes().substr(dense, bytes), output_.data() + viewed,
                           [](char byte) { return ~byte; });
  });
}

absl::Status Fixture::CheckOutput() const {
  const absl::string_view written = output_.bytes();
  bool contained = output_.Intact();
  int64_t checked = 0;
  const auto check_gap_until = [&](int64_t end) {
    contained &= written.substr(checked, end - checked).find_first_not_of(kBetweenPixels) == absl::string_view::npos;
  };
  Array got(expected_.type());
  ForEachRun(got.type(), output_images_, [&](int64_t dense, int64_t viewed, int64_t bytes) {
    check_gap_until(viewed);
    std::memcpy(got.data() + dense, written.data() + viewed, bytes);
    checked = viewed + bytes;
  });
  check_gap_until(std::ssize(written));
  if (!contained) return absl::DataLossError(kWroteOutside);
  return Compare(got, expected_, RoundedSteps(layer_));
}

}  // namespace hone
