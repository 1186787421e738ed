#include "src/runtime/selection.h"

namespace hone::runtime {
namespace {

float Smaller(float a, float b) { return a < b ? a : b; }
float Larger(float a, float b) { return a > b ? a : b; }

struct Box {
  float top, left, bottom, right;

  float Area() const { return (bottom - top) * (right - left); }
};

Box BoxAt(const Float* coordinates, int64_t index, bool centered) {
  const Float* c = coordinates + 4 * index;
  if (centered) return {c[1] - c[3] / 2, c[0] - c[2] / 2, c[1] + c[3] / 2, c[0] + c[2] / 2};
  return {Smaller(c[0], c[2]), Smaller(c[1], c[3]), Larger(c[0], c[2]), Larger(c[1], c[3])};
}

float IntersectionOverUnion(const Box& a, const Box& b) {
  if (a.Area() <= 0 || b.Area() <= 0) return 0;
  const float height = Larger(Smaller(a.bottom, b.bottom) - Larger(a.top, b.top), 0);
  const float width = Larger(Smaller(a.right, b.right) - Larger(a.left, b.left), 0);
  return height * width / (a.Area() + b.Area() - height * width);
}

struct Suppression {
  const Float* coordinates;
  bool centered;
  int64_t boxes;
  float iou_threshold;
  int64_t limit;

  // Greedy suppression among the boxes that `eligible` admits. Leaves the chosen ones, best first, at scratch[boxes].
  template <typename Score, typename Eligible>
  int64_t Run(Score score, Eligible eligible, int32_t* scratch) const {
    int64_t alive = 0;
    for (int32_t box = 0; box < boxes; ++box) {
      if (eligible(score(box))) scratch[alive++] = box;
    }
    int64_t chosen = 0;
    while (alive > 0 && chosen < limit) {
      int32_t best = scratch[0];
      for (int64_t i = 1; i < alive; ++i) best = score(scratch[i]) > score(best) ? scratch[i] : best;
      scratch[boxes + chosen++] = best;
      const Box winner = BoxAt(coordinates, best, centered);
      int64_t kept = 0;
      for (int64_t i = 0; i < alive; ++i) {
        const bool overlaps = IntersectionOverUnion(winner, BoxAt(coordinates, scratch[i], centered)) > iou_threshold;
        if (scratch[i] != best && !overlaps) scratch[kept++] = scratch[i];
      }
      alive = kept;
    }
    return chosen;
  }
};

// The best class that ranks below `previous`, or the best of all if that is negative.
int32_t NextClass(const Float* scores, int32_t classes, int32_t previous) {
  int32_t best = -1;
  for (int32_t c = 0; c < classes; ++c) {
    const bool below = previous < 0 || scores[c] < scores[previous] || (scores[c] == scores[previous] && c > previous);
    if (below && (best < 0 || scores[c] > scores[best])) best = c;
  }
  return best < 0 ? 0 : best;
}

struct Detections {
  const DetectionSettings& settings;
  int64_t boxes;
  int32_t classes;
  const Float* corners;
  const Float* scores;
  Float* out_boxes;
  Float* out_classes;
  Float* out_scores;

  const Float* ScoresOf(int64_t box) const { return scores + box * classes; }
  bool Eligible(float score) const { return score >= settings.score_threshold; }

  void Write(int64_t slot, int64_t box, int32_t label) const {
    for (int side = 0; side < 4; ++side) out_boxes[4 * slot + side] = corners[4 * box + side];
    out_classes[slot] = static_cast<float>(label);
    out_scores[slot] = ScoresOf(box)[label];
  }

  int64_t SelectAcrossClasses(int32_t* scratch) const {
    int32_t* best_class = scratch + 2 * boxes;
    for (int32_t box = 0; box < boxes; ++box) best_class[box] = NextClass(ScoresOf(box), classes, -1);
    const int64_t count = Suppression{corners, false, boxes, settings.iou_threshold, settings.max_detections}.Run(
        [&](int32_t box) { return ScoresOf(box)[best_class[box]]; }, [&](float score) { return Eligible(score); },
        scratch);
    for (int64_t i = 0; i < count; ++i) {
      const int32_t box = scratch[boxes + i];
      int32_t label = -1;
      for (int32_t rank = 0; rank < settings.classes_per_detection && rank < classes; ++rank) {
        label = NextClass(ScoresOf(box), classes, label);
        Write(i * settings.classes_per_detection + rank, box, label);
      }
    }
    return count;
  }

