// A program's kernels. Calls that would get the same code share it.
#pragma once

#include <deque>

#include "src/kernels/operators/op_kernels.h"
#include "src/kernels/parts/kernel_spec.h"
#include "src/kernels/schedule/bands.h"

namespace hone {

// Each method gives the number of a kernel.
class KernelTable {
 public:
  // `kernels` must outlive it.
  explicit KernelTable(std::vector<KernelCode>& kernels) : kernels_(kernels) {}

  // Several tasks are fused by rows, in these bands.
  int OfTasks(const std::vector<KernelSpec>& members, size_t operand_count, const BandOptions& bands = {});
  // Nothing if the operator has no kernel.
  std::optional<int> OfOperator(const Op& op, const OpTypes& types);
  int OfCopy(const OpTypes& types);
  int OfIndexCheck(const TensorType& indices, const SizeList& axes);
  int OfHalo(const ViewedImages& images);
  // One that no other call shares.
  int AddForOperands(KernelCode code, const OpTypes& types, bool has_open_settings);

 private:
  int Add(KernelCode code);

  std::vector<KernelCode>& kernels_;
  // By what decides their code.
  std::map<std::pair<std::vector<KernelIdentity>, BandOptions>, int> tasks_;
  std::map<std::pair<size_t, OpTypes>, std::deque<std::pair<Op, int>>> operators_;
  std::map<OpTypes, int> copies_;
  std::map<std::pair<TensorType, SizeList>, int> index_checks_;
  std::map<ViewedImages, int> halos_;
};

}  // namespace hone
