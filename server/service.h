// The calls of hone.v1.Farm.
#pragma once

#include <memory>

#include "server/farm.h"

namespace grpc {
class Service;
}

namespace hone {

std::unique_ptr<grpc::Service> MakeFarmService(Farm& farm);

}  // namespace hone
