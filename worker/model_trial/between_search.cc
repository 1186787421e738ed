// A run of the model times all its calls, so one round tries many moves at once. Each is judged by its *window*: the
// calls of its task, with the call before and the call after each. No two windows of a round overlap.
//
//   calls     a  b  c  d  e  f  g  h
//   moves        ^        ^
//   windows  [-------][-------]
#include "worker/model_trial/between_search.h"

#include "absl/time/clock.h"
#include "src/base/statistics.h"
#include "src/kernels/families/defaults.h"
#include "worker/model_trial/agreement.h"
#include "worker/model_trial/rehearsal.h"
#include "worker/model_trial/stopwatch.h"

namespace hone {
namespace {

struct Effort {
  absl::Duration duration;
  int fewest_rounds;
};
constexpr Effort kScreening = {absl::Milliseconds(40), 7};
constexpr Effort kConfirming = {absl::Milliseconds(100), 12};
constexpr Effort kLastWord = {absl::Milliseconds(400), 16};
constexpr size_t kMostRounds = 400;

// A move that saves less of the whole model is not worth a changed line in a lock file.
constexpr double kLeastSaving = 0.0005;
// All moves together must make the whole model this much faster.
constexpr double kWholeModelWin = 0.998;
// A quicker model has its weights in a core's own cache, where the other side's have just been.
constexpr double kMicrosecondsOfASmallModel = 3000;
// Moves that have won change what their neighbours' moves are worth.
constexpr int kMostPasses = 3;
// Each other layout of a layer's weights stays in memory.
constexpr int64_t kMostExtraConstantBytes = 512 << 20;

using Window = std::set<int64_t>;  // Places of nodes.

struct Attempt {
  Move move;
  Window window;
  double ratio = 1;  // The window's time with the move, over that without.
};

// A set of records, ready to run.
struct Version {
  ScheduleBook book;
  TaskCalls planned;
  Rehearsal::Take take;
};

// For each round, the time of each call.
using Samples = std::vector<std::vector<double>>;

// A stage is a call with the nodes since the call before. These are the last node of each.
std::vector<int64_t> EndsOfStages(const Rehearsal::Take& take) {
  std::set<int64_t> ends;
  for (const MadeCall& call : take.calls) {
    if (call.info.kernel != kHaloKernel) ends.insert(call.info.node);
  }
  return {ends.begin(), ends.end()};
}

// By the keys of the tasks that run.
std::map<std::string, Window> WindowsOf(const Rehearsal::Take& take) {
  const std::vector<int64_t> ends = EndsOfStages(take);
  std::map<std::string, Window> windows;
  for (const MadeCall& call : take.calls) {
    const int64_t stage = std::ranges::lower_bound(ends, call.info.node) - ends.begin();
    const int64_t first = stage < 2 ? 0 : ends[stage - 2] + 1;
    const int64_t last = ends[std::min(stage + 1, std::ssize(ends) - 1)];
    for (const std::string& key : call.info.tasks) {
      for (int64_t node = first; node <= last; ++node) windows[key].insert(node);
    }
  }
  return windows;
}

std::vector<double> TimesIn(const Window& window, const Rehearsal::Take& take, const Samples& samples) {
  std::vector<double> times(samples.size());
  for (size_t call = 0; call < take.calls.size(); ++call) {
    if (!window.contains(take.calls[call].info.node)) continue;
    for (size_t round = 0; round < samples.size(); ++round) times[round] += samples[round][call];
  }
  return times;
}

class Search {
 public:
  Search(const SizedModel& model, const BetweenOptions& options)
      : model_(model), options_(options), deadline_(absl::Now() + options.budget), rehearsal_(model, options.variant) {}

  absl::StatusOr<BetweenOutcome> Run(const ScheduleBook& book) {
    HONE_RETURN_IF_ERROR(Start(book));
    BetweenOutcome outcome;
    for (int pass = 0; pass < kMostPasses; ++pass) {
      HONE_ASSIGN_OR_RETURN(const bool finished, TryAllMoves());
      outcome.tried_all |= finished;
      if (!finished || !ForgetMovesNearWinners()) break;
    }
    if (!losses_.empty() && WinsAsAWhole()) outcome.verdicts = ListVerdicts();
    outcome.weighed = weighed_;
    return outcome;
  }

