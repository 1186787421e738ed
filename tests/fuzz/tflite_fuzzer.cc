// TFLite files, through to their tasks.
#include <cstring>
#include <random>

#include "tests/fuzz/fuzzing.h"

// Moving bytes spoils every offset, and the verifier ends the run. So most changes overwrite aligned words.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::mt19937_64 random(seed);
  if (size < sizeof(int32_t) || random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  uint8_t* place = data + random() % (size / sizeof(int32_t)) * sizeof(int32_t);
  int32_t word = 0;
  std::memcpy(&word, place, sizeof word);
  word = static_cast<int32_t>(hone::fuzz::EdgyNumber(word, random()));
  std::memcpy(place, &word, sizeof word);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::TryModel(hone::fuzz::Bytes(data, size));
  return 0;
}
