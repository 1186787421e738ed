// Best records as the farm's protocol carries them.
#pragma once

#include "hone/v1/farm.pb.h"
#include "src/log/records.h"

namespace hone {

inline v1::BestSchedule ToWire(const BestRecord& record) {
  v1::BestSchedule best;
  best.set_task(record.slot.task);
  best.set_cpu(record.slot.target);
  best.set_threads(static_cast<int32_t>(record.slot.threads));
  best.set_measured_on(record.measured_on);
  *best.mutable_schedule() = record.schedule;
  best.set_best_us(record.best_us);
  best.set_default_us(record.default_us);
  best.set_generator(record.generator);
  return best;
}

inline BestRecord FromWire(const v1::BestSchedule& best) {
  return {{best.task(), best.cpu(), best.threads()},
          best.measured_on(),
          best.schedule(),
          best.best_us(),
          best.default_us(),
          best.generator()};
}

}  // namespace hone
