#include "src/model/reference/selection.h"

#include <algorithm>
#include <cstring>

#include "src/model/reference/operators.h"

namespace hone {

runtime::DetectionSettings MakeDetectionSettings(const op::SelectDetections& select, const Shape& scores) {
  return {.boxes = static_cast<int32_t>(scores[1]),
          .classes = static_cast<int32_t>(scores[2]),
          .max_detections = static_cast<int32_t>(select.max_detections),
          .classes_per_detection = static_cast<int32_t>(select.classes_per_detection),
          .detections_per_class = static_cast<int32_t>(select.detections_per_class),
          .per_class = select.per_class,
          .score_threshold = select.score_threshold,
          .iou_threshold = select.iou_threshold};
}

namespace reference {

void Run(const op::TopK& top, const Arrays& in, Arrays& out) {
  const Array& x = in[0];
  const int64_t count = x.shape().back();
  const int64_t size = SizeOf(x.dtype());
  // Floats go by sign and magnitude, which also gives NaN a place.
  const auto key = [&](int64_t index) -> int64_t {
    if (!IsFloat(x.dtype())) return x.IntAt(index);
    const int32_t bits = x.As<int32_t>()[index];
    return bits < 0 ? -(bits & INT32_MAX) : bits;
  };
  for (int64_t row = 0; row < x.size() / count; ++row) {
    Shape order = Iota(count);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return top.largest ? key(row * count + a) > key(row * count + b) : key(row * count + a) < key(row * count + b);
    });
    for (int64_t i = 0; i < top.k; ++i) {
      std::memcpy(out[0].data() + (row * top.k + i) * size, x.data() + (row * count + order[i]) * size, size);
      out[1].SetInt(row * top.k + i, order[i]);
    }
  }
}

void Run(const op::NonMaxSuppression& nms, const Arrays& in, Arrays& out) {
  const Shape& scores = in[1].shape();
  std::vector<int32_t> scratch(2 * scores[2]);
  runtime::hone_non_max_suppression(in[0].As<float>().data(), in[1].As<float>().data(), in[2].As<float>().data(),
                                    in[3].As<float>().data(), scores[0], scores[1], scores[2], nms.max_per_class,
                                    nms.centered_boxes, out[0].As<int64_t>().data(), scratch.data());
}

void Run(const op::SelectDetections& select, const Arrays& in, Arrays& out) {
  const runtime::DetectionSettings settings = MakeDetectionSettings(select, in[1].shape());
  std::vector<int32_t> scratch(settings.ScratchIntegers());
  for (int64_t n = 0; n < in[0].shape()[0]; ++n) {
    const auto image = [&](auto& array) { return &array.template As<float>()[n * Product(array.shape(), 1)]; };
    runtime::hone_select_detections(&settings, image(in[0]), image(in[1]), image(out[0]), image(out[1]), image(out[2]),
                                    image(out[3]), scratch.data());
  }
}

}  // namespace reference
}  // namespace hone
