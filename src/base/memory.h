// Memory for weights, of which a model may have more than the machine has room for.
#pragma once

#include <cstdint>
#include <memory>

namespace hone {

// So many zeros, and at least one. Once the large ones on the heap have reached a bound, further ones lie in temporary
// files, whose pages the system can take back whenever it needs to.
std::shared_ptr<char> AllocateZeros(int64_t bytes);

}  // namespace hone
