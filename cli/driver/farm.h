// What all uses of a farm share.
#pragma once

#include "src/farm_client/connection.h"
#include "src/records/records.h"

namespace hone::driver {

// FarmConnection::Open, with gRPC kept from printing.
absl::StatusOr<std::unique_ptr<FarmConnection>> Connect(const ConnectionOptions& options);

// The best schedules in the farm's log. Fails if this hone could not build one of them as it was timed.
absl::StatusOr<std::vector<BestRecord>> FetchBestRecords(FarmConnection& connection);
absl::StatusOr<std::vector<BestRecord>> FetchBestRecords(const ConnectionOptions& farm);

}  // namespace hone::driver
