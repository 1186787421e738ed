#include "cli/driver/quantize.h"

#include <bit>
#include <cmath>

#include "absl/strings/numbers.h"
#include "cli/console.h"
#include "cli/driver/layer_times.h"
#include "cli/interrupts.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/quantize_page.h"
#include "cli/quantize_report.h"
#include "cli/scorer.h"
#include "nlohmann/json.hpp"
#include "src/base/files.h"
#include "worker/trial/trial_child.h"

namespace hone::cli {
namespace {

using quantize::Method;
using quantize::Precision;

absl::StatusOr<quantize::RoundingOptions> RoundingFrom(const QuantizeFlags& flags) {
  static const std::map<std::string, Method> methods = {
      {"auto", Method::kAuto},      {"minmax", Method::kMinMax}, {"percentile", Method::kPercentile},
      {"kl", Method::kKl},          {"global", Method::kGlobal}, {"dynamic", Method::kDynamic},
      {"weights", Method::kWeights}};
  static const std::map<std::string, DType> types = {
      {"uint8", DType::kUInt8}, {"int8", DType::kInt8}, {"uint16", DType::kUInt16}, {"int16", DType::kInt16}};
  quantize::RoundingOptions options = {.method = methods.at(flags.method),
                                       .activations = types.at(flags.activations.value_or("uint8")),
                                       .weights = {flags.weights == "per-channel", flags.weight_scale == "power2",
                                                   flags.weight_bits == "4" ? 4 : 8, flags.weight_block}};
  if (flags.percentile && options.method != Method::kPercentile)
    return Invalid("--percentile needs --method percentile");
  // Its histograms have fewer bins than such a type has steps, and nothing is gained by clipping.
  if (options.method == Method::kKl && !IsByte(options.activations))
    return Invalid("--method kl is for 8-bit activations; use minmax");
  if (options.method == Method::kDynamic &&
      (options.activations != DType::kUInt8 || options.weights.bits != 8 || options.weights.block != 0))
    return Invalid("--method dynamic has uint8 activations, and 8-bit weights without blocks");
  if (options.method == Method::kWeights) {
    const int64_t block = options.weights.block;
    if (flags.activations || !options.weights.per_channel)
      return Invalid("--method weights has a scale for each block, and takes neither --activations nor --weights");
    if (block != 0 && (!op::BlockedWeights::CanRound(block) || !std::has_single_bit(static_cast<uint64_t>(block))))
      return Invalid("with --method weights, and for a decoder, --weight-block is 16, 32, 64, 128 or 256");
  }
  if (flags.global_scale && options.method != Method::kGlobal) return Invalid("--global-scale needs --method global");
  options.percentile = flags.percentile.value_or(options.percentile);
  options.global_bound = flags.global_scale.value_or(options.global_bound);
  if (!std::isfinite(options.percentile + options.global_bound))
    return Invalid("--percentile and --global-scale must be numbers");
  return options;
}

absl::StatusOr<quantize::SampleOptions> SampleOptionsFrom(const QuantizeFlags& flags) {
  quantize::SampleOptions options = {{.bgr = flags.channel_order == "bgr"}, flags.mean, flags.deviation, flags.samples};
  quantize::ImageOptions& images = options.images;
  images.fit = flags.resize == "stretch" ? quantize::ImageOptions::kStretch : quantize::ImageOptions::kCrop;
  if (flags.resize != "stretch" && flags.resize != "crop" &&
      (!absl::SimpleAtoi(flags.resize, &images.shorter_side) || images.shorter_side < 1 ||
       images.shorter_side > UINT16_MAX))
    return Invalid("--resize takes stretch, crop, or the pixels of the shorter side before cropping");
  return options;
}

absl::StatusOr<quantize::Bound> BoundFrom(const QuantizeFlags& flags) {
  const auto is_outside = [](std::optional<double> value, double least, double most) {
    return value && !(*value >= least && *value <= most);
  };
  constexpr double kMostDecibels = 100;  // Two float32 runs of one model differ by about as much.
  if (is_outside(flags.max_loss, 0, 100)) return Invalid("--max-loss takes points of accuracy, from 0 to 100");
  // A share such as 0.99 would otherwise ask for next to nothing.
  if (is_outside(flags.min_agreement, 2, 100)) return Invalid("--min-agreement takes a percentage, such as 99");
  if (is_outside(flags.min_snr, 0, kMostDecibels))
    return Invalid("--min-snr takes decibels, from 0 to ", kMostDecibels);
  if (is_outside(flags.min_cosine, 0, 1)) return Invalid("--min-cosine takes a number from 0 to 1, such as 0.999");
  if (!std::isfinite(flags.min_score.value_or(0))) return Invalid("--min-score must be a number");
  const auto as_share = [](std::optional<double> percent) {
    return percent ? std::optional(*percent / 100) : std::nullopt;
  };
  return quantize::Bound{as_share(flags.max_loss), as_share(flags.min_agreement), flags.min_snr, flags.min_cosine,
                         flags.min_score};
}

// Flags that name a method or another width than 8 bits fix every layer's precision, unless a bound lets some be float.
// Those that name 8 bits rule out the precisions that have others.
absl::StatusOr<std::optional<quantize::SearchOptions>> SearchFrom(const QuantizeFlags& flags,
                                                                  const quantize::RoundingOptions& rounding) {
  quantize::SearchOptions search = {.wants_curve = flags.html.has_value()};
  HONE_ASSIGN_OR_RETURN(search.bound, BoundFrom(flags));
  if (rounding.method == Method::kWeights && rounding.weights.bits == 4 && (flags.data || search.bound.is_stated())) {
    search.precisions = {Precision::kBlocksOfEight};
    return search;
  }
  const bool is_named = rounding.method != Method::kAuto || !IsByte(rounding.activations) ||
                        rounding.weights.bits != 8 || rounding.weights.block != 0;
  if (is_named && !search.bound.is_stated()) {
    if (!flags.html) return std::nullopt;
    return Invalid(
        "--html shows a search, and these flags fix the precision. Leave them out, or give a bound such as --min-snr");
  }
  if (is_named || flags.activations) search.precisions.clear();
  if (flags.weight_bits || !rounding.weights.per_channel || rounding.weights.power_of_two)
    search.precisions.erase(Precision::kFourBit);
  return search;
}

absl::StatusOr<quantize::Options> OptionsFrom(const Flags& all) {
  const QuantizeFlags& flags = all.quantize;
  quantize::Options options = {.keep_float = flags.keep_float,
                               .data = flags.data,
                               .test_data = flags.test_data,
                               .labels = flags.labels,
                               .start = all.start,
                               .budget = all.budget.value_or(absl::InfiniteDuration())};
  HONE_ASSIGN_OR_RETURN(options.rounding, RoundingFrom(flags));
  HONE_ASSIGN_OR_RETURN(options.samples, SampleOptionsFrom(flags));
  HONE_ASSIGN_OR_RETURN(options.search, SearchFrom(flags, options.rounding));
  if (flags.score_folder) {
    HONE_ASSIGN_OR_RETURN(options.scorer, ScorerThrough(*flags.score_folder));
  }
  return options;
}

// One scale for all of a decoder's activations would lose most of them to a few outliers.
Flags WithMethodOfDecoders(Flags flags) {
  QuantizeFlags& own = flags.quantize;
  if (own.method == "auto" && own.weight_bits == "4" && !own.activations && driver::HoldsDecoder(ModelFileFrom(flags)))
    own.method = "weights";
  return flags;
}

absl::Status CheckOutputs(const std::string& output, const Flags& flags) {
  for (const std::optional<std::string>& input :
       {std::optional(flags.models.front()), flags.quantize.data, flags.quantize.test_data, flags.quantize.labels}) {
    std::error_code ignored;
    if (input && std::filesystem::equivalent(*input, output, ignored))
      return Invalid("--output would replace '", *input, "'; name another file");
  }
  HONE_RETURN_IF_ERROR(CheckReplaceable(output, "ONNX model", IsOnnxFile));
  const auto plain = [](const std::string& path) { return std::filesystem::absolute(path).lexically_normal(); };
  if (plain(output) == plain(LogPathFrom(flags))) return Invalid("--output names the log; name another file");
  const std::optional<std::string>& page = flags.quantize.html;
  if (!page) return absl::OkStatus();
  if (plain(*page) == plain(output) || plain(*page) == plain(LogPathFrom(flags)))
    return Invalid("--html names the model or the log; name another file");
  return CheckReplaceable(*page, "page of hone's", IsQuantizePage);
}

absl::StatusOr<driver::Quantized> QuantizeWithProgress(const Flags& flags, quantize::Options options) {
  const Interrupts interrupts;
  Progress progress;
  const driver::Callbacks callbacks = {.notice = [&](const std::string& message) { progress.Say(message); },
                                       .cancelled = Interrupts::Happened};
  options.on_progress = [&](const char* stage, double done) {
    const double spent = absl::ToDoubleSeconds(absl::Now() - flags.start);
    progress.Show(done, done > 0 ? std::optional(spent * (1 - done) / done) : std::nullopt, stage);
    return Interrupts::Happened() ? absl::CancelledError("interrupted; nothing was written") : absl::OkStatus();
  };
  if (options.search) {
    const driver::LayerTimeOptions times = {.model_name = std::filesystem::path(flags.models.front()).stem(),
                                            .cpus = GivenCpus(flags),
                                            .threads = flags.threads,
                                            .log = flags.db,
                                            .farm = GivenFarm(flags),
                                            .trial_command = {kThisProgram, kTrialChildCommand}};
    HONE_ASSIGN_OR_RETURN(options.search->times, driver::OpenTimeSource(times, callbacks));
  }
  return driver::Quantize(ModelFileFrom(flags), options, callbacks);
}

}  // namespace

absl::Status Quantize(const Flags& given) {
  const Flags flags = WithMethodOfDecoders(given);
  const std::string path = flags.output.value_or("");
  HONE_ASSIGN_OR_RETURN(quantize::Options options, OptionsFrom(flags));
  HONE_RETURN_IF_ERROR(CheckOutputs(path, flags));
  HONE_ASSIGN_OR_RETURN(const driver::Quantized quantized, QuantizeWithProgress(flags, std::move(options)));
  HONE_RETURN_IF_ERROR(WriteFile(path, quantized.model.file));
  flags.json ? PrintJson(QuantizeJson(quantized, path, flags.quantize.method)) : Print(QuantizeText(quantized, path));
  for (const std::string& notice : quantized.model.notices) Notice(notice);
  if (!flags.quantize.html) return absl::OkStatus();
  return WriteFile(*flags.quantize.html, QuantizePage(quantized.model, std::filesystem::path(path).filename()));
}

}  // namespace hone::cli
