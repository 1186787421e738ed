#include "src/kernels/schedule/bands.h"

#include <algorithm>

namespace hone {
namespace {

// Pixels count over all images.
struct PixelRange {
  int64_t first;
  int64_t end;
};

// Which pixels each unit of a plan writes and reads.
class Units {
 public:
  explicit Units(const ChainMember& member) : task_(member.task) {
    const std::optional<UnitRows> rows = member.plan.unit_rows();
    HONE_CHECK(rows && member.plan.schedule.block_channels() == 0);
    rows_ = rows.value_or(UnitRows());
    item_pixels_ = rows_.of_pixels ? 1 : OutputWidth(task_);
  }

  PixelRange Written(int64_t unit) const {
    const int64_t image = unit / rows_.blocks.count * rows_.blocks.total;
    const int64_t start =
        rows_.short_last_block ? unit * rows_.blocks.size : rows_.blocks.Start(unit % rows_.blocks.count);
    return {(image + start) * item_pixels_,
            (image + std::min(start + rows_.blocks.size, rows_.blocks.total)) * item_pixels_};
  }

  PixelRange Read(int64_t unit) const {
    if (rows_.of_pixels) return Written(unit);
    const WindowAxis window = ToWindow(task_.height());
    const int64_t height = task_.height().size();
    const auto row = [&](int64_t output, int64_t tap) {
      return unit / rows_.blocks.count * height + std::clamp<int64_t>(window.InputAt(output, tap), 0, height - 1);
    };
    const int64_t start = rows_.blocks.Start(unit % rows_.blocks.count);
    return {row(start, 0) * task_.width().size(),
            (row(start + rows_.blocks.size - 1, window.kernel - 1) + 1) * task_.width().size()};
  }

  int64_t Writing(int64_t pixel) const {
    const int64_t item = pixel / item_pixels_;
    return item / rows_.blocks.total * rows_.blocks.count + item % rows_.blocks.total / rows_.blocks.size;
  }

 private:
  const Task& task_;
  UnitRows rows_;
  int64_t item_pixels_;  // In each of what the blocks count.
};

}  // namespace

BandPlan PlanBands(const std::vector<ChainMember>& members, const BandOptions& options) {
  const int64_t count = std::ssize(members);
  const int64_t last_units = members.back().plan.units();
  int64_t inner_bytes = 0;
  for (int64_t m = 0; m + 1 < count; ++m) {
    HONE_CHECK(members[m].task.output_layout() == Task::NHWC && members[m + 1].task.input_layout() == Task::NHWC);
    inner_bytes += OutputPixels(members[m].task) * members[m].pixel_bytes;
  }
  BandPlan plan = {.parts = std::min<int64_t>(options.threads, last_units)};
  plan.bands = std::min(CeilDiv(inner_bytes, options.band_bytes * plan.parts), last_units / plan.parts);
  const int64_t all_bands = plan.parts * plan.bands;
  plan.work.resize(all_bands * count);
  plan.buffer_bytes.resize(count - 1);

  for (int64_t band = 0; band < all_bands; ++band) {
    plan.work[band * count + count - 1] = {last_units * band / all_bands, last_units * (band + 1) / all_bands};
    for (int64_t m = count - 2; m >= 0; --m) {
      const BandWork& next = plan.work[band * count + m + 1];
      const BandWork before = band % plan.bands == 0 ? BandWork() : plan.work[(band - 1) * count + m];
      BandWork& work = plan.work[band * count + m];
      work = {before.end_unit, before.end_unit, before.buffer_start};
      if (next.first_unit == next.end_unit) continue;

      const Units reader(members[m + 1]);
      const Units writer(members[m]);
      const int64_t pixel_bytes = members[m].pixel_bytes;
      const int64_t first_needed = reader.Read(next.first_unit).first;
      work.first_unit = std::max(writer.Writing(first_needed), before.end_unit);
      work.end_unit = writer.Writing(reader.Read(next.end_unit - 1).end - 1) + 1;
      // The unit that is to run next may start further up, as when it is moved back over its neighbour.
      const bool finished = work.first_unit == members[m].plan.units();
      work.buffer_start =
          (finished ? first_needed : std::min(first_needed, writer.Written(work.first_unit).first)) * pixel_bytes;
      const auto bytes_up_to = [&](int64_t end_unit) {
        return writer.Written(end_unit - 1).end * pixel_bytes - work.buffer_start;
      };
      plan.buffer_bytes[m] = std::max(plan.buffer_bytes[m], bytes_up_to(work.end_unit));
      work.kept_from = work.buffer_start - before.buffer_start;
      work.kept_bytes = before.end_unit == 0 ? 0 : std::max<int64_t>(bytes_up_to(before.end_unit), 0);
    }
  }
  return plan;
}

}  // namespace hone
