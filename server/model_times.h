// What clients say of the models that they have built and timed.
#pragma once

#include "hone/v1/farm.pb.h"
#include "tuner/log/log.h"

namespace hone {

// Stores nothing unless all of the request is valid.
absl::Status StoreModelTime(const v1::AddModelTimeRequest& request, Log& log);

}  // namespace hone
