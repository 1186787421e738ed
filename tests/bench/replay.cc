// Usage: replay HONE FOLDER [families]
// Records tasks into FOLDER unless they are there, replays searches on them, and prints the trials that each took to
// come within 3% of the best. docs/search.md has the method. "families" leaves out tasks that have only one.
#include <cmath>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "src/base/statistics.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"
#include "tests/bench/recording.h"
#include "tuner/task_search.h"

namespace hone {
namespace {

constexpr int kSeeds = 20;
constexpr int64_t kMostTrials = 300;
constexpr int64_t kTrialsOnOtherTasks = 80;
constexpr size_t kBatch = 2;
constexpr double kCloseEnough = 1.03;

// With whether each is for this CPU or for its architecture's older ISA. Most default schedules are within 3% already,
// so the second group are layers of real networks on which a short tuning had gained more than that. The third
// group are layers that several families compete for.
constexpr std::array<std::pair<const char*, bool>, 36> kTasks = {{
    {"conv2d/1x56x56x24/o72/k1x1/u8-u8", true},
    {"conv2d/1x28x28x120/o40/k1x1/u8-u8/add-u8", true},
    {"conv2d/1x14x14x64/o256/k1x1/u8-u8/add-u8", true},
    {"conv2d/1x96x96x3/o32/k3x3/s2x2/p0.1.0.1/s8-u8", true},
    {"conv2d/1x13x13x32/o48/k3x3/p1.1.1.1/u8-u8/wzp", true},
    {"dense/16x256/o500/u8-u8", true},
    {"depthwise/1x28x28x144/o144/k3x3/p1.1.1.1/u8-u8", true},
    {"depthwise/1x19x19x96/o96/k5x5/s2x2/p2.2.2.2/u8-u8/wzp", true},
    {"conv2d/1x28x28x16/o96/k1x1/u8-u8", false},
    {"conv2d/1x14x14x192/o32/k1x1/u8-u8/add-u8", false},
    {"conv2d/1x10x10x32/o32/k3x3/p1.1.1.1/u8-u8", false},
    {"dense/8x512/o200/u8-u8", false},
    {"depthwise/1x28x28x96/o96/k3x3/s2x2/p0.1.0.1/u8-u8", false},
    {"depthwise/1x14x14x120/o120/k5x5/p2.2.2.2/u8-u8", false},

    {"conv2d/1x224x224x3/o16/k3x3/s2x2/p0.1.0.1/s8-u8", true},
    {"conv2d/1x7x7x160/o960/k1x1/u8-u8", true},
    {"conv2d/1x24x20x16/o12/k6x6/p2.3.2.3/u8-u8", true},
    {"dense/1x1280/o1000/u8-s8", true},
    {"depthwise/1x28x28x120/o120/k5x5/p2.2.2.2/u8-u8", true},
    {"depthwise/1x14x14x200/o200/k3x3/p1.1.1.1/u8-u8", true},
    {"depthwise/1x14x14x672/o672/k5x5/s2x2/p1.2.1.2/u8-u8", true},
    {"depthwise/1x48x48x8/o8/k3x3/p1.1.1.1/u8-u8", true},
    {"conv2d/1x112x112x16/o16/k1x1/u8-u8/add-u8", false},
    {"conv2d/1x28x28x72/o40/k1x1/u8-u8", false},
    {"conv2d/1x14x14x672/o112/k1x1/u8-u8/add-u8", false},
    {"conv2d/1x7x7x160/o960/k1x1/u8-u8", false},
    {"conv2d/1x8x8x384/o384/k1x3/p0.0.1.1/u8-u8", false},
    {"depthwise/1x56x56x72/o72/k5x5/s2x2/p1.2.1.2/u8-u8", false},

    {"conv2d/1x28x28x64/o64/k3x3/p1.1.1.1/u8-u8", true},
    {"conv2d/1x14x14x128/o64/k3x3/p1.1.1.1/u8-u8/add-u8", true},
    {"conv2d/1x7x7x256/o128/k3x3/p1.1.1.1/u8-u8", true},
    {"conv2d/1x64x64x3/o32/k3x3/p1.1.1.1/u8-u8", true},
    {"conv2d/1x28x28x64/o64/k3x3/s2x2/p1.1.1.1/u8-u8", false},
    {"conv2d/1x17x17x96/o64/k1x7/p0.0.3.3/u8-u8", false},
    {"conv2d/1x17x17x32/o32/k5x5/p2.2.2.2/u8-u8", false},
    {"conv2d/1x48x48x16/o16/k3x3/p1.1.1.1/u8-u8", false},
}};

// One search's way through a recording. It starts with the default as its pick, as the tuner does.
class Run {
 public:
  Run(const Recording& recording, bool stop_when_close)
      : recording_(recording),
        goal_(stop_when_close ? kCloseEnough * recording.Best() : 0),
        pick_(recording.defaults.front()) {
    seen_.insert(ToString(pick_));
  }

