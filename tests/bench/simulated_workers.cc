// Usage: simulated_workers HOST:PORT COUNT TRIAL_MS WARM_UP_SECONDS SECONDS
// Runs real worker loops, each with its own connection, that sleep instead of measuring. Prints, as JSON, the share of
// the time after the warm-up that they were busy.
#include <atomic>
#include <cstdio>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/families.h"
#include "worker/farm_worker.h"

namespace hone {
namespace {

constexpr const char* kCpu = "icelake-server";

// The analytic estimate, with an error for each knob's value that the cost model can learn, and noise.
v1::TrialResult MakeUpTimes(const v1::TrialRequest& request, const Isa& isa, std::mt19937& random) {
  v1::TrialResult result;
  for (const Schedule& schedule : request.schedules()) {
    double us = (*MakePlan(request.task(), isa, schedule))->EstimateCost(request.task(), 1).cycles() / 3000;
    for (int field = 1; field <= Schedule::descriptor()->field_count(); ++field)
      us *= 1 + static_cast<double>((GetKnob(schedule, field) * 7 + field * 3) % 5) / 50;
    v1::Measurement& measurement = *result.add_measurements();
    for (int round = 0; round < request.rounds(); ++round)
      measurement.add_samples_us(us * std::uniform_real_distribution(0.99, 1.01)(random));
  }
  return result;
}

v1::Worker Describe(int number) {
  v1::Worker worker;
  worker.set_name(absl::StrCat("simulated-", number));
  worker.mutable_machine()->set_cpu(kCpu);
  worker.mutable_machine()->set_host(worker.name());
  worker.set_threads(1);
  worker.set_generator(kGeneratorVersion);
  worker.add_targets()->set_cpu(kCpu);
  worker.mutable_targets(0)->set_peak_macs_per_second(3.6e11);
  return worker;
}

absl::Status Simulate(const Address& server, int count, absl::Duration trial, absl::Duration warm_up,
                      absl::Duration length) {
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(kCpu));
  const absl::Time start = absl::Now() + warm_up;
  const absl::Time end = start + length;
  std::atomic<int64_t> results = 0;
  std::vector<absl::Status> statuses(count);
  const auto work = [&](int number) -> absl::Status {
    std::mt19937 random(number);
    const auto measure = [&](const v1::TrialRequest& request) {
      const absl::Time done = absl::Now() + trial;
      v1::TrialResult result = MakeUpTimes(request, *target.isa, random);
      absl::SleepFor(done - absl::Now());
      if (done > start && done <= end) ++results;
      return result;
    };
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection, FarmConnection::Open({server}));
    return FarmWorker(*connection,
                      {.description = Describe(number), .measure = measure, .stop = [&] { return absl::Now() > end; }})
        .Run();
  };
  {
    std::vector<std::jthread> threads;
    for (int number = 0; number < count; ++number)
      threads.emplace_back([&, number] { statuses[number] = work(number); });
  }
  for (const absl::Status& status : statuses) HONE_RETURN_IF_ERROR(status);
  std::printf("{\"busy\": %.4f, \"results_per_second\": %.1f}\n",
              absl::FDivDuration(results.load() * trial, count * length),
              static_cast<double>(results) / absl::ToDoubleSeconds(length));
  return absl::OkStatus();
}

absl::Status Main(const std::vector<std::string>& words) {
  std::array<int, 4> numbers = {};
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (words.size() != 5 || !absl::SimpleAtoi(words[i + 1], &numbers[i]))
      return Invalid("see the top of simulated_workers.cc");
  }
  HONE_ASSIGN_OR_RETURN(const Address server, ParseAddress(words[0]));
  return Simulate(server, numbers[0], absl::Milliseconds(numbers[1]), absl::Seconds(numbers[2]),
                  absl::Seconds(numbers[3]));
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  const absl::Status status = hone::Main({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