 private:
  absl::StatusOr<Version> Prepare(ScheduleBook book) {
    HONE_ASSIGN_OR_RETURN(TaskCalls planned, PlanTaskCalls(model_, book, options_.variant));
    HONE_ASSIGN_OR_RETURN(Rehearsal::Take take, rehearsal_.Prepare(planned));
    return Version{std::move(book), std::move(planned), std::move(take)};
  }

  absl::StatusOr<Version> PrepareWith(const std::vector<Attempt>& attempts) {
    ScheduleBook book = best_.book;
    for (const Attempt& attempt : attempts) book.Apply(attempt.move.revision);
    HONE_ASSIGN_OR_RETURN(Version version, Prepare(std::move(book)));
    HONE_RETURN_IF_ERROR(
        CheckAgreement(version.take.program, rehearsal_.Outputs(version.take), first_.take.program, expected_));
    return version;
  }

  absl::Status Start(const ScheduleBook& book) {
    HONE_ASSIGN_OR_RETURN(first_, Prepare(book));
    best_ = first_;
    expected_ = rehearsal_.Outputs(first_.take);
    most_constant_bytes_ = rehearsal_.constant_bytes() + kMostExtraConstantBytes;
    const std::vector<double> times = rehearsal_.TimeCalls(first_.take);
    for (size_t i = 0; i < times.size(); ++i) {
      model_us_ += times[i];
      for (const std::string& key : first_.take.calls[i].info.tasks) task_us_[key] += times[i];
    }
    return absl::OkStatus();
  }

  // Calls `time` on both in turn. Neither always goes first.
  template <typename Time>
  auto Alternate(const Version& a, const Version& b, const Effort& effort, Time time) {
    std::array<std::vector<decltype(time(a.take))>, 2> samples;
    const absl::Time end = absl::Now() + effort.duration;
    for (size_t round = 0; std::cmp_less(round, effort.fewest_rounds) || (round < kMostRounds && absl::Now() < end);
         ++round) {
      for (const size_t side : {round % 2, 1 - round % 2}) {
        const Rehearsal::Take& take = side == 0 ? a.take : b.take;
        if (model_us_ < kMicrosecondsOfASmallModel) rehearsal_.TimeRun(take);
        samples[side].push_back(time(take));
      }
    }
    return samples;
  }

  absl::Duration TimeOf(const Effort& effort) const {
    return std::max(effort.duration, absl::Microseconds(2 * effort.fewest_rounds * model_us_));
  }

  // The most promising moves that have not been tried, and whose windows do not overlap.
  std::vector<Attempt> ChooseAttempts() {
    const Graph& graph = model_.RegionAt(model_.UsualSizes()).graph();
    std::vector<Move> moves = ListMoves(graph, best_.planned, options_.runners_up, options_.variant);
    std::ranges::stable_sort(moves, std::greater(),
                             [&](const Move& move) { return move.promise * task_us_[move.revision.slot.task]; });
    const std::map<std::string, Window> windows = WindowsOf(best_.take);
    Window taken;
    std::vector<Attempt> attempts;
    for (Move& move : moves) {
      const auto window = windows.find(move.revision.slot.task);
      if (window == windows.end() ||
          std::ranges::any_of(window->second, [&](int64_t node) { return taken.contains(node); }))
        continue;
      if (!tried_[window->first].insert(move.name).second) continue;
      taken.insert(window->second.begin(), window->second.end());
      attempts.push_back({std::move(move), window->second});
    }
    return attempts;
  }

  absl::StatusOr<std::vector<Attempt>> KeepWinners(std::vector<Attempt> attempts, const Effort& effort) {
    if (attempts.empty()) return attempts;
    HONE_ASSIGN_OR_RETURN(const Version moved, PrepareWith(attempts));
    const auto [before, after] =
        Alternate(best_, moved, effort, [&](const Rehearsal::Take& take) { return rehearsal_.TimeCalls(take); });
    std::vector<Attempt> winners;
    for (Attempt& attempt : attempts) {
      const std::vector<double> without = TimesIn(attempt.window, best_.take, before);
      const std::vector<double> with = TimesIn(attempt.window, moved.take, after);
      attempt.ratio = Median(PairedRatios(with, without));
      if (Beats(with, without) && (1 - attempt.ratio) * Median(without) > kLeastSaving * model_us_)
        winners.push_back(std::move(attempt));
    }
    return winners;
  }

