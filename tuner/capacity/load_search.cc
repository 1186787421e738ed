#include "tuner/capacity/load_search.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "tuner/capacity/load_curves.h"

namespace hone {
namespace {

constexpr int kKeptForConfirming = 3;
constexpr int kMostFailedLoads = 4;
// A setting is not worth timing if it is expected to gain less than this share.
constexpr double kLeastExpectedGain = 0.0005;

v1::LoadSetting MakeSetting(int instances, int threads, int64_t batch) {
  v1::LoadSetting setting;
  setting.set_instances(instances);
  setting.set_threads(threads);
  setting.set_batch(batch);
  return setting;
}

// Of large numbers, only some are tried: the next one after this.
int64_t NextRung(int64_t number) { return number + 1 + number / 20; }

std::vector<v1::LoadSetting> AllSettings(const LoadSpace& space) {
  std::vector<int64_t> batches;
  for (const int64_t batch : space.batches) {
    if (batches.empty() || batch >= NextRung(batches.back()) || batch == space.batches.back()) batches.push_back(batch);
  }
  std::set<std::pair<int, int>> shapes;  // Instances and threads.
  for (int64_t rung = 1; rung <= space.cores; rung = NextRung(rung)) {
    const auto first = static_cast<int>(rung);
    // The first two leave as few cores idle as they can.
    shapes.emplace(space.cores / first, first);
    shapes.emplace(first, space.cores / first);
    for (int64_t threads = 1; threads * first <= space.cores; threads = NextRung(threads))
      shapes.emplace(first, threads);
  }
  std::vector<v1::LoadSetting> settings;
  for (const auto& [instances, threads] : shapes) {
    for (const int64_t batch : batches) settings.push_back(MakeSetting(instances, threads, batch));
  }
  return settings;
}

// A failure is most likely for lack of memory, so settings that need over half as much are not tried.
bool IsOpen(const v1::LoadSetting& setting, std::span<const v1::LoadTime> times) {
  return std::ranges::none_of(times, [&](const v1::LoadTime& time) {
    const v1::LoadSetting& timed = time.setting();
    const int64_t in_flight = timed.instances() * timed.batch();
    if (time.failure().empty() || in_flight == 1) return IsSameSetting(timed, setting);
    return 2 * setting.instances() * setting.batch() > in_flight;
  });
}

double NormalBelow(double deviations) { return std::erfc(-deviations / std::numbers::sqrt2) / 2; }

// In inferences a second, over `best`. The logarithm y of a run's time is normal. The setting makes `rate / exp(y)`
// inferences a second, and gains where y is below both the bound and the y at which it would only equal the best.
// The gain is `rate / exp(y) - best` below that limit and nothing above it, so its mean is the difference of two terms.
// With z = (limit - mean) / deviation, and P for NormalBelow:
//
//   the mean of exp(-y), counting only y < limit    exp(deviation^2 / 2 - mean) * P(z + deviation)
//   the chance that y < limit                       P(z)
double ExpectedGain(const v1::LoadSetting& setting, const LoadCurves::Prediction& predicted, double best,
                    double latency_us) {
  const auto [mean, deviation, tail] = predicted;
  const double rate = 1e6 * static_cast<double>(setting.instances() * setting.batch());
  double limit = best > 0 ? std::log(rate / best) : INFINITY;
  if (latency_us > 0) limit = std::min(limit, std::log(latency_us) - tail);
  const double deviations = (limit - mean) / deviation;
  return rate * std::exp(deviation * deviation / 2 - mean) * NormalBelow(deviations + deviation) -
         best * NormalBelow(deviations);
}

// The open setting with the greatest expected gain. While no setting meets the bound or is expected to, it is the one
// whose 99th percentile, taken one deviation on the hopeful side, is lowest and about 5% below the lowest yet timed.
std::optional<v1::LoadSetting> MostPromising(const LoadSpace& space, std::span<const v1::LoadTime> times,
                                             const std::vector<v1::LoadTime>& standing) {
  const LoadCurves curves(standing, space.cores);
  double best = 0;
  for (const v1::LoadTime& time : standing) {
    if (MeetsLatency(time, space.latency_us)) best = std::max(best, time.inferences_per_second());
  }
  const double slowest = std::ranges::min(standing, {}, &v1::LoadTime::inferences_per_second).inferences_per_second();
  double most_gain = kLeastExpectedGain * (best > 0 ? best : slowest);
  double least_p99 = std::log(std::ranges::min(standing, {}, &v1::LoadTime::p99_us).p99_us()) - 0.05;
  std::optional<v1::LoadSetting> for_gain;
  std::optional<v1::LoadSetting> for_latency;
  for (const v1::LoadSetting& setting : AllSettings(space)) {
    if (!IsOpen(setting, times)) continue;
    const LoadCurves::Prediction predicted = curves.Predict(setting);
    if (const double gain = ExpectedGain(setting, predicted, best, space.latency_us); gain > most_gain) {
      most_gain = gain;
      for_gain = setting;
    }
    if (const double p99 = predicted.mean_time + predicted.tail - predicted.deviation; p99 < least_p99) {
      least_p99 = p99;
      for_latency = setting;
    }
  }
  // Where nothing can meet the bound, the user wants to know how near the machine comes.
  return for_gain || best > 0 ? for_gain : for_latency;
}

std::optional<v1::LoadSetting> Explore(const LoadSpace& space, std::span<const v1::LoadTime> times,
                                       const std::vector<v1::LoadTime>& standing) {
  // The two ends come first: an instance on each core, and one on all.
  const int64_t batch = space.batches.front();
  for (const v1::LoadSetting& end : {MakeSetting(space.cores, 1, batch), MakeSetting(1, space.cores, batch)}) {
    if (IsOpen(end, times)) return end;
  }
  return standing.empty() ? std::nullopt : MostPromising(space, times, standing);
}

// A short timing can miss the bound by one hiccup. This is the fastest that may have done so, if it would lead.
std::optional<v1::LoadTime> NearMiss(const std::vector<v1::LoadTime>& standing,
                                     const std::optional<v1::LoadTime>& leader, double latency_us) {
  constexpr double kClearlyMore = 1.05;
  constexpr double kUsualTail = 1.15;
  std::optional<v1::LoadTime> fastest;
  double to_beat = leader ? kClearlyMore * leader->inferences_per_second() : 0;
  for (const v1::LoadTime& time : standing) {
    const bool is_near = !MeetsLatency(time, latency_us) && kUsualTail * time.median_us() <= latency_us;
    if (!is_near || time.thorough() || time.inferences_per_second() <= to_beat) continue;
    fastest = time;
    to_beat = time.inferences_per_second();
  }
  return fastest;
}

}  // namespace

std::optional<NextLoad> ChooseNextLoad(const LoadSpace& space, std::span<const v1::LoadTime> times) {
  HONE_CHECK(space.cores >= 1 && !space.batches.empty());
  if (std::ssize(times) >= kMostLoadTimes) return std::nullopt;
  const std::vector<v1::LoadTime> standing = StandingTimes(times);
  const auto failures = std::ranges::count_if(times, [](const v1::LoadTime& time) { return !time.failure().empty(); });
  if (std::ssize(times) < kMostLoadTimes - kKeptForConfirming && failures < kMostFailedLoads) {
    if (const std::optional<v1::LoadSetting> setting = Explore(space, times, standing)) return NextLoad{*setting};
  }
  const std::optional<v1::LoadTime> leader = BestLoad(standing, space.latency_us);
  if (leader && !leader->thorough()) return NextLoad{leader->setting(), /*thorough=*/true};

  if (const std::optional<v1::LoadTime> missed = NearMiss(standing, leader, space.latency_us))
    return NextLoad{missed->setting(), /*thorough=*/true};
  return std::nullopt;
}

}  // namespace hone
