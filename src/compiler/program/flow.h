// The order in which a routine makes its calls and checks: in a row, in one of two branches, or again and again.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "src/runtime/executor.h"

namespace hone {

class Flow {
 public:
  using Instruction = runtime::Instruction;

  // Each call's number is one more than that of the last.
  void AddCall(int64_t call);
  // Whether something other than a call comes just before this one.
  bool IsFirstOfRow(int64_t call) const { return first_of_rows_.contains(call); }
  // `point` is the caller's number for some checks, which it gives to Write.
  void AddChecks(Instruction::Kind kind, int64_t point) { Add({kind, point}); }

  // Each is followed by the instructions that it runs, and then by End.
  void BeginBranch() { Add({Instruction::kBranch}); }
  void BeginOtherBranch() { Add({}, Event::kOtherBranch); }
  void BeginLoop(bool is_conditional, runtime::Number turns, int64_t most_when_made_up);
  void End() { Add({}, Event::kEnd); }

  // Makes a loop of calls that have been added. REQUIRES: they are in one row, and in no other such loop.
  void RepeatCalls(int64_t first, int64_t end, runtime::Number turns) { repeats_[first] = {end, turns}; }

  // The checks of point i are [check_starts[i], check_starts[i + 1]).
  void Write(const std::vector<int64_t>& check_starts, std::vector<Instruction>& instructions) const;

 private:
  struct Event {
    Instruction instruction;
    enum Kind : uint8_t { kInstruction, kOtherBranch, kEnd } kind;
  };
  struct Repeat {
    int64_t end;
    runtime::Number turns;
  };

  void Add(const Instruction& instruction, Event::Kind kind = Event::kInstruction) {
    events_.push_back({instruction, kind});
  }
  void WriteCalls(int64_t first, int64_t end, std::vector<Instruction>& instructions) const;

  std::vector<Event> events_;
  std::set<int64_t> first_of_rows_;
  std::map<int64_t, Repeat> repeats_;  // By their first calls.
};

}  // namespace hone
