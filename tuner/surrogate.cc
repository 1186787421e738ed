#include "tuner/surrogate.h"

#include <Eigen/Cholesky>
#include <cmath>
#include <numbers>
#include <numeric>

namespace hone {
namespace {

// Deviations of the logarithm of a time from its prediction. The replay benchmark is flat within a factor of two of
// each.
constexpr double kOfOneKnob = 0.02;      // Shared by all schedules with the same value of a knob.
constexpr double kOfCombination = 0.05;  // Shared by schedules that differ in few knobs.
constexpr double kOfEstimatePart = 0.3;  // Of each part of the analytic estimate, for its share.
constexpr double kOfAlgorithm = 0.2;     // Shared by all schedules of an algorithm that is not the default's.
constexpr double kNoise = 0.03;
// The knobs in which two schedules must differ for their combinations to have little in common.
constexpr double kReach = 1.5;

// Two sizes that are near still differ this much, of 1.
constexpr double kLeastDifference = 0.3;

// Knobs lie on a scale where a distance of 1 or more means unrelated.
struct Location {
  size_t algorithm;  // A hash of its name, or 0 for that of the default schedule.
  std::array<double, kKnobs> knobs;
  std::array<double, Featurizer::kEstimateParts> parts;
};

// Twice a tile is another tile, but it takes four times a block, or a distance to prefetch, to matter as much.
double Place(int field, uint32_t value) {
  constexpr double kFarAway = -10;
  if (value == 0) return kFarAway;
  const std::string_view name = Schedule::descriptor()->FindFieldByNumber(field)->name();
  return std::log2(value) / (name.starts_with("block_") || name.starts_with("prefetch") ? 2 : 1);
}

std::vector<Location> Locate(std::span<const Surrogate::Point> points, const Described& baseline) {
  std::vector<Location> locations;
  for (const Surrogate::Point& point : points) {
    const auto& [schedule, algorithm, features, multiply_time] = point.described;
    Location& location = locations.emplace_back();
    location.algorithm = algorithm == baseline.algorithm ? 0 : std::hash<std::string>()(algorithm);
    for (int field = 1; field <= kKnobs; ++field) location.knobs[field - 1] = Place(field, GetKnob(schedule, field));
    for (int part = 0; part < Featurizer::kEstimateParts; ++part) {
      const double change =
          Featurizer::EstimatePart(features, part) - Featurizer::EstimatePart(baseline.features, part);
      location.parts[part] = kOfEstimatePart * change / Featurizer::EstimatedRelative(features);
    }
  }
  return locations;
}

double Covariance(const Location& a, const Location& b) {
  const double of_estimate = std::inner_product(a.parts.begin(), a.parts.end(), b.parts.begin(), 0.0);
  if (a.algorithm != b.algorithm) return of_estimate;  // A knob does other things in another algorithm.
  double distance = 0;
  for (int i = 0; i < kKnobs; ++i) {
    const double apart = std::abs(a.knobs[i] - b.knobs[i]);
    distance += apart == 0 ? 0 : kLeastDifference + (1 - kLeastDifference) * std::min(apart, 1.0);
  }
  return (a.algorithm == 0 ? 0 : kOfAlgorithm * kOfAlgorithm) + kOfOneKnob * kOfOneKnob * (kKnobs - distance) +
         kOfCombination * kOfCombination * std::exp(-distance / kReach) + of_estimate;
}

Eigen::MatrixXd Covariances(const std::vector<Location>& rows, const std::vector<Location>& columns) {
  Eigen::MatrixXd matrix(rows.size(), columns.size());
  for (Eigen::Index column = 0; column < matrix.cols(); ++column) {
    for (Eigen::Index row = 0; row < matrix.rows(); ++row) matrix(row, column) = Covariance(rows[row], columns[column]);
  }
  return matrix;
}

}  // namespace

// All in logarithms of times.
struct Surrogate::State {
  std::vector<Location> candidates;
  std::vector<double> means;
  std::vector<double> variances;
  std::vector<double> costs;  // No logarithms.
  Eigen::MatrixXd explained;  // A column for each candidate; their products are the covariance that trials account for.
  std::vector<Eigen::VectorXd> taken;  // Further rows of it.
  double best = INFINITY;              // The lowest mean among those tried, since the lowest time is partly luck.
};

Surrogate::Surrogate(std::span<const Point> tried, const std::vector<double>& times, std::span<const Point> candidates)
    : state_(std::make_unique<State>()) {
  HONE_CHECK(!tried.empty() && times.size() == tried.size() && !candidates.empty());
  const std::vector<Location> known = Locate(tried, tried.front().described);
  state_->candidates = Locate(candidates, tried.front().described);
  Eigen::MatrixXd covariances = Covariances(known, known);
  covariances.diagonal().array() += kNoise * kNoise;
  const Eigen::LLT<Eigen::MatrixXd> factors(covariances);
  Eigen::MatrixXd errors(tried.size(), 1);
  for (Eigen::Index i = 0; i < errors.rows(); ++i) errors(i) = std::log(times[i] / tried[i].predicted);
  const Eigen::MatrixXd weights = factors.solve(errors);
  for (Eigen::Index i = 0; i < errors.rows(); ++i)
    state_->best = std::min(state_->best, std::log(times[i]) - kNoise * kNoise * weights(i));

  const Eigen::MatrixXd across = Covariances(known, state_->candidates);
  state_->explained = factors.matrixL().solve(across);
  for (Eigen::Index i = 0; i < across.cols(); ++i) {
    state_->costs.push_back(Featurizer::TrialCost(candidates[i].described.features));
    state_->means.push_back(std::log(candidates[i].predicted) + across.col(i).dot(weights.col(0)));
    state_->variances.push_back(Covariance(state_->candidates[i], state_->candidates[i]) -
                                state_->explained.col(i).squaredNorm());
  }
}

Surrogate::~Surrogate() = default;

double Surrogate::Time(size_t candidate) const { return std::exp(state_->means[candidate]); }

double Surrogate::Worth(size_t candidate) const {
  const double deviation = std::sqrt(std::max(state_->variances[candidate], 1e-8));
  const double z = (state_->best - state_->means[candidate]) / deviation;
  return deviation / state_->costs[candidate] *
         (z * std::erfc(-z / std::numbers::sqrt2) / 2 +
          std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

void Surrogate::Take(size_t candidate) {
  const auto own = static_cast<Eigen::Index>(candidate);
  Eigen::VectorXd shared(state_->explained.cols());
  for (Eigen::Index i = 0; i < shared.size(); ++i) {
    shared(i) = Covariance(state_->candidates[i], state_->candidates[candidate]) -
                state_->explained.col(i).dot(state_->explained.col(own));
  }
  for (const Eigen::VectorXd& earlier : state_->taken) shared -= earlier * earlier(own);
  shared /= std::sqrt(state_->variances[candidate] + kNoise * kNoise);
  for (Eigen::Index i = 0; i < shared.size(); ++i) state_->variances[i] -= shared(i) * shared(i);
  state_->taken.push_back(std::move(shared));
}

}  // namespace hone
