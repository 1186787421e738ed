// From a model's times under load, and the prices of machines, to how each machine should run it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hone/v1/capacity.pb.h"
#include "src/base/status.h"

namespace hone {

inline constexpr int kMostPrices = 1000;
inline constexpr int kMostPricedCores = 4096;
inline constexpr size_t kLongestMachineName = 200;

absl::Status CheckPrice(const v1::Price& price);
// Checks a question that may come from anywhere, but for the names of its CPUs, and gives it its uid.
absl::StatusOr<v1::CapacityQuestion> CompleteQuestion(v1::CapacityQuestion question);

// One search on one kind of CPU.
struct CpuCapacity {
  std::string cpu;
  std::string measured_on;
  int32_t cores = 1;
  std::vector<v1::LoadTime> times;  // Oldest first.
};

bool IsSameSetting(const v1::LoadSetting& a, const v1::LoadSetting& b);
// The last time of each setting, without those that failed.
std::vector<v1::LoadTime> StandingTimes(std::span<const v1::LoadTime> times);
inline bool MeetsLatency(const v1::LoadTime& time, double latency_us) {
  return latency_us == 0 || time.p99_us() <= latency_us;
}

// The one with the most inferences a second within the bound, if any. Of those that all but tie with that, it is the
// one with the least latency, so that noise does not choose a large batch for nothing.
std::optional<v1::LoadTime> BestLoad(std::span<const v1::LoadTime> standing, double latency_us);

struct CapacityRow {
  std::string name;  // Without a price, the CPU's.
  std::string cpu;
  std::string measured_on;
  int32_t cores = 0;
  int32_t measured_cores = 0;
  v1::LoadTime load;  // Its instances and its throughput are for `cores`.
  std::optional<double> price;

  bool is_extrapolated() const { return cores > measured_cores; }
  std::optional<double> cost_per_million() const;
};

struct CapacityAnswer {
  // The cheapest first, and then those without a price, the fastest first.
  std::vector<CapacityRow> rows;
  // Machines on which nothing that was timed meets the bound, each at its least latency.
  std::vector<CapacityRow> too_slow;
  // The names of priced machines for which there is no time.
  std::vector<std::string> unmeasured;
};

CapacityAnswer AnswerCapacity(const v1::CapacityQuestion& question, const std::vector<CpuCapacity>& measured);

// It builds the row's library. `model` is a path, and the caller adds the flag for the schedules.
std::string BuildCommandFor(const CapacityRow& row, const std::string& model, const v1::CapacityQuestion& question);

}  // namespace hone
