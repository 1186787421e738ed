#include "src/records/book/lookup.h"

#include <cmath>

#include "absl/strings/str_replace.h"
#include "src/base/text.h"
#include "src/compiler/placement/workspace.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/schedule/threads.h"
#include "src/records/book/lock_file.h"
#include "tests/support/random.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kKey = "dense/8x64/o64/u8-u8";

BestRecord Record(const std::string& target, const std::string& measured_on, int pixels, int threads = 1) {
  return {{kKey, target, threads},
          measured_on,
          Must(ParseSchedule(absl::StrCat("vector_bits=256,tile_vectors=2,unroll=1,algorithm=1,tile_pixels=", pixels))),
          1.5,
          2};
}

Choice Choose(const std::vector<BestRecord>& records) {
  return Must(ScheduleBook(records).Choose(Must(ParseKey(kKey)), Must(TargetNamed("haswell")), 1));
}

TEST(LookupTest, PrefersTheTargetItselfThenTheFirstStandIn) {
  const Choice tuned =
      Choose({Record("haswell", "znver4", 1), Record("haswell", "haswell", 2), Record("haswell", "znver3", 3)});
  EXPECT_EQ(std::pair(tuned.source, tuned.schedule().tile_pixels()), std::pair(Choice::kTuned, 2U));
  const Choice stand_in = Choose({Record("haswell", "znver4", 1), Record("haswell", "znver3", 3)});
  EXPECT_EQ(std::pair(stand_in.source, stand_in.schedule().tile_pixels()), std::pair(Choice::kStandIn, 1U));
}

TEST(LookupTest, TheNearestThreadCountLendsItsRecord) {
  const ScheduleBook book({Record("haswell", "haswell", 1, /*threads=*/1),
                           Record("haswell", "haswell", 2, /*threads=*/4),
                           Record("znver3", "znver3", 3, /*threads=*/3)});
  const auto lender_to = [&](int threads) {
    const Choice choice =
        Must(book.WithLoansTo(threads).Choose(Must(ParseKey(kKey)), Must(TargetNamed("haswell")), threads));
    return std::pair(choice.schedule().tile_pixels(), choice.record.value().lent_by_threads.value_or(0));
  };
  EXPECT_THAT((std::vector{lender_to(1), lender_to(2), lender_to(3), lender_to(4), lender_to(64)}),
              testing::ElementsAre(testing::Pair(1, 0), testing::Pair(2, 4), testing::Pair(2, 4), testing::Pair(2, 0),
                                   testing::Pair(2, 4)));
}

TEST(LookupTest, ALoanKeepsItsTileAndGetsBlocksForAllThreads) {
  BestRecord record = Record("haswell", "haswell", 4);
  record.slot.task = "dense/2048x512/o512/u8-u8";
  const auto choose = [&](int threads) {
    return Must(ScheduleBook({record}).WithLoansTo(threads).Choose(Must(ParseKey(record.slot.task)),
                                                                   Must(TargetNamed("haswell")), threads));
  };
  ASSERT_EQ(choose(1).plan->units(), 1);
  for (const int threads : {2, 16}) {
    const Choice choice = choose(threads);
    EXPECT_EQ(choice.source, Choice::kTuned);
    EXPECT_EQ(choice.schedule().tile_pixels(), 4);
    EXPECT_GE(choice.plan->units(), threads);
  }
}

TEST(LookupTest, ThreadsGrowWithTheRootOfTheWork) {
  for (const int64_t shares : {1, 2, 10, 40, 160, 640, 2000}) {
    const double best = std::min<double>(shares, std::sqrt(10.0 * shares));
    EXPECT_NEAR(ThreadsWorthWaking(shares, 256).known_value(), best, 0.2 * best) << shares;
  }
  EXPECT_EQ(ThreadsWorthWaking(0, 8), 1);
  EXPECT_EQ(ThreadsWorthWaking(1000, 8), 8);
}

