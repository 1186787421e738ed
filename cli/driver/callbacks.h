// How the driver reaches its caller. The driver is hone's top layer: each of its functions does one whole job for the
// command line or a binding. It never prints, reads no flags, and installs no signal handlers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace hone::driver {

struct TuningProgress {
  double done = 0;  // From 0 to 1.
  std::optional<double> seconds_left;
  int64_t trials = 0;
  // Summed over the tasks that have been timed.
  double default_us = 0;
  double best_us = 0;
};

// The long stretches of work, which wind up in good order when they are cancelled.
enum class Phase : uint8_t { kSearch, kModelTiming, kWorkingForFarm };

struct Callbacks {
  // A remark for the user that is no error.
  std::function<void(const std::string&)> notice = [](const std::string&) {};
  // Called during Phase::kSearch.
  std::function<void(const TuningProgress&)> progress = [](const TuningProgress&) {};
  // Polled only during a phase, possibly by another thread. Once true, it must stay so.
  std::function<bool()> cancelled = [] { return false; };
  // Phases do not nest.
  std::function<void(Phase)> begin_phase = [](Phase) {};
  std::function<void()> end_phase = [] {};
};

// Begins a phase, and ends it on leaving the scope. `callbacks` must outlive it.
class ScopedPhase {
 public:
  ScopedPhase(Phase phase, const Callbacks& callbacks) : callbacks_(callbacks) { callbacks_.begin_phase(phase); }
  ScopedPhase(const ScopedPhase&) = delete;
  ScopedPhase& operator=(const ScopedPhase&) = delete;
  ~ScopedPhase() { callbacks_.end_phase(); }

 private:
  const Callbacks& callbacks_;
};

}  // namespace hone::driver
