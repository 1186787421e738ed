// These sort and filter whole lists, and share no code with src/runtime/selection.cc, which they are a check on.
#include <algorithm>
#include <cstring>

#include "src/model/reference/operators.h"

namespace hone::reference {
namespace {

struct Rectangle {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

// Either two opposite corners as (y, x), or the centre and the size as (x, y).
Rectangle RectangleAt(const Array& boxes, int64_t index, bool centered) {
  const std::span<const float> box = boxes.As<float>().subspan(4 * index, 4);
  if (centered) return {{box[1] - box[3] / 2, box[0] - box[2] / 2}, {box[1] + box[3] / 2, box[0] + box[2] / 2}};
  return {{Smaller(box[0], box[2]), Smaller(box[1], box[3])}, {Larger(box[0], box[2]), Larger(box[1], box[3])}};
}

// The area that they share, over the area that they cover.
float Overlap(const Rectangle& a, const Rectangle& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const auto shared_along = [&](int axis) {
    return Larger(Smaller(a.high[axis], b.high[axis]) - Larger(a.low[axis], b.low[axis]), 0.0F);
  };
  const float shared = shared_along(0) * shared_along(1);
  return shared / (a.area() + b.area() - shared);
}

struct Detection {
  int64_t box;
  int64_t label;
  float score;
  Rectangle place;
};

// The earlier of equal scores comes first.
void SortBestFirst(std::vector<Detection>& detections) {
  std::ranges::stable_sort(detections, std::greater(), &Detection::score);
}

std::vector<Detection> Suppress(std::vector<Detection> candidates, float iou_threshold, int64_t limit) {
  SortBestFirst(candidates);
  std::vector<Detection> kept;
  for (const Detection& candidate : candidates) {
    const auto hides = [&](const Detection& better) { return Overlap(better.place, candidate.place) > iou_threshold; };
    if (std::ssize(kept) < limit && std::ranges::none_of(kept, hides)) kept.push_back(candidate);
  }
  return kept;
}

// One image of op::SelectDetections.
class DetectionSelector {
 public:
  DetectionSelector(const op::SelectDetections& select, const Arrays& in, int64_t image)
      : select_(select), in_(in), boxes_(in[1].shape()[1]), classes_(in[1].shape()[2]), first_box_(image * boxes_) {}

  std::vector<Detection> WithinEachClass() const {
    std::vector<Detection> all;
    for (int64_t label = 0; label < classes_; ++label) {
      const auto of_this_class = [&](int64_t box) { return At(box, label); };
      std::ranges::copy(Select(of_this_class, select_.detections_per_class), std::back_inserter(all));
    }
    SortBestFirst(all);
    all.resize(std::min(std::ssize(all), select_.max_detections));
    return all;
  }

  std::vector<Detection> AcrossClasses() const {
    return Select([&](int64_t box) { return BestClasses(box).front(); }, select_.max_detections);
  }

  std::vector<Detection> BestClasses(int64_t box) const {
    std::vector<Detection> all(classes_);
    for (int64_t label = 0; label < classes_; ++label) all[label] = At(box, label);
    SortBestFirst(all);
    all.resize(std::min(classes_, select_.classes_per_detection));
    return all;
  }

 private:
  Detection At(int64_t box, int64_t label) const {
    return {box, label, in_[1].FloatAt(box * classes_ + label), RectangleAt(in_[0], box, /*centered=*/false)};
  }

  std::vector<Detection> Select(const std::function<Detection(int64_t box)>& candidate_at, int64_t limit) const {
    std::vector<Detection> candidates;
    for (int64_t box = first_box_; box < first_box_ + boxes_; ++box) {
      if (const Detection candidate = candidate_at(box); candidate.score >= select_.score_threshold)
        candidates.push_back(candidate);
    }
    return Suppress(std::move(candidates), select_.iou_threshold, limit);
  }

  const op::SelectDetections& select_;
  const Arrays& in_;
  int64_t boxes_;
  int64_t classes_;
  int64_t first_box_;  // Boxes are numbered through all images.
};

}  // namespace

void Run(const op::TopK& top, const Arrays& in, Arrays& out) {
  const Array& x = in[0];
  const int64_t count = x.shape().back();
  const int64_t k = top.k.known_value();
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
    for (int64_t i = 0; i < k; ++i) {
      std::memcpy(out[0].data() + (row * k + i) * size, x.data() + (row * count + order[i]) * size, size);
      out[1].SetInt(row * k + i, order[i]);
    }
  }
}

void Run(const op::NonMaxSuppression& nms, const Arrays& in, Arrays& out) {
  const int64_t classes = in[1].shape()[1];
  const int64_t boxes = in[1].shape()[2];
  const int64_t limit = std::min(in[4].IntAt(0), nms.most_per_class.known_value());
  int64_t written = 0;
  for (int64_t image = 0; image < in[1].shape()[0]; ++image) {
    for (int64_t label = 0; label < classes; ++label) {
      std::vector<Detection> candidates;
      for (int64_t box = 0; box < boxes; ++box) {
        const float score = in[1].FloatAt((image * classes + label) * boxes + box);
        if (score > in[3].FloatAt(0))
          candidates.push_back({box, label, score, RectangleAt(in[0], image * boxes + box, nms.centered_boxes)});
      }
      for (const Detection& kept : Suppress(std::move(candidates), in[2].FloatAt(0), limit)) {
        for (const int64_t index : {image, label, kept.box}) out[0].SetInt(written++, index);
      }
    }
  }
  out[1].SetInt(0, written / 3);
}

void Run(const op::SelectDetections& select, const Arrays& in, Arrays& out) {
  const auto write = [&](int64_t slot, const Detection& detection) {
    std::ranges::copy(in[0].As<float>().subspan(4 * detection.box, 4), &out[0].As<float>()[4 * slot]);
    out[1].As<float>()[slot] = static_cast<float>(detection.label);
    out[2].As<float>()[slot] = detection.score;
  };
  for (int64_t image = 0; image < in[0].shape()[0]; ++image) {
    const DetectionSelector selector(select, in, image);
    const std::vector<Detection> kept = select.per_class ? selector.WithinEachClass() : selector.AcrossClasses();
    const int64_t first_slot = image * out[1].shape()[1];
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      if (select.per_class) {
        write(first_slot + i, kept[i]);
        continue;
      }
      int64_t slot = first_slot + i * select.classes_per_detection;
      for (const Detection& detection : selector.BestClasses(kept[i].box)) write(slot++, detection);
    }
    out[3].As<float>()[image] = static_cast<float>(kept.size());
  }
}

}  // namespace hone::reference