  absl::Status CheckSchedule(const Revision& revision) const {
    if (ToString(revision.schedule) == ToString(revision.replaced)) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(revision.slot.task));
    const std::optional<ValueClass>& values = best_.book.records().at(revision.slot).values;
    return WithContext(options_.check(task, values.value_or(UsualValues(task)), revision.schedule),
                       absl::StrCat(revision.slot.task, " with ", ToString(revision.schedule)));
  }

  absl::Status Adopt(const std::vector<Attempt>& winners) {
    if (winners.empty()) return absl::OkStatus();
    for (const Attempt& winner : winners) {
      const Revision& revision = winner.move.revision;
      HONE_RETURN_IF_ERROR(CheckSchedule(revision));
      losses_.try_emplace(revision.slot, 1).first->second /= winner.ratio;
      tried_[revision.slot.task].insert(ToString(revision.replaced));
      changed_.insert(winner.window.begin(), winner.window.end());
    }
    HONE_ASSIGN_OR_RETURN(best_, PrepareWith(winners));
    return absl::OkStatus();
  }

  // False if time or memory ran out first.
  absl::StatusOr<bool> TryAllMoves() {
    while (true) {
      const absl::Time start = absl::Now();
      const bool has_room =
          start + last_round_ + TimeOf(kLastWord) < deadline_ && rehearsal_.constant_bytes() < most_constant_bytes_;
      std::vector<Attempt> attempts = ChooseAttempts();
      if (attempts.empty() || !has_room) return attempts.empty();
      for (const Attempt& attempt : attempts) weighed_.insert(attempt.move.revision.slot.task);
      // Among many moves some win by chance, but seldom twice.
      HONE_ASSIGN_OR_RETURN(attempts, KeepWinners(std::move(attempts), kScreening));
      HONE_ASSIGN_OR_RETURN(attempts, KeepWinners(std::move(attempts), kConfirming));
      HONE_RETURN_IF_ERROR(Adopt(attempts));
      last_round_ = absl::Now() - start;
    }
  }

  // False if there are none.
  bool ForgetMovesNearWinners() {
    for (const auto& [key, window] : WindowsOf(best_.take)) {
      if (std::ranges::any_of(window, [&](int64_t node) { return changed_.contains(node); })) tried_.erase(key);
    }
    return !std::exchange(changed_, {}).empty();
  }

  // Windows miss what a move does to calls further off, as through the cache.
  bool WinsAsAWhole() {
    const auto [before, after] =
        Alternate(first_, best_, kLastWord, [&](const Rehearsal::Take& take) { return rehearsal_.TimeRun(take); });
    return Median(PairedRatios(after, before)) < kWholeModelWin;
  }

  Verdicts ListVerdicts() const {
    Verdicts verdicts;
    for (const auto& [slot, loss] : losses_) {
      BestRecord record = first_.book.records().at(slot);
      const BestRecord& chosen = best_.book.records().at(slot);
      const Schedule usual =
          DefaultSchedule(ParseKey(slot.task).value_or(Task()), *options_.variant.target.isa, options_.variant.threads)
              .value_or(Schedule());
      if (ToString(chosen.schedule) == ToString(usual) && ToString(record.schedule) != ToString(usual))
        verdicts.demotions.emplace_back(Demotion{slot, record.schedule, usual, loss}).ApplyTo(record);
      if (ToString(chosen.schedule) != ToString(record.schedule) ||
          ToString(chosen.between) != ToString(record.between))
        verdicts.revisions.push_back({slot, record.schedule, chosen.schedule, chosen.between});
    }
    return verdicts;
  }

  const SizedModel& model_;
  const BetweenOptions& options_;
  const absl::Time deadline_;
  Rehearsal rehearsal_;
  Version first_;
  Version best_;
  std::vector<Array> expected_;
  int64_t most_constant_bytes_ = 0;
  double model_us_ = 0;
  std::map<std::string, double> task_us_;
  absl::Duration last_round_;
  std::map<std::string, std::set<std::string>> tried_;  // The names of moves, by task.
  std::set<std::string> weighed_;
  Window changed_;                 // In this pass.
  std::map<Slot, double> losses_;  // Of each changed task: its window's first time over its last.
};

}  // namespace

absl::StatusOr<BetweenOutcome> SearchBetweenLayers(const SizedModel& model, const ScheduleBook& book,
                                                   const BetweenOptions& options) {
  return Search(model, options).Run(book);
}

}  // namespace hone