  // Nothing, and at no cost, for a schedule off the grid. A second look is free too.
  std::optional<double> Try(const Schedule& schedule) {
    const auto found = recording_.points.find(ToString(schedule));
    if (found == recording_.points.end()) return std::nullopt;
    const RecordedTimes& times = found->second;
    if (over() || !seen_.insert(found->first).second) return times.trial;
    if (std::max(times.trial, times.confirming) < kClearWin * pick_times_.confirming)
      std::tie(pick_, pick_times_) = std::pair(schedule, times);
    return times.trial;
  }
  bool close() const { return pick_times_.truth <= goal_; }
  bool over() const {
    return close() || trials() == (goal_ > 0 ? kMostTrials : kTrialsOnOtherTasks) ||
           seen_.size() == recording_.points.size();
  }
  int64_t trials() const { return std::ssize(seen_) - 1; }
  double cost() const { return static_cast<double>(close() ? trials() : kMostTrials); }
  const Schedule& pick() const { return pick_; }

 private:
  const Recording& recording_;
  double goal_;
  std::set<std::string> seen_;
  Schedule pick_;
  RecordedTimes pick_times_;
};

void SearchAtRandom(const Recording& recording, Run& run, std::mt19937_64& random) {
  std::vector<std::string> order;
  for (const auto& [schedule, times] : recording.points) order.push_back(schedule);
  std::ranges::shuffle(order, random);
  for (size_t i = 0; !run.over(); ++i) run.Try(*ParseSchedule(order[i]));
}

// Tries every value of one knob after another, and starts again from a random point once none gains.
void DescendByCoordinates(const Recording& recording, Run& run, std::mt19937_64& random) {
  Schedule centre = recording.defaults.front();
  double lowest = 1;
  for (int sweep = 0; sweep < 100 * kMostTrials && !run.over(); ++sweep) {
    const double before = lowest;
    const uint32_t family = centre.algorithm();
    std::vector<KnobValues> knobs = recording.space.knobs().at(family);
    std::ranges::shuffle(knobs, random);
    for (const KnobValues& knob : knobs) {
      Schedule changed = centre;
      for (const uint32_t value : knob.values) {
        SetKnob(changed, knob.field, value);
        const std::optional<Schedule> legal = recording.space.Normalize(changed);
        const double time = legal ? run.Try(*legal).value_or(INFINITY) : INFINITY;
        if (legal && time < lowest) std::tie(centre, lowest) = std::pair(*legal, time);
      }
    }
    if (lowest < before) continue;
    centre = recording.space.Random(random).value_or(centre);
    lowest = run.Try(centre).value_or(INFINITY);
  }
}

// What a log of other tasks gives a search.
struct Knowledge {
  std::vector<CostModel::Example> examples;
  Hints hints;
};

// Gives what it tried.
absl::StatusOr<Knowledge> SearchWithModel(const Recording& recording, Run& run, CostModel model, const Hints& hints,
                                          std::mt19937_64& random) {
  static const v1::Machine machine = DescribeThisMachine();
  TaskSearch search(recording.space,
                    Featurizer(recording.task, *recording.target.isa, 1, machine, recording.defaults.front()),
                    recording.defaults);
  Knowledge learnt;
  for (int batches = 0; !run.over() && batches < 4 * kMostTrials; ++batches) {
    if (model.IsStale()) {
      HONE_ASSIGN_OR_RETURN(const CostModel::Trees trees, model.PrepareTraining()());
      model.Adopt(trees);
    }
    HONE_ASSIGN_OR_RETURN(const std::vector<Proposal> proposals,
                          search.Propose(kBatch, Strategy::kModel, model, hints, random));
    for (const Proposal& proposal : proposals) {
      const std::optional<double> time = run.Try(proposal.schedule);
      if (!time) {
        search.Reserve(proposal.schedule);
        continue;
      }
      search.Observe(proposal.schedule, time);
      learnt.examples.push_back(search.ExampleOf(proposal.schedule, time));
      model.Add(learnt.examples.back());
    }
  }
  learnt.hints.other_tasks = {run.pick()};
  return learnt;
}

enum Column : uint8_t { kRandom, kDescent, kModel, kModelWithLog, kColumns };
using Costs = std::array<std::vector<double>, kColumns>;

absl::StatusOr<Costs> Replay(const Recording& recording, const Knowledge& log) {
  Costs costs;
  for (int seed = 0; seed < kSeeds; ++seed) {
    CostModel taught(seed);
    for (const CostModel::Example& example : log.examples) taught.Add(example);
    for (int column = 0; column < kColumns; ++column) {
      std::mt19937_64 random(seed);
      Run run(recording, /*stop_when_close=*/true);
      if (column == kRandom) SearchAtRandom(recording, run, random);
      if (column == kDescent) DescendByCoordinates(recording, run, random);
      if (column == kModel) HONE_RETURN_IF_ERROR(SearchWithModel(recording, run, CostModel(seed), {}, random).status());
      if (column == kModelWithLog)
        HONE_RETURN_IF_ERROR(SearchWithModel(recording, run, taught, log.hints, random).status());
      costs[column].push_back(run.cost());
    }
  }
  return costs;
}

void PrintRow(const std::string& start, const Costs& costs) {
  std::string row = start;
  for (const std::vector<double>& column : costs)
    absl::StrAppendFormat(&row, " %g |", column.empty() ? 0 : Median(column));
  std::puts(row.c_str());
  std::fflush(stdout);
}

absl::StatusOr<Costs> ReplayAndPrint(const Recording& recording, const Knowledge& log, const std::string& name) {
  HONE_ASSIGN_OR_RETURN(const Costs costs, Replay(recording, log));
  const double goal = kCloseEnough * recording.Best();
  const auto close =
      std::ranges::count_if(recording.points, [&](const auto& point) { return point.second.truth <= goal; });
  PrintRow(absl::StrFormat("| %s | %s | %d | %d | %.2f |", name, recording.target.name, recording.points.size(), close,
                           1 / recording.Best()),
           costs);
  return costs;
}

void Append(const Costs& costs, Costs& all) {
  for (int column = 0; column < kColumns; ++column) std::ranges::copy(costs[column], std::back_inserter(all[column]));
}

absl::Status Main(const std::string& hone, const std::string& folder, bool only_several_families) {
  HONE_ASSIGN_OR_RETURN(const Target older,
                        TargetNamed(HostArchitecture() == Architecture::kX86 ? "haswell" : "generic-aarch64"));
  TrialProcess process({.command = {hone, "internal-trial-child"}});
  std::vector<Recording> recordings;
  std::vector<Knowledge> learnt;
  for (const auto& [key, native] : kTasks) {
    const Target target = native ? NativeTarget() : older;
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(key));
    if (only_several_families && FamiliesFor(task, *target.isa).size() == 1) continue;
    HONE_ASSIGN_OR_RETURN(const Recording recording, LoadOrRecord(key, target, folder, process));

    std::mt19937_64 random(kSeeds);
    Run run(recordings.emplace_back(recording), /*stop_when_close=*/false);
    HONE_ASSIGN_OR_RETURN(learnt.emplace_back(), SearchWithModel(recording, run, CostModel(0), {}, random));
  }

