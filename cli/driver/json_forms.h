// The JSON of what the cache keeps, and of what Python and the provider are told. Its keys are the fields' names.
#pragma once

#include "nlohmann/json.hpp"
#include "src/model/import/parts/split.h"

namespace hone {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelMetadata, producer_name, graph_name, domain, description, graph_description,
                                   version, custom_metadata_map, has_overridable_weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SizeRange, least, most)
// Only what a part has.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GivenSizes, dims, any_size, usual, held)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelPart, file, sizes, nodes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SplitModel, parts, node_count, refusals)

}  // namespace hone
