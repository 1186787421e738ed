#include "tuner/capacity/load_curves.h"

#include <cmath>
#include <vector>

#include "Eigen/Cholesky"
#include "src/base/check.h"

namespace hone {
namespace {

using Place = Eigen::Array3d;  // The logarithms of the threads and of the batch, and the share of busy cores.

// What a process expects of its function: the standard deviations of its parts.
struct Expectation {
  double level;
  double slope;  // Along each axis of a place.
  double bend;   // A smooth departure from those.
  double noise;  // Of one measurement.
};
constexpr Expectation kOfMeanTime = {.level = 1, .slope = 0.3, .bend = 0.8, .noise = 0.01};
constexpr Expectation kOfTail = {.level = 0.3, .slope = 0.05, .bend = 0.08, .noise = 0.03};

Place PlaceOf(const v1::LoadSetting& setting, int cores) {
  const double busy = static_cast<double>(setting.instances() * setting.threads()) / cores;
  return {std::log(setting.threads()), std::log(static_cast<double>(setting.batch())), busy};
}

double PerfectScaling(const Place& place) { return place[1] - place[0]; }

}  // namespace

class LoadCurves::Process {
 public:
  Process(const Expectation& expected, std::vector<Place> places, const Eigen::VectorXd& values)
      : expected_(expected), places_(std::move(places)), offset_(values[0]) {
    Eigen::MatrixXd covariance(values.size(), values.size());
    for (Eigen::Index i = 0; i < values.size(); ++i) covariance.col(i) = CovariancesWith(places_[i]);
    covariance.diagonal().array() += expected_.noise * expected_.noise;
    factors_.compute(covariance);
    weights_ = factors_.solve((values.array() - offset_).matrix());
  }

  // The mean, and the standard deviation.
  std::pair<double, double> At(const Place& place) const {
    const Eigen::VectorXd with_known = CovariancesWith(place);
    const double variance = Covariance(place, place) - factors_.matrixL().solve(with_known).squaredNorm();
    return {offset_ + with_known.dot(weights_), std::sqrt(std::max(variance, 1e-8))};
  }

 private:
  double Covariance(const Place& a, const Place& b) const {
    // A bend is about this long. Matérn's function of order 5/2 allows the kinks that a full cache makes.
    const Place lengths = {2.0, 3.0, 1.5};
    const double distance = std::sqrt(5 * ((a - b) / lengths).square().sum());
    const double likeness = (1 + distance + distance * distance / 3) * std::exp(-distance);
    return expected_.level * expected_.level + expected_.slope * expected_.slope * (a * b).sum() +
           expected_.bend * expected_.bend * likeness;
  }

  Eigen::VectorXd CovariancesWith(const Place& place) const {
    Eigen::VectorXd covariances(places_.size());
    for (Eigen::Index i = 0; i < covariances.size(); ++i) covariances[i] = Covariance(places_[i], place);
    return covariances;
  }

  Expectation expected_;
  std::vector<Place> places_;
  double offset_;
  Eigen::LLT<Eigen::MatrixXd> factors_;
  Eigen::VectorXd weights_;
};

LoadCurves::LoadCurves(std::span<const v1::LoadTime> times, int cores) : cores_(cores) {
  HONE_CHECK(!times.empty());
  std::vector<Place> places;
  Eigen::VectorXd departures(times.size());
  Eigen::VectorXd tails(times.size());
  for (Eigen::Index i = 0; i < departures.size(); ++i) {
    const v1::LoadSetting& setting = times[i].setting();
    const auto in_flight = static_cast<double>(setting.instances() * setting.batch());
    const double mean_us = 1e6 * in_flight / times[i].inferences_per_second();
    departures[i] = std::log(mean_us) - PerfectScaling(places.emplace_back(PlaceOf(setting, cores)));
    tails[i] = std::log(times[i].p99_us() / mean_us);
  }
  mean_time_ = std::make_unique<Process>(kOfMeanTime, places, departures);
  tail_ = std::make_unique<Process>(kOfTail, places, tails);
}

LoadCurves::~LoadCurves() = default;

LoadCurves::Prediction LoadCurves::Predict(const v1::LoadSetting& setting) const {
  const Place place = PlaceOf(setting, cores_);
  const auto [departure, deviation] = mean_time_->At(place);
  return {PerfectScaling(place) + departure, deviation, std::max(tail_->At(place).first, 0.0)};
}

}  // namespace hone
