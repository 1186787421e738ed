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

}  // namespace

void CostModel::Add(const Features& features, std::optional<double> relative) {
  const double time = std::min(relative.value_or(kHopeless), kHopeless);
  rows_.push_back(features);
  labels_.push_back(static_cast<float>(std::log(time / Prior(features))));
  weights_.push_back(static_cast<float>(1 / (time * time)));  // The order among the fast ones is what counts.
}

bool CostModel::IsStale() const {
  return std::ssize(rows_) - trained_on_ >= std::max(kFewestNewExamples, std::min(trained_on_, kMaxExamples) / 8);
}

absl::Status CostModel::Train() {
  if (rows_.empty()) return absl::OkStatus();
  const size_t count = std::min<size_t>(rows_.size(), kMaxExamples);
  const size_t first = rows_.size() - count;
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<void> matrix, MakeMatrix(&rows_[first], count));
  HONE_RETURN_IF_ERROR(Checked(XGDMatrixSetFloatInfo(matrix.get(), "label", &labels_[first], count)));
  HONE_RETURN_IF_ERROR(Checked(XGDMatrixSetFloatInfo(matrix.get(), "weight", &weights_[first], count)));

  BoosterHandle handle = nullptr;
  DMatrixHandle training = matrix.get();
  HONE_RETURN_IF_ERROR(Checked(XGBoosterCreate(&training, 1, &handle)));
  const std::shared_ptr<void> booster(handle, XGBoosterFree);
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
                                                                     {"seed", absl::StrCat(seed_ % INT32_MAX)}};
  for (const auto& [name, value] : settings)
    HONE_RETURN_IF_ERROR(Checked(XGBoosterSetParam(handle, name, value.c_str())));
  for (int round = 0; round < kRounds; ++round)
    HONE_RETURN_IF_ERROR(Checked(XGBoosterUpdateOneIter(handle, round, training)));
  booster_ = booster;
  trained_on_ = std::ssize(rows_);
  return absl::OkStatus();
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
