#include "src/kernels/parts/staging.h"

namespace hone {
namespace {

// `from` is the first of `count` pixels that are a pixel stride apart.
void CopyPixels(VectorBuilder& v, const KernelSpec& spec, Pointer from, int64_t count, const Matrix& to,
                int64_t repeat) {
  const DType stored = ToDType(spec.task().input_type());
  const int64_t channels = spec.task().input_channels();
  const int64_t stride = spec.input().pixel_stride();
  const auto copy = [&](Index first, int64_t pixels) {
    EmitTranspose(v, {from + first * (stride * SizeOf(stored)), stored, 0}, repeat, pixels * channels,
                  {to.start + first * (to.stride * SizeOf(to.dtype)), to.dtype, repeat});
  };
  if (stride == channels && to.stride.known_value() == channels * repeat) return copy(0, count);
  v.For(count, [&](Index pixel) { copy(pixel, 1); });
}

}  // namespace

void StageInputRow(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index row, int64_t columns,
                   const Matrix& to, int64_t repeat) {
  const Task& task = spec.task();
  const DType stored = ToDType(task.input_type());
  const int64_t channels = task.input_channels();
  HONE_CHECK(repeat == 1 || to.stride.known_value() == channels * repeat);
  if (task.input_layout() == Task::NHWC)
    return CopyPixels(v, spec, input + spec.input().Offset(image, row, Index(0)) * SizeOf(stored), columns, to, repeat);

  const int64_t plane = task.height().size() * task.width().size();
  const Pointer from = input + (image * (plane * channels) + row * task.width().size()) * SizeOf(stored);
  if (repeat == 1) return EmitTranspose(v, {from, stored, plane}, channels, columns, to);
  v.For(channels, [&](Index c) {
    EmitTranspose(v, {from + c * (plane * SizeOf(stored)), stored, 0}, repeat, columns,
                  {to.start + c * (repeat * SizeOf(to.dtype)), to.dtype, to.stride});
  });
}

void StageInputPixels(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index first, int64_t count,
                      const Matrix& to) {
  HONE_CHECK(spec.task().input_layout() == Task::NHWC);
  const ViewedImages images = spec.input();
  const auto copy = [&](Index start, int64_t pixels) {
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
  const Task::Axis& width = spec.task().width();
  const int64_t stride = std::max(to.pixel_stride, spec.task().input_channels());
  const int64_t pixel_bytes = stride * SizeOf(to.dtype);
  const int64_t left = std::min(width.pad_before(), to.columns);
  const int64_t inside = std::min(width.size(), to.columns - left);
  const auto pad = [&](int64_t first, int64_t end) {
    EmitFill(v, to.padding, 4, to.start + first * pixel_bytes, (end - first) * pixel_bytes);
  };
  const auto copy_row = [&] {
    pad(0, left);
    StageInputRow(v, spec, input, image, row, inside, {to.start + left * pixel_bytes, to.dtype, stride});
    pad(left + inside, to.columns);
  };
  v.If(is_inside, copy_row, [&] { pad(0, to.columns); });
}

}  // namespace

void StagePaddedRows(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index output_row,
                     const PaddedRows& to) {
  const Task::Axis& height = spec.task().height();
  const int64_t row_bytes = to.columns * std::max(to.pixel_stride, spec.task().input_channels()) * SizeOf(to.dtype);
  v.For(to.rows, [&](Index i) {
    const Index row = output_row * height.stride() - height.pad_before() + i;
    PaddedRows one = to;
    one.start = to.start + i * row_bytes;
    StagePaddedRow(v, spec, input, image, row, IsPadded(height) ? Inside(row, height.size()) : Condition(), one);
  });
}

}  // namespace hone
