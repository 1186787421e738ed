#include "src/runtime/weights.h"

#include "src/runtime/report.h"
#include "src/runtime/system.h"

namespace hone::runtime {
namespace {

uint64_t MixedIn(uint64_t sum, uint64_t word) {
  constexpr uint64_t kOddFactor = 0x9E3779B97F4A7C15;
  const uint64_t product = (sum ^ word) * kOddFactor;
  return product ^ (product >> 32);
}

int64_t FileBytes(const WeightsHeader& header) { return kWeightsStart + static_cast<int64_t>(header.bytes); }

Result CheckWeights(const char* file, int64_t file_bytes, const WeightsHeader& expected) {
  if (file_bytes < kWeightsStart) return kDamagedWeights;
  WeightsHeader found;
  __builtin_memcpy(&found, file, sizeof found);
  if (found.magic != expected.magic) return kDamagedWeights;
  if (found.version != expected.version || found.bytes != expected.bytes || found.checksum != expected.checksum)
    return kOtherWeights;
  if (file_bytes != FileBytes(expected)) return kDamagedWeights;
  for (int64_t i = sizeof found; i < kWeightsStart; ++i) {
    if (file[i] != 0) return kDamagedWeights;
  }
  Checksum checksum;
  checksum.Add(file + kWeightsStart, file_bytes - kWeightsStart);
  return checksum.value() == expected.checksum ? kOk : kDamagedWeights;
}

// It is held for a few instructions only.
class WeightsLock {
 public:
  explicit WeightsLock(OutsideWeights& weights) : is_locked_(weights.is_locked) {
    while (__atomic_exchange_n(&is_locked_, 1, __ATOMIC_ACQUIRE) != 0) system::Yield();
  }
  WeightsLock(const WeightsLock&) = delete;
  WeightsLock& operator=(const WeightsLock&) = delete;
  ~WeightsLock() { __atomic_store_n(&is_locked_, 0, __ATOMIC_RELEASE); }

 private:
  int64_t& is_locked_;
};

// These two give the mapping that is no longer needed, or null.
const char* AddUser(OutsideWeights& weights, const char* mapping) {
  const WeightsLock lock(weights);
  if (weights.users++ > 0) return mapping;
  __atomic_store_n(&weights.mapping, mapping, __ATOMIC_RELEASE);
  return nullptr;
}

const char* RemoveUser(OutsideWeights& weights) {
  const WeightsLock lock(weights);
  if (weights.users == 0 || --weights.users > 0) return nullptr;
  return __atomic_exchange_n(&weights.mapping, nullptr, __ATOMIC_RELAXED);
}

}  // namespace

void Checksum::Add(const char* bytes, int64_t count) {
  Checksum local = *this;  // It stays in registers, since the bytes cannot be its own.
  for (const char* line = bytes; line != bytes + count; line += kLineBytes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      uint64_t word = 0;
      __builtin_memcpy(&word, line + lane * sizeof word, sizeof word);
      local.lanes_[lane] = MixedIn(local.lanes_[lane], word);
    }
  }
  *this = local;
}

uint64_t Checksum::value() const {
  uint64_t sum = 0;
  for (const uint64_t lane : lanes_) sum = MixedIn(sum, lane);
  return sum;
}

int hone_load_weights(OutsideWeights* weights, const char* path) {
  if (path == nullptr) return kBadArgument;
  const auto [mapping, bytes] = system::MapFile(path);
  if (bytes < 0) return kNeedsWeights;
  if (const Result result = CheckWeights(mapping, bytes, weights->expected); result != kOk) {
    if (mapping != nullptr) system::Unmap(mapping, bytes);
    return result;
  }
  if (const char* spare = AddUser(*weights, mapping)) system::Unmap(spare, FileBytes(weights->expected));
  return kOk;
}

void hone_unload_weights(OutsideWeights* weights) {
  if (const char* spare = RemoveUser(*weights)) system::Unmap(spare, FileBytes(weights->expected));
}

}  // namespace hone::runtime
