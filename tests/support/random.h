// Seeded random tasks and values. HONE_TEST_ROUNDS=N makes every property test N times as long.
#pragma once

#include <random>

#include "src/kernels/task/task.h"

namespace hone {

int Rounds(int usual);

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  std::mt19937_64& engine() { return engine_; }
  // Both ends included.
  int64_t Int(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  bool OneIn(int64_t odds) { return Int(1, odds) == 1; }
  float Float(float low, float high) { return low + (high - low) * static_cast<float>(engine_() >> 40) * 0x1p-24F; }
  template <typename T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Int(0, std::ssize(options) - 1)];
  }

  // Floats lie within 4 of 0, and integers wider than a byte within 100.
  Array Values(const TensorType& type);
  // Sizes lie below, at and above the edges of vectors and tiles.
  Task AnyTask(Task::Op op, bool is_float);
  Task AnyBlockedTask();
  Task AnyProductsTask();

 private:
  std::mt19937_64 engine_;
};

}  // namespace hone
