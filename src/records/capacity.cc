#include "src/records/capacity.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "src/base/text.h"

namespace hone {
namespace {

constexpr double kAllButATie = 0.985;
constexpr size_t kMostQuestionBytes = 1 << 20;

// Each instance is taken to do on the machine what it did on the measured cores, of which it loads the same share.
// Nothing if one instance needs more cores than the machine has.
std::optional<v1::LoadTime> OnCores(v1::LoadTime time, int32_t measured_cores, int32_t cores) {
  const v1::LoadSetting setting = time.setting();
  if (setting.threads() > cores) return std::nullopt;
  const bool is_full = setting.instances() == measured_cores / setting.threads();
  const int32_t instances =
      is_full ? cores / setting.threads() : std::max(setting.instances() * cores / measured_cores, 1);
  time.mutable_setting()->set_instances(instances);
  time.set_inferences_per_second(time.inferences_per_second() * instances / setting.instances());
  return time;
}

void AddMachine(CapacityRow row, const CpuCapacity& measured, double latency_us, CapacityAnswer& answer) {
  std::vector<v1::LoadTime> fitting;
  for (const v1::LoadTime& time : StandingTimes(measured.times)) {
    if (std::optional<v1::LoadTime> scaled = OnCores(time, measured.cores, row.cores)) fitting.push_back(*scaled);
  }
  if (fitting.empty()) {
    if (row.price) answer.unmeasured.push_back(row.name);
    return;
  }
  const std::optional<v1::LoadTime> best = BestLoad(fitting, latency_us);
  row.cpu = measured.cpu;
  row.measured_on = measured.measured_on;
  row.measured_cores = measured.cores;
  row.load = best.value_or(std::ranges::min(fitting, {}, &v1::LoadTime::p99_us));
  (best ? answer.rows : answer.too_slow).push_back(std::move(row));
}

}  // namespace

absl::Status CheckPrice(const v1::Price& price) {
  const bool is_sound = !price.name().empty() && price.name().size() <= kLongestMachineName && price.cores() >= 1 &&
                        price.cores() <= kMostPricedCores && std::isfinite(price.per_hour()) && price.per_hour() >= 0;
  if (is_sound) return absl::OkStatus();
  return Invalid("a machine needs a name of up to ", kLongestMachineName, " bytes, from 1 to ", kMostPricedCores,
                 " cores, and a price that is not negative");
}

absl::StatusOr<v1::CapacityQuestion> CompleteQuestion(v1::CapacityQuestion question) {
  if (!std::isfinite(question.latency_us()) || question.latency_us() < 0 || question.most_cores() < 0)
    return Invalid("the latency and the cores cannot be negative");
  if (question.prices_size() > kMostPrices || question.ByteSizeLong() > kMostQuestionBytes)
    return Invalid("a question takes at most ", kMostPrices, " prices, and 1 MiB in all");
  for (v1::Price& price : *question.mutable_prices()) {
    HONE_RETURN_IF_ERROR(CheckPrice(price));
    price.set_name(Printable(price.name()));
  }
  for (std::string& word : *question.mutable_size_flags()) word = Printable(word);
  std::random_device entropy;
  question.set_uid(std::uniform_int_distribution<int64_t>(1)(entropy));
  return question;
}

bool IsSameSetting(const v1::LoadSetting& a, const v1::LoadSetting& b) {
  return a.instances() == b.instances() && a.threads() == b.threads() && a.batch() == b.batch();
}

std::vector<v1::LoadTime> StandingTimes(std::span<const v1::LoadTime> times) {
  std::vector<v1::LoadTime> standing;
  for (const v1::LoadTime& time : times) {
    std::erase_if(standing, [&](const v1::LoadTime& older) { return IsSameSetting(older.setting(), time.setting()); });
    if (time.failure().empty()) standing.push_back(time);
  }
  return standing;
}

std::optional<v1::LoadTime> BestLoad(std::span<const v1::LoadTime> standing, double latency_us) {
  double most = 0;
  for (const v1::LoadTime& time : standing) {
    if (MeetsLatency(time, latency_us)) most = std::max(most, time.inferences_per_second());
  }
  std::optional<v1::LoadTime> best;
  for (const v1::LoadTime& time : standing) {
    const bool leads = MeetsLatency(time, latency_us) && time.inferences_per_second() >= kAllButATie * most;
    if (leads && (!best || time.median_us() < best->median_us())) best = time;
  }
  return best;
}

std::optional<double> CapacityRow::cost_per_million() const {
  constexpr double kSecondsInAnHour = 3600;
  if (!price) return std::nullopt;
  return *price / (load.inferences_per_second() * kSecondsInAnHour) * 1e6;
}

CapacityAnswer AnswerCapacity(const v1::CapacityQuestion& question, const std::vector<CpuCapacity>& measured) {
  CapacityAnswer answer;
  for (const v1::Price& price : question.prices()) {
    const auto found = std::ranges::find(measured, price.cpu(), &CpuCapacity::cpu);
    if (found == measured.end()) {
      answer.unmeasured.push_back(price.name());
    } else {
      AddMachine({.name = price.name(), .cores = price.cores(), .price = price.per_hour()}, *found,
                 question.latency_us(), answer);
    }
  }
  for (const CpuCapacity& one : measured) {
    if (std::ranges::count(question.prices(), one.cpu, &v1::Price::cpu) == 0)
      AddMachine({.name = one.cpu, .cores = one.cores}, one, question.latency_us(), answer);
  }
  std::ranges::stable_sort(answer.rows, {}, [](const CapacityRow& row) {
    return std::pair(row.cost_per_million().value_or(INFINITY), -row.load.inferences_per_second());
  });
  std::ranges::stable_sort(answer.too_slow, {}, [](const CapacityRow& row) { return row.load.p99_us(); });
  return answer;
}

std::string BuildCommandFor(const CapacityRow& row, const std::string& model, const v1::CapacityQuestion& question) {
  std::string command = "hone build " + ShellPath(model);
  for (const std::string& word : question.size_flags()) absl::StrAppend(&command, " ", ShellWord(word));
  const int32_t threads = row.load.setting().threads();
  return absl::StrCat(command, " --cpu ", ShellWord(row.cpu), " --threads ", threads, " --output-dir ",
                      ShellWord(absl::StrCat("out/", row.cpu, "-", threads)));
}

}  // namespace hone