  int64_t SelectPerClass(int32_t* scratch) const {
    int32_t* kept_boxes = scratch + 3 * boxes;
    int32_t* kept_labels = kept_boxes + settings.max_detections;
    const Suppression suppression = {corners, false, boxes, settings.iou_threshold, settings.detections_per_class};
    int64_t count = 0;
    for (int32_t label = 0; label < classes; ++label) {
      const int64_t found = suppression.Run([&](int32_t box) { return ScoresOf(box)[label]; },
                                            [&](float score) { return Eligible(score); }, scratch);
      for (int64_t i = 0; i < found; ++i) {  // An insertion sort that drops whatever falls off the end.
        const int32_t box = scratch[boxes + i];
        int64_t slot = count;
        for (; slot > 0 && ScoresOf(kept_boxes[slot - 1])[kept_labels[slot - 1]] < ScoresOf(box)[label]; --slot) {
          if (slot == settings.max_detections) continue;
          kept_boxes[slot] = kept_boxes[slot - 1];
          kept_labels[slot] = kept_labels[slot - 1];
        }
        if (slot == settings.max_detections) break;
        kept_boxes[slot] = box;
        kept_labels[slot] = label;
        if (count < settings.max_detections) ++count;
      }
    }
    for (int64_t i = 0; i < count; ++i) Write(i, kept_boxes[i], kept_labels[i]);
    return count;
  }
};

}  // namespace

// `positions` is a heap with the worst of the best k at its root, and is sorted in place at the end.
void hone_top_k(const Int64* keys, int64_t count, int64_t k, Int64* positions) {
  const auto worse = [&](int64_t a, int64_t b) { return keys[a] < keys[b] || (keys[a] == keys[b] && a > b); };
  const auto sink = [&](int64_t slot, int64_t position, int64_t size) {
    for (int64_t child = 2 * slot + 1; child < size; slot = child, child = 2 * slot + 1) {
      if (child + 1 < size && worse(positions[child + 1], positions[child])) ++child;
      if (!worse(positions[child], position)) break;
      positions[slot] = positions[child];
    }
    positions[slot] = position;
  };
  for (int64_t slot = k - 1; slot >= 0; --slot) sink(slot, slot, k);
  // Few keys beat the worst that is kept, so most stretches are passed over with one branch. A later key loses a tie.
  constexpr int64_t kStretch = 8;
  for (int64_t first = k; k > 0 && first < count; first += kStretch) {
    const int64_t worst = keys[positions[0]];
    if (first + kStretch <= count) {
      int64_t best = worst;
      for (int64_t i = 0; i < kStretch; ++i) best = keys[first + i] > best ? keys[first + i] : best;
      if (best == worst) continue;
    }
    for (int64_t position = first; position < first + kStretch && position < count; ++position) {
      if (worse(positions[0], position)) sink(0, position, k);
    }
  }
  for (int64_t last = k - 1; last > 0; --last) {
    const int64_t displaced = positions[last];
    positions[last] = positions[0];
    sink(0, displaced, last);
  }
}

void hone_non_max_suppression(const Float* coordinates, const Float* scores, const Float* iou_threshold,
                              const Float* score_threshold, int64_t batch, int64_t classes, int64_t boxes,
                              int64_t most_per_class, int64_t limit, int64_t centered, Int64* selected, Int64* rows,
                              int32_t* scratch) {
  const Int64* end = selected + batch * classes * most_per_class * 3;
  *rows = 0;
  for (int64_t image = 0; image < batch; ++image) {
    const Suppression suppression = {coordinates + image * boxes * 4, centered != 0, boxes, *iou_threshold, limit};
    for (int64_t label = 0; label < classes; ++label) {
      const Float* class_scores = scores + (image * classes + label) * boxes;
      const int64_t count = suppression.Run([&](int32_t box) { return class_scores[box]; },
                                            [&](float score) { return score > *score_threshold; }, scratch);
      *rows += count;
      for (int64_t i = 0; i < count; ++i) {
        *selected++ = image;
        *selected++ = label;
        *selected++ = scratch[boxes + i];
      }
    }
  }
  while (selected != end) *selected++ = 0;
}

void hone_select_detections(const DetectionSettings* settings, int64_t boxes, int64_t classes, const Float* corners,
                            const Float* scores, Float* out_boxes, Float* out_classes, Float* out_scores,
                            Float* out_count, int32_t* scratch) {
  const int64_t slots = int64_t{settings->max_detections} * settings->classes_per_detection;
  for (int64_t i = 0; i < 4 * slots; ++i) out_boxes[i] = 0;
  for (int64_t i = 0; i < slots; ++i) out_classes[i] = out_scores[i] = 0;
  const Detections detections = {*settings,   boxes,     static_cast<int32_t>(classes), corners, scores, out_boxes,
                                 out_classes, out_scores};
  *out_count = static_cast<float>(settings->per_class != 0 ? detections.SelectPerClass(scratch)
                                                           : detections.SelectAcrossClasses(scratch));
}

}  // namespace hone::runtime
