// How an NHWC tensor lies in memory, where that is not dense.
//
// Pixels may be further apart than their channels: in a concat's slice, or to keep each within its cache lines. A halo
// (h) surrounds each image with the padding that its reader needs, so that the reader copies and tests nothing. Rows
// share the halo between them. With one pixel on each side, and 3 by 2 pixels:
//
//   h h h h          a row's right halo is the next row's left one,
//   h 0 1 2          and so a pixel is always 4 places before the one below it
//   h 3 4 5
//   h h h h h
#pragma once

#include <algorithm>
#include <compare>

#include "src/kernels/task/task.h"

namespace hone {

struct Halo {
  int64_t top = 0;
  int64_t bottom = 0;
  int64_t left = 0;
  int64_t right = 0;

  auto operator<=>(const Halo&) const = default;
};

struct View {
  int64_t pixel_stride = 0;  // In elements. 0 where nothing has been said: the tensor is dense.
  Halo halo;

  bool has_halo() const { return halo != Halo(); }
  auto operator<=>(const View&) const = default;
};

// Of one task's operands. A pointer to one is to the start of its halo.
struct Views {
  View input;
  View output;
  View residual;

  auto operator<=>(const Views&) const = default;
};

// A tensor in a view. Places count pixels, those of the halo too.
struct ViewedImages {
  int64_t batch;
  int64_t height;
  int64_t width;
  int64_t channels;
  View view;

  auto operator<=>(const ViewedImages&) const = default;

  int64_t pixel_stride() const { return std::max(view.pixel_stride, channels); }
  bool is_dense() const { return pixel_stride() == channels && !view.has_halo(); }
  int64_t row_places() const { return width + std::max(view.halo.left, view.halo.right); }
  int64_t image_places() const { return (view.halo.top + height + view.halo.bottom) * row_places(); }
  int64_t places() const { return batch * image_places() + std::min(view.halo.left, view.halo.right); }
  int64_t elements() const { return places() * pixel_stride(); }

  // These give elements from the start, as numbers or as code. A row or a column may lie in the halo.
  template <typename Number>
  Number Offset(Number image, Number row, Number column) const {
    return (image * image_places() + (row + view.halo.top) * row_places() + (column + view.halo.left)) * pixel_stride();
  }
  // `pixel` counts over all images, without their halos.
  template <typename Number>
  Number Offset(Number pixel) const {
    if (!view.has_halo()) return pixel * pixel_stride();
    const Number rows_before = pixel / width;
    const Number images_before = batch == 1 ? Number(0) : rows_before / height;
    const Number gaps = rows_before * (row_places() - width) + images_before * (image_places() - height * row_places());
    return (pixel + gaps) * pixel_stride() + Offset<int64_t>(0, 0, 0);
  }
};

inline ViewedImages InputIn(const Task& task, const View& view) {
  return {task.batch(), task.height().size(), task.width().size(), task.input_channels(), view};
}

// The residual has the same shape.
inline ViewedImages OutputIn(const Task& task, const View& view) {
  return {task.batch(), OutputHeight(task), OutputWidth(task), task.output_channels(), view};
}

inline Halo PaddingOf(const Task& task) {
  return {task.height().pad_before(), task.height().pad_after(), task.width().pad_before(), task.width().pad_after()};
}

}  // namespace hone
