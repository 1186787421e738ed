// One CPU for each ISA, and a way to run a graph for any of them that this machine or an emulator can run.
#pragma once

#include "gtest/gtest.h"
#include "src/compiler/library/library.h"
#include "tests/support/emulation.h"

namespace hone {

inline constexpr std::array kCpus = {"sapphirerapids", "icelake-server", "cascadelake", "alderlake",
                                     "skylake-avx512", "haswell",        "generic",     "neoverse-v1",
                                     "neoverse-n1",    "generic-aarch64"};
inline const auto kCpuOfEachIsa = testing::ValuesIn(kCpus);

std::string CpuTestName(const testing::TestParamInfo<const char*>& info);

// Emulates tiles. Skips, and says so, where other code can be run neither here nor under qemu.
class EachCpuTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;
  uint64_t SeedFor(int round) const { return std::hash<std::string>()(target_.name) % 1000 * 1'000'000 + round; }
  // Builds a library and runs it in a C program, with every buffer ending at a guard page; or, if it is emulated, in
  // this process.
  absl::StatusOr<std::vector<Array>> BuildAndRun(const Graph& graph, const std::vector<Array>& inputs,
                                                 const ScheduleBook& book = ScheduleBook(), int threads = 1) const;
  // The same for several sets of inputs, which give the sizes of open axes.
  using Arrays = std::vector<Array>;
  absl::StatusOr<std::vector<Arrays>> BuildAndRunEach(const SizedModel& model, const std::vector<Arrays>& inputs,
                                                      const ScheduleBook& book, int threads) const;

  Target target_;
  std::string runner_;
  std::optional<Emulation> emulation_;
};

}  // namespace hone
