#include "src/quantize/search/search.h"

#include "absl/strings/str_format.h"
#include "src/quantize/search/climb.h"
#include "src/quantize/search/harm.h"
#include "src/quantize/search/times.h"

namespace hone::quantize {
namespace {

class PrecisionSearch {
 public:
  PrecisionSearch(const Workshop& shop, const Mix& fullest, const SearchSamples& samples, const SearchOptions& options)
      : shop_(shop),
        samples_(samples),
        options_(options),
        units_(FindUnits(shop.model.graph(), shop.parts, fullest, shop.fullest_plan, options.precisions)) {}

  absl::StatusOr<SearchResult> Run() {
    HONE_ASSIGN_OR_RETURN(const std::vector<bool> all_logged, FindTimes(shop_, options_.times, units_));
    HONE_RETURN_IF_ERROR(MeasureHarm(shop_, samples_.calibration, units_));
    ladder_ = MakeLadder(units_.all);
    HONE_ASSIGN_OR_RETURN(const size_t chosen, ChooseRung());

    shop_.pace.Begin(Stage::kChecking);
    const Choices& choices = ladder_[chosen].choices;
    SearchResult result = {.mix = MixOf(shop_.parts, units_, choices),
                           .confirmed_on = samples_.confirmation ? samples_.confirmation->samples.count() : 0,
                           .reasons = Reasons(choices),
                           .times = Times(choices, all_logged)};
    HONE_ASSIGN_OR_RETURN(result.quality, Measure(chosen, samples_.report, {0, 0.5}));
    if (options_.wants_curve) {
      HONE_ASSIGN_OR_RETURN(result.curve, MeasureCurve(chosen, result.quality));
    }
    return result;
  }

 private:
  // The model that was built last stays, and so does the last that passed, which is the next to be confirmed.
  absl::StatusOr<Quality> Measure(size_t rung, const Exam& exam, Stretch stretch) {
    if (!built_.contains(rung)) {
      std::erase_if(built_, [&](const auto& entry) { return entry.first != last_passed_; });
      HONE_ASSIGN_OR_RETURN(Probe probe, shop_.builder.Compile(MixOf(shop_.parts, units_, ladder_[rung].choices),
                                                               shop_.judge.further_outputs()));
      built_.emplace(rung, std::move(probe));
    }
    return shop_.judge.Measure(built_.at(rung), exam, stretch);
  }

  absl::StatusOr<Verdict> Test(size_t rung, const Exam& exam, bool is_searching) {
    // The number of builds is not known beforehand, so each gets a share of the progress that is left.
    constexpr double kShareOfABuild = 0.3;
    const Stretch stretch = {done_, done_ + (1 - done_) * kShareOfABuild};
    done_ = stretch.to;
    HONE_ASSIGN_OR_RETURN(const Quality quality, Measure(rung, exam, stretch));
    const Verdict verdict = Check(options_.bound, quality, is_searching);
    if (verdict.holds) last_passed_ = rung;
    return verdict;
  }

  absl::StatusOr<size_t> ChooseRung() {
    shop_.pace.Begin(Stage::kSearching);
    const Exam& confirmation = samples_.confirmation ? *samples_.confirmation : samples_.search;
    const RungTests tests = {.search = [&](size_t rung) { return Test(rung, samples_.search, /*is_searching=*/true); },
                             .confirm = [&](size_t rung) { return Test(rung, confirmation, /*is_searching=*/false); },
                             .must_hurry = [&] { return shop_.pace.MustHurry(); }};
    HONE_ASSIGN_OR_RETURN(const std::optional<size_t> rung, Climb(ladder_, tests));
    if (rung) return *rung;
    return Invalid("not even the float model has ", options_.bound.Describe(), ". Ask for less");
  }

