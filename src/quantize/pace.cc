#include "src/quantize/pace.h"

#include <algorithm>

namespace hone::quantize {
namespace {

struct StageFacts {
  const char* name;
  Stretch of_all;
};

const StageFacts& FactsOf(Stage stage) {
  static constexpr std::array<StageFacts, 5> kStages = {{{"calibrating", {0, 0.3}},
                                                         {"timing layers", {0.3, 0.5}},
                                                         {"weighing each choice", {0.5, 0.7}},
                                                         {"searching", {0.7, 0.88}},
                                                         {"comparing", {0.88, 1}}}};
  return kStages[static_cast<size_t>(stage)];
}

}  // namespace

double Pace::ShareOfAll(double share_of_stage) const { return FactsOf(stage_).of_all.At(share_of_stage); }

absl::Status Pace::Tell(double share_of_stage) {
  done_ = std::max(done_, ShareOfAll(share_of_stage));
  return on_progress_(FactsOf(stage_).name, done_);
}

bool Pace::MustHurry(double share_of_stage) {
  if (absl::Now() < Deadline(share_of_stage)) return false;
  if (std::ranges::count(hurried_, FactsOf(stage_).name) == 0) hurried_.emplace_back(FactsOf(stage_).name);
  return true;
}

absl::Status Pace::WalkInTime(const Samples& samples, Stretch stretch, int64_t fewest_batches, const Visit& visit) {
  int64_t done = 0;
  return samples.ForEach(
      [&](const Batch& batch) -> absl::Status {
        HONE_RETURN_IF_ERROR(visit(batch));
        return Tell(stretch.At(Ratio(++done, samples.batches())));
      },
      /*is_enough=*/[&] { return done >= fewest_batches && MustHurry(stretch.to); });
}

}  // namespace hone::quantize
