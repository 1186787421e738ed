// A model under load: how each machine should run it, and at what cost.
#include "nlohmann/json.hpp"
#include "server/dashboard/views.h"

namespace hone::dashboard {
namespace {

Json LoadJson(const v1::LoadTime& time) {
  return {{"instances", time.setting().instances()}, {"threads", time.setting().threads()},
          {"batch", time.setting().batch()},         {"inferences_per_second", time.inferences_per_second()},
          {"p99_ms", time.p99_us() / 1000},          {"median_ms", time.median_us() / 1000}};
}

Json NumberOrNull(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

Json MachineJson(const CapacityRow& row, const std::string& command) {
  Json json = {{"name", row.name}, {"cpu", row.cpu}};
  json.update(LoadJson(row.load));
  json.update({{"cost_per_million", NumberOrNull(row.cost_per_million())},
               {"price", NumberOrNull(row.price)},
               {"cores", row.cores},
               {"measured_cores", row.measured_cores},
               {"extrapolated", row.is_extrapolated()},
               {"measured_on", row.measured_on},
               {"build_command", command}});
  return json;
}

Json SearchJson(const CpuCapacity& search) {
  Json loads = Json::array();
  for (const v1::LoadTime& time : StandingTimes(search.times)) loads.push_back(LoadJson(time));
  return {{"cpu", search.cpu},
          {"measured_on", search.measured_on},
          {"cores", search.cores},
          {"measurements", search.times.size()},
          {"loads", loads}};
}

}  // namespace

Json CapacityJson(const v1::CapacityQuestion& question, const std::vector<CpuCapacity>& searches,
                  const std::string& model, const std::string& flags) {
  const CapacityAnswer answer = AnswerCapacity(question, searches);
  const auto machines = [&](const std::vector<CapacityRow>& rows) {
    Json list = Json::array();
    for (const CapacityRow& row : rows) list.push_back(MachineJson(row, BuildCommandFor(row, model, question) + flags));
    return list;
  };
  Json cpus = Json::array();
  for (const CpuCapacity& search : searches) cpus.push_back(SearchJson(search));
  return {{"latency_ms", question.latency_us() > 0 ? Json(question.latency_us() / 1000) : Json()},
          {"rows", machines(answer.rows)},
          {"too_slow", machines(answer.too_slow)},
          {"unmeasured", answer.unmeasured},
          {"cpus", cpus}};
}

absl::StatusOr<Json> CapacityView(const Records& records, std::optional<int64_t> model) {
  HONE_ASSIGN_OR_RETURN(const std::vector<ModelRow> models, records.log.ModelsUnderLoad());
  Json view = {{"models", Json::array()}, {"id", nullptr}};
  for (const ModelRow& row : models)
    view["models"].push_back({{"id", row.id}, {"name", row.name}, {"inputs", row.inputs}});
  if (!model && models.empty()) return view;
  HONE_ASSIGN_OR_RETURN(const ModelRow chosen, model ? records.log.Model(*model) : models.front());
  HONE_ASSIGN_OR_RETURN(const v1::CapacityQuestion question, records.log.LastQuestion(chosen.id));
  HONE_ASSIGN_OR_RETURN(const std::vector<CpuCapacity> searches, records.log.LastLoadSearches(chosen.id));
  view["id"] = chosen.id;
  view.update(CapacityJson(question, searches, chosen.name, /*flags=*/""));
  return view;
}

}  // namespace hone::dashboard
