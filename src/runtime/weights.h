// The file that holds a library's weights when they lie outside it. Users keep these, so a change needs a new version.
//
//   | WeightsHeader | zeros | the constants, as they would lie in the library |
//   0                       kWeightsStart
#pragma once

#include <stdint.h>

namespace hone::runtime {

inline constexpr int64_t kWeightsStart = 4096;

// Little-endian.
struct WeightsHeader {
  uint64_t magic = 0x53544757454E4F48;  // "HONEWGTS".
  uint64_t version = 1;
  uint64_t bytes = 0;  // Of the constants. A multiple of 64.
  uint64_t checksum = 0;
};

// It is for accidents, not for attacks, and must keep up with the memory. Each step can be undone, so a change to any
// one word changes the result.
class Checksum {
 public:
  static constexpr int64_t kLineBytes = 64;

  // REQUIRES: the count is a multiple of kLineBytes.
  void Add(const char* bytes, int64_t count);
  uint64_t value() const;

 private:
  static constexpr int kLanes = kLineBytes / sizeof(uint64_t);
  uint64_t lanes_[kLanes] = {1, 2, 3, 4, 5, 6, 7, 8};
};

// What a library knows of its file, and remembers.
struct OutsideWeights {
  WeightsHeader expected;
  const char* mapping;  // Of the whole file, or null.
  int64_t users;
  int64_t is_locked;
};

extern "C" {

// Gives a Result. Each load that succeeds counts until it is undone. Any thread may call these.
int hone_load_weights(OutsideWeights* weights, const char* path);
void hone_unload_weights(OutsideWeights* weights);
}

}  // namespace hone::runtime
