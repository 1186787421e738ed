// Operators that sort and select, where vector code gains nothing. Like everything under runtime/, they are
// freestanding: compiled to bitcode for built libraries, and into hone itself.
#pragma once

#include <stdint.h>

namespace hone::runtime {

// A model's inputs and outputs need no alignment.
using Float __attribute__((aligned(1))) = float;
using Int64 __attribute__((aligned(1))) = int64_t;

extern "C" {

// Writes the positions of the `k` largest keys, largest first, the earlier of equal keys first.
void hone_top_k(const Int64* keys, int64_t count, int64_t k, Int64* positions);

// See op::NonMaxSuppression. `scratch` holds 2 * `boxes` integers.
void hone_non_max_suppression(const Float* coordinates, const Float* scores, const Float* iou_threshold,
                              const Float* score_threshold, int64_t batch, int64_t classes, int64_t boxes,
                              int64_t max_per_class, int64_t centered, Int64* selected, int32_t* scratch);

// See op::SelectDetections.
struct DetectionSettings {
  int32_t boxes;
  int32_t classes;
  int32_t max_detections;
  int32_t classes_per_detection;
  int32_t detections_per_class;
  int32_t per_class;
  float score_threshold;
  float iou_threshold;

  int64_t ScratchIntegers() const { return 3 * int64_t{boxes} + 2 * int64_t{max_detections}; }
};

// For one image.
void hone_select_detections(const DetectionSettings* settings, const Float* corners, const Float* scores,
                            Float* out_boxes, Float* out_classes, Float* out_scores, Float* out_count,
                            int32_t* scratch);
}

}  // namespace hone::runtime
