// Makes a host with AVX2 run code for any x86-64 CPU, within this process.
#pragma once

#include <atomic>

#include "src/kernels/target/target.h"

namespace hone {

bool CanEmulate(const Target& target);

// While one lives, what is compiled has the instructions that the host lacks replaced, and a library finds every
// feature in its CPU. Tile instructions stay wherever the request for tile data succeeds, so an emulator of machine
// code sees them.
class Emulation {
 public:
  static constexpr uint32_t kAllFeatures =
      runtime::kAvx2 | runtime::kAvxVnni | runtime::kAvx512 | runtime::kAvx512Vnni | runtime::kAvx512Vbmi;

  explicit Emulation(uint32_t host_features = runtime::hone_cpu_features(),
                     bool host_has_tiles = runtime::hone_request_tiles());
  ~Emulation();
  Emulation(const Emulation&) = delete;
  Emulation& operator=(const Emulation&) = delete;

  // Whether this thread has a tile configuration.
  bool TilesAreInUse() const;

  const uint32_t host_features;
  const bool host_has_tiles;
  // What libraries are told when they ask for tile data, and how often they have.
  bool grants_tiles = true;
  std::atomic<int> requests = 0;
};

}  // namespace hone
