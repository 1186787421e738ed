#include "src/compiler/program/flow.h"

#include <stddef.h>

#include "src/base/check.h"

namespace hone {

void Flow::AddCall(int64_t call) {
  if (events_.empty() || events_.back().kind != Event::kInstruction ||
      events_.back().instruction.kind != Instruction::kCalls) {
    Add({Instruction::kCalls, call, call});
    first_of_rows_.insert(call);
  }
  HONE_CHECK(events_.back().instruction.end == call);
  ++events_.back().instruction.end;
}

void Flow::BeginLoop(bool is_conditional, runtime::Number turns, int64_t most_when_made_up) {
  Add({is_conditional ? Instruction::kWhile : Instruction::kRepeat, most_when_made_up, 0, turns});
}

void Flow::WriteCalls(int64_t first, int64_t end, std::vector<Instruction>& instructions) const {
  for (auto entry = repeats_.lower_bound(first); entry != repeats_.lower_bound(end); ++entry) {
    const auto& [start, repeat] = *entry;
    if (first < start) instructions.push_back({Instruction::kCalls, first, start});
    instructions.push_back({Instruction::kRepeat, INT64_MAX, std::ssize(instructions) + 2, repeat.turns});
    instructions.push_back({Instruction::kCalls, start, repeat.end});
    first = repeat.end;
  }
  if (first < end) instructions.push_back({Instruction::kCalls, first, end});
}

void Flow::Write(const std::vector<int64_t>& check_starts, std::vector<Instruction>& instructions) const {
  std::vector<size_t> unfinished;  // The places of branches and loops.
  for (const auto& [instruction, kind] : events_) {
    if (kind == Event::kOtherBranch) {
      instructions[unfinished.back()].first = std::ssize(instructions);
    } else if (kind == Event::kEnd) {
      instructions[unfinished.back()].end = std::ssize(instructions);
      unfinished.pop_back();
    } else if (instruction.kind == Instruction::kCalls) {
      WriteCalls(instruction.first, instruction.end, instructions);
    } else if (instruction.kind == Instruction::kCheck || instruction.kind == Instruction::kResize) {
      instructions.push_back({instruction.kind, check_starts[instruction.first], check_starts[instruction.first + 1]});
    } else {
      unfinished.push_back(instructions.size());
      instructions.push_back(instruction);
    }
  }
  HONE_CHECK(unfinished.empty());
}

}  // namespace hone
