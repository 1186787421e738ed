#include "tuner/capacity/load_timing.h"

#include <algorithm>

#include "src/base/text.h"
#include "src/kernels/task/layer_work.h"
#include "src/records/wire.h"

namespace hone {
namespace {

constexpr size_t kLongestFailure = 600;

// A build also takes the records of a task at other sizes.
ScheduleBook BookFor(const std::vector<TaskUses>& tasks, const std::string& cpu, std::vector<BestRecord> records) {
  std::set<std::string> sizeless_keys;
  for (const TaskUses& uses : tasks) sizeless_keys.insert(SizelessKey(uses.task));
  std::erase_if(records, [&](const BestRecord& record) {
    return record.slot.target != cpu || !sizeless_keys.contains(SizelessKeyOf(record.slot.task));
  });
  return ScheduleBook(records);
}

bool IsSound(const v1::LoadTime& time) {
  const auto is_plausible = [](double value) { return value > 1e-6 && value < 1e18; };
  return std::ranges::all_of(std::array{time.inferences_per_second(), time.median_us(), time.p99_us()}, is_plausible) &&
         time.median_us() <= time.p99_us() && time.runs() > 0;
}

}  // namespace

LoadTiming::LoadTiming(Model model, const std::vector<BestRecord>& records, double latency_us, CpuCapacity search)
    : model_(std::move(model)),
      book_(BookFor(model_.tasks, search.cpu, records)),
      space_{search.cores, {model_.sizes.batches().begin(), model_.sizes.batches().end()}, latency_us},
      search_(std::move(search)) {}

std::optional<v1::TrialRequest> LoadTiming::Next() {
  HONE_CHECK(!out_);
  out_ = ChooseNextLoad(space_, search_.times);
  if (!out_) return std::nullopt;
  const v1::LoadSetting& setting = out_->setting;
  v1::TrialRequest request;
  request.set_target(search_.cpu);
  request.set_threads(setting.threads());
  v1::ModelTrial& trial = *request.mutable_model();
  *trial.mutable_structure() = model_.structure;
  const ScheduleBook with_loans = book_.WithLoansTo(setting.threads());
  for (const auto& [slot, record] : with_loans.records()) *trial.add_choices() = ToChoice(record);

  v1::ModelTrial::Load& load = *trial.mutable_load();
  *load.mutable_setting() = setting;
  *load.mutable_sizes() = model_.sizes.sizes();
  for (const int32_t axis : model_.sizes.batch_axes()) load.set_sizes(axis, setting.batch());
  load.set_latency_us(space_.latency_us);
  load.set_thorough(out_->thorough);
  return request;
}

void LoadTiming::Finish(const v1::ModelResult& result) {
  HONE_CHECK(out_.has_value());
  v1::LoadTime& time = search_.times.emplace_back();
  if (!result.failure().empty()) {
    time.set_failure(Printable(result.failure().substr(0, kLongestFailure)));
  } else if (!IsSound(result.load())) {
    time.set_failure("the result does not answer the request");
  } else {
    time.set_inferences_per_second(result.load().inferences_per_second());
    time.set_median_us(result.load().median_us());
    time.set_p99_us(result.load().p99_us());
    time.set_runs(result.load().runs());
  }
  *time.mutable_setting() = out_->setting;
  time.set_thorough(out_->thorough);
  out_.reset();
}

}  // namespace hone
