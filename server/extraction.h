// Reads an uploaded model in a child process with limits on memory and time, so that no file can harm the server.
#pragma once

#include <functional>

#include "hone/v1/job_spec.pb.h"
#include "server/upload.h"

namespace hone {

// `command` starts a program that calls ExtractAsChild with the word that is added to it.
absl::StatusOr<v1::ModelTasks> ExtractInChild(std::vector<std::string> command, const Upload::Model& model,
                                              const v1::JobOptions& options, bool among_others,
                                              const std::function<bool()>& cancelled);

// Gives the exit status.
int ExtractAsChild(const std::filesystem::path& model);

}  // namespace hone
