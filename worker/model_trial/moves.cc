#include "worker/model_trial/moves.h"

#include <set>

#include "src/compiler/placement/views.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/schedule/threads.h"

namespace hone {
namespace {

// Neighbours seldom make up for more than this.
constexpr double kNearTheBest = 1.15;
// Fewer threads pay only where waking them is a good part of the work. In units of MacsWorthAThread for each.
constexpr int64_t kWorkOfASmallLayer = 12;

// How a task's layers are placed in a program.
struct Uses {
  bool any_joined = false;
  bool any_could_join = false;
  bool any_alone = false;  // And of a fixed size.
  bool any_reads_view = false;
};

std::map<size_t, Uses> FindUses(const Graph& graph, const TaskCalls& calls) {
  const std::map<TensorId, ViewedImages> viewed = ChooseViews(graph, calls.of_node);
  std::map<size_t, Uses> all;
  for (const Node& node : graph.nodes) {
    const auto found = calls.of_node.find(&node);
    if (found == calls.of_node.end()) continue;
    const TaskCall& call = found->second;
    if (!call.larger.empty()) continue;
    Uses& uses = all[call.choice];
    uses.any_joined |= call.joins_previous;
    uses.any_could_join |= call.could_join_previous && !call.joins_previous;
    uses.any_alone |= !call.joins_previous && !call.joins_next && call.items.known();
    uses.any_reads_view |= viewed.contains(node.inputs[0]) && call.plan->WantedInputView(call.task);
  }
  return all;
}

// The same register tile, with shares for so many threads. Null if the family has no such plan.
PlanPtr Split(const Task& task, const Isa& isa, const Plan& plan, bool by_channels, int64_t threads) {
  constexpr uint32_t kLargestBlock = 256;
  PlanPtr best;
  double best_cycles = 0;
  for (uint32_t block = kLargestBlock; block > 0; --block) {
    Schedule schedule = plan.schedule;
    schedule.set_algorithm(plan.family);
    schedule.set_channel_blocks_outer(by_channels ? 1 : 0);
    schedule.set_block_channels(by_channels ? block : 0);
    schedule.set_block_rows(by_channels ? 0 : block);
    const PlanPtr other = MakePlan(task, isa, schedule).value_or(nullptr);
    if (other == nullptr || other->SplitsChannels() != by_channels || other->units() < threads) continue;
    const double largest_share = Ratio(CeilDiv(other->units(), threads), other->units());
    const double cycles = other->EstimateCost(task, /*threads=*/1).cycles() * largest_share;
    if (best == nullptr || cycles < best_cycles) std::tie(best, best_cycles) = std::pair(other, cycles);
  }
  return best;
}

class MoveLister {
 public:
  MoveLister(const TaskChoice& task, const BestRecord& record, const VariantOptions& options, std::vector<Move>& moves)
      : task_(task.task), plan_(*task.choice.plan), record_(record), options_(options), moves_(moves) {}

  void AddSchedules(const std::vector<Schedule>& runners_up) {
    const Isa& isa = *options_.target.isa;
    // First, since this is what takes back a schedule that won alone and loses here.
    if (const absl::StatusOr<Schedule> usual = DefaultSchedule(task_, isa, options_.threads); usual.ok())
      AddSchedule(*usual, /*promise=*/4);
    if (const int64_t threads = PresentThreads(); threads > 1) {
      const PlanPtr split = Split(task_, isa, plan_, !plan_.SplitsChannels(), threads);
      if (split != nullptr) AddSchedule(split->schedule, /*promise=*/2);
    }
    for (size_t place = 0; place < runners_up.size(); ++place)
      AddSchedule(runners_up[place], /*promise=*/2.0 / static_cast<double>(1 + place));
  }

  void AddKnobs(const Uses& uses) {
    if (uses.any_joined) AddKnob(&Between::set_fuse, kNeverFuse, /*promise=*/2);
    if (uses.any_could_join) AddKnob(&Between::set_fuse, kAlwaysFuse, /*promise=*/2);
    if (uses.any_reads_view) AddKnob(&Between::set_copy_input, 1, /*promise=*/1);
    if (uses.any_alone) AddThreads();
  }

 private:
  int64_t PresentThreads() const {
    const int64_t chosen = std::min<int64_t>(record_.between.threads(), options_.threads);
    return chosen != 0 ? chosen : UsefulThreads(task_, options_.threads);
  }

