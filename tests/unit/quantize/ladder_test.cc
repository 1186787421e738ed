#include "src/quantize/search/ladder.h"

#include <random>

#include "gmock/gmock.h"
#include "src/quantize/search/climb.h"

namespace hone::quantize {
namespace {

constexpr std::array kOffered = {Precision::kStatic, Precision::kWide, Precision::kFloat};

// Each precision is clearly slower than the one before, so that the ladder's costs are the offers' own.
std::vector<Unit> DrawUnits(int count, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto between = [&](double low, double high) { return std::uniform_real_distribution(low, high)(random); };
  std::vector<Unit> units(count);
  for (Unit& unit : units) {
    double cost = between(10, 100);
    double harm = std::pow(10, between(-2, 1));
    for (const Precision precision : kOffered) {
      unit.offers[precision] = {.cost = cost, .harm = precision == Precision::kFloat ? 0 : harm};
      cost *= between(1.1, 2.5);
      harm *= between(0, 1.2);
    }
  }
  return units;
}

TEST(LadderTest, NoMixIsBothFasterAndLessHarmfulThanARung) {
  constexpr int kUnits = 5;
  constexpr int kMixes = 3 * 3 * 3 * 3 * 3;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const std::vector<Unit> units = DrawUnits(kUnits, seed);
    const std::vector<Rung> ladder = MakeLadder(units);
    EXPECT_EQ(ladder.front().choices, Choices(kUnits, Precision::kStatic));
    EXPECT_EQ(ladder.back().choices, Choices(kUnits, Precision::kFloat));
    EXPECT_TRUE(std::ranges::is_sorted(ladder, {}, &Rung::cost));
    for (int mix = 0; mix < kMixes; ++mix) {
      Rung other;
      int digits = mix;
      for (const Unit& unit : units) {
        const Offer& offer = unit.offers.at(kOffered[std::exchange(digits, digits / 3) % 3]);
        other.cost += offer.cost;
        other.harm += offer.harm.value_or(0);
      }
      for (const Rung& rung : ladder)
        ASSERT_FALSE(other.cost < rung.cost - 1e-9 && other.harm < rung.harm - 1e-9) << seed;
    }
  }
}

TEST(LadderTest, TakesNoOfferWhoseHarmIsUnknown) {
  std::vector<Unit> units = DrawUnits(1, /*seed=*/0);
  units[0].offers[Precision::kFourBit] = {.cost = 1};
  for (const Rung& rung : MakeLadder(units)) EXPECT_NE(rung.choices[0], Precision::kFourBit);
}

// The true noise is `truth` times the harm, and on the confirming samples `surprise` times that.
struct FakeBuilds {
  const std::vector<Rung>& ladder;
  double truth;
  double surprise = 1;
  bool tells_excess = true;
  int builds = 0;

  Verdict Judge(double excess) const { return {excess <= 1, tells_excess ? std::optional(excess) : std::nullopt}; }
  size_t Chosen() {
    const RungTests tests = {.search =
                                 [&](size_t rung) {
                                   ++builds;
                                   return Judge(truth * ladder[rung].harm);
                                 },
                             .confirm = [&](size_t rung) { return Judge(surprise * truth * ladder[rung].harm); }};
    return Climb(ladder, tests).value().value_or(SIZE_MAX);
  }
};

TEST(ClimbTest, EndsNearTheLowestRungWithinTheBoundAfterFewBuilds) {
  const std::vector<Rung> ladder = MakeLadder(DrawUnits(60, /*seed=*/1));
  for (const bool tells_excess : {true, false}) {
    for (const double truth : {0.001, 0.03, 0.5, 1.0, 7.0, 1e4}) {
      FakeBuilds fake = {ladder, truth, 1, tells_excess};
      const Rung& chosen = ladder.at(fake.Chosen());
      const Rung& lowest = *std::ranges::find_if(ladder, [&](const Rung& rung) { return truth * rung.harm <= 1; });
      EXPECT_LE(truth * chosen.harm, 1);
      EXPECT_LE(chosen.cost, 1.02 * lowest.cost);
      EXPECT_LE(fake.builds, tells_excess ? 4 : 8) << truth;
    }
  }
}

TEST(ClimbTest, GoesHigherWhenTheConfirmationFails) {
  const std::vector<Rung> ladder = MakeLadder(DrawUnits(60, /*seed=*/2));
  for (const bool tells_excess : {true, false}) {
    const size_t chosen = FakeBuilds{ladder, 0.1, 3, tells_excess}.Chosen();
    EXPECT_LE(0.3 * ladder.at(chosen).harm, 1);
    EXPECT_LT(chosen, ladder.size() - 1);
  }
}

}  // namespace
}  // namespace hone::quantize
