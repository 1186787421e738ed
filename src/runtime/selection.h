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

// See op::NonMaxSuppression. `scratch` holds 2 * `boxes` integers. REQUIRES: limit <= most_per_class.
void hone_non_max_suppression(const Float* coordinates, const Float* scores, const Float* iou_threshold,
                              const Float* score_threshold, int64_t batch, int64_t classes, int64_t boxes,
                              int64_t most_per_class, int64_t limit, int64_t centered, Int64* selected, Int64* rows,
                              int32_t* scratch);

// See op::SelectDetections.
struct DetectionSettings {
  int32_t max_detections;
  int32_t classes_per_detection;
  int32_t detections_per_class;
  int32_t per_class;
  float score_threshold;
  float iou_threshold;
};

// For one image. `scratch` holds 3 * `boxes` + 2 * max_detections integers.
void hone_select_detections(const DetectionSettings* settings, int64_t boxes, int64_t classes, const Float* corners,
                            const Float* scores, Float* out_boxes, Float* out_classes, Float* out_scores,
                            Float* out_count, int32_t* scratch);
}

}  // namespace hone::runtime