  void AddThreads() {
    const int64_t present = PresentThreads();
    // Never down to one, which would have to fetch half of its input from another core.
    if (present >= 4 && Macs(task_) < kWorkOfASmallLayer * MacsWorthAThread(task_) * present)
      AddKnob(&Between::set_threads, present / 2, /*promise=*/3);
    const int64_t more = std::min<int64_t>(2 * present, options_.threads);
    if (more == present) return;
    // Its schedule may have no units to share out.
    for (const bool by_channels : {false, true}) {
      const PlanPtr split = Split(task_, *options_.target.isa, plan_, by_channels, more);
      if (split == nullptr) continue;
      Revision revision = {record_.slot, record_.schedule, split->schedule, record_.between};
      revision.between.set_threads(static_cast<uint32_t>(more));
      moves_.push_back({revision, absl::StrCat("threads=", more, by_channels ? "/channels" : "/rows"), /*promise=*/3});
    }
  }

  void AddSchedule(const Schedule& schedule, double promise) {
    const PlanPtr plan = MakePlan(task_, *options_.target.isa, schedule).value_or(nullptr);
    if (plan == nullptr || ToString(plan->schedule) == ToString(plan_.schedule)) return;
    moves_.push_back(
        {{record_.slot, record_.schedule, plan->schedule, record_.between}, ToString(plan->schedule), promise});
  }

  void AddKnob(void (Between::*set)(uint32_t), int64_t value, double promise) {
    Between alone;
    Between all = record_.between;
    for (Between* between : {&alone, &all}) (between->*set)(static_cast<uint32_t>(value));
    if (ToString(all) == ToString(record_.between)) return;
    moves_.push_back({{record_.slot, record_.schedule, record_.schedule, all}, ToString(alone), promise});
  }

  const Task& task_;
  const Plan& plan_;
  const BestRecord& record_;
  const VariantOptions& options_;
  std::vector<Move>& moves_;
};

}  // namespace

std::vector<Move> ListMoves(const Graph& graph, const TaskCalls& calls, const RunnersUp& runners_up,
                            const VariantOptions& options) {
  const std::map<size_t, Uses> uses = FindUses(graph, calls);
  std::vector<Move> moves;
  for (size_t number = 0; number < calls.tasks.size(); ++number) {
    const TaskChoice& task = calls.tasks[number];
    const std::optional<BestRecord>& record = task.choice.record;
    if (!record || !runners_up.contains(record->slot.task)) continue;
    MoveLister lister(task, *record, options, moves);
    lister.AddSchedules(runners_up.at(record->slot.task));
    if (uses.contains(number)) lister.AddKnobs(uses.at(number));
  }
  return moves;
}

std::vector<Schedule> ChooseRunnersUp(const BestRecord& record, const Isa& isa,
                                      const std::vector<TrialRecord>& trials) {
  const absl::StatusOr<Task> task = ParseKey(record.slot.task);
  if (!task.ok() || record.default_us <= 0) return {};
  std::map<std::string, const TrialRecord*> latest;
  for (const TrialRecord& trial : trials) latest[ToString(trial.schedule)] = &trial;
  latest.erase(ToString(record.schedule));
  std::multimap<double, Schedule> near;
  for (const auto& [text, trial] : latest) {
    const double relative = trial->relative.value_or(std::numeric_limits<double>::infinity());
    if (trial->purpose != TrialRecord::kDemotion && relative < kNearTheBest * record.best_us / record.default_us)
      near.emplace(relative, trial->schedule);
  }

  // Schedules that are alike in these differ in nothing that their neighbours feel, so only the fastest is taken.
  std::set<std::tuple<std::string, bool, uint32_t, uint32_t, uint32_t>> manners;
  std::vector<Schedule> chosen;
  for (const auto& [relative, schedule] : near) {
    const PlanPtr plan = MakePlan(*task, isa, schedule).value_or(nullptr);
    if (plan == nullptr || chosen.size() == kMostRunnersUp) continue;
    const Schedule& s = plan->schedule;
    if (manners
            .emplace(plan->algorithm(), plan->SplitsChannels(), s.stage_input(), s.channel_tiles_outer(),
                     s.prefetch_next_tile())
            .second)
      chosen.push_back(s);
  }
  return chosen;
}

}  // namespace hone
