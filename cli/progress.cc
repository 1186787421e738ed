#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/events.h"
#include "cli/output.h"
#include "src/base/text.h"

namespace hone::cli {
namespace {

constexpr int kBarWidth = 20;
constexpr const char* kWipeLine = "\r\x1B[K";

bool IsTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || absl::string_view(kind) != "dumb");
}

size_t TerminalWidth() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress() : terminal_(!HasEventListener() && IsTerminal()) {}

Progress::~Progress() {
  if (terminal_) std::fputs(kWipeLine, stderr);
}

void Progress::Say(const std::string& message) const {
  if (terminal_) std::fputs(kWipeLine, stderr);
  Notice(message);
}

void Progress::Show(const driver::TuningProgress& figures) {
  std::string details = Count(figures.trials, "trial");
  if (figures.best_us > 0)
    absl::StrAppend(&details, ", tasks at ", Fixed(figures.best_us / 1000, 3), " ms from ",
                    Fixed(figures.default_us / 1000, 3));
  Show(figures.done, figures.seconds_left, details);
}

void Progress::Show(double done, std::optional<double> seconds_left, const std::string& details) {
  const absl::Time now = absl::Now();
  if (now < next_) return;
  next_ = now + (terminal_ || HasEventListener() ? absl::Milliseconds(100)
                                                 : std::clamp((now - start_) / 4, absl::Seconds(2), absl::Seconds(30)));

  done = done > 0 ? std::min(done, 1.0) : 0;
  const std::string text = absl::StrCat(absl::StrFormat("%3.0f%%  ", 100 * done),
                                        seconds_left ? Fixed(*seconds_left, 0) + " s left, " : "", details);
  if (HasEventListener()) return SendProgress(done, text);
  if (!terminal_) return Notice(text);
  const auto filled = static_cast<size_t>(done * kBarWidth);
  const std::string line =
      absl::StrCat("[", std::string(filled, '#'), std::string(kBarWidth - filled, '-'), "] ", text);
  std::fputs((kWipeLine + line.substr(0, TerminalWidth() - 1)).c_str(), stderr);
}

}  // namespace hone::cli
