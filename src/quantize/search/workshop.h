// What the steps of the search work with.
#pragma once

#include "src/quantize/mix_builder.h"
#include "src/quantize/quality/judge.h"

namespace hone::quantize {

struct Workshop {
  const SizedModel& model;
  const Parts& parts;
  const QuantizationPlan& fullest_plan;
  FloatModel& exact;
  Recipe& recipe;
  MixBuilder& builder;
  Judge& judge;
  Pace& pace;
};

}  // namespace hone::quantize
