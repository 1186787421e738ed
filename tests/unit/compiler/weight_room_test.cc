#include "src/compiler/choices/weight_room.h"

#include "gmock/gmock.h"

namespace hone {
namespace {

using testing::ElementsAre;

// Each has the wanted option first, and one that needs no room last.
const std::vector<std::vector<WeightOption>> kLayers = {
    {{.extra_bytes = 80, .cycles = 60}, {.extra_bytes = 30, .cycles = 70}, {.extra_bytes = 0, .cycles = 100}},
    {{.extra_bytes = 10, .cycles = 50}, {.extra_bytes = 0, .cycles = 100}},
    {{.extra_bytes = 40, .cycles = 90}, {.extra_bytes = 0, .cycles = 100}},
    {{.extra_bytes = 0, .cycles = 5}}};

TEST(WeightRoomTest, GoesWhereItGainsMostForEachByte) {
  EXPECT_THAT(ShareWeightRoom(kLayers, 130), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(ShareWeightRoom(kLayers, 129), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(ShareWeightRoom(kLayers, 79), ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(ShareWeightRoom(kLayers, 39), ElementsAre(2, 0, 1, 0));
  EXPECT_THAT(ShareWeightRoom(kLayers, 0), ElementsAre(2, 1, 1, 0));
}

TEST(WeightRoomTest, ASmallWinInATrialDoesNotPayInALargeModel) {
  const WeightOption usual = {.cycles = 1e6};
  const WeightOption narrow_win = {.extra_bytes = 4'000'000, .cycles = 0.9e6};
  const WeightOption clear_win = {.extra_bytes = 4'000'000, .cycles = 0.4e6};
  EXPECT_TRUE(PaysInModel(narrow_win, usual, /*model_bytes=*/10'000'000));
  EXPECT_FALSE(PaysInModel(narrow_win, usual, /*model_bytes=*/60'000'000));
  EXPECT_TRUE(PaysInModel(clear_win, usual, /*model_bytes=*/60'000'000));
  EXPECT_TRUE(PaysInModel(narrow_win, narrow_win, /*model_bytes=*/60'000'000));
}

TEST(WeightRoomTest, IsTwiceTheFileOrSixteenMegabytes) {
  EXPECT_EQ(DefaultWeightRoom(1'000'000), 16'000'000);
  EXPECT_EQ(DefaultWeightRoom(25'000'000), 50'000'000);
}

}  // namespace
}  // namespace hone
