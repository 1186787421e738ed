#include "cli/quantize_report.h"

#include <cmath>
#include <numeric>

#include "nlohmann/json.hpp"
#include "src/base/text.h"

namespace hone::cli {
namespace {

using quantize::PartSummary;
using quantize::Quality;
using quantize::QuantizedModel;

Json OrNull(std::optional<double> value) { return value && std::isfinite(*value) ? Json(*value) : Json(); }

Json PartJson(const PartSummary& part, size_t index) {
  return {{"index", index},
          {"name", part.origin.name},
          {"type", part.origin.type},
          {"quantized", part.precision != "float"},
          {"precision", part.precision},
          {"reason", part.reason},
          {"noise_share", OrNull(part.share_of_noise)},
          {"snr_db", OrNull(part.decibels)}};
}

// The worst first.
Json PartsJson(const std::vector<PartSummary>& parts) {
  std::vector<size_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return parts[i].decibels.value_or(0); });
  Json list = Json::array();
  for (const size_t i : order) list.push_back(PartJson(parts[i], i));
  return list;
}

Json CurveJson(const std::vector<quantize::TradeOff>& curve) {
  Json points = Json::array();
  for (const quantize::TradeOff& point : curve) {
    points.push_back({{"time_share", point.share_of_float_time},
                      {"chosen", point.is_chosen},
                      {"snr_db", OrNull(point.quality.decibels())},
                      {"top1_agreement", OrNull(point.quality.agreement)},
                      {"accuracy", OrNull(point.quality.quantized_accuracy)},
                      {"score", OrNull(point.quality.score)}});
  }
  return points;
}

std::string PartsText(const QuantizedModel& model) {
  Table table({">Layer", "Precision", ">Signal to noise", "Name", "Why"});
  for (const auto& [number, part] : NumberedParts(model))
    table.AddRow(
        {number, part->precision, part->decibels ? Decibels(*part->decibels) : "", part->origin.name, part->reason});
  return table.ToString() + "\n";
}

// Those that are no layers, with a row for each type and reason.
std::string FloatNodesText(const QuantizedModel& model) {
  std::set<std::string> layers;
  for (const PartSummary& layer : model.layers) layers.insert(layer.origin.name);
  std::map<std::pair<std::string, std::string>, Finding> kinds;
  for (const auto& [origin, reason] : model.float_nodes) {
    if (!layers.contains(origin.name)) kinds[{origin.type, reason}].nodes.push_back(origin.name);
  }
  Table table({"Stays in float", "Because", "Nodes"});
  for (const auto& [kind, finding] : kinds) table.AddRow({kind.first, kind.second, finding.FirstNodes()});
  return table.has_rows() ? table.ToString() + "\n" : "";
}

std::string TimesText(const std::vector<quantize::CpuTime>& times) {
  Table table({"CPU", ">Threads", ">Float, ms", ">Quantized, ms", ">Speed", "From"});
  for (const quantize::CpuTime& time : times) {
    table.AddRow({time.cpu, absl::StrCat(time.threads), Fixed(time.float_us / 1000, 3),
                  Fixed(time.quantized_us / 1000, 3), Fixed(time.float_us / time.quantized_us, 2) + "x",
                  time.is_logged ? "the layers' times" : "estimates"});
  }
  return table.has_rows() ? table.ToString() + "\n" : "";
}

std::string QualityText(const QuantizedModel& model, const Quality& quality, const std::vector<Port>& outputs) {
  std::string text = absl::StrCat("On ", Count(quality.samples, "sample"), ":\n");
  for (size_t i = 0; i < outputs.size(); ++i) {
    absl::StrAppend(&text, "Output '", outputs[i].name, "': ", Decibels(quality.outputs[i].decibels()), ", cosine ",
                    Fixed(quality.outputs[i].cosine(), 4), "\n");
  }
  if (quality.agreement)
    absl::StrAppend(&text, "Top-1 agreement with the float model: ", Percent(*quality.agreement), "\n");
  if (quality.float_accuracy && quality.quantized_accuracy)
    absl::StrAppend(&text, "Accuracy: ", Fixed(100 * *quality.float_accuracy, 2), "% in float, ",
                    Fixed(100 * *quality.quantized_accuracy, 2), "% quantized\n");
  if (model.bound) {
    absl::StrAppend(&text, "Bound: ", model.bound->Describe(),
                    model.confirmed_on > 0 ? absl::StrCat(". It holds on ", Count(model.confirmed_on, "sample"),
                                                          " that the search did not fit to")
                                           : "",
                    ".\n");
  }
  return text + "\n";
}

}  // namespace

std::string Decibels(double value) { return std::isinf(value) ? "no noise" : Fixed(value, 1) + " dB"; }

std::vector<std::pair<std::string, const PartSummary*>> NumberedParts(const QuantizedModel& model) {
  std::vector<std::pair<std::string, const PartSummary*>> parts;
  for (size_t i = 0; i < model.layers.size(); ++i) parts.emplace_back(absl::StrCat(i), &model.layers[i]);
  for (size_t i = 0; i < model.attention.size(); ++i)
    parts.emplace_back(absl::StrCat("attention ", i), &model.attention[i]);
  std::ranges::sort(parts, {}, [](const auto& part) { return part.second->place; });
  return parts;
}

Json QuantizeJson(const driver::Quantized& quantized, const std::string& path, const std::string& method) {
  const auto& [model, ports] = quantized;
  const Quality quality = model.quality.value_or(Quality());
  Json outputs = Json::array();
  for (size_t i = 0; i < ports.size(); ++i) {
    outputs.push_back({{"name", ports[i].name},
                       {"snr_db", model.quality ? OrNull(quality.outputs[i].decibels()) : Json()},
                       {"cosine", model.quality ? OrNull(quality.outputs[i].cosine()) : Json()}});
  }
  Json float_nodes = Json::array();
  for (const auto& [origin, reason] : model.float_nodes)
    float_nodes.push_back({{"name", origin.name}, {"type", origin.type}, {"reason", reason}});
  Json times = Json::array();
  for (const quantize::CpuTime& time : model.times) {
    times.push_back({{"cpu", time.cpu},
                     {"threads", time.threads},
                     {"float_us", time.float_us},
                     {"quantized_us", time.quantized_us},
                     {"estimated", !time.is_logged}});
  }
  return {{"file", path},
          {"bytes", model.file.size()},
          {"method", method},
          {"samples", model.samples},
          {"test_samples", quality.samples},
          {"bound", model.bound ? Json(model.bound->Describe()) : Json()},
          {"confirmed_samples", model.confirmed_on},
          {"top1_agreement", OrNull(quality.agreement)},
          {"float_accuracy", OrNull(quality.float_accuracy)},
          {"quantized_accuracy", OrNull(quality.quantized_accuracy)},
          {"score", OrNull(quality.score)},
          {"outputs", outputs},
          {"times", times},
          {"layers", PartsJson(model.layers)},
          {"attention", PartsJson(model.attention)},
          {"float_nodes", float_nodes},
          {"curve", CurveJson(model.curve)}};
}

std::string QuantizeText(const driver::Quantized& quantized, const std::string& path) {
  const auto& [model, outputs] = quantized;
  return absl::StrCat(PartsText(model), FloatNodesText(model), TimesText(model.times),
                      model.quality ? QualityText(model, *model.quality, outputs)
                                    : "There were no samples to check the result on; --data gives some.\n",
                      "Wrote ", path, " (", WithPrefix(static_cast<double>(model.file.size())), "B). Next: hone tune ",
                      ShellPath(path), "\n");
}

}  // namespace hone::cli
