#include "src/quantize/search/times.h"

#include <algorithm>

#include "src/kernels/task/layer_work.h"
#include "src/model/graph/nesting.h"
#include "src/model/passes/passes.h"
#include "src/quantize/search/estimates.h"

namespace hone::quantize {
namespace {

// One kernel of a built model, as a part of an offer's time on one CPU.
struct Entry {
  Offer* offer;
  size_t cpu;
  double runs;
  double other_microseconds;
  std::optional<Task> task;
};

class Timer {
 public:
  Timer(const Workshop& shop, const TimeSource& source, Units& units) : shop_(shop), source_(source), units_(units) {}

  absl::StatusOr<std::vector<bool>> Run() {
    std::set<Precision> precisions;
    for (Unit& unit : units_.all) {
      for (auto& [precision, offer] : unit.offers) {
        precisions.insert(precision);
        offer.microseconds.assign(source_.targets.size(), 0);
      }
    }
    // The usual precision and float come first, since no search can do without them.
    std::vector<Precision> in_order(precisions.begin(), precisions.end());
    std::ranges::rotate(in_order.begin() + 1, in_order.end() - 1, in_order.end());
    for (int64_t i = 0; i < std::ssize(in_order); ++i)
      HONE_RETURN_IF_ERROR(AddModel(in_order[i], Stretch().Part(i, std::ssize(in_order))));
    HONE_ASSIGN_OR_RETURN(std::vector<bool> all_logged, SumEntries());
    SetCosts();
    return all_logged;
  }

 private:
  Slot SlotOf(const std::string& key, size_t cpu) const { return {key, source_.targets[cpu].name, source_.threads}; }

  absl::Status AddModel(Precision precision, Stretch stretch) {
    HONE_RETURN_IF_ERROR(shop_.pace.Tell(stretch.from));
    Choices choices;
    for (const Unit& unit : units_.all)
      choices.push_back(unit.offers.contains(precision) ? precision : Precision::kFloat);
    HONE_ASSIGN_OR_RETURN(const OnnxFile file, shop_.builder.Write(MixOf(shop_.parts, units_, choices)));
    HONE_ASSIGN_OR_RETURN(const SizedModel imported, shop_.builder.Read(file));
    std::map<DType, SizedModel> optimized;  // By the activations of each architecture.
    for (size_t cpu = 0; cpu < source_.targets.size(); ++cpu) {
      const DType activations = source_.targets[cpu].activations();
      if (!optimized.contains(activations)) {
        HONE_ASSIGN_OR_RETURN(optimized[activations], OptimizeModel(imported, activations));
      }
      const std::set<std::string> keys = AddEntries(optimized.at(activations), file, precision, cpu);
      MissingTimes missing = {
          NameOf(precision, shop_.recipe.options()), file.bytes,           shop_.builder.sizes(), source_.targets[cpu],
          ExtractTasks(optimized.at(activations)),   shop_.pace.Deadline()};
      HONE_ASSIGN_OR_RETURN(const ScheduleBook book, source_.read());
      std::erase_if(missing.tasks, [&](const TaskUses& uses) {
        const auto record = book.records().find(SlotOf(uses.key, cpu));
        return !keys.contains(uses.key) || (record != book.records().end() && !record->second.stale());
      });
      if (missing.tasks.empty() || shop_.pace.MustHurry()) continue;
      HONE_RETURN_IF_ERROR(source_.measure(missing));
      shop_.pace.MustHurry();  // This notes whether the deadline has cut it short.
    }
    return absl::OkStatus();
  }

  // Gives the keys of their tasks.
  std::set<std::string> AddEntries(const SizedModel& optimized, const OnnxFile& file, Precision precision, size_t cpu) {
    const Graph& graph = optimized.graph();
    const RegionWork work = std::move(WorkOfLayers(optimized).front());
    const std::vector<int64_t> turns = CountTurns(graph);
    std::set<std::string> keys;
    for (size_t place = 0; place < graph.nodes.size(); ++place) {
      const Node& node = graph.nodes[place];
      const auto source = file.sources.find(graph.origins[node.origin].name);
      Unit& unit = units_.all[source == file.sources.end() ? 0 : units_.owners[source->second]];
      if (!unit.offers.contains(precision)) continue;
      const auto task = work.find(&node);
      const auto runs = static_cast<double>(turns[place]);
      const double other =
          EstimateOtherMicroseconds(graph, node, task != work.end(), source_.targets[cpu], source_.threads);
      Entry& entry = entries_.emplace_back(Entry{&unit.offers.at(precision), cpu, runs, runs * other});
      if (task == work.end()) continue;
      entry.task = task->second.task;
      entry.runs *= static_cast<double>(Usually(graph, task->second.images));
      keys.insert(Key(task->second.task));
    }
    return keys;
  }

  // All times are read after the last has been taken, so a later run that finds them in the log has the same ones.
  absl::StatusOr<std::vector<bool>> SumEntries() {
    HONE_ASSIGN_OR_RETURN(const ScheduleBook book, source_.read());
    std::vector<bool> all_logged(source_.targets.size(), true);
    for (const Entry& entry : entries_) {
      double& sum = entry.offer->microseconds[entry.cpu];
      sum += entry.other_microseconds;
      if (!entry.task) continue;
      const auto record = book.records().find(SlotOf(Key(*entry.task), entry.cpu));
      const bool is_logged = record != book.records().end() && record->second.best_us > 0;
      HONE_ASSIGN_OR_RETURN(const double microseconds,
                            is_logged
                                ? record->second.best_us
                                : EstimateTaskMicroseconds(*entry.task, source_.targets[entry.cpu], source_.threads));
      sum += entry.runs * microseconds;
      if (!is_logged) all_logged[entry.cpu] = false;
    }
    return all_logged;
  }

  // A slow CPU must not outweigh a fast one, so each is scaled to take as long for the float model as the first does.
  void SetCosts() {
    std::vector<double> in_float(source_.targets.size(), std::numeric_limits<double>::min());
    for (const Unit& unit : units_.all)
      std::ranges::transform(in_float, unit.offers.at(Precision::kFloat).microseconds, in_float.begin(), std::plus());
    for (Unit& unit : units_.all) {
      for (auto& [precision, offer] : unit.offers) {
        for (size_t cpu = 0; cpu < in_float.size(); ++cpu)
          offer.cost += offer.microseconds[cpu] * (in_float[0] / in_float[cpu]) / static_cast<double>(in_float.size());
      }
    }
  }

  const Workshop& shop_;
  const TimeSource& source_;
  Units& units_;
  std::vector<Entry> entries_;
};

}  // namespace

absl::StatusOr<std::vector<bool>> FindTimes(const Workshop& shop, const TimeSource& source, Units& units) {
  HONE_CHECK(!source.targets.empty());
  shop.pace.Begin(Stage::kTiming);
  return Timer(shop, source, units).Run();
}

}  // namespace hone::quantize
