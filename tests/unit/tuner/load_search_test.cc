// The search against made-up machines, whose curves are known.
#include "tuner/capacity/load_search.h"

#include <cmath>
#include <numeric>
#include <random>

#include "tests/support/random.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

v1::LoadSetting SettingOf(int instances, int threads, int64_t batch) {
  v1::LoadSetting setting;
  setting.set_instances(instances);
  setting.set_threads(threads);
  setting.set_batch(batch);
  return setting;
}

// A run fetches the weights, works on its batch with a serial share, and has barriers. Busy cores share the memory's
// bandwidth, and the instances' batches spill out of the cache.
struct MadeUpMachine {
  explicit MadeUpMachine(uint64_t seed) : random(seed) {}
  double Between(double least, double most) { return std::uniform_real_distribution(least, most)(random); }

  v1::LoadTime Truth(const v1::LoadSetting& setting) const {
    const double threads = setting.threads();
    const auto batch = static_cast<double>(setting.batch());
    const double busy = setting.instances() * threads / cores;
    const double alone =
        (weights_us + batch * sample_us) * (serial + (1 - serial) / threads) + barrier_us * (threads - 1);
    const double spilled = std::max(1 - cache_samples / (setting.instances() * batch), 0.0);
    const double mean_us = alone * (1 + crowding * std::pow(busy, crowding_power)) * (1 + spill * spilled);
    v1::LoadTime time;
    *time.mutable_setting() = setting;
    time.set_inferences_per_second(1e6 * setting.instances() * batch / mean_us);
    time.set_median_us(mean_us);
    time.set_p99_us(mean_us * (1.02 + jitter * (busy + std::log2(threads) / 6)));
    return time;
  }

  v1::LoadTime Measure(const NextLoad& next) {
    v1::LoadTime time = Truth(next.setting);
    const double error = 1 + noise * Between(-1, 1) / (next.thorough ? 2 : 1);
    time.set_inferences_per_second(time.inferences_per_second() / error);
    time.set_median_us(time.median_us() * error);
    time.set_p99_us(time.p99_us() * error);
    time.set_thorough(next.thorough);
    return time;
  }

  double MostWithin(const LoadSpace& space) const {
    double most = 0;
    for (int threads = 1; threads <= cores; ++threads) {
      for (int instances = 1; instances * threads <= cores; ++instances) {
        for (const int64_t batch : space.batches) {
          const v1::LoadTime time = Truth(SettingOf(instances, threads, batch));
          if (MeetsLatency(time, space.latency_us)) most = std::max(most, time.inferences_per_second());
        }
      }
    }
    return most;
  }

  std::mt19937_64 random;
  int cores = 64;
  double noise = 0;
  double sample_us = 1000;
  double weights_us = sample_us * std::exp(Between(-4, 1.5));
  double serial = std::exp(Between(-5, -2));
  double barrier_us = sample_us * std::exp(Between(-8, -4.5));
  double crowding = Between(0, 1.2);
  double crowding_power = Between(1, 4);
  double cache_samples = std::exp(Between(2, 7));
  double spill = Between(0, 0.8);
  double jitter = Between(0, 0.2);
};

LoadSpace SpaceOf(int cores, int64_t most_batch, double latency_us) {
  LoadSpace space = {cores, std::vector<int64_t>(most_batch), latency_us};
  std::iota(space.batches.begin(), space.batches.end(), 1);
  return space;
}

std::vector<v1::LoadTime> Search(const LoadSpace& space, const std::function<v1::LoadTime(const NextLoad&)>& measure) {
  std::vector<v1::LoadTime> times;
  while (const std::optional<NextLoad> next = ChooseNextLoad(space, times)) {
    EXPECT_LE(next->setting.instances() * next->setting.threads(), space.cores);
    times.push_back(measure(*next));
  }
  return times;
}

TEST(LoadSearchTest, EndsWithinFivePercentOfTheBestOf64CoresIn25Measurements) {
  double worst = 1;
  size_t longest = 0;
  for (int seed = 0; seed < Rounds(100); ++seed) {
    MadeUpMachine machine(seed);
    // From a bound that takes many threads, to one that leaves room for a large batch, and none.
    const double alone_us = machine.Truth(SettingOf(1, 1, 1)).p99_us();
    const double latency_us = seed % 10 == 0 ? 0 : alone_us * std::exp(machine.Between(-1.2, 3));
    const LoadSpace space = SpaceOf(machine.cores, seed % 3 == 1 ? 1 : 256, latency_us);
    const std::vector<v1::LoadTime> times = Search(space, std::bind_front(&MadeUpMachine::Measure, &machine));
    const std::optional<v1::LoadTime> best = BestLoad(StandingTimes(times), latency_us);
    const double most = machine.MostWithin(space);
    const double share = most == 0 ? 1 : best.value_or(v1::LoadTime()).inferences_per_second() / most;
    EXPECT_GE(share, 0.95) << "seed " << seed << ", after " << times.size();
    EXPECT_LE(times.size(), 25);
    EXPECT_TRUE(!best || best->thorough());
    worst = std::min(worst, share);
    longest = std::max(longest, times.size());
  }
  RecordProperty("worst_share", std::to_string(worst));
  RecordProperty("longest", std::to_string(longest));
}

