// The provider's options, as the flags of the hone program.
#pragma once

#include "provider/ort.h"

namespace hone::provider {

// Each comes from the session's provider options, or else from the environment. One that is not known gets a warning.
std::vector<std::string> FlagsFromOptions(const OrtSessionOptions* session, const Ort::Logger& logger);

}  // namespace hone::provider
