#include "tests/bench/recording.h"

#include <algorithm>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "src/base/statistics.h"

namespace hone {
namespace {

// The first two are the tuner's own.
constexpr int kTrialRounds = 7;
constexpr int kConfirmingRounds = 11;
constexpr int kTruthRounds = 21;
// The lowest of hundreds of times is luck, so the leaders get a new and longer retiming.
constexpr size_t kLeaders = 40;
// Passes over all of them, because other tenants of a core come and go within seconds. They take turns to count for the
// confirming time, which stands for all of a job's retimings, and for the truth.
constexpr int kLeaderPasses = 14;
constexpr double kHopeless = 1.4;

// Few enough values that all their combinations can be timed.
std::vector<KnobValues> GridOfFamily(const Task& task, const Isa& isa, std::vector<KnobValues> knobs,
                                     bool among_others) {
  using Values = std::vector<uint32_t>;
  const auto has = [&](int field) { return std::ranges::count(knobs, field, &KnobValues::field) > 0; };
  std::map<int, Values> fewer = {
      {Schedule::kVectorBitsFieldNumber, {static_cast<uint32_t>(isa.vector_bits)}},
      {Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 7, 8, 14}},
      {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4, 6}},
      {Schedule::kUnrollFieldNumber, {1, 2, 8}},
      {Schedule::kBlockRowsFieldNumber, {0, 4}},
      {Schedule::kBlockColumnsFieldNumber, {0, 2}},
      {Schedule::kBlockChannelsFieldNumber, task.op() == Task::DEPTHWISE ? Values{0, 1} : Values{0}},
      {Schedule::kChannelBlocksOuterFieldNumber, {0}},
      {Schedule::kLanesPerChannelFieldNumber, {0, 2}},
      {Schedule::kPrefetchFieldNumber, {0}}};
  if (OutputPixels(task) == 1) {  // Its grid is small, and the wait for weights decides.
    fewer.erase(Schedule::kPrefetchFieldNumber);
    fewer.erase(Schedule::kTileVectorsFieldNumber);
  }
  if (!IsPadded(task.height()) && !IsPadded(task.width())) fewer[Schedule::kStageInputFieldNumber] = {0};
  if (among_others && task.op() == Task::CONV2D) {
    fewer[Schedule::kTilePixelsFieldNumber] = {2, 3, 4, 6};
    fewer[Schedule::kTileVectorsFieldNumber] = {1, 2, 4};
    fewer[Schedule::kUnrollFieldNumber] = {2, 4};
    fewer[Schedule::kPrefetchNextTileFieldNumber] = {0};
  }
  if (has(Schedule::kPatchSizeFieldNumber)) {
    fewer[Schedule::kBlockRowsFieldNumber] = {0, 1};
    fewer[Schedule::kBlockPatchesFieldNumber] = {0, 12};
    fewer[Schedule::kBlockDepthFieldNumber] = {0, 32};
    fewer[Schedule::kPrefetchFieldNumber] = {512};
  }
  for (KnobValues& knob : knobs) {
    if (fewer.contains(knob.field)) knob.values = fewer.at(knob.field);
  }
  return knobs;
}

Space GridFor(const Task& task, const Isa& isa) {
  Space::Knobs grid = Space(task, isa).knobs();
  for (auto& [family, knobs] : grid) knobs = GridOfFamily(task, isa, knobs, /*among_others=*/grid.size() > 1);
  return {task, isa, grid};
}

// The grid, and each algorithm's default.
std::map<std::string, Schedule> Enumerate(const Recording& recording) {
  std::map<std::string, Schedule> distinct;
  for (const Schedule& schedule : recording.defaults) distinct[ToString(schedule)] = schedule;
  for (const auto& [family, knobs] : recording.space.knobs()) {
    std::vector<Schedule> all(1);
    all[0].set_algorithm(family);
    for (const KnobValues& knob : knobs) {
      for (Schedule schedule : std::exchange(all, {})) {
        for (const uint32_t value : knob.values) {
          SetKnob(schedule, knob.field, value);
          all.push_back(schedule);
        }
      }
    }
    for (const Schedule& schedule : all) {
      if (const std::optional<Schedule> legal = recording.space.Normalize(schedule))
        distinct[ToString(*legal)] = *legal;
    }
  }
  return distinct;
}

