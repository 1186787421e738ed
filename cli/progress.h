// A long job's progress on stderr: a bar that is redrawn on a terminal, and a line now and then anywhere else.
#pragma once

#include <optional>
#include <string>

#include "absl/time/clock.h"
#include "cli/driver/callbacks.h"

namespace hone::cli {

class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  // Wipes the bar.
  ~Progress();

  void Show(const driver::TuningProgress& figures);
  // `done` is from 0 to 1.
  void Show(double done, std::optional<double> seconds_left, const std::string& details);
  // A notice above the bar.
  void Say(const std::string& message) const;

 private:
  absl::Time start_ = absl::Now();
  absl::Time next_ = start_;
  bool terminal_;
};

}  // namespace hone::cli
