#include "cli/driver/bench.h"

#include "cli/console.h"
#include "cli/options.h"
#include "cli/output.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"

namespace hone::cli {
namespace {

Json BenchmarkJson(const driver::Benchmark& result, const Flags& flags) {
  Json json = {{"median_ms", result.median_ms},
               {"min_ms", result.min_ms},
               {"p90_ms", result.p90_ms},
               {"runs", result.runs},
               {"cpu", result.cpu},
               {"isa", result.isa},
               {"threads", flags.threads},
               {"sizes", result.sizes},
               {"task_count", result.tasks},
               {"tuned_task_count", result.tuned_tasks},
               {"macs", result.macs},
               {"peak_macs_per_second", result.peak_macs_per_second},
               {"peak_share", result.peak_share}};
  if (!result.steps.empty()) json["bytes_per_second"] = result.bytes_per_second;
  for (const driver::StepTime& step : result.steps) {
    json["steps"].push_back({{"past", step.past},
                             {"tokens", step.tokens},
                             {"median_ms", step.median_ms},
                             {"bytes", step.bytes},
                             {"bandwidth_share", step.bandwidth_share}});
  }
  if (!flags.profile && !flags.layers) return json;
  json["kinds"] = Json::array();
  for (const driver::KindTime& kind : driver::TotalsByKind(result.layers))
    json["kinds"].push_back({{"kind", kind.kind}, {"calls", kind.calls}, {"us", kind.us}, {"share", kind.share}});
  json["layers"] = Json::array();
  for (const driver::LayerTime& layer : result.layers) {
    json["layers"].push_back({{"name", layer.call.layer},
                              {"kernel", layer.call.kernel},
                              {"algorithm", layer.call.algorithm},
                              {"us", layer.median_us},
                              {"macs", layer.macs},
                              {"peak_share", layer.peak_share}});
  }
  return json;
}

std::string KindsTable(const std::vector<driver::LayerTime>& layers) {
  Table table({">µs", ">Of time", ">Calls", "Kind"});
  for (const driver::KindTime& kind : driver::TotalsByKind(layers))
    table.AddRow({Fixed(kind.us, 1), Percent(kind.share), absl::StrCat(kind.calls), kind.kind});
  return table.ToString();
}

std::string LayersTable(const std::vector<driver::LayerTime>& layers) {
  double total_us = 0;
  for (const driver::LayerTime& layer : layers) total_us += layer.median_us;
  Table table({">µs", ">Of time", ">Of peak", "Kernel", "Algorithm", "Layer"});
  for (const driver::LayerTime& layer : layers) {
    const std::string of_peak = layer.macs > 0 ? Percent(layer.peak_share) : "";
    table.AddRow({Fixed(layer.median_us, 1), Percent(layer.median_us / total_us), of_peak, layer.call.kernel,
                  layer.call.algorithm, layer.call.layer});
  }
  return table.ToString();
}

std::string StepsTable(const driver::Benchmark& result) {
  Table table({"Step", ">ms", ">Tokens a second", ">Of bandwidth"});
  for (const driver::StepTime& step : result.steps) {
    const bool is_prompt = step.tokens > 1;
    table.AddRow({is_prompt ? absl::StrCat("A prompt of ", step.tokens) : absl::StrCat("A token after ", step.past),
                  Fixed(step.median_ms, 3), Fixed(static_cast<double>(step.tokens) * 1000 / step.median_ms, 0),
                  is_prompt ? "" : Percent(step.bandwidth_share)});
  }
  return absl::StrCat(table.ToString(), "The memory gives ", WithPrefix(result.bytes_per_second), "B a second.\n");
}

std::string Summary(const driver::Benchmark& result, int threads) {
  return absl::StrCat(Fixed(result.median_ms, 3), " ms (median of ", result.runs, " runs; fastest ",
                      Fixed(result.min_ms, 3), ") for ", result.cpu, " (", result.isa, ") on ",
                      Count(threads, "thread"), ", ", Percent(result.peak_share), " of the dot-product peak, ",
                      result.tuned_tasks, " of ", result.tasks, " tasks tuned\n");
}

}  // namespace

absl::Status Bench(const Flags& flags) {
  const driver::BenchOptions options = {.model = ModelFileFrom(flags),
                                        .compile = CompileOptionsFrom(flags),
                                        .inputs = flags.inputs,
                                        .profile = flags.profile || flags.layers};
  HONE_ASSIGN_OR_RETURN(const driver::Benchmark result, driver::Bench(options, PrintNotices()));
  if (flags.json) {
    PrintJson(BenchmarkJson(result, flags));
    return absl::OkStatus();
  }
  if (options.profile) {
    Print(KindsTable(result.layers) + "\n");
    Print(flags.layers ? LayersTable(result.layers) + "\n" : "--layers lists each layer.\n");
  }
  if (!result.steps.empty()) Print(StepsTable(result) + "\n");
  Print(Summary(result, flags.threads));
  return absl::OkStatus();
}

}  // namespace hone::cli
