#include <csignal>

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/amx/lattice.h"
#include "src/kernels/families/defaults.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"
#include "worker/trial/candidate.h"

namespace hone {
namespace {

constexpr uint32_t kAmx = 5;

PlanPtr DefaultPlan(const Task& task) {
  return DefaultOfEachAlgorithm(task, *Must(TargetNamed("sapphirerapids")).isa, /*threads=*/1).front();
}

TEST(LatticeTest, TilesSkipGapsAndStayWithinTheBlock) {
  const auto first_places = [](const amx::Lattice& lattice, int64_t tile_places) {
    IntList places;
    for (const amx::Lattice::Tile& tile : lattice.CutIntoTiles(tile_places)) places.push_back(tile.first_place);
    return places;
  };
  EXPECT_THAT(first_places({.rows = 3, .columns = 5, .row_places = 7}, 8), testing::ElementsAre(0, 8, 11));
  EXPECT_THAT(first_places({.rows = 7, .columns = 7, .row_places = 8}, 16), testing::ElementsAre(0, 16, 32, 39));
  EXPECT_THAT(first_places({.rows = 3, .columns = 14, .row_places = 29}, 16), testing::ElementsAre(0, 29, 56));
}

TEST(AmxDefaultTest, TakesTilesUnlessTheyWouldStayEmpty) {
  for (const char* key : {"conv2d/1x56x56x64/o64/k3x3/p1.1.1.1/u8-u8", "conv2d/1x7x7x2048/o512/k1x1/u8-u8",
                          "conv2d/1x56x56x64/o256/k1x1/u8-u8/add-u8", "dense/128x768/o3072/u8-s32"}) {
    EXPECT_EQ(DefaultPlan(Must(ParseKey(key)))->algorithm(), "amx") << key;
  }
  EXPECT_EQ(DefaultPlan(Must(ParseKey("dense/1x2048/o1000/u8-u8")))->algorithm(), "gemm");
  const Task first_layer = Must(ParseKey("conv2d/1x224x224x3/o64/k7x7/s2x2/p3.3.3.3/u8-u8"));
  // A step for each row of the kernel, and not for each tap.
  EXPECT_EQ(DefaultPlan(first_layer)->Loops(first_layer).steps, 7);
}

TEST(AmxDefaultTest, KeepsWeightsThatOutgrowTheCacheWhileThePixelsPass) {
  EXPECT_EQ(DefaultPlan(Must(ParseKey("dense/128x768/o3072/u8-u8")))->schedule.channel_tiles_outer(), 1);
  EXPECT_EQ(DefaultPlan(Must(ParseKey("dense/128x768/o256/u8-u8")))->schedule.channel_tiles_outer(), 0);
}

TEST(AmxDefaultTest, WantsPixelsThatStayWithinCacheLines) {
  for (const auto& [channels, stride] : {std::pair{24, 32}, {96, 128}, {144, 192}, {256, 256}}) {
    const Task task = Must(ParseKey(absl::StrCat("conv2d/1x28x28x", channels, "/o64/k3x3/p1.1.1.1/u8-u8")));
    const Schedule schedule =
        Must(ParseSchedule("tile_pixels=16,tile_vectors=2,algorithm=5,grid_rows=2,align_pixels=1"));
    const PlanPtr plan = Must(MakePlan(task, *Must(TargetNamed("sapphirerapids")).isa, schedule));
    EXPECT_EQ(plan->WantedInputView(task), (View{stride, {1, 1, 1, 1}})) << channels;
  }
}

class AmxKernelTest : public EachCpuKernelTest {
 protected:
  // Tasks as models have them, which random ones seldom are: large enough for several grids, and readable in place.
  std::pair<SampleLayer, Schedule> Draw(Random& random) const {
    Task task;
    do {
      task = random.AnyTask(random.OneIn(6) ? Task::DENSE : Task::CONV2D, /*is_float=*/false);
      task.set_input_type(Task::U8);
      task.set_input_layout(Task::NHWC);
    } while (OutputPixels(task) < (task.op() == Task::DENSE ? 10 : 40) || !Validate(task).ok());
    Schedule schedule = RandomScheduleOf(kAmx, task, *target_.isa, random).value_or(Schedule());
    schedule.set_stage_input(0);
    schedule.set_gather_windows(random.OneIn(5));
    SampleLayer sample = MakeSampleLayer(task, random.engine()());
    VaryValues(sample.layer, random);
    return {sample, schedule};
  }
};
INSTANTIATE_TEST_SUITE_P(Cpus, AmxKernelTest, testing::Values("sapphirerapids"), CpuTestName);

TEST_P(AmxKernelTest, ReadsInPlaceAndLeavesNoTileState) {
  for (int round = 0; round < Rounds(100); ++round) {
    Random random(SeedFor(round));
    const auto [sample, schedule] = Draw(random);
    const Task task = TaskOf(sample.layer);
    SCOPED_TRACE(absl::StrCat("round ", round, ": ", Key(task), " ", ToString(schedule)));
    Views views = RandomViews(task, *Must(MakePlan(task, *target_.isa, schedule)), random);
    if (round % 4 != 0) views.input = {};
    ASSERT_OK(CheckKernel(sample, schedule, 1 + round % 3, views));
    ASSERT_FALSE(emulation_.value().TilesAreInUse());
  }
}

// An emulator of machine code counts on its handler, as does a program that catches Ctrl-C.
TEST_P(AmxKernelTest, CompilingLeavesSignalHandlersAlone) {
  const auto handler_of = [](int signal) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    return action.sa_handler;
  };
  const std::array before = {handler_of(SIGILL), handler_of(SIGINT)};
  ASSERT_OK(LoadedKernel::Compile({.emit = [](VectorBuilder&, const KernelArguments&) {}}, target_).status());
  EXPECT_EQ((std::array{handler_of(SIGILL), handler_of(SIGINT)}), before);
}

TEST_P(AmxKernelTest, GivesTheSameBytesWhereTileDataIsRefused) {
  emulation_.value().grants_tiles = false;
  for (int round = 0; round < Rounds(25); ++round) {
    Random random(SeedFor(round));
    const auto [sample, schedule] = Draw(random);
    SCOPED_TRACE(absl::StrCat("round ", round, ": ", Key(TaskOf(sample.layer)), " ", ToString(schedule)));
    ASSERT_OK(CheckInLibrary(sample, schedule, 1 + round % 2));
  }
  EXPECT_GT(emulation_.value().requests, 0);
}

}  // namespace
}  // namespace hone
