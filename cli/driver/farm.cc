#include "cli/driver/farm.h"

#include "src/records/wire.h"

namespace hone::driver {

absl::StatusOr<std::unique_ptr<FarmConnection>> Connect(const ConnectionOptions& options) {
  SilenceGrpc();
  return FarmConnection::Open(options);
}

absl::StatusOr<std::vector<BestRecord>> FetchBestRecords(FarmConnection& connection) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::BestSchedule> fetched, connection.FetchBest());
  std::vector<BestRecord> records;
  for (const v1::BestSchedule& best : fetched) {
    // Without the knob it would be another schedule, which nobody has timed.
    if (!Schedule::GetReflection()->GetUnknownFields(best.schedule()).empty())
      return absl::FailedPreconditionError("the server's schedules have a knob from a newer hone; upgrade this one");
    records.push_back(FromWire(best));
  }
  return records;
}

absl::StatusOr<std::vector<BestRecord>> FetchBestRecords(const ConnectionOptions& farm) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection, Connect(farm));
  return FetchBestRecords(*connection);
}

}  // namespace hone::driver
