// Numbers from 0 that are joined into sets.
#pragma once

#include <numeric>
#include <vector>

#include "src/base/check.h"

namespace hone::quantize {

class DisjointSets {
 public:
  explicit DisjointSets(size_t count = 0) { Grow(count); }

  // Gives the first of the new numbers, each of which is a set of its own.
  int Grow(size_t count) {
    const auto first = static_cast<int>(leaders_.size());
    leaders_.resize(leaders_.size() + count);
    std::iota(leaders_.begin() + first, leaders_.end(), first);
    return first;
  }
  int LeaderOf(int member) {
    HONE_CHECK(member >= 0 && member < std::ssize(leaders_));
    while (leaders_[member] != member) member = leaders_[member] = leaders_[leaders_[member]];
    return member;
  }
  void Join(int a, int b) { leaders_[LeaderOf(a)] = LeaderOf(b); }

 private:
  std::vector<int> leaders_;
};

}  // namespace hone::quantize
