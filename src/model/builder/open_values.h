// What a GraphBuilder folds while it imports a model with open axes.
//
// A fixed import folds all arithmetic on shapes, and every slice of a constant. Here such a result may change with the
// sizes. So two imports at different sizes first make a survey, and later ones fold only the moves that gave the same
// in both. The rest stay nodes. If their values are few, converters can still read them as settings.
#pragma once

#include <map>
#include <set>

#include "src/model/graph/graph.h"

namespace hone {

// Each names a user's node, and a result that one of its moves gave.
using MoveResults = std::set<std::string>;

class OpenValues {
 public:
  static constexpr int64_t kMostValues = 64;

  // Without `steady` results, it makes a survey.
  explicit OpenValues(const MoveResults* steady = nullptr) : steady_(steady) {}

  // Whether a move with this result may be folded. The values are left out if they are many.
  bool IsSteady(int origin, const TensorType& type, const std::optional<Array>& values);
  const MoveResults& surveyed() const { return surveyed_; }

  // What a tensor that stays a node holds at this import's sizes.
  struct Value {
    Array array;
    bool is_only_moved;  // No formula has had a part in it, so a steady result is so for any size.
  };
  void Remember(TensorId tensor, Value value) { values_.insert_or_assign(tensor, std::move(value)); }
  const Value* Find(TensorId tensor) const;

  // For each of the user's nodes, the numbers that its conversion rests on: such values, and its results' shapes.
  void Trace(int origin, const IntList& numbers);
  const std::map<int, IntList>& trace() const { return trace_; }

 private:
  const MoveResults* steady_;
  MoveResults surveyed_;
  std::map<TensorId, Value> values_;
  std::map<int, IntList> trace_;
};

}  // namespace hone