TEST(LookupTest, TheStandInOfTheNewerGeneratorWins) {
  const auto of_generator = [](int generator, const std::string& measured_on) {
    BestRecord record = Record("haswell", measured_on, 1);
    record.generator = generator;
    return record;
  };
  const auto winner = [](const std::vector<BestRecord>& records) { return Choose(records).record.value().measured_on; };
  const BestRecord current = of_generator(kGeneratorVersion, "znver4");
  EXPECT_EQ(winner({of_generator(1, "znver2"), current}), "znver4");
  EXPECT_EQ(winner({current, of_generator(1, "znver2")}), "znver4");
  EXPECT_EQ(winner({of_generator(1, "znver2"), of_generator(2, "znver3")}), "znver3");
  EXPECT_EQ(winner({of_generator(kGeneratorVersion + 1, "znver5"), current}), "znver4");
  EXPECT_EQ(winner({current, of_generator(1, "haswell")}), "haswell");
}

TEST(LookupTest, ARecordThatMissedTheTilesGivesWay) {
  const auto kept = [](const std::vector<BestRecord>& records) {
    return ScheduleBook(records).records().begin()->second.measured_on;
  };
  BestRecord released = Record("sapphirerapids", "sapphirerapids", 1);
  released.generator = kFirstGeneratorWithTiles - 1;
  const BestRecord without_tiles = Record("sapphirerapids", "icelake-server", 2);
  const BestRecord with_tiles = Record("sapphirerapids", "graniterapids", 3);
  EXPECT_EQ(kept({released, without_tiles}), "icelake-server");
  EXPECT_EQ(kept({released, without_tiles, with_tiles}), "graniterapids");
  EXPECT_EQ(kept({with_tiles, Record("sapphirerapids", "sapphirerapids", 4), without_tiles}), "sapphirerapids");
}

TEST(LookupTest, AStoredDigestStillNamesItsSchedules) {
  const std::string as_stored =
      absl::StrCat(kGeneratorVersion, " ", kKey, " vector_bits=256,tile_pixels=3,tile_vectors=2,unroll=1");
  EXPECT_EQ(ScheduleBook({Record("haswell", "haswell", 3)}).Digest({kKey}, "haswell", 1), Sha256(as_stored));
}

TEST(LookupTest, NeverBorrowsFromAnotherTargetOrThreadCount) {
  EXPECT_EQ(Choose({Record("znver2", "znver2", 1), Record("haswell", "haswell", 1, 2)}).source, Choice::kDefault);
}

TEST(LookupTest, AnotherGeneratorsRecordServesIfItIsLegal) {
  BestRecord record = Record("haswell", "haswell", 3);
  record.generator = kGeneratorVersion + 1;
  EXPECT_TRUE(Choose({record}).stale());
  record.schedule.set_vector_bits(512);
  EXPECT_EQ(Choose({record}).source, Choice::kDefault);
  EXPECT_THAT(Choose({record}).remark, HasSubstr("512"));
}

TEST(LockFileTest, AScheduleWithoutAnAlgorithmGetsTheOneThatItImplies) {
  const auto algorithm = [](const char* cpu, const char* key, const char* knobs) {
    const std::string line = absl::StrCat(key, " cpu=", cpu, " threads=1 best_us=1 default_us=2 measured_on=", cpu,
                                          " generator=1 schedule=vector_bits=256,tile_pixels=2,tile_vectors=2", knobs);
    const Choice choice =
        Must(ScheduleBook(Must(ParseLockFile(line))).Choose(Must(ParseKey(key)), Must(TargetNamed(cpu)), 1));
    return absl::StrCat(choice.source_name(), " ", choice.plan->algorithm(), " ", choice.schedule().algorithm());
  };
  constexpr const char* kConv = "conv2d/1x14x14x64/o64/k3x3/u8-u8";
  constexpr const char* kDepthwise = "depthwise/1x14x14x64/o64/k3x3/u8-u8";
  EXPECT_EQ(algorithm("haswell", kConv, ",patch_size=4"), "tuned gemm 1");
  EXPECT_EQ(algorithm("haswell", kConv, ",algorithm=1"), "tuned gemm 1");
  EXPECT_EQ(algorithm("haswell", kConv, ",algorithm=4,patch_size=2"), "tuned winograd-2 4");
  EXPECT_EQ(algorithm("cascadelake", kDepthwise, ""), "tuned depthwise-scratch 2");
  EXPECT_EQ(algorithm("cascadelake", kDepthwise, ",row_parts=1"), "tuned depthwise-registers 3");
  EXPECT_EQ(algorithm("cascadelake", kDepthwise, ",row_parts=1,algorithm=2"), "tuned depthwise-scratch 2");
  EXPECT_EQ(algorithm("haswell", kDepthwise, ",row_parts=1"), "tuned depthwise-scratch 2");
}

