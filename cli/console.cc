#include "cli/console.h"

#include "cli/output.h"

namespace hone::cli {

driver::Callbacks Console::callbacks() {
  driver::Callbacks callbacks = {.cancelled = Interrupts::Happened};
  callbacks.notice = [this](const std::string& message) {
    if (progress_) {
      progress_->Say(message);
    } else {
      Notice(message);
    }
  };
  callbacks.progress = [this](const driver::TuningProgress& figures) {
    if (progress_) progress_->Show(figures);
  };
  callbacks.begin_phase = [this](driver::Phase phase) {
    interrupts_.emplace();
    if (phase == driver::Phase::kSearch) progress_.emplace();
  };
  callbacks.end_phase = [this] {
    progress_.reset();
    interrupts_.reset();
  };
  return callbacks;
}

driver::Callbacks PrintNotices() { return {.notice = Notice}; }

}  // namespace hone::cli
