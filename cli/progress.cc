#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_format.h"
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

Progress::Progress(absl::Time start, const TuningOptions& options)
    : start_(start), options_(options), terminal_(IsTerminal()), next_(start) {}

Progress::~Progress() {
  if (terminal_) std::fputs(kWipeLine, stderr);
}

void Progress::Show(const TuningReport& report) {
  const absl::Time now = absl::Now();
  if (now < next_) return;
  next_ =
      now + (terminal_ ? absl::Milliseconds(100) : std::clamp((now - start_) / 4, absl::Seconds(2), absl::Seconds(30)));

  // Whichever limit is nearer decides.
  double done = absl::FDivDuration(now - start_, options_.deadline - start_);
  if (options_.trials) done = std::max(done, Ratio(report.trials, std::max<int64_t>(*options_.trials, 1)));
  done = std::min(done, 1.0);
  std::string text = absl::StrFormat("%3.0f%%  ", 100 * done);
  if (done > 0) absl::StrAppend(&text, Fixed(absl::ToDoubleSeconds(now - start_) * (1 - done) / done, 0), " s left, ");
  absl::StrAppend(&text, Count(report.trials, "trial"));
  if (const double best = report.Total(&BestRecord::best_us); best > 0) {
    absl::StrAppend(&text, ", ", Fixed(best / 1000, 3), " ms, gain ",
                    Fixed(report.Total(&BestRecord::default_us) / best, 2), "x");
  }
  if (!terminal_) return Notice(text);
  const auto filled = static_cast<size_t>(done * kBarWidth);
  const std::string line =
      absl::StrCat("[", std::string(filled, '#'), std::string(kBarWidth - filled, '-'), "] ", text);
  std::fputs((kWipeLine + line.substr(0, TerminalWidth() - 1)).c_str(), stderr);
}

}  // namespace hone::cli
