#include "cli/driver/quantize.h"

#include <cmath>
#include <numeric>

#include "absl/strings/numbers.h"
#include "cli/console.h"
#include "cli/interrupts.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "nlohmann/json.hpp"
#include "src/base/files.h"
#include "src/base/text.h"

namespace hone::cli {
namespace {

using quantize::Method;
using quantize::QuantizedModel;

constexpr size_t kLayersShown = 10;

absl::StatusOr<quantize::Options> OptionsFrom(const Flags& all) {
  static const std::map<std::string, Method> methods = {{"minmax", Method::kMinMax},
                                                        {"percentile", Method::kPercentile},
                                                        {"kl", Method::kKl},
                                                        {"global", Method::kGlobal},
                                                        {"dynamic", Method::kDynamic}};
  static const std::map<std::string, DType> types = {
      {"uint8", DType::kUInt8}, {"int8", DType::kInt8}, {"uint16", DType::kUInt16}, {"int16", DType::kInt16}};
  const QuantizeFlags& flags = all.quantize;
  quantize::Options options = {
      .method = methods.at(flags.method),
      .activations = types.at(flags.activations),
      .weights = {flags.weights == "per-channel", flags.weight_scale == "power2", flags.weight_bits == "4" ? 4 : 8,
                  flags.weight_block},
      .keep_float = flags.keep_float,
      .threads = all.threads,
      .data = flags.data,
      .test_data = flags.test_data,
      .labels = flags.labels,
      .samples = {{.bgr = flags.channel_order == "bgr"}, flags.mean, flags.deviation, flags.samples}};
  if (flags.percentile && options.method != Method::kPercentile)
    return Invalid("--percentile needs --method percentile");
  // Its histograms have fewer bins than such a type has steps, and nothing is gained by clipping.
  if (options.method == Method::kKl && !IsByte(options.activations))
    return Invalid("--method kl is for 8-bit activations; use minmax");
  if (options.method == Method::kDynamic &&
      (options.activations != DType::kUInt8 || options.weights.bits != 8 || options.weights.block != 0))
    return Invalid("--method dynamic has uint8 activations, and 8-bit weights without blocks");
  if (flags.global_scale && options.method != Method::kGlobal) return Invalid("--global-scale needs --method global");
  options.percentile = flags.percentile.value_or(options.percentile);
  options.global_bound = flags.global_scale.value_or(options.global_bound);
  if (!std::isfinite(options.percentile + options.global_bound))
    return Invalid("--percentile and --global-scale must be numbers");
  quantize::ImageOptions& images = options.samples.images;
  images.fit = flags.resize == "stretch" ? quantize::ImageOptions::kStretch : quantize::ImageOptions::kCrop;
  if (flags.resize != "stretch" && flags.resize != "crop" &&
      (!absl::SimpleAtoi(flags.resize, &images.shorter_side) || images.shorter_side < 1 ||
       images.shorter_side > UINT16_MAX))
    return Invalid("--resize takes stretch, crop, or the pixels of the shorter side before cropping");
  return options;
}

absl::Status CheckSparesInputs(const std::string& output, const Flags& flags) {
  for (const std::optional<std::string>& input :
       {std::optional(flags.models.front()), flags.quantize.data, flags.quantize.test_data, flags.quantize.labels}) {
    std::error_code ignored;
    if (input && std::filesystem::equivalent(*input, output, ignored))
      return Invalid("--output would replace '", *input, "'; name another file");
  }
  return CheckReplaceable(output, "ONNX model", IsOnnxFile);
}

// Their numbers, the worst first.
std::vector<size_t> RankLayers(const QuantizedModel& model) {
  std::vector<size_t> order(model.layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return model.quality ? model.quality->layers[i].decibels() : 0; });
  return order;
}

Json OrNull(std::optional<double> value) { return value && std::isfinite(*value) ? Json(*value) : Json(); }

Json ReportJson(const QuantizedModel& model, const std::vector<Port>& ports, const Flags& flags) {
  const quantize::Quality quality = model.quality.value_or(quantize::Quality());
  const auto decibels = [](const std::vector<quantize::SignalToNoise>& all, size_t i) {
    return i < all.size() ? OrNull(all[i].decibels()) : Json();
  };
  Json layers = Json::array();
  Json outputs = Json::array();
  Json float_nodes = Json::array();
  for (const size_t i : RankLayers(model))
    layers.push_back({{"index", i},
                      {"name", model.layers[i].origin.name},
                      {"type", model.layers[i].origin.type},
                      {"quantized", model.layers[i].integer},
                      {"snr_db", decibels(quality.layers, i)}});
  for (size_t i = 0; i < ports.size(); ++i)
    outputs.push_back({{"name", ports[i].name}, {"snr_db", decibels(quality.outputs, i)}});
  for (const auto& [origin, reason] : model.float_nodes)
    float_nodes.push_back({{"name", origin.name}, {"type", origin.type}, {"reason", reason}});
  return {{"file", flags.output.value_or("")},
          {"bytes", model.file.size()},
          {"method", flags.quantize.method},
          {"samples", model.calibration_samples},
          {"test_samples", quality.samples},
          {"top1_agreement", OrNull(quality.agreement)},
          {"float_accuracy", OrNull(quality.float_accuracy)},
          {"quantized_accuracy", OrNull(quality.quantized_accuracy)},
          {"outputs", outputs},
          {"layers", layers},
          {"float_nodes", float_nodes}};
}

std::string Decibels(const quantize::SignalToNoise& ratio) {
  return std::isinf(ratio.decibels()) ? "no noise" : Fixed(ratio.decibels(), 1) + " dB";
}

std::string QualityText(const QuantizedModel& model, const quantize::Quality& quality,
                        const std::vector<Port>& outputs) {
  std::vector<size_t> order = RankLayers(model);
  order.resize(std::min(order.size(), kLayersShown));
  Table table({">Layer", ">Signal to noise", "Name"});
  for (const size_t i : order)
    table.AddRow({absl::StrCat(i), Decibels(quality.layers[i]),
                  model.layers[i].origin.name + (model.layers[i].integer ? "" : " (float)")});
  std::string text = absl::StrCat(
      order.size() < model.layers.size()
          ? absl::StrCat("The ", order.size(), " worst of ", model.layers.size(), " layers (--json has all)")
          : "The layers, worst first",
      ", on ", Count(quality.samples, "sample"), ":\n", table.ToString(), "\n");
  for (size_t i = 0; i < outputs.size(); ++i)
    absl::StrAppend(&text, "Output '", outputs[i].name, "': ", Decibels(quality.outputs[i]), "\n");
  if (quality.agreement)
    absl::StrAppend(&text, "Top-1 agreement with the float model: ", Percent(*quality.agreement), "\n");
  if (quality.float_accuracy && quality.quantized_accuracy)
    absl::StrAppend(&text, "Accuracy: ", Fixed(100 * *quality.float_accuracy, 2), "% in float, ",
                    Fixed(100 * *quality.quantized_accuracy, 2), "% quantized\n");
  return text + "\n";
}

std::string ReportText(const QuantizedModel& model, const std::vector<Port>& outputs, const std::string& path) {
  Table table({"Stays in float", "Type", "Because"});
  for (const auto& [origin, reason] : model.float_nodes) table.AddRow({origin.name, origin.type, reason});
  return absl::StrCat(model.float_nodes.empty() ? "" : table.ToString() + "\n",
                      model.quality ? QualityText(model, *model.quality, outputs)
                                    : "There were no samples to check the result on; --data gives some.\n",
                      "Wrote ", path, " (", WithPrefix(static_cast<double>(model.file.size())), "B). Next: hone tune ",
                      ShellPath(path), "\n");
}

}  // namespace

absl::Status Quantize(const Flags& flags) {
  const std::string path = flags.output.value_or("");
  HONE_ASSIGN_OR_RETURN(quantize::Options options, OptionsFrom(flags));
  HONE_RETURN_IF_ERROR(CheckSparesInputs(path, flags));
  HONE_ASSIGN_OR_RETURN(const driver::Quantized quantized, [&] {
    const Interrupts interrupts;
    Progress progress;
    options.on_progress = [&](const char* stage, double done) {
      progress.Show(done, absl::ToDoubleSeconds(absl::Now() - flags.start) * (1 - done) / done, stage);
      return Interrupts::Happened() ? absl::CancelledError("interrupted; nothing was written") : absl::OkStatus();
    };
    return driver::Quantize(ModelFileFrom(flags), options, PrintNotices());
  }());
  const auto& [model, outputs] = quantized;
  HONE_RETURN_IF_ERROR(WriteFile(path, model.file));
  flags.json ? PrintJson(ReportJson(model, outputs, flags)) : Print(ReportText(model, outputs, path));
  for (const std::string& notice : model.notices) Notice(notice);
  return absl::OkStatus();
}

}  // namespace hone::cli
