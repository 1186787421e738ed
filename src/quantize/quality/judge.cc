#include "src/quantize/quality/judge.h"

#include <algorithm>

namespace hone::quantize {
namespace {

int64_t BestClass(const Array& scores, int64_t row, int64_t classes) {
  int64_t best = 0;
  for (int64_t i = 1; i < classes; ++i)
    best = scores.FloatAt(row * classes + i) > scores.FloatAt(row * classes + best) ? i : best;
  return best;
}

// Counts the samples by what the two models make of them.
class ClassTally {
 public:
  void Add(int64_t float_class, int64_t quantized_class, int64_t label) {
    agreed_ += float_class == quantized_class ? 1 : 0;
    float_right_ += float_class == label ? 1 : 0;
    quantized_right_ += quantized_class == label ? 1 : 0;
    only_one_right_ += (float_class == label) != (quantized_class == label) ? 1 : 0;
  }

  void WriteTo(Quality& quality, bool has_labels) const {
    quality.agreement = Ratio(agreed_, quality.samples);
    if (!has_labels) return;
    quality.float_accuracy = Ratio(float_right_, quality.samples);
    quality.quantized_accuracy = Ratio(quantized_right_, quality.samples);
    quality.error_of_loss = std::sqrt(only_one_right_) / static_cast<double>(quality.samples);
  }

 private:
  int64_t agreed_ = 0;
  int64_t float_right_ = 0;
  int64_t quantized_right_ = 0;
  int64_t only_one_right_ = 0;
};

}  // namespace

int64_t ClassesOf(const Graph& graph, int64_t batch_size) {
  SizeList sizes = graph.type(graph.outputs[0].tensor).shape;
  if (!sizes.empty() && !sizes[0].known() && !sizes[0].depends_on_data()) sizes[0] = batch_size;
  if (!sizes.known()) return 0;
  Shape shape = sizes.known_values();
  if (batch_size > 1 && (shape.empty() || shape[0] != batch_size)) return 0;
  if (batch_size > 1) shape[0] = 1;
  std::erase(shape, 1);
  return shape.size() == 1 ? shape[0] : 0;
}

Judge::Judge(const Graph& graph, FloatModel& exact, TensorIds watched, Pace& pace)
    : graph_(graph), exact_(exact), watched_(std::move(watched)), pace_(pace) {
  for (const TensorId id : watched_) {
    const auto output = std::ranges::find(graph.outputs, id, &Port::tensor);
    const bool is_further = output == graph.outputs.end();
    places_.push_back(output - graph.outputs.begin() + (is_further ? further_outputs_.size() : 0));
    if (is_further) further_outputs_.push_back(id);
    variations_.emplace_back(graph.type(id));
  }
}

absl::Status Judge::Learn(const Samples& samples) {
  HONE_RETURN_IF_ERROR(pace_.WalkAll(samples, {1, 1}, [&](const Batch& batch) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const std::vector<Array> answers, exact_.AnswersTo(batch));
    for (size_t i = 0; i < watched_.size(); ++i) variations_[i].Add(answers[graph_.outputs.size() + i].As<float>());
    return absl::OkStatus();
  }));
  for (Variation& variation : variations_) variation.Settle();
  return absl::OkStatus();
}

std::vector<double> Judge::Strains(const std::vector<SignalToNoise>& measured) const {
  HONE_CHECK(measured.size() == variations_.size());
  std::vector<double> strains(measured.size());
  std::ranges::transform(variations_, measured, strains.begin(), &Variation::Strain);
  return strains;
}

absl::StatusOr<Quality> Judge::Measure(Probe& built, const Exam& exam, Stretch stretch) {
  const size_t outputs = graph_.outputs.size();
  const int64_t classes = ClassesOf(graph_, exam.samples.batch_size());
  Quality quality = {.outputs = std::vector<SignalToNoise>(outputs)};
  std::vector<SignalToNoise> of_watched(watched_.size());
  ClassTally tally;
  double scores = 0;
  HONE_RETURN_IF_ERROR(pace_.WalkAll(exam.samples, stretch, [&](const Batch& batch) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const std::vector<Array> answers, exact_.AnswersTo(batch));
    HONE_RETURN_IF_ERROR(built.Run(batch.inputs));
    const std::vector<Array>& results = built.results();
    const double share = Ratio(batch.count, exam.samples.batch_size());
    for (size_t i = 0; i < outputs; ++i) quality.outputs[i].Add(answers[i], results[i], share);
    for (size_t i = 0; i < watched_.size(); ++i) of_watched[i].Add(answers[outputs + i], results[places_[i]], share);
    for (int64_t row = 0; row < batch.count && classes > 0; ++row) {
      tally.Add(BestClass(answers[0], row, classes), BestClass(results[0], row, classes),
                exam.labels.empty() ? -1 : exam.labels[batch.first + row]);
    }
    quality.samples += batch.count;
    if (!exam.scorer) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const double score, exam.scorer(std::span(results).first(outputs),
                                                          std::span(answers).first(outputs), batch.first));
    scores += score * static_cast<double>(batch.count);
    return absl::OkStatus();
  }));
  for (const double strain : Strains(of_watched)) quality.strain = std::max(quality.strain, strain);
  if (classes > 0) tally.WriteTo(quality, !exam.labels.empty());
  if (exam.scorer) quality.score = scores / static_cast<double>(quality.samples);
  return quality;
}

absl::StatusOr<std::vector<SignalToNoise>> Judge::MeasureInner(Probe& built, const TensorIds& tensors,
                                                               const Samples& samples, Stretch stretch) {
  std::vector<SignalToNoise> ratios(tensors.size());
  HONE_RETURN_IF_ERROR(
      pace_.WalkInTime(samples, stretch, /*fewest_batches=*/1, [&](const Batch& batch) -> absl::Status {
        HONE_RETURN_IF_ERROR(exact_.Run(batch));
        HONE_RETURN_IF_ERROR(built.Run(batch.inputs));
        for (size_t i = 0; i < tensors.size(); ++i) {
          ratios[i].Add(exact_.ValueOf(tensors[i]), built.results()[graph_.outputs.size() + i],
                        Ratio(batch.count, samples.batch_size()));
        }
        return absl::OkStatus();
      }));
  return ratios;
}

}  // namespace hone::quantize
