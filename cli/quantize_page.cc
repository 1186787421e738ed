#include "cli/quantize_page.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/quantize_report.h"
#include "src/base/text.h"

namespace hone::cli {
namespace {

using quantize::TradeOff;

constexpr absl::string_view kPageStart = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="hone quantize">
)";

// The colours are Okabe and Ito's, which people who confuse red and green can tell apart.
constexpr absl::string_view kPageStyle = R"(<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
  :root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
  body { max-width: 70em; margin: 2em auto; padding: 0 1em }
  svg { width: 34em; max-width: 100%; font-size: 12px; fill: currentColor }
  svg line { stroke: #8884 }
  polyline { fill: none; stroke: #0072b2; stroke-width: 2 }
  circle { fill: #0072b2 }
  circle.chosen { fill: #d55e00 }
  table { border-collapse: collapse; width: 100% }
  th, td { text-align: left; padding: 0.15em 0.8em 0.15em 0; border-bottom: 1px solid #8883; overflow-wrap: anywhere }
  tr.chosen { font-weight: bold }
  .strip { display: flex; min-width: 30em; height: 1.3em }
  .strip i { flex: 1 }
  .key { display: inline-block; width: 0.9em; height: 0.9em; margin-right: 0.3em }
  .int8 { background: #56b4e9 } .dynamic { background: #009e73 } .int16 { background: #f0e442 }
  .int4 { background: #cc79a7 } .float { background: #d55e00 }
</style>
)";

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

struct Measure {
  const char* name;
  std::function<std::optional<double>(const quantize::Quality&)> of;
};

// Those that the curve has, from the nearest to the user's own terms.
std::vector<Measure> MeasuresOf(const std::vector<TradeOff>& curve) {
  // Beyond this the noise is float32's own, which would only stretch the axis.
  constexpr double kMostDecibels = 80;
  const auto percent = [](std::optional<double> share) { return share ? std::optional(100 * *share) : std::nullopt; };
  std::vector<Measure> measures = {
      {"Score", &quantize::Quality::score},
      {"Accuracy, %", [=](const quantize::Quality& quality) { return percent(quality.quantized_accuracy); }},
      {"Top-1 agreement, %", [=](const quantize::Quality& quality) { return percent(quality.agreement); }},
      {"Signal to noise, dB", [](const quantize::Quality& quality) {
         return quality.decibels() < kMostDecibels ? std::optional(quality.decibels()) : std::nullopt;
       }}};
  std::erase_if(measures, [&](const Measure& measure) {
    return std::ranges::none_of(curve, [&](const TradeOff& point) { return measure.of(point.quality).has_value(); });
  });
  return measures;
}

std::string Chart(const std::vector<TradeOff>& curve, const Measure& measure) {
  // The edges of the plot, within a picture of 480 by 290.
  constexpr double kLeft = 55;
  constexpr double kRight = 450;
  constexpr double kTop = 30;
  constexpr double kBottom = 245;
  constexpr int kIntervals = 4;
  std::vector<std::pair<const TradeOff*, double>> points;
  double low = INFINITY;
  double high = -INFINITY;
  double slowest = 1;
  for (const TradeOff& point : curve) {
    const std::optional<double> value = measure.of(point.quality);
    if (!value) continue;
    points.emplace_back(&point, *value);
    low = std::min(low, *value);
    high = std::max(high, *value);
    slowest = std::max(slowest, point.share_of_float_time);
  }
  if (high == low) low -= 1;
  const auto x_of = [&](double time) { return std::lerp(kLeft, kRight, time / slowest); };
  const auto y_of = [&](double value) { return std::lerp(kBottom, kTop, (value - low) / (high - low)); };

  std::string svg = absl::StrFormat(R"(<svg viewBox="0 0 480 290" role="img"><title>%1$s against time</title>
<text x="%2$g" y="14" font-weight="bold">%1$s</text><text x="%3$g" y="282" text-anchor="end">Time, as a share of the float model's</text>)",
                                    measure.name, kLeft, kRight);
  for (int i = 0; i <= kIntervals; ++i) {
    const double value = std::lerp(low, high, Ratio(i, kIntervals));
    const double time = slowest * Ratio(i, kIntervals);
    absl::StrAppendFormat(&svg, R"(
<line x1="%1$g" x2="%2$g" y1="%3$.1f" y2="%3$.1f"/><text x="%1$g" dx="-8" y="%3$.1f" dy="4" text-anchor="end">%4$.4g</text>)",
                          kLeft, kRight, y_of(value), value);
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="%g" dy="20" text-anchor="middle">%s</text>)", x_of(time), kBottom,
                          Percent(time));
  }
  std::string line;
  std::string dots;
  for (const auto& [point, value] : points) {
    absl::StrAppendFormat(&line, "%.1f,%.1f ", x_of(point->share_of_float_time), y_of(value));
    absl::StrAppendFormat(&dots, R"(<circle cx="%.1f" cy="%.1f" %s><title>%.4g at %s</title></circle>)",
                          x_of(point->share_of_float_time), y_of(value),
                          point->is_chosen ? R"(r="6" class="chosen")" : R"(r="3.5")", value,
                          Percent(point->share_of_float_time));
  }
  return absl::StrCat(svg, "\n<polyline points=\"", line, "\"/>", dots, "</svg>\n");
}

// The cells are markup.
std::string Row(const std::vector<std::string>& cells, const std::string& tag = "td", bool is_chosen = false) {
  return absl::StrCat(is_chosen ? R"(<tr class="chosen"><)" : "<tr><", tag, ">", absl::StrJoin(cells, "<" + tag + ">"),
                      "\n");
}

std::string Legend(const std::string& precision) {
  return absl::StrFormat(R"(<i class="key %1$s"></i>%1$s)", precision);
}

// A cell for each part of the model, from its input to its output.
std::string Strip(const quantize::QuantizedModel& model, const TradeOff& point) {
  std::string strip = R"(<div class="strip">)";
  size_t layer = 0;
  size_t attention = 0;
  for (const auto& [number, part] : NumberedParts(model)) {
    const bool is_layer = layer < model.layers.size() && part == &model.layers[layer];
    absl::StrAppendFormat(&strip, R"(<i class="%1$s" title="%2$s: %1$s"></i>)",
                          is_layer ? point.layers[layer++] : point.attention[attention++], Escaped(part->origin.name));
  }
  return strip + "</div>";
}

std::string MixesTable(const quantize::QuantizedModel& model, const std::vector<Measure>& measures) {
  std::vector<std::string> headings = {"Time"};
  for (const Measure& measure : measures) headings.emplace_back(measure.name);
  headings.emplace_back("From the first layer to the last");
  std::string table = "<table>\n" + Row(headings, "th");
  for (const TradeOff& point : model.curve) {
    std::vector<std::string> cells = {Percent(point.share_of_float_time) + (point.is_chosen ? ", chosen" : "")};
    for (const Measure& measure : measures) {
      const std::optional<double> value = measure.of(point.quality);
      cells.push_back(value ? absl::StrFormat("%.4g", *value) : "");
    }
    cells.push_back(Strip(model, point));
    table += Row(cells, "td", point.is_chosen);
  }
  return absl::StrCat(
      table, "</table>\n<p>",
      absl::StrJoin({Legend("int4"), Legend("int8"), Legend("dynamic"), Legend("int16"), Legend("float")}, " &nbsp; "),
      "</p>\n");
}

std::string TimesTable(const std::vector<quantize::CpuTime>& times) {
  std::string table = "<table>\n" + Row({"CPU", "Threads", "Float, ms", "Quantized, ms", "Speed", "From"}, "th");
  for (const quantize::CpuTime& time : times) {
    table += Row({Escaped(time.cpu), absl::StrCat(time.threads), Fixed(time.float_us / 1000, 3),
                  Fixed(time.quantized_us / 1000, 3), Fixed(time.float_us / time.quantized_us, 2) + "x",
                  time.is_logged ? "the layers' times" : "estimates"});
  }
  return table + "</table>\n";
}

std::string PartsTable(const quantize::QuantizedModel& model) {
  std::string table = "<table>\n" + Row({"Layer", "Name", "Precision", "Signal to noise", "Why"}, "th");
  for (const auto& [number, part] : NumberedParts(model)) {
    table += Row({number, Escaped(part->origin.name), Legend(part->precision),
                  part->decibels ? Decibels(*part->decibels) : "", Escaped(part->reason)});
  }
  return table + "</table>\n";
}

}  // namespace

std::string QuantizePage(const quantize::QuantizedModel& model, const std::string& name) {
  HONE_CHECK(!model.curve.empty());
  const std::vector<Measure> measures = MeasuresOf(model.curve);
  std::string page =
      absl::StrCat(kPageStart, kPageStyle, "<title>", Escaped(name), "</title>\n<h1>", Escaped(name),
                   "</h1>\n<p>The fastest mix of precisions with ",
                   Escaped(model.bound.value_or(quantize::Bound()).Describe()), ".</p>\n", TimesTable(model.times),
                   "<h2>Accuracy against time</h2>\n<p>Each point is a model that was built, and run on ",
                   Count(model.curve.front().quality.samples, "sample"), ". The large one was chosen.</p>\n");
  for (const Measure& measure : measures) page += Chart(model.curve, measure);
  return absl::StrCat(page, "<h2>Choices along the model</h2>\n", MixesTable(model, measures),
                      "<h2>The chosen mix</h2>\n", PartsTable(model));
}

bool IsQuantizePage(const std::string& contents) { return contents.starts_with(std::string(kPageStart)); }

}  // namespace hone::cli
