// The extents of a convolution's or a dense layer's images, which may be known only when its kernel runs.
#pragma once

#include "src/kernels/task/task.h"

namespace hone {

struct ImageSizes {
  struct Axis {
    Size inputs;
    Size outputs;
    Size pad_before;
    auto operator<=>(const Axis&) const = default;
  };

  Size batch;
  Axis height;
  Axis width;

  static ImageSizes Of(const Task& task) {
    return {task.batch(),
            {task.height().size(), OutputHeight(task), task.height().pad_before()},
            {task.width().size(), OutputWidth(task), task.width().pad_before()}};
  }
  static ImageSizes Of(const op::Conv& conv, const SizeList& input) {
    const SizeList image = ImageShape(conv, input);
    const auto along = [&](int axis) {
      return Axis{image[axis + 1], conv.window[axis].Outputs(image[axis + 1]), conv.window[axis].pad_before};
    };
    return {image[0], along(0), along(1)};
  }

  Size output_pixels() const { return batch * height.outputs * width.outputs; }
  auto operator<=>(const ImageSizes&) const = default;
};

// As InputsFor in tiling.h, for a Size or an Index.
template <typename Number>
Number InputsUnder(const Task::Axis& axis, const Number& outputs) {
  return (outputs - 1) * axis.stride() + ToWindow(axis).extent();
}

}  // namespace hone
