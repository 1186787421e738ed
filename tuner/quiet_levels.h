// What the workers' gauges know by now of a quiet machine. A job may begin beside a neighbour, so a time that seemed to
// be quiet can turn out not to have been.
#pragma once

#include <map>

#include "hone/v1/trial.pb.h"
#include "src/base/statistics.h"

namespace hone {

class QuietLevels {
 public:
  void Learn(const v1::Pace& pace) { quiet_us_[pace.gauge()] = pace.quiet_us(); }

  // An empty pace is that of a quiet machine.
  bool WasDisturbed(const v1::Pace& pace) const {
    const auto known = quiet_us_.find(pace.gauge());
    return IsDisturbed(pace.us(), known == quiet_us_.end() ? pace.quiet_us() : known->second);
  }

 private:
  std::map<uint64_t, double> quiet_us_;  // By gauge.
};

}  // namespace hone