TEST(LoadSearchTest, NoisyTimesCostLittle) {
  double total = 0;
  constexpr int kMachines = 20;
  for (int seed = 0; seed < kMachines; ++seed) {
    MadeUpMachine machine(seed);
    machine.noise = 0.03;
    const LoadSpace space =
        SpaceOf(machine.cores, 64, machine.Truth(SettingOf(1, 1, 1)).p99_us() * std::exp(machine.Between(-0.5, 3)));
    const std::vector<v1::LoadTime> times = Search(space, std::bind_front(&MadeUpMachine::Measure, &machine));
    const v1::LoadTime best = BestLoad(StandingTimes(times), space.latency_us).value_or(times.front());
    EXPECT_LT(machine.Truth(best.setting()).p99_us(), 1.03 * space.latency_us);
    total += machine.Truth(best.setting()).inferences_per_second() / machine.MostWithin(space);
  }
  EXPECT_GT(total / kMachines, 0.97);
}

TEST(LoadSearchTest, WhereNothingMeetsTheBoundItFindsTheLeastLatency) {
  MadeUpMachine machine(1);
  machine.barrier_us = 10;
  const std::vector<v1::LoadTime> times =
      Search(SpaceOf(64, 16, 1), std::bind_front(&MadeUpMachine::Measure, &machine));
  double least_us = INFINITY;
  for (int threads = 1; threads <= 64; ++threads)
    least_us = std::min(least_us, machine.Truth(SettingOf(1, threads, 1)).p99_us());
  EXPECT_LT(std::ranges::min(times, {}, &v1::LoadTime::p99_us).p99_us(), 1.15 * least_us);
}

TEST(LoadSearchTest, ALuckyLeaderLosesItsPlaceAndFailuresAreAvoided) {
  MadeUpMachine machine(2);
  const auto measure = [&](const NextLoad& next) {
    v1::LoadTime time = machine.Measure(next);
    if (next.setting.instances() > 40) time.set_failure("too little memory");
    if (next.setting.instances() == 1 && next.setting.threads() == 64 && next.setting.batch() == 1 && !next.thorough)
      time.set_inferences_per_second(100 * time.inferences_per_second());
    return time;
  };
  const v1::LoadTime best = BestLoad(StandingTimes(Search(SpaceOf(64, 1, 0), measure)), 0).value_or(v1::LoadTime());
  EXPECT_GT(best.setting().instances(), 1);
  EXPECT_LE(best.setting().instances(), 40);
}

TEST(CapacityAnswerTest, ScalesToEachMachineAndPutsTheCheapestFirst) {
  const auto time = [](int instances, int threads, double rate, double p99_us) {
    v1::LoadTime made;
    *made.mutable_setting() = SettingOf(instances, threads, 1);
    made.set_inferences_per_second(rate);
    made.set_median_us(p99_us);
    made.set_p99_us(p99_us);
    return made;
  };
  v1::CapacityQuestion question;
  question.set_latency_us(1000);
  const auto add_price = [&](const char* name, const char* cpu, int cores, double per_hour) {
    v1::Price& price = *question.add_prices();
    price.set_name(name);
    price.set_cpu(cpu);
    price.set_cores(cores);
    price.set_per_hour(per_hour);
  };
  add_price("large", "new", 17, 7.2);
  add_price("small", "new", 4, 0.9);
  add_price("tiny", "new", 1, 0.1);
  add_price("other", "unseen", 4, 1);
  const std::vector<CpuCapacity> measured = {{"old", "old", 2, {time(2, 1, 100, 900)}},
                                             {"new", "new", 8, {time(8, 1, 5000, 1600), time(4, 2, 4000, 1000)}}};
  const CapacityAnswer answer = AnswerCapacity(question, measured);
  std::vector<std::tuple<std::string, int, double, bool>> rows;
  for (const CapacityRow& row : answer.rows)
    rows.emplace_back(row.name, row.load.setting().instances(), row.load.inferences_per_second(),
                      row.is_extrapolated());
  EXPECT_EQ(rows, (decltype(rows){{"small", 2, 2000, false}, {"large", 8, 8000, true}, {"old", 2, 100, false}}));
  EXPECT_DOUBLE_EQ(answer.rows[0].cost_per_million().value_or(0), 0.125);
  EXPECT_EQ(answer.too_slow.at(0).name, "tiny");
  EXPECT_THAT(answer.unmeasured, testing::ElementsAre("other"));
}

}  // namespace
}  // namespace hone
