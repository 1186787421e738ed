// What a graph knows of its symbols.
#pragma once

#include "src/model/graph/requirements.h"
#include "src/model/graph/size_folder.h"

namespace hone {

struct OpenSizes {
  // Each open axis as the caller may give it: a symbol with its whole range, or a number.
  SizeList axes;
  // The same for the symbols that nodes define, which are numbered from kMaxOpenAxes on.
  SizeList defined;
  // In the order of their nodes. Other sizes of the graph take these for granted: their symbols may have narrower
  // ranges, and one of two that must be the same is gone.
  std::vector<Requirement> requirements;
  // A value for every symbol, by its number. Tasks are tuned, and models timed, at these.
  IntList usual = IntList(kMaxSymbols);

  bool has_symbols() const { return !axes.known() || !defined.empty(); }
  // Each symbol that a node defines begins a stage, whose buffers lie after those of the stages before it.
  static int StageOf(const Size& size) { return std::max(size.last_symbol() + 1 - kMaxOpenAxes, 0); }
  // Unless an equal one is there already.
  void Require(Requirement requirement);
  bool Requires(const Comparison& comparison, int body) const;
  // Of those that are checked before the first node, the first that does not hold, or null. `values` go by the numbers
  // of the symbols.
  const Requirement* FirstUnmet(const IntList& values) const;
};

}  // namespace hone
