#include "src/records/implied_algorithm.h"

#include "src/kernels/task/task.h"

namespace hone {
namespace {

// As in src/kernels/families/table.h.
constexpr uint32_t kUnknown = 0;
constexpr uint32_t kGemm = 1;
constexpr uint32_t kDepthwiseInScratch = 2;
constexpr uint32_t kDepthwiseInRegisters = 3;

uint32_t ImpliedAlgorithm(const std::string& key, const Schedule& schedule) {
  const absl::StatusOr<Task> task = ParseKey(key);
  if (!task.ok()) return kUnknown;
  if (!HasShortDepthwiseKernel(*task)) return kGemm;
  return schedule.row_parts() == 0 ? kDepthwiseInScratch : kDepthwiseInRegisters;
}

}  // namespace

Schedule WithAlgorithm(const std::string& key, Schedule stored) {
  if (stored.algorithm() == kUnknown) stored.set_algorithm(ImpliedAlgorithm(key, stored));
  return stored;
}

Schedule WithoutImpliedAlgorithm(const std::string& key, Schedule schedule) {
  if (schedule.algorithm() == ImpliedAlgorithm(key, schedule)) schedule.clear_algorithm();
  return schedule;
}

}  // namespace hone
