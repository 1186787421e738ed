// The dashboard's routes under /api/, apart from HTTP, so that a report file gives the same answers. docs/dashboard.md
// has them all.
#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "hone/v1/farm.pb.h"
#include "src/records/book/lookup.h"
#include "tuner/log/log.h"

namespace hone::dashboard {

inline constexpr int kUsualEndedJobs = 20;

using Query = std::map<std::string, std::string>;

struct Document {
  std::string type;
  std::string body;
};

struct Source {
  std::filesystem::path log;
  // Every job that has not ended, and so many of the others.
  std::function<absl::StatusOr<v1::ListResponse>(int ended_jobs)> farm;
  // Whether a server has the log, and the farm can change.
  bool live = false;
};

// Only reads. It takes the best schedules from the log once, so a server makes one for each request.
class Api {
 public:
  explicit Api(const Source& source) : source_(source) {}

  // NotFound for an unknown route or subject, and InvalidArgument for a bad parameter.
  absl::StatusOr<Document> Answer(const std::string& route, const Query& query);

 private:
  const Source& source_;
  std::optional<Log> log_;
  ScheduleBook book_;
};

// What a client is sent in place of an answer.
Document Refusal(const absl::Status& status);

}  // namespace hone::dashboard
