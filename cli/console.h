// Connects the driver to the terminal: notices and progress go to stderr, and Ctrl-C cancels.
#pragma once

#include <optional>

#include "cli/driver/callbacks.h"
#include "cli/interrupts.h"
#include "cli/progress.h"

namespace hone::cli {

// Signals are caught only during the driver's phases. At other times they end the process at once.
class Console {
 public:
  // They must not outlive the console.
  driver::Callbacks callbacks();

 private:
  std::optional<Interrupts> interrupts_;
  std::optional<Progress> progress_;
};

// For calls that have no phases.
driver::Callbacks PrintNotices();

}  // namespace hone::cli