TEST(LockFileTest, SurvivesEditors) {
  const std::string text = WriteLockFile({Record("znver2", "znver4", 1), Record("haswell", "haswell", 2)});
  const size_t last_line = text.rfind("dense");
  EXPECT_LT(text.find("cpu=haswell"), last_line);
  for (const std::string& edited :
       {"\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n\r\n"}}),
        text.substr(last_line) + text.substr(0, last_line - 1), absl::StrReplaceAll(text, {{" ", " \t "}}), text + text,
        absl::StrReplaceAll(text, {{"\n", "\r"}})}) {
    EXPECT_EQ(WriteLockFile(Must(ParseLockFile(edited))), text);
  }
}

TEST(LockFileTest, NamesTheDamagedLine) {
  const std::string text = WriteLockFile({Record("haswell", "haswell", 2)});
  const auto refusal = [&](const char* from, const char* to) {
    return MessageOf(ParseLockFile(absl::StrReplaceAll(text, {{from, to}})));
  };
  EXPECT_THAT(MessageOf(ParseLockFile(text + "<<<<<<< HEAD\n")), AllOf(StartsWith("line 3"), HasSubstr("conflict")));
  EXPECT_THAT(MessageOf(ParseLockFile(text + WriteLockFile({Record("haswell", "haswell", 3)}))),
              StartsWith("line 4: line 2 is for the same"));
  EXPECT_THAT(refusal("tile_pixels=2", "tile_pixels=8"), AllOf(StartsWith("line 2"), HasSubstr("registers")));
  EXPECT_THAT(refusal("unroll", "unrol"), AllOf(StartsWith("line 2"), HasSubstr("unrol")));
  EXPECT_THAT(refusal("cpu=haswell", "cpu=hasvell"), AllOf(StartsWith("line 2"), HasSubstr("hasvell")));
  EXPECT_THAT(refusal("threads=1", "threads=0"), StartsWith("line 2"));
  for (size_t end = text.find("dense") + 1; end < text.size() - 1; ++end)
    EXPECT_THAT(MessageOf(ParseLockFile(text.substr(0, end))), StartsWith("line 2"));
}

TEST(LockFileTest, RefusesAScheduleThatCouldNotBeWrittenBack) {
  // Another generator's schedules are not checked against this one's rules.
  EXPECT_THAT(MessageOf(ParseLockFile("dense/1x48/o10/u8-u8 cpu=haswell threads=1 schedule=vector_bits=0 best_us=1 "
                                      "default_us=2 measured_on=haswell generator=1")),
              AllOf(StartsWith("line 1"), HasSubstr("every knob")));
}

WorkspacePlan PlanFixedWorkspace(const std::vector<Lifetime>& buffers) {
  NumberTable numbers;
  return PlanWorkspace(buffers, OpenSizes(), /*first_offset=*/0, numbers);
}

TEST(WorkspaceTest, LiveBuffersNeverOverlap) {
  Random random(3);
  std::vector<Lifetime> buffers(400);
  for (Lifetime& buffer : buffers) {
    buffer = {random.Int(1, 5000), random.Int(0, 200)};
    buffer.last = buffer.first + random.Int(0, random.OneIn(10) ? 150 : 3);
  }
  const WorkspacePlan plan = PlanFixedWorkspace(buffers);
  for (size_t i = 0; i < buffers.size(); ++i) {
    ASSERT_EQ(plan.offsets[i] % 64, 0);
    ASSERT_LE(plan.offsets[i] + buffers[i].bytes.known_value(), plan.most_bytes);
    for (size_t j = 0; j < i; ++j) {
      ASSERT_TRUE(buffers[i].last < buffers[j].first || buffers[j].last < buffers[i].first ||
                  plan.offsets[i] + buffers[i].bytes.known_value() <= plan.offsets[j] ||
                  plan.offsets[j] + buffers[j].bytes.known_value() <= plan.offsets[i]);
    }
  }
}

TEST(WorkspaceTest, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain(1000);
  for (int i = 0; i < 1000; ++i) chain[i] = {640, i, i + 1};
  EXPECT_EQ(PlanFixedWorkspace(chain).most_bytes, 2 * 640);
}

}  // namespace
}  // namespace hone
