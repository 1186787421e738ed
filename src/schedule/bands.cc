#include "src/schedule/bands.h"

#include <algorithm>

#include "src/schedule/estimate.h"

namespace hone {
namespace {

// With more multiply-adds than this for each byte, a kernel hides the time that the byte takes to come or go.
constexpr int64_t kMemoryBoundMacsPerByte = 32;
// The rest of the cache is for weights, and for the chain's own input and output.
constexpr int64_t kBandBytes = kNominalL2Bytes * 5 / 8;

int64_t PixelBytes(const Task& task) { return task.output_channels() * SizeOf(ToDType(task.output_type())); }
int64_t OutputPixels(const Task& task) { return task.batch() * OutputHeight(task) * OutputWidth(task); }
int64_t OutputBytes(const Task& task) { return OutputPixels(task) * PixelBytes(task); }

// Pixels count over all images.
struct PixelRange {
  int64_t first;
  int64_t end;
};

// Which pixels each unit of a plan writes and reads.
class Units {
 public:
  Units(const Task& task, const Plan& plan) : task_(task) {
    const auto* gemm = std::get_if<GemmPlan>(&plan);
    blocks_ = gemm != nullptr ? gemm->blocks : std::get<DepthwisePlan>(plan).bands;
    one_row_ = gemm != nullptr && gemm->one_row;
    short_last_block_ = gemm != nullptr && gemm->short_last_block();
    item_pixels_ = one_row_ ? 1 : OutputWidth(task);
  }

  PixelRange Written(int64_t unit) const {
    const int64_t image = unit / blocks_.count * blocks_.total;
    const int64_t start = short_last_block_ ? unit * blocks_.size : blocks_.Start(unit % blocks_.count);
    return {(image + start) * item_pixels_, (image + std::min(start + blocks_.size, blocks_.total)) * item_pixels_};
  }

  PixelRange Read(int64_t unit) const {
    if (one_row_) return Written(unit);
    const WindowAxis window = ToWindow(task_.height());
    const int64_t height = task_.height().size();
    const auto row = [&](int64_t output, int64_t tap) {
      return unit / blocks_.count * height + std::clamp<int64_t>(window.InputAt(output, tap), 0, height - 1);
    };
    const int64_t start = blocks_.Start(unit % blocks_.count);
    return {row(start, 0) * task_.width().size(),
            (row(start + blocks_.size - 1, window.kernel - 1) + 1) * task_.width().size()};
  }

  int64_t Writing(int64_t pixel) const {
    const int64_t item = pixel / item_pixels_;
    return item / blocks_.total * blocks_.count + item % blocks_.total / blocks_.size;
  }

 private:
  const Task& task_;
  Blocking blocks_;
  bool one_row_;
  bool short_last_block_;
  int64_t item_pixels_;
};

}  // namespace

bool WorthFusing(const Task& producer, const Task& consumer, int threads) {
  const auto has_small_weights = [](const Task& task) {
    return Macs(task) / OutputPixels(task) <= kNominalL2Bytes / 16;
  };
  const int64_t bytes = OutputBytes(producer);
  return !IsFloat(producer) && producer.op() != Task::DENSE && consumer.op() != Task::DENSE &&
         producer.output_layout() == Task::NHWC && consumer.input_layout() == Task::NHWC &&
         bytes > kNominalL2Bytes * threads && has_small_weights(producer) && has_small_weights(consumer) &&
         std::min(Macs(producer), Macs(consumer)) <= kMemoryBoundMacsPerByte * bytes;
}

absl::StatusOr<Plan> PlanForBands(const Task& task, const Isa& isa, Schedule schedule) {
  schedule.clear_block_channels();
  HONE_ASSIGN_OR_RETURN(const Plan whole, MakePlan(task, isa, schedule));
  const auto* gemm = std::get_if<GemmPlan>(&whole);
  const int64_t limit = gemm != nullptr && gemm->one_row ? CeilDiv(task.width().size(), schedule.tile_pixels())
                                                         : std::max(schedule.tile_rows(), 2U);
  if (schedule.block_rows() == 0 || schedule.block_rows() > limit)
    schedule.set_block_rows(static_cast<uint32_t>(limit));
  return MakePlan(task, isa, schedule);
}

BandPlan PlanBands(const std::vector<std::pair<Task, Plan>>& members, int threads) {
  const int64_t count = std::ssize(members);
  const int64_t last_units = UnitsOf(members.back().second);
  int64_t inner_bytes = 0;
  for (int64_t m = 0; m + 1 < count; ++m) inner_bytes += OutputBytes(members[m].first);
  BandPlan plan = {.parts = std::min<int64_t>(threads, last_units)};
  plan.bands = std::min(CeilDiv(inner_bytes, kBandBytes * plan.parts), last_units / plan.parts);
  const int64_t all_bands = plan.parts * plan.bands;
  plan.steps.resize(all_bands * count);
  plan.buffer_bytes.resize(count - 1);

  for (int64_t band = 0; band < all_bands; ++band) {
    plan.steps[band * count + count - 1] = {last_units * band / all_bands, last_units * (band + 1) / all_bands};
    for (int64_t m = count - 2; m >= 0; --m) {
      const BandStep& next = plan.steps[band * count + m + 1];
      const BandStep before = band % plan.bands == 0 ? BandStep() : plan.steps[(band - 1) * count + m];
      BandStep& step = plan.steps[band * count + m];
      step = {before.end_unit, before.end_unit, before.buffer_start};
      if (next.first_unit == next.end_unit) continue;

      const Units reader(members[m + 1].first, members[m + 1].second);
      const Units writer(members[m].first, members[m].second);
      const int64_t pixel_bytes = PixelBytes(members[m].first);
      const int64_t first_needed = reader.Read(next.first_unit).first;
      step.first_unit = std::max(writer.Writing(first_needed), before.end_unit);
      step.end_unit = writer.Writing(reader.Read(next.end_unit - 1).end - 1) + 1;
      // The unit that is to run next may start further up, as when it is moved back over its neighbour.
      const bool finished = step.first_unit == UnitsOf(members[m].second);
      step.buffer_start =
          (finished ? first_needed : std::min(first_needed, writer.Written(step.first_unit).first)) * pixel_bytes;
      const auto bytes_up_to = [&](int64_t end_unit) {
        return writer.Written(end_unit - 1).end * pixel_bytes - step.buffer_start;
      };
      plan.buffer_bytes[m] = std::max(plan.buffer_bytes[m], bytes_up_to(step.end_unit));
      step.kept_from = step.buffer_start - before.buffer_start;
      step.kept_bytes = before.end_unit == 0 ? 0 : std::max<int64_t>(bytes_up_to(before.end_unit), 0);
    }
  }
  return plan;
}

}  // namespace hone