  std::map<const Node*, Reason> Reasons(const Choices& choices) const {
    double all_harm = std::numeric_limits<double>::min();
    for (const Unit& unit : units_.all) all_harm += unit.offers.at(unit.usual).harm.value_or(0);
    std::map<const Node*, Reason> reasons;
    for (size_t i = 0; i < choices.size(); ++i) {
      const Unit& unit = units_.all[i];
      const Offer& usual = unit.offers.at(unit.usual);
      const char* usual_name = NameOf(unit.usual, shop_.recipe.options());
      Reason reason = {.share_of_noise = usual.harm.value_or(0) / all_harm};
      const double speed = usual.cost / unit.offers.at(choices[i]).cost;
      if (choices[i] == unit.usual) {
        reason.words = choices[i] == ladder_.front().choices[i] ? "the fastest" : "the faster choices are too noisy";
      } else if (speed > 1) {
        reason.words = absl::StrFormat("%.2f times as fast as %s", speed, usual_name);
      } else {
        reason.words = absl::StrFormat("in %s it makes %.1f%% of the noise; this takes %.0f us more", usual_name,
                                       100 * reason.share_of_noise, unit.offers.at(choices[i]).cost - usual.cost);
      }
      for (const Node* node : unit.nodes) reasons[node] = reason;
    }
    return reasons;
  }

  std::vector<CpuTime> Times(const Choices& choices, const std::vector<bool>& all_logged) const {
    std::vector<CpuTime> times;
    for (size_t cpu = 0; cpu < all_logged.size(); ++cpu) {
      CpuTime& time =
          times.emplace_back(CpuTime{options_.times.targets[cpu].name, options_.times.threads, 0, 0, all_logged[cpu]});
      for (size_t i = 0; i < choices.size(); ++i) {
        time.float_us += units_.all[i].offers.at(Precision::kFloat).microseconds[cpu];
        time.quantized_us += units_.all[i].offers.at(choices[i]).microseconds[cpu];
      }
    }
    return times;
  }

  // Without the surcharges of the ladder.
  double TrueCost(const Rung& rung) const {
    double cost = std::numeric_limits<double>::min();
    for (size_t i = 0; i < rung.choices.size(); ++i) cost += units_.all[i].offers.at(rung.choices[i]).cost;
    return cost;
  }

  // Both ends and the chosen rung, with others spread evenly on each side of it.
  absl::StatusOr<std::vector<CurvePoint>> MeasureCurve(size_t chosen, const Quality& of_chosen) {
    constexpr size_t kOnEachSide = 4;
    std::set<size_t> rungs = {chosen};
    for (size_t i = 0; i < kOnEachSide; ++i)
      rungs.insert({chosen * i / kOnEachSide, chosen + (ladder_.size() - 1 - chosen) * (i + 1) / kOnEachSide});
    std::vector<CurvePoint> curve;
    for (const size_t rung : rungs) {
      CurvePoint point = {MixOf(shop_.parts, units_, ladder_[rung].choices),
                          TrueCost(ladder_[rung]) / TrueCost(ladder_.back()), of_chosen, rung == chosen};
      if (!point.is_chosen && shop_.pace.MustHurry()) continue;
      if (!point.is_chosen) {
        const Stretch stretch = Stretch{0.5, 0.9}.Part(std::ssize(curve), std::ssize(rungs));
        HONE_ASSIGN_OR_RETURN(point.quality, Measure(rung, samples_.report, stretch));
      }
      curve.push_back(std::move(point));
    }
    return curve;
  }

  const Workshop& shop_;
  const SearchSamples& samples_;
  const SearchOptions& options_;
  Units units_;
  std::vector<Rung> ladder_;
  std::map<size_t, Probe> built_;
  std::optional<size_t> last_passed_;
  double done_ = 0;
};

}  // namespace

absl::StatusOr<SearchResult> SearchPrecisions(const Workshop& shop, const Mix& fullest, const SearchSamples& samples,
                                              const SearchOptions& options) {
  return PrecisionSearch(shop, fullest, samples, options).Run();
}

}  // namespace hone::quantize