absl::StatusOr<double> Time(const Recording& recording, const Schedule& schedule, int rounds, TrialProcess& process) {
  v1::TrialRequest request;
  *request.mutable_task() = recording.task;
  request.set_target(recording.target.name);
  request.set_threads(1);
  request.set_rounds(rounds);
  request.set_give_up_ratio(kHopeless);
  *request.add_schedules() = schedule;
  *request.add_schedules() = recording.defaults.front();
  HONE_ASSIGN_OR_RETURN(const v1::TrialResult result, process.Run(request));
  const std::vector<double> ratios =
      PairedRatios(result.measurements(0).samples_us(), result.measurements(1).samples_us());
  if (ratios.empty())
    return absl::InternalError(absl::StrCat(ToString(schedule), " failed: ", result.measurements(0).message()));
  return Median(ratios);
}

absl::StatusOr<std::string> Record(const Recording& recording, TrialProcess& process) {
  std::vector<std::pair<Schedule, RecordedTimes>> points;
  for (const auto& [text, schedule] : Enumerate(recording)) {
    RecordedTimes times;
    HONE_ASSIGN_OR_RETURN(times.trial, Time(recording, schedule, kTrialRounds, process));
    HONE_ASSIGN_OR_RETURN(times.confirming, Time(recording, schedule, kConfirmingRounds, process));
    HONE_ASSIGN_OR_RETURN(times.truth, Time(recording, schedule, kTruthRounds, process));
    points.emplace_back(schedule, times);
  }
  std::ranges::sort(points, {}, [](const auto& point) { return point.second.truth; });
  std::vector<std::array<std::vector<double>, 2>> retimings(std::min(kLeaders, points.size()));
  for (int pass = 0; pass < kLeaderPasses; ++pass) {
    for (size_t i = 0; i < retimings.size(); ++i) {
      const bool for_truth = pass % 2 == 0;
      std::vector<double>& times = retimings[i][pass % 2];
      HONE_ASSIGN_OR_RETURN(times.emplace_back(),
                            Time(recording, points[i].first, for_truth ? kTruthRounds : kConfirmingRounds, process));
      (for_truth ? points[i].second.truth : points[i].second.confirming) = Median(times);
    }
  }
  std::string text;
  for (const auto& [schedule, times] : points)
    absl::StrAppend(&text, ToString(schedule), " ", times.trial, " ", times.confirming, " ", times.truth, "\n");
  return text;
}

}  // namespace

double Recording::Best() const {
  return std::ranges::min_element(points, {}, [](const auto& point) { return point.second.truth; })->second.truth;
}

std::optional<Recording> Recording::FromWrongFamily() const {
  const auto best = std::ranges::min_element(points, {}, [](const auto& point) { return point.second.truth; });
  const uint32_t right = ParseSchedule(best->first)->algorithm();
  Recording wrong = *this;
  const auto start =
      std::ranges::find_if(wrong.defaults, [&](const Schedule& schedule) { return schedule.algorithm() != right; });
  if (start == wrong.defaults.end()) return std::nullopt;
  std::iter_swap(wrong.defaults.begin(), start);
  const double unit = points.at(ToString(wrong.defaults.front())).truth;
  for (auto& [schedule, times] : wrong.points)
    times = {times.trial / unit, times.confirming / unit, times.truth / unit};
  wrong.points[ToString(wrong.defaults.front())] = {};
  return wrong;
}

absl::StatusOr<Recording> LoadOrRecord(const std::string& key, const Target& target,
                                       const std::filesystem::path& folder, TrialProcess& process) {
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(key));
  HONE_ASSIGN_OR_RETURN(const std::vector<Schedule> defaults, DefaultSchedules(task, *target.isa, 1));
  Recording recording = {task, target, defaults, GridFor(task, *target.isa)};
  const std::filesystem::path file =
      folder / absl::StrCat(absl::StrReplaceAll(key, {{"/", "_"}}), ".", target.name, ".", kGeneratorVersion, ".txt");
  if (!std::filesystem::exists(file)) {
    HONE_ASSIGN_OR_RETURN(const std::string text, Record(recording, process));
    HONE_RETURN_IF_ERROR(WriteFile(file, text));
  }
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  std::istringstream lines(text);
  RecordedTimes times;
  for (std::string schedule; lines >> schedule >> times.trial >> times.confirming >> times.truth;)
    recording.points[schedule] = times;
  recording.points[ToString(defaults.front())] = {};
  return recording;
}

}  // namespace hone
