// Which variant a library for a CPU with AMX runs.
#include "src/compiler/library/variants.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/link/linker.h"
#include "src/model/reference/reference.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"
#include "worker/trial/guarded_buffer.h"

namespace hone {
namespace {

using testing::ElementsAre;

class VariantsTest : public testing::Test {
 protected:
  BuildPlan PlanFor(const std::string& cpus, const ScheduleBook& book = ScheduleBook()) const {
    return Must(PlanBuild(graph_, book, {Must(ResolveCpus(cpus))}));
  }

  std::vector<std::string> VariantsFor(const std::string& cpus, const ScheduleBook& book = ScheduleBook()) const {
    std::vector<std::string> names;
    for (const LibraryVariant& variant : ListVariants(PlanFor(cpus, book).programs)) {
      const bool only_for_amd = (variant.required_features & runtime::kMadeByAmd) != 0;
      names.push_back(absl::StrCat(variant.target.name, " ", variant.target.isa->name, only_for_amd ? " on AMD" : ""));
    }
    return names;
  }

  ScheduleBook BookWithVnni(const std::string& measured_on, int64_t generator) const {
    const Schedule schedule = Must(ParseSchedule("vector_bits=512,tile_pixels=6,tile_vectors=4,unroll=2,algorithm=1"));
    return ScheduleBook({{.slot = {Key(task_), "sapphirerapids"},
                          .measured_on = measured_on,
                          .schedule = schedule,
                          .generator = generator}});
  }

  const Task task_ = Must(ParseKey("conv2d/1x14x14x64/o64/k3x3/p1.1.1.1/u8-u8"));
  std::vector<Array> inputs_;
  const Graph graph_ = GraphOf(MakeSampleLayer(task_, 1), inputs_);
};

TEST_F(VariantsTest, TheFallbackComesAfterCpusThatWereNamed) {
  EXPECT_THAT(VariantsFor("sapphirerapids"), ElementsAre("sapphirerapids amx", "sapphirerapids avx512-vnni"));
  EXPECT_THAT(VariantsFor("icelake-server,sapphirerapids"),
              ElementsAre("sapphirerapids amx", "icelake-server avx512-vnni", "generic sse2"));
  EXPECT_THAT(VariantsFor("cascadelake,sapphirerapids"),
              ElementsAre("sapphirerapids amx", "cascadelake avx512-vnni", "generic sse2"));
  EXPECT_THAT(VariantsFor("sapphirerapids,znver4"), ElementsAre("sapphirerapids amx", "znver4 avx512-vnni on AMD",
                                                                "sapphirerapids avx512-vnni", "generic sse2"));
}

TEST_F(VariantsTest, RecordsFromBeforeTilesStillBuildVnniAndSaySo) {
  const ScheduleBook released = BookWithVnni("sapphirerapids", kFirstGeneratorWithTiles - 1);
  EXPECT_THAT(VariantsFor("sapphirerapids", released), ElementsAre("sapphirerapids avx512-vnni"));
  const auto misses_tiles = [&](const ScheduleBook& book) {
    return PlanFor("sapphirerapids", book).programs[0].tasks[0].misses_tiles;
  };
  EXPECT_TRUE(misses_tiles(released));
  EXPECT_TRUE(misses_tiles(BookWithVnni("znver4", kGeneratorVersion)));
  EXPECT_FALSE(misses_tiles(BookWithVnni("sapphirerapids", kGeneratorVersion)));
}

class TileLibraryTest : public VariantsTest {
 protected:
  void SetUp() override {
    if (!CanEmulate(Must(TargetNamed("sapphirerapids")))) GTEST_SKIP() << "emulating AMX needs AVX2";
    emulation_ = std::make_unique<Emulation>();
    BuildPlan plan = PlanFor("sapphirerapids");
    workspace_ = Must(GuardedBuffer::Make(WorkspaceBytes(plan.programs)));
    library_ = Must(LoadedLibrary::Load(Must(CompileLibrary(plan, {.name = "model"})).files.shared_library.bytes));
  }

  // Gives the instructions that it ran with.
  std::string RunAndCheck() {
    const Array expected = Must(Interpret(graph_, inputs_))[0];
    Array got(expected.type());
    const void* input = inputs_[0].data();
    void* output = got.data();
    const auto run = library_.Find<int (*)(const void* const*, void* const*, void*)>("model_run");
    EXPECT_EQ(run(&input, &output, workspace_.data()), runtime::kOk);
    EXPECT_TRUE(got.bytes() == expected.bytes());
    EXPECT_FALSE(emulation_->TilesAreInUse());
    EXPECT_STREQ(library_.Find<const char* (*)()>("model_cpu")(), "sapphirerapids");
    return library_.Find<const char* (*)()>("model_isa")();
  }

  void ForbidTiles() { library_.Find<void (*)()>("model_forbid_tiles")(); }

  std::unique_ptr<Emulation> emulation_;
  GuardedBuffer workspace_;
  LoadedLibrary library_;
};

TEST_F(TileLibraryTest, AsksOnceAndCanBeStoppedLater) {
  EXPECT_EQ(RunAndCheck(), "amx");
  EXPECT_EQ(RunAndCheck(), "amx");
  ForbidTiles();
  EXPECT_EQ(RunAndCheck(), "avx512-vnni");
  EXPECT_EQ(emulation_->requests, 1);
}

TEST_F(TileLibraryTest, FallsBackWhereItIsRefused) {
  emulation_->grants_tiles = false;
  EXPECT_EQ(RunAndCheck(), "avx512-vnni");
  EXPECT_EQ(emulation_->requests, 1);
}

TEST_F(TileLibraryTest, DoesNotAskWhenForbidden) {
  ForbidTiles();
  EXPECT_EQ(RunAndCheck(), "avx512-vnni");
  EXPECT_EQ(emulation_->requests, 0);
}

}  // namespace
}  // namespace hone
