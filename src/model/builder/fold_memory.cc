#include "src/model/builder/fold_memory.h"

#include <utility>

#include "src/model/reference/reference.h"

namespace hone {
namespace {

// Smaller folds take less time than finding them would.
constexpr int64_t kFewestElements = 1 << 12;

thread_local FoldMemory* innermost = nullptr;

}  // namespace

FoldMemory::FoldMemory() : outer_(std::exchange(innermost, this)) {}
FoldMemory::~FoldMemory() { innermost = outer_; }

std::vector<Array> FoldMemory::Fold(const Op& op, const std::vector<Array>& inputs) {
  int64_t elements = 0;
  for (const Array& input : inputs) elements += input.size();
  if (innermost == nullptr || elements < kFewestElements) return *Evaluate(op, inputs);
  std::multimap<int64_t, Entry>& entries = innermost->by_elements_;
  for (auto [at, end] = entries.equal_range(elements); at != end; ++at) {
    if (at->second.op == op && at->second.inputs == inputs) return at->second.results;
  }
  return entries.emplace(elements, Entry{op, inputs, *Evaluate(op, inputs)})->second.results;
}

}  // namespace hone
