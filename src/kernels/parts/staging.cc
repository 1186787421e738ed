#include "src/kernels/parts/staging.h"

namespace hone {
namespace {

// `from` is the first of `count` pixels that are a pixel stride apart.
void CopyPixels(VectorBuilder& v, const KernelSpec& spec, Pointer from, Index count, const Matrix& to, int64_t repeat) {
  const DType stored = ToDType(spec.task().input_type());
  const int64_t channels = spec.task().input_channels();
  const int64_t stride = spec.input().pixel_stride();
  const auto copy = [&](Index first, Index pixels) {
    EmitTranspose(v, {from + first * (stride * SizeOf(stored)), stored, 0}, repeat, pixels * channels,
                  {to.start + first * (to.stride * SizeOf(to.dtype)), to.dtype, repeat});
  };
  if (stride == channels && to.stride.known_value() == channels * repeat) return copy(0, count);
  v.For(count, [&](Index pixel) { copy(pixel, 1); });
}

}  // namespace

Index InputOffset(const ControlFlow& v, const KernelSpec& spec, Index image, Index row, Index column) {
  if (!spec.has_open_images()) return spec.input().Offset(image, row, column);
  const ImageSizes images = spec.images();
  return ((image * v.At(images.height.inputs) + row) * v.At(images.width.inputs) + column) *
         spec.input().pixel_stride();
}

void FillWithPadding(VectorBuilder& v, Pointer padding, DType dtype, Pointer to, Index bytes) {
  // Bytes that are not known are filled in whole periods.
  EmitFill(v, padding, bytes.known() ? 4 : SizeOf(dtype), to, bytes);
}

void StageInputRow(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index row, Index first_column,
                   Index columns, const Matrix& to, int64_t repeat) {
  const Task& task = spec.task();
  const DType stored = ToDType(task.input_type());
  const int64_t channels = task.input_channels();
  HONE_CHECK(repeat == 1 || to.stride.known_value() == channels * repeat);
  if (task.input_layout() == Task::NHWC)
    return CopyPixels(v, spec, input + InputOffset(v, spec, image, row, first_column) * SizeOf(stored), columns, to,
                      repeat);

  const ImageSizes images = spec.images();
  const Index plane = v.At(images.height.inputs * images.width.inputs);
  const Pointer from =
      input + (image * (plane * channels) + row * v.At(images.width.inputs) + first_column) * SizeOf(stored);
  if (repeat == 1) return EmitTranspose(v, {from, stored, plane}, channels, columns, to);
  v.For(channels, [&](Index c) {
    EmitTranspose(v, {from + c * (plane * SizeOf(stored)), stored, 0}, repeat, columns,
                  {to.start + c * (repeat * SizeOf(to.dtype)), to.dtype, to.stride});
  });
}

void StageInputPixels(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index first, Index count,
                      const Matrix& to) {
  HONE_CHECK(spec.task().input_layout() == Task::NHWC);
  const ViewedImages images = spec.input();
  const auto copy = [&](Index start, Index pixels) {
    CopyPixels(v, spec, input + images.Offset(first + start) * SizeOf(ToDType(spec.task().input_type())), pixels,
               {to.start + start * (to.stride * SizeOf(to.dtype)), to.dtype, to.stride}, /*repeat=*/1);
  };
  if (!images.view.has_halo()) return copy(0, count);
  v.For(count, [&](Index pixel) { copy(pixel, 1); });
}

namespace {

// Row `row` of the input goes to `to.start`, or only padding unless `is_inside`.
void StagePaddedRow(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index row,
                    Condition is_inside, const PaddedRows& to) {
  const ImageSizes::Axis width = spec.images().width;
  const int64_t stride = std::max(to.pixel_stride, spec.task().input_channels());
  const int64_t pixel_bytes = stride * SizeOf(to.dtype);
  const Index first_column = to.first_output_column * spec.task().width().stride() - v.At(width.pad_before);
  const Index first_inside = Max(first_column, 0);
  const Index left = Min(first_inside - first_column, to.columns);
  const Index inside = Max(Min(v.At(width.inputs) - first_inside, to.columns - left), 0);
  const auto pad = [&](Index first, Index end) {
    FillWithPadding(v, to.padding, to.dtype, to.start + first * pixel_bytes, (end - first) * pixel_bytes);
  };
  const auto copy_row = [&] {
    pad(0, left);
    StageInputRow(v, spec, input, image, row, first_inside, inside, {to.start + left * pixel_bytes, to.dtype, stride});
    pad(left + inside, to.columns);
  };
  v.If(is_inside, copy_row, [&] { pad(0, to.columns); });
}

}  // namespace

void StagePaddedRows(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index output_row,
                     const PaddedRows& to) {
  const Task::Axis& height = spec.task().height();
  const ImageSizes::Axis sizes = spec.images().height;
  const bool may_be_outside = IsPadded(height) || spec.has_open_images();
  const Index row_bytes = to.columns * std::max(to.pixel_stride, spec.task().input_channels()) * SizeOf(to.dtype);
  v.For(to.rows, [&](Index i) {
    const Index row = output_row * height.stride() - v.At(sizes.pad_before) + i;
    PaddedRows one = to;
    one.start = to.start + i * row_bytes;
    StagePaddedRow(v, spec, input, image, row, may_be_outside ? Inside(row, v.At(sizes.inputs)) : Condition(), one);
  });
}

}  // namespace hone
