#include "worker/trial/gauge.h"

#include "gtest/gtest.h"

namespace hone {
namespace {

class QuietLevelTest : public testing::Test {
 protected:
  void Read(double us, absl::Duration how_long, absl::Duration step = absl::Milliseconds(100)) {
    for (const absl::Time end = now_ + how_long; now_ < end; now_ += step) level_.Add(now_, us);
  }

  absl::Time now_ = absl::UnixEpoch();
  QuietLevel level_;
};

TEST_F(QuietLevelTest, AQuietFifthOfTheTimeSetsItHoweverOftenTheRestIsRead) {
  Read(60, absl::Seconds(4), absl::Microseconds(200));
  EXPECT_EQ(level_.us(), 60);
  Read(30, absl::Seconds(1));
  EXPECT_EQ(level_.us(), 30);
}

TEST_F(QuietLevelTest, AMachineThatStaysSlowerBecomesQuietAgain) {
  Read(30, absl::Hours(1), absl::Seconds(1));
  Read(60, absl::Minutes(4), absl::Seconds(1));
  EXPECT_EQ(level_.us(), 30);
  Read(60, absl::Minutes(1), absl::Seconds(1));
  EXPECT_EQ(level_.us(), 60);
}

}  // namespace
}  // namespace hone
