// A tuning job's progress on stderr: a bar that is redrawn on a terminal, and a line now and then anywhere else.
#pragma once

#include "tuner/tuner.h"

namespace hone::cli {

class Progress {
 public:
  Progress(absl::Time start, const TuningOptions& options);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  // Wipes the bar.
  ~Progress();

  void Show(const TuningReport& report);

 private:
  absl::Time start_;
  const TuningOptions& options_;
  bool terminal_;
  absl::Time next_;
};

}  // namespace hone::cli
