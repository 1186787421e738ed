#include "tuner/cost_model.h"

#include <xgboost/c_api.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace hone {
namespace {

constexpr int kRounds = 70;
constexpr int64_t kFewestNewExamples = 32;

absl::Status Checked(int code) {
  return code == 0 ? absl::OkStatus() : absl::InternalError(absl::StrCat("XGBoost: ", XGBGetLastError()));
}

absl::StatusOr<std::shared_ptr<void>> MakeMatrix(const Features* rows, size_t count) {
  DMatrixHandle matrix = nullptr;
  HONE_RETURN_IF_ERROR(
      Checked(XGDMatrixCreateFromMat_omp(rows->data(), count, rows->size(), NAN, &matrix, /*nthread=*/1)));
  return std::shared_ptr<void>(matrix, XGDMatrixFree);
}

double Prior(const Features& features) {
  return std::min(Featurizer::EstimatedRelative(features), CostModel::kHopeless);
}

// Weighted squared error in the logarithm of the time, after each task's mean error is taken off. That mean says how
// good the task's default happens to be, which no feature of a schedule can tell.
class Objective {
 public:
  explicit Objective(const std::deque<CostModel::Example>& examples) {
    std::map<size_t, size_t> numbers;
    for (const CostModel::Example& example : examples) {
      const double time = CostModel::TimeToLearn(example.relative);
      tasks_.push_back(numbers.emplace(example.task, numbers.size()).first->second);
      labels_.push_back(static_cast<float>(std::log(time / Prior(example.features))));
      weights_.push_back(static_cast<float>(1 / (time * time)));  // The order among the fast ones is what counts.
      task_weights_.resize(numbers.size());
      task_weights_[tasks_.back()] += weights_.back();
    }
  }

  std::vector<float> Gradients(const float* predictions) const {
    std::vector<float> means(task_weights_.size());
    for (size_t i = 0; i < labels_.size(); ++i)
      means[tasks_[i]] += weights_[i] * (predictions[i] - labels_[i]) / task_weights_[tasks_[i]];
    std::vector<float> gradients(labels_.size());
    for (size_t i = 0; i < labels_.size(); ++i)
      gradients[i] = weights_[i] * (predictions[i] - labels_[i] - means[tasks_[i]]);
    return gradients;
  }
  std::vector<float>& hessians() { return weights_; }

 private:
  std::vector<size_t> tasks_;
  std::vector<float> labels_;
  std::vector<float> weights_;
  std::vector<float> task_weights_;
};

// The results live until the booster's next prediction.
absl::StatusOr<const float*> RunTrees(BoosterHandle booster, DMatrixHandle matrix) {
  bst_ulong count = 0;
  const float* results = nullptr;
  HONE_RETURN_IF_ERROR(Checked(XGBoosterPredict(booster, matrix, 0, 0, 0, &count, &results)));
  return results;
}

absl::StatusOr<CostModel::Trees> Train(const std::deque<CostModel::Example>& examples, uint64_t seed) {
  std::vector<Features> rows(examples.size());
  std::ranges::transform(examples, rows.begin(), &CostModel::Example::features);
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<void> matrix, MakeMatrix(rows.data(), rows.size()));
  BoosterHandle handle = nullptr;
  DMatrixHandle training = matrix.get();
  HONE_RETURN_IF_ERROR(Checked(XGBoosterCreate(&training, 1, &handle)));
  std::shared_ptr<void> booster(handle, XGBoosterFree);
  // One thread, because OpenMP's idle threads would spin while a kernel is being timed.
  const std::vector<std::pair<const char*, std::string>> settings = {{"nthread", "1"},
                                                                     {"verbosity", "0"},

                                                                     {"base_score", "0"},
                                                                     {"tree_method", "hist"},
                                                                     {"max_bin", "48"},
                                                                     {"max_depth", "5"},
                                                                     {"eta", "0.15"},
                                                                     {"min_child_weight", "3"},
                                                                     {"colsample_bytree", "0.3"},
                                                                     {"seed", absl::StrCat(seed % INT32_MAX)}};
  for (const auto& [name, value] : settings)
    HONE_RETURN_IF_ERROR(Checked(XGBoosterSetParam(handle, name, value.c_str())));
  Objective objective(examples);
  for (int round = 0; round < kRounds; ++round) {
    HONE_ASSIGN_OR_RETURN(const float* predictions, RunTrees(handle, training));
    std::vector<float> gradients = objective.Gradients(predictions);
    HONE_RETURN_IF_ERROR(
        Checked(XGBoosterBoostOneIter(handle, training, gradients.data(), objective.hessians().data(), rows.size())));
  }
  return booster;
}

}  // namespace

double CostModel::TimeToLearn(std::optional<double> relative) {
  return std::clamp(relative.value_or(kHopeless), 1 / kHopeless / kHopeless, kHopeless);
}

void CostModel::Add(const Example& example) {
  examples_.push_back(example);
  if (std::ssize(examples_) > kMaxExamples) examples_.pop_front();
  ++added_since_training_;
}

bool CostModel::IsStale() const {
  return added_since_training_ >= std::max(kFewestNewExamples, std::ssize(examples_) / 9);
}

std::function<absl::StatusOr<CostModel::Trees>()> CostModel::PrepareTraining() {
  HONE_CHECK(IsStale());
  added_since_training_ = 0;
  return [examples = examples_, seed = seed_] { return Train(examples, seed); };
}

absl::StatusOr<std::vector<double>> CostModel::Predict(const std::vector<Features>& rows) const {
  std::vector<double> predictions(rows.size());
  std::ranges::transform(rows, predictions.begin(), Prior);
  if (!trained() || rows.empty()) return predictions;
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<void> matrix, MakeMatrix(rows.data(), rows.size()));
  HONE_ASSIGN_OR_RETURN(const float* corrections, RunTrees(booster_.get(), matrix.get()));
  for (size_t i = 0; i < rows.size(); ++i) predictions[i] *= std::exp(corrections[i] - corrections[0]);
  return predictions;
}

}  // namespace hone
