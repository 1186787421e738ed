#include "src/compiler/program/kernel_table.h"

#include "src/kernels/layers/fused_kernel.h"
#include "src/kernels/layers/halo_kernel.h"

namespace hone {

int KernelTable::Add(KernelCode code) {
  kernels_.push_back(std::move(code));
  return static_cast<int>(kernels_.size() - 1);
}

int KernelTable::AddForOperands(KernelCode code, const OpTypes& types, bool has_open_settings) {
  code.reads_sizes = has_open_settings;
  for (size_t i = 0; i < types.count(); ++i) code.reads_sizes |= !types.shape(i).known();
  for (const SizeList& strides : types.strides) code.reads_sizes |= !strides.known();
  code.operand_count = static_cast<int>(types.count()) + (code.reads_sizes ? 1 : 0);
  return Add(std::move(code));
}

int KernelTable::OfTasks(const std::vector<KernelSpec>& members, size_t operand_count, const BandOptions& bands) {
  std::vector<KernelIdentity> identity(members.size());
  std::ranges::transform(members, identity.begin(), &KernelSpec::identity);
  const auto [entry, is_new] = tasks_.emplace(std::pair(identity, bands), 0);
  if (!is_new) return entry->second;
  KernelCode code = members.size() == 1 ? MakeKernel(members[0]) : MakeFusedKernel(members, bands);
  code.operand_count = static_cast<int>(operand_count) + (code.reads_sizes ? 1 : 0);
  return entry->second = Add(std::move(code));
}

std::optional<int> KernelTable::OfOperator(const Op& op, const OpTypes& types) {
  // Only the last few kernels of a signature are compared, which keeps this linear.
  constexpr size_t kMostCompared = 16;
  std::deque<std::pair<Op, int>>& recent = operators_[{op.index(), types}];
  for (const auto& [known, kernel] : recent) {
    if (known == op) return kernel;
  }
  const auto make = [&]<typename Kind>(const Kind& kind) -> std::optional<KernelCode> {
    if constexpr (HasNoKernel<Kind>) {
      return std::nullopt;
    } else {
      return MakeOpKernel(kind, types);
    }
  };
  const auto* conv = std::get_if<op::Conv>(&op);
  std::optional<KernelCode> code = conv != nullptr && conv->integer ? std::nullopt : std::visit(make, op);
  if (!code) return std::nullopt;
  if (recent.size() == kMostCompared) recent.pop_back();
  return recent.emplace_front(op, AddForOperands(*std::move(code), types, !HasKnownSettings(op))).second;
}

int KernelTable::OfCopy(const OpTypes& types) {
  const auto [entry, is_new] = copies_.emplace(types, 0);
  if (is_new) entry->second = AddForOperands(MakeCopyKernel(types), types, /*has_open_settings=*/false);
  return entry->second;
}

int KernelTable::OfIndexCheck(const TensorType& indices, const SizeList& axes) {
  const auto [entry, is_new] = index_checks_.emplace(std::pair(indices, axes), 0);
  const OpTypes operands = {.in = {indices}, .out = {/*report=*/TensorType()}};
  if (is_new) entry->second = AddForOperands(MakeIndexCheck(indices, axes), operands, !axes.known());
  return entry->second;
}

int KernelTable::OfHalo(const ViewedImages& images) {
  const auto [entry, is_new] = halos_.emplace(images, 0);
  if (is_new) entry->second = Add(MakeHaloKernel(images));
  return entry->second;
}

}  // namespace hone
