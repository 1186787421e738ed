// Tells a program that runs hone what a person would read on stderr. With HONE_EVENTS_FD=N in the environment, notices,
// progress and the error go to descriptor N instead, each as one line of JSON. docs/python.md has the format.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace hone::cli {

// Call it once, before any thread or child is started. Children do not inherit the variable.
void OpenEvents();

bool HasEventListener();

// REQUIRES, for each: there is a listener.
void SendNotice(const std::string& message);
void SendProgress(double done, const std::string& text);
void SendScoreRequest(int64_t outputs, int64_t sample);
void SendError(const std::string& code, const std::string& message);

// What kind of failure it is, in a word that a program can act on.
const char* ErrorCode(const absl::Status& status);

}  // namespace hone::cli