  std::puts(
      "| Task | CPU | Points | Within 3% | Default over best | Random | Descent | Model | Model, with a log "
      "|\n|---|---|---|---|---|---|---|---|---|");
  Costs all;
  Costs worth_searching;
  Costs from_wrong_family;
  for (size_t i = 0; i < recordings.size(); ++i) {
    const Recording& recording = recordings[i];
    Knowledge log;
    for (size_t other = 0; other < recordings.size(); ++other) {
      if (other == i || recordings[other].target.name != recording.target.name) continue;
      log.examples.insert(log.examples.end(), learnt[other].examples.begin(), learnt[other].examples.end());
      if ((recordings[other].task.op() == Task::DEPTHWISE) == (recording.task.op() == Task::DEPTHWISE))
        log.hints.other_tasks.push_back(learnt[other].hints.other_tasks[0]);
    }
    HONE_ASSIGN_OR_RETURN(const Costs costs, ReplayAndPrint(recording, log, Key(recording.task)));
    Append(costs, all);
    if (kCloseEnough * recording.Best() < 1) Append(costs, worth_searching);
    const std::optional<Recording> wrong = recording.FromWrongFamily();
    if (!wrong || kCloseEnough * wrong->Best() >= 1) continue;
    const std::string start = "  from " + wrong->space.AlgorithmOf(wrong->defaults.front());
    HONE_ASSIGN_OR_RETURN(const Costs wrong_costs, ReplayAndPrint(*wrong, log, start));
    Append(wrong_costs, from_wrong_family);
  }
  PrintRow("| All | | | | |", all);
  PrintRow("| Those whose default is not within 3% | | | | |", worth_searching);
  PrintRow("| From the wrong family | | | | |", from_wrong_family);
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  const bool families = argc == 4 && std::string(argv[3]) == "families";
  const absl::Status status = argc == 3 || families ? hone::Main(argv[1], argv[2], families)
                                                    : hone::Invalid("usage: replay HONE FOLDER [families]");
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
