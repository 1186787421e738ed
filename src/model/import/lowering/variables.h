// Tensors that a model keeps from one run to the next.
#pragma once

#include <map>

#include "src/model/builder/builder.h"

namespace hone {

// Reads and writes come in the order in which they happen. Failures go to the builder, and show names as they are.
class Variables {
 public:
  explicit Variables(GraphBuilder& builder) : b_(builder) {}

  // One that no run writes is a constant.
  void MarkWrittenInRuns(const std::string& name) { variables_[name].is_written_in_runs = true; }
  bool HasFirstValue(const std::string& name) { return variables_[name].first.has_value(); }
  void SetFirstValue(const std::string& name, TensorId value);

  TensorId Read(const std::string& name);
  void Write(const std::string& name, TensorId value);
  // Stores what the next run will read.
  void Finish();

 private:
  struct Variable {
    std::optional<Array> first;
    bool is_written_in_runs = false;
    std::optional<int64_t> offset;  // In the state, if a run reads it before it writes it.
    std::optional<TensorId> current;
    int writer = 0;  // The origin of `current`.
  };

  GraphBuilder& b_;
  std::map<std::string, Variable> variables_;
  int64_t state_bytes_ = 0;
};

}  // namespace hone
