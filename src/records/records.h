// What the log and the lock file hold.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "hone/v1/trial.pb.h"
#include "src/kernels/schedule/schedule.h"
#include "src/kernels/task/value_class.h"

namespace hone {

// What a schedule is tuned for.
struct Slot {
  std::string task;  // Its key.
  std::string target;
  int64_t threads = 1;

  auto operator<=>(const Slot&) const = default;
};

struct TrialRecord {
  // kDisturbed is a retiming that decided nothing, because the machine was not quiet.
  enum Purpose : uint8_t { kDefault, kSearch, kRetime, kDemotion, kDisturbed };

  Slot slot;
  Schedule schedule;
  Purpose purpose = kSearch;
  v1::Measurement measurement;
  // Time as a multiple of the default schedule's, which was timed in alternation: measured, and as the model expected.
  std::optional<double> relative;
  std::optional<double> predicted;
  int64_t uid = 0;  // A trial with a uid is stored once. 0 gets a random one.
};

// The schedule that won its last paired retiming on one kind of CPU.
struct BestRecord {
  Slot slot;
  std::string measured_on;
  Schedule schedule;
  double best_us = 0;
  double default_us = 0;
  int64_t generator = kGeneratorVersion;
  std::optional<ValueClass> values;        // That it was timed with, where that is known.
  Between between;                         // It goes with this schedule.
  std::optional<int64_t> lent_by_threads;  // In a book for another thread count, the one that it was tuned for.
  double spread = 0;                       // Of its gain, as a share of that. 0 if it is not known.

  bool stand_in() const { return measured_on != slot.target; }
  bool stale() const { return generator != kGeneratorVersion; }
  const char* source_name() const { return stand_in() ? "stand-in" : "tuned"; }
};

// A best schedule that was slower than the default in a built model.
struct Demotion {
  Slot slot;
  Schedule schedule;
  Schedule default_schedule;
  double relative = 1;

  void ApplyTo(BestRecord& record) const {
    record.schedule = default_schedule;
    record.best_us = record.default_us;
    record.between.Clear();
    record.spread = 0;
  }
};

// A model as it is built for one CPU and thread count, and the kind of CPU that timed it.
struct ModelSlot {
  std::string sha256;
  std::string inputs;
  std::string target;
  int64_t threads = 1;
  std::string measured_on;
};

// What a part of a built model takes of its time.
struct LayerShare {
  std::string name;
  std::string kernel;  // An operator's name, or the keys of its tasks.
  std::string algorithm;
  double share = 0;
};

struct ModelTime {
  ModelSlot slot;
  std::string schedules;  // See ScheduleBook::Digest.
  double default_us = 0;
  double tuned_us = 0;
  bool brief = false;              // It was taken in too few rounds to judge any schedule by.
  std::vector<LayerShare> layers;  // In order. The log gives them only when asked.
  double spread = 0;               // As in BestRecord.
};

// Of a model with more layers, only the slowest are reported.
inline constexpr int kMostTimedLayers = 2000;

struct JobRow {
  int64_t id = 0;
  bool ended = false;
  std::string status;
};

// For BestRecord::values, which only informs: nothing if the text is empty, or from a newer hone.
std::optional<ValueClass> KnownValues(absl::string_view text);

// "ok", "compile_error", "crash", "timeout" or "wrong_result".
std::string OutcomeName(v1::Measurement::Outcome outcome);

}  // namespace hone
