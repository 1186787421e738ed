#include "cli/events.h"

#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "nlohmann/json.hpp"
#include "src/base/check.h"

namespace hone::cli {
namespace {

constexpr const char* kEventsVariable = "HONE_EVENTS_FD";
std::FILE* listener = nullptr;

// One call writes the whole line, so the lines of several threads do not mix.
void Send(const nlohmann::ordered_json& event) {
  HONE_CHECK(listener != nullptr);
  const std::string line = event.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
  std::fputs(line.c_str(), listener);
  std::fflush(listener);
}

}  // namespace

void OpenEvents() {
  const char* number = std::getenv(kEventsVariable);
  if (int descriptor = 0; number != nullptr && absl::SimpleAtoi(number, &descriptor))
    listener = fdopen(descriptor, "w");
  unsetenv(kEventsVariable);
}

bool HasEventListener() { return listener != nullptr; }

void SendNotice(const std::string& message) { Send({{"event", "notice"}, {"message", message}}); }
void SendProgress(double done, const std::string& text) {
  Send({{"event", "progress"}, {"done", done}, {"text", text}});
}
void SendScoreRequest(int64_t outputs, int64_t sample) {
  Send({{"event", "score"}, {"outputs", outputs}, {"sample", sample}});
}
void SendError(const std::string& code, const std::string& message) {
  Send({{"event", "error"}, {"code", code}, {"message", message}});
}

const char* ErrorCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument: return "invalid";
    case absl::StatusCode::kUnimplemented: return "unsupported";
    case absl::StatusCode::kOutOfRange: return "sizes";
    case absl::StatusCode::kNotFound: return "not_found";
    case absl::StatusCode::kCancelled: return "interrupted";
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kResourceExhausted: return "unavailable";
    default: return "failed";
  }
}

}  // namespace hone::cli
