// The log's times under load, with the questions that they answer.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tuner/log/browser.h"

namespace hone {
namespace {

v1::LoadTime ReadLoadTime(const sqlite::Row& row) {
  v1::LoadTime time;
  time.mutable_setting()->set_instances(static_cast<int32_t>(row.Int(0)));
  time.mutable_setting()->set_threads(static_cast<int32_t>(row.Int(1)));
  time.mutable_setting()->set_batch(row.Int(2));
  time.set_thorough(row.Int(3) != 0);
  time.set_failure(row.Text(4));
  time.set_inferences_per_second(row.Real(5));
  time.set_median_us(row.Real(6));
  time.set_p99_us(row.Real(7));
  time.set_runs(row.Int(8));
  return time;
}

}  // namespace

absl::Status Log::AddQuestion(int64_t model, const v1::CapacityQuestion& question) {
  HONE_ASSIGN_OR_RETURN(
      const int64_t added,
      database_.Change("INSERT OR IGNORE INTO questions VALUES (?, ?, ?, ?, (julianday() - 2440587.5) * 86400)",
                       {question.uid(), model, question.latency_us(), absl::StrJoin(question.size_flags(), "\n")}));
  if (added == 0) return absl::OkStatus();
  int64_t position = 0;
  for (const v1::Price& price : question.prices()) {
    const sqlite::Values row = {question.uid(),         position++,      price.name(), price.cpu(),
                                int64_t{price.cores()}, price.per_hour()};
    HONE_RETURN_IF_ERROR(database_.Execute("INSERT INTO prices VALUES (?, ?, ?, ?, ?, ?)", row));
  }
  return absl::OkStatus();
}

absl::Status Log::AddLoadTime(const std::string& sha256, const std::string& inputs,
                              const v1::CapacityQuestion& question, const CpuCapacity& search) {
  HONE_CHECK(!search.times.empty());
  const v1::LoadTime& time = search.times.back();
  const v1::LoadSetting& setting = time.setting();
  return database_.Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t model,
                          database_.Int("SELECT id FROM models WHERE sha256 = ? AND inputs = ?", {sha256, inputs}));
    if (model == 0) return absl::NotFoundError("the log does not know the model");
    HONE_RETURN_IF_ERROR(AddQuestion(model, question));
    return database_.Execute(
        "INSERT OR REPLACE INTO load_times VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, (julianday() - 2440587.5) "
        "* 86400)",
        {question.uid(), search.cpu, search.measured_on, int64_t{search.cores}, std::ssize(search.times) - 1,
         int64_t{setting.instances()}, int64_t{setting.threads()}, setting.batch(), int64_t{time.thorough()},
         time.failure(), time.inferences_per_second(), time.median_us(), time.p99_us(), time.runs()});
  });
}

absl::StatusOr<std::vector<ModelRow>> LogBrowser::ModelsUnderLoad() {
  return QueryModels("id IN (SELECT model_id FROM questions)", {});
}

absl::StatusOr<v1::CapacityQuestion> LogBrowser::LastQuestion(int64_t model) {
  v1::CapacityQuestion question;
  const auto read_question = [&](const sqlite::Row& row) {
    question.set_uid(row.Int(0));
    question.set_latency_us(row.Real(1));
    const std::vector<std::string> words = absl::StrSplit(row.Text(2), '\n', absl::SkipEmpty());
    question.mutable_size_flags()->Assign(words.begin(), words.end());
  };
  HONE_RETURN_IF_ERROR(database_.Query(
      "SELECT uid, latency_us, size_flags FROM questions WHERE model_id = ? ORDER BY created DESC LIMIT 1", {model},
      read_question));
  if (question.uid() == 0) return absl::NotFoundError(absl::StrCat("model ", model, " has not been timed under load"));
  const auto read_price = [&](const sqlite::Row& row) {
    v1::Price price;
    price.set_name(row.Text(0));
    price.set_cpu(row.Text(1));
    price.set_cores(static_cast<int32_t>(row.Int(2)));
    price.set_per_hour(row.Real(3));
    if (CheckPrice(price).ok()) *question.add_prices() = std::move(price);
  };
  HONE_RETURN_IF_ERROR(database_.Query(
      "SELECT name, cpu, cores, price FROM prices WHERE question = (SELECT uid FROM questions WHERE model_id = ? AND "
      "uid IN (SELECT question FROM prices) ORDER BY created DESC LIMIT 1) ORDER BY position",
      {model}, read_price));
  return question;
}

absl::StatusOr<std::vector<CpuCapacity>> LogBrowser::LastLoadSearches(int64_t model) {
  std::vector<CpuCapacity> searches;
  std::vector<int64_t> questions;
  const auto keep_first_of_cpu = [&](const sqlite::Row& row) {
    if (std::ranges::count(searches, row.Text(0), &CpuCapacity::cpu) > 0) return;
    searches.push_back({row.Text(0), row.Text(1), static_cast<int32_t>(row.Int(2))});
    questions.push_back(row.Int(3));
  };
  HONE_RETURN_IF_ERROR(
      database_.Query("SELECT target, measured_on, cores, question FROM load_times JOIN questions ON uid = question "
                      "WHERE model_id = ? AND cores BETWEEN 1 AND ? GROUP BY 1, 2, 3, 4 "
                      "ORDER BY target, measured_on != target, max(load_times.created) DESC",
                      {model, int64_t{kMostPricedCores}}, keep_first_of_cpu));
  for (size_t i = 0; i < searches.size(); ++i) {
    CpuCapacity& search = searches[i];
    // Rows that are damaged are left out.
    HONE_ASSIGN_OR_RETURN(
        search.times,
        database_.Collect<std::vector<v1::LoadTime>>(
            "SELECT instances, threads, batch, thorough, failure, inferences_per_second, median_us, p99_us, runs "
            "FROM load_times WHERE question = ? AND target = ? AND measured_on = ? AND cores = ? AND "
            "instances BETWEEN 1 AND cores AND threads BETWEEN 1 AND cores ORDER BY position",
            {questions[i], search.cpu, search.measured_on, int64_t{search.cores}}, ReadLoadTime));
  }
  return searches;
}

}  // namespace hone
