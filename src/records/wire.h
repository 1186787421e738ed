// Records as the farm's protocol carries them.
#pragma once

#include "hone/v1/farm.pb.h"
#include "src/records/capacity.h"
#include "src/records/implied_algorithm.h"
#include "src/records/records.h"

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
  best.set_spread(record.spread);
  if (record.values) best.set_values(ToString(*record.values));
  if (record.between.ByteSizeLong() > 0) *best.mutable_between() = record.between;
  return best;
}

inline BestRecord FromWire(const v1::BestSchedule& best) {
  return {{best.task(), best.cpu(), best.threads()},
          best.measured_on(),
          WithAlgorithm(best.task(), best.schedule()),  // The log stores jobs in this form.
          best.best_us(),
          best.default_us(),
          best.generator(),
          KnownValues(best.values()),
          best.between(),
          /*lent_by_threads=*/std::nullopt,
          best.spread()};
}

inline v1::ModelTrial::Choice ToChoice(const BestRecord& record) {
  v1::ModelTrial::Choice choice;
  choice.set_task(record.slot.task);
  *choice.mutable_schedule() = record.schedule;
  choice.set_best_us(record.best_us);
  choice.set_default_us(record.default_us);
  choice.set_generator(record.generator);
  *choice.mutable_between() = record.between;
  if (record.values) choice.set_values(ToString(*record.values));
  choice.set_tuned_threads(static_cast<int32_t>(record.lent_by_threads.value_or(0)));
  return choice;
}

inline v1::ModelTime::Slot ToWire(const ModelSlot& slot) {
  v1::ModelTime::Slot wire;
  wire.set_sha256(slot.sha256);
  wire.set_inputs(slot.inputs);
  wire.set_cpu(slot.target);
  wire.set_threads(static_cast<int32_t>(slot.threads));
  wire.set_measured_on(slot.measured_on);
  return wire;
}

inline ModelSlot FromWire(const v1::ModelTime::Slot& slot) {
  return {slot.sha256(), slot.inputs(), slot.cpu(), slot.threads(), slot.measured_on()};
}

inline v1::ModelTime ToWire(const ModelTime& time) {
  v1::ModelTime wire;
  *wire.mutable_slot() = ToWire(time.slot);
  wire.set_schedules(time.schedules);
  wire.set_default_us(time.default_us);
  wire.set_tuned_us(time.tuned_us);
  wire.set_spread(time.spread);
  return wire;
}

inline ModelTime FromWire(const v1::ModelTime& time) {
  return {.slot = FromWire(time.slot()),
          .schedules = time.schedules(),
          .default_us = time.default_us(),
          .tuned_us = time.tuned_us(),
          .spread = time.spread()};
}

inline CpuCapacity LoadSearchOf(const v1::Job::Lane& lane) {
  return {lane.cpu(), lane.measured_on(), lane.cores(), {lane.load_times().begin(), lane.load_times().end()}};
}

}  // namespace hone
