#include "src/quantize/float_model.h"

namespace hone::quantize {

absl::StatusOr<FloatModel> FloatModel::Compile(const SizedModel& model, TensorIds watched, TensorIds observed) {
  FloatModel exact;
  observed.insert(observed.end(), watched.begin(), watched.end());
  HONE_ASSIGN_OR_RETURN(exact.probe_, Probe::Compile(model, observed));
  exact.outputs_ = model.graph().outputs.size();
  exact.watched_ = std::move(watched);
  return exact;
}

std::vector<Array> FloatModel::LastAnswers() const {
  const std::span<const Array> outputs = std::span(probe_.results()).first(outputs_);
  std::vector<Array> answers(outputs.begin(), outputs.end());
  for (const TensorId id : watched_) answers.push_back(ValueOf(id));
  return answers;
}

absl::Status FloatModel::Run(const Batch& batch) {
  // The limit keeps memory from growing with the samples. Each array costs some bytes besides its values.
  constexpr int64_t kMostRememberedBytes = 8 << 20;
  constexpr int64_t kOverhead = 512;
  HONE_RETURN_IF_ERROR(WithContext(probe_.Run(batch.inputs), batch.place));
  std::vector<Array> answers = LastAnswers();
  int64_t bytes = remembered_bytes_;
  for (const Array& answer : answers) bytes += std::ssize(answer.bytes()) + kOverhead;
  if (bytes <= kMostRememberedBytes && remembered_.try_emplace({batch.place, batch.count}, std::move(answers)).second)
    remembered_bytes_ = bytes;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Array>> FloatModel::AnswersTo(const Batch& batch) {
  if (const auto found = remembered_.find({batch.place, batch.count}); found != remembered_.end()) return found->second;
  HONE_RETURN_IF_ERROR(Run(batch));
  return LastAnswers();
}

}  // namespace hone::quantize
