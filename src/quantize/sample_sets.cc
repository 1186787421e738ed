#include "src/quantize/sample_sets.h"

#include "src/base/text.h"
#include "src/quantize/samples/labels.h"

namespace hone::quantize {
namespace {

// One batch in so many is kept out of the search, if that leaves at least two.
constexpr int64_t kOneSparedIn = 4;
// Noise is known well enough from so many. A count of samples is not.
constexpr int64_t kMostBatchesForNoise = 200;

absl::StatusOr<Samples> FindAndNote(const std::filesystem::path& path, const SizedModel& model, SampleOptions options,
                                    std::vector<std::string>& notices) {
  HONE_ASSIGN_OR_RETURN(Samples samples, Samples::Find(path, model, std::move(options)));
  if (samples.skipped() > 0)
    notices.push_back(absl::StrCat(path.string(), ": left out ", Count(samples.skipped(), "file"), " that ",
                                   samples.skipped() == 1 ? "is" : "are", " hidden, or neither array nor picture"));
  return samples;
}

absl::Status CheckGivesScores(const Graph& graph, const Samples& samples, const char* flag) {
  if (ClassesOf(graph, samples.batch_size()) > 0) return absl::OkStatus();
  return Invalid(flag, " needs a model whose first output is a list of scores, and this one's is ",
                 ToString(graph.type(graph.outputs[0].tensor)));
}

// Those to search on, and those to confirm on if any can be spared.
std::pair<Samples, std::optional<Samples>> Split(const Samples& samples, int64_t one_in) {
  if (samples.batches() < 2 * kOneSparedIn) return {samples, std::nullopt};
  const auto is_spared = [&](int64_t place) { return place % one_in == one_in - 1; };
  return {samples.Only(std::not_fn(is_spared)), samples.Only(is_spared)};
}

}  // namespace

absl::StatusOr<SampleSets> SampleSets::Find(const SizedModel& model, const Options& options,
                                            std::vector<std::string>& notices) {
  SampleSets sets;
  sets.options_ = &options;
  if (options.data) {
    HONE_ASSIGN_OR_RETURN(sets.data_, FindAndNote(*options.data, model, options.samples, notices));
  } else if (options.rounding.needs_samples()) {
    return Invalid(
        "this method needs samples: give --data, or use --method dynamic or --method weights for a transformer, or "
        "--method global, "
        "which is less exact");
  } else if (options.search) {
    return Invalid("a bound needs samples to measure by: give --data");
  }
  if (options.test_data) {
    SampleOptions of_all = options.samples;
    of_all.most = INT64_MAX;
    HONE_ASSIGN_OR_RETURN(sets.test_, FindAndNote(*options.test_data, model, of_all, notices));
  }
  const std::optional<Samples>& marked = sets.test_ ? sets.test_ : sets.data_;
  if (!marked)
    return options.labels ? Invalid("--labels needs --data or --test-data") : absl::StatusOr<SampleSets>(sets);
  if (options.search && options.search->bound.min_agreement)
    HONE_RETURN_IF_ERROR(CheckGivesScores(model.graph(), *marked, "--min-agreement"));
  HONE_RETURN_IF_ERROR(sets.FindLabels(model.graph(), *marked));
  return sets;
}

absl::Status SampleSets::FindLabels(const Graph& graph, const Samples& marked) {
  const std::optional<std::filesystem::path>& path = options_->labels;
  if (!path) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(labels_, ReadLabels(*path));
  const bool cut_short = !test_ && marked.count() == options_->samples.most;
  if (std::ssize(labels_) < marked.count() || (std::ssize(labels_) > marked.count() && !cut_short))
    return Invalid(path->string(), " has ", Count(std::ssize(labels_), "label"), " for ",
                   Count(marked.count(), "sample"));
  HONE_RETURN_IF_ERROR(CheckGivesScores(graph, marked, "--labels"));
  const int64_t classes = ClassesOf(graph, marked.batch_size());
  const auto bad = std::ranges::find_if(labels_, [&](int64_t label) { return label < 0 || label >= classes; });
  if (bad == labels_.end()) return absl::OkStatus();
  return Invalid(path->string(), " has the label ", *bad, ", and the model's classes are 0 to ", classes - 1);
}

std::optional<Exam> SampleSets::ForReport() const {
  const std::optional<Samples>& marked = test_ ? test_ : data_;
  return marked ? std::optional(Exam{*marked, labels_, options_->scorer}) : std::nullopt;
}

SearchSamples SampleSets::ForSearch(const Bound& bound) const {
  HONE_CHECK(data_.has_value());
  const Samples data = data_.value_or(Samples());
  const Exam report = ForReport().value_or(Exam());
  const auto marked = [&](const std::optional<Samples>& some) {
    return some ? std::optional(report.On(*some)) : std::nullopt;
  };
  const auto enough = [&](const Samples& all) {
    return bound.counts_samples() ? all : all.AtMost(kMostBatchesForNoise);
  };
  if (!test_) {
    const auto [fitted, spared] = Split(data, kOneSparedIn);
    return {fitted, report.On(enough(fitted)), marked(spared), report};
  }
  if (!bound.max_loss && !bound.min_score) return {data, {enough(data)}, report, report};
  // Only the test samples have labels and scores, so the search needs some of them.
  const auto [searched, spared] = Split(*test_, 2);
  return {data, report.On(searched), marked(spared), report};
}

absl::StatusOr<std::vector<Shape>> SampleSets::TypicalShapes() const {
  constexpr int64_t kEnoughBatches = 64;
  const std::optional<Samples>& samples = data_ ? data_ : test_;
  if (!samples) return std::vector<Shape>();
  std::vector<std::pair<int64_t, std::vector<Shape>>> batches;  // With their elements.
  const auto add = [&](const Batch& batch) {
    auto& [elements, shapes] = batches.emplace_back();
    for (const Array& input : batch.inputs) {
      elements += input.size();
      shapes.push_back(input.shape());
    }
    return absl::OkStatus();
  };
  HONE_RETURN_IF_ERROR(samples->AtMost(kEnoughBatches).ForEach(add, /*is_enough=*/[] { return false; }));
  std::ranges::sort(batches);
  return batches[batches.size() / 2].second;
}

}  // namespace hone::quantize
