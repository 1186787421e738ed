#include "tuner/cost_model.h"

#include <xgboost/c_api.h>

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr int kRounds = 50;
constexpr int64_t kFewestNewExamples = 32;
// How much worse than this a schedule is does not matter.
constexpr double kHopeless = 3;

absl::Status Checked(int code) {
  return code == 0 ? absl::OkStatus() : absl::InternalError(absl::StrCat("XGBoost: ", XGBGetLastError()));
}

absl::StatusOr<std::shared_ptr<void>> MakeMatrix(const Features* rows, size_t count) {
  DMatrixHandle matrix = nullptr;
  HONE_RETURN_IF_ERROR(
      Checked(XGDMatrixCreateFromMat_omp(rows->data(), count, rows->size(), NAN, &matrix, /*nthread=*/1)));
  return std::shared_ptr<void>(matrix, XGDMatrixFree);
}

double Prior(const Features& features) { return std::min(Featurizer::EstimatedRelative(features), kHopeless); }

absl::StatusOr<CostModel::Trees> Train(const std::deque<std::pair<Features, double>>& examples, uint64_t seed) {
  std::vector<Features> rows;
  std::vector<float> labels;
  std::vector<float> weights;
  for (const auto& [features, time] : examples) {
    rows.push_back(features);
    labels.push_back(static_cast<float>(std::log(time / Prior(features))));
    weights.push_back(static_cast<float>(1 / (time * time)));  // The order among the fast ones is what counts.
  }
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<void> matrix, MakeMatrix(rows.data(), rows.size()));
  HONE_RETURN_IF_ERROR(Checked(XGDMatrixSetFloatInfo(matrix.get(), "label", labels.data(), rows.size())));
  HONE_RETURN_IF_ERROR(Checked(XGDMatrixSetFloatInfo(matrix.get(), "weight", weights.data(), rows.size())));

  BoosterHandle handle = nullptr;
  DMatrixHandle training = matrix.get();
  HONE_RETURN_IF_ERROR(Checked(XGBoosterCreate(&training, 1, &handle)));
  std::shared_ptr<void> booster(handle, XGBoosterFree);
  // One thread, because OpenMP's idle threads would spin while a kernel is being timed.
  const std::vector<std::pair<const char*, std::string>> settings = {{"nthread", "1"},
                                                                     {"verbosity", "0"},
                                                                     {"objective", "reg:squarederror"},
                                                                     {"base_score", "0"},
                                                                     {"tree_method", "hist"},
                                                                     {"max_bin", "48"},
                                                                     {"max_depth", "7"},
                                                                     {"eta", "0.2"},
                                                                     {"min_child_weight", "1"},
                                                                     {"colsample_bytree", "0.7"},
                                                                     {"seed", absl::StrCat(seed % INT32_MAX)}};
  for (const auto& [name, value] : settings)
    HONE_RETURN_IF_ERROR(Checked(XGBoosterSetParam(handle, name, value.c_str())));
  for (int round = 0; round < kRounds; ++round)
    HONE_RETURN_IF_ERROR(Checked(XGBoosterUpdateOneIter(handle, round, training)));
  return booster;
}

}  // namespace

void CostModel::Add(const Features& features, std::optional<double> relative) {
  examples_.emplace_back(features, std::clamp(relative.value_or(kHopeless), 1 / kHopeless / kHopeless, kHopeless));
  if (std::ssize(examples_) > kMaxExamples) examples_.pop_front();
  ++added_since_training_;
}

bool CostModel::IsStale() const {
  return added_since_training_ >= std::max(kFewestNewExamples, std::ssize(examples_) / 9);
}

std::function<absl::StatusOr<CostModel::Trees>()> CostModel::PrepareTraining() {
  added_since_training_ = 0;
  return [examples = examples_, seed = seed_] { return Train(examples, seed); };
}

absl::StatusOr<std::vector<double>> CostModel::Predict(const std::vector<Features>& rows) const {
  std::vector<double> predictions(rows.size());
  std::ranges::transform(rows, predictions.begin(), Prior);
  if (!trained() || rows.empty()) return predictions;
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<void> matrix, MakeMatrix(rows.data(), rows.size()));
  bst_ulong count = 0;
  const float* corrections = nullptr;
  HONE_RETURN_IF_ERROR(Checked(XGBoosterPredict(booster_.get(), matrix.get(), 0, 0, 0, &count, &corrections)));
  for (size_t i = 0; i < count; ++i) predictions[i] *= std::exp(corrections[i]);
  return predictions;
}

}  // namespace hone
