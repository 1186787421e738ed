// The mixes that are worth building, from the fastest to float.
//
// Harms and costs are taken to add up. Each unit starts at its fastest offer, and the next step is always the one that
// removes the most harm for its time. No other mix has less of both than one on that way.
#pragma once

#include "src/quantize/search/units.h"

namespace hone::quantize {

struct Rung {
  Choices choices;
  double harm = 0;
  double cost = 0;
};

// Harm falls and cost rises along it, and the last rung is all float. Steps that hardly change either are joined.
// REQUIRES: each unit has a harm for its usual precision and for float.
std::vector<Rung> MakeLadder(const std::vector<Unit>& units);

}  // namespace hone::quantize
