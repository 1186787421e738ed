#include "tuner/log/log.h"

#include <sqlite3.h>

#include "src/base/files.h"
#include "tests/support/folder.h"
#include "tests/support/status_matchers.h"
#include "tuner/log/browser.h"

namespace hone {
namespace {

using testing::HasSubstr;

Slot TheSlot() { return {"dense/8x64/o64/u8-u8", "haswell", 1}; }

// Adds trials whose times rise from `relative`, and makes the first the best.
void Fill(Log& log, const std::string& cpu, int trials, double relative) {
  v1::Machine machine;
  machine.set_cpu(cpu);
  std::vector<TrialRecord> records(trials);
  for (int i = 0; i < trials; ++i) {
    records[i] = {.slot = TheSlot(), .relative = relative + i};
    records[i].schedule.set_prefetch(static_cast<uint32_t>(100 * relative) + i);
  }
  ASSERT_OK(log.AddTrials(Must(log.AddMachine(machine)), "19", records,
                          BestRecord{TheSlot(), cpu, records[0].schedule, 10 * relative, 10}));
}

void RunSql(const std::string& path, const std::string& sql) {
  ASSERT_OK(Must(sqlite::Database::Open(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, path)).Script(sql));
}

TEST(LogTest, RefusesOtherFilesAndLeavesThemUntouched) {
  const TemporaryFolder folder;
  ASSERT_OK(WriteFile(folder / "short", "x"));
  ASSERT_OK(WriteFile(folder / "text", std::string(5000, 'x')));
  RunSql(folder / "foreign", "CREATE TABLE photos (name)");
  ASSERT_OK(Log::Open(folder / "newer", LogAccess::kCreate).status());
  RunSql(folder / "newer", "PRAGMA user_version = 99");
  for (const std::string name : {"short", "text", "foreign", "newer"}) {
    const std::string before = Must(ReadFile(folder / name));
    for (const LogAccess access : {LogAccess::kRead, LogAccess::kCreate}) {
      EXPECT_THAT(MessageOf(Log::Open(folder / name, access)),
                  HasSubstr(name == "newer" ? "newer hone" : "not a hone log"));
    }
    EXPECT_EQ(Must(ReadFile(folder / name)), before) << name;
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 4);
}

TEST(LogTest, ReadingCreatesNothing) {
  const TemporaryFolder folder;
  EXPECT_TRUE(absl::IsNotFound(Log::Open(folder / "a.db", LogAccess::kRead).status()));
  EXPECT_FALSE(std::filesystem::exists(folder / "a.db"));
}

TEST(LogTest, KeepsMeasuringCpusApart) {
  const TemporaryFolder folder;
  Log log = Must(Log::Open(folder / "odd ?#% name.db", LogAccess::kCreate));
  Fill(log, "haswell", 3, 0.5);
  Fill(log, "znver4", 2, 0.25);
  Log reader = Must(Log::Open(folder / "odd ?#% name.db", LogAccess::kRead));
  EXPECT_EQ(Must(reader.Trials(TheSlot(), "haswell")).size(), 3);
  EXPECT_EQ(Must(reader.Best(TheSlot(), "haswell")).value_or(BestRecord()).best_us, 5);
  EXPECT_EQ(Must(reader.AllBest()).size(), 2);
}

TEST(LogTest, KeepsTheHighestPeakOfAMachine) {
  const TemporaryFolder folder;
  Log log = Must(Log::Open(folder / "log.db", LogAccess::kCreate));
  const int64_t machine = Must(log.AddMachine(v1::Machine()));
  for (const double peak : {2e12, 3e12, 1e12}) ASSERT_OK(log.SetPeak(machine, "sapphirerapids", peak));
  EXPECT_EQ(Must(LogBrowser(log).Peak("sapphirerapids", "")), 3e12);
}

TEST(LogTest, MergingKeepsTheGreaterGainAndAddsNothingTwice) {
  const TemporaryFolder folder;
  Log ours = Must(Log::Open(folder / "ours.db", LogAccess::kCreate));
  Log theirs = Must(Log::Open(folder / "theirs.db", LogAccess::kCreate));
  Fill(ours, "haswell", 3, 0.75);
  Fill(theirs, "znver4", 1, 0.5);
  Fill(theirs, "haswell", 2, 0.5);
  EXPECT_EQ(Must(ours.Merge(folder / "theirs.db")).trials, 3);
  EXPECT_EQ(Must(ours.Merge(folder / "theirs.db")).trials, 0);
  EXPECT_EQ(Must(ours.Merge(folder / "ours.db")).trials, 0);
  EXPECT_EQ(Must(ours.Trials(TheSlot(), "haswell")).size(), 5);
  EXPECT_EQ(Must(ours.Best(TheSlot(), "haswell")).value_or(BestRecord()).best_us, 5);
  EXPECT_EQ(Must(ours.Import({{TheSlot(), "haswell", Schedule(), 0.9, 1}})).best, 0)
      << "a faster machine is no greater gain";
}

TEST(LogTest, MergingDoesNotWaitForAWriterOfItsSource) {
  const TemporaryFolder folder;
  Log ours = Must(Log::Open(folder / "ours.db", LogAccess::kCreate));
  Log theirs = Must(Log::Open(folder / "theirs.db", LogAccess::kCreate));
  Fill(theirs, "haswell", 2, 0.5);
  ASSERT_OK(theirs.Transaction([&] {
    Fill(theirs, "znver4", 5, 0.5);
    EXPECT_EQ(Must(ours.Merge(folder / "theirs.db")).trials, 2);
    return absl::OkStatus();
  }));
}

TEST(LogTest, PruningDropsAnOlderGeneratorOnlyWhenAsked) {
  const TemporaryFolder folder;
  Log log = Must(Log::Open(folder / "a.db", LogAccess::kCreate));
  Fill(log, "haswell", 10, 0.5);
  RunSql(folder / "a.db",
         "UPDATE trials SET generator = 1; UPDATE best SET generator = 1;"
         "UPDATE trials SET purpose = 'demotion' WHERE id = 10");
  Fill(log, "znver4", 3, 0.5);
  EXPECT_EQ(Must(log.Prune({.keep_trials = 20})).trials, 0);
  EXPECT_EQ(Must(log.Prune({.keep_trials = 3})).trials, 6);
  const Log::Changes stale = Must(log.Prune({.keep_trials = 3, .stale = true}));
  EXPECT_EQ(std::pair(stale.trials, stale.best), std::pair(int64_t{4}, int64_t{1}));
  EXPECT_EQ(Must(log.Trials(TheSlot(), "znver4")).size(), 3);
}

TEST(LogTest, PruningKeepsTheFastestTrialsAndEveryBest) {
  const TemporaryFolder folder;
  Log log = Must(Log::Open(folder / "a.db", LogAccess::kCreate));
  Fill(log, "haswell", 10, 0.5);
  EXPECT_EQ(Must(log.Prune({.keep_trials = 2})).trials, 8);
  EXPECT_EQ(Must(log.Trials(TheSlot(), "haswell")).back().relative, 1.5);
  EXPECT_EQ(Must(log.AllBest()).size(), 1);
}

}  // namespace
}  // namespace hone
