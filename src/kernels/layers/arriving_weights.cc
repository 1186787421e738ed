#include "src/kernels/layers/arriving_weights.h"

#include <cstring>

#include "src/kernels/codegen/copies.h"
#include "src/kernels/parts/packed_layout.h"

namespace hone {
namespace {

constexpr int64_t kTableHeaderBytes = sizeof(PackedHeader);
enum : uint8_t { kArrivingWeights = kConvResidual, kArrivingBias };

}  // namespace

// A layer whose values are their own places is packed. float32 counts exactly up to 2^24.
std::string MakePackingTable(const Layer& layer, const KernelSpec& spec, const KernelWriter& writer) {
  HONE_CHECK(layer.bias.size() + layer.weights.size() <= 1 << 24);
  Layer numbered = layer;
  numbered.bias = Array(layer.bias.type());
  numbered.weights = Array(layer.weights.type());
  float place = 0;
  for (Array* values : {&numbered.bias, &numbered.weights})
    std::ranges::generate(values->As<float>(), [&] { return ++place; });

  std::string table = writer.pack(numbered, spec);
  for (int64_t offset = kTableHeaderBytes; offset < std::ssize(table); offset += 4) {
    std::memcpy(&place, table.data() + offset, 4);
    const auto number = static_cast<int32_t>(place);
    std::memcpy(table.data() + offset, &number, 4);
  }
  return table;
}

KernelCode WithArrivingWeights(const KernelCode& kernel, const KernelSpec& spec, const KernelWriter& writer) {
  const Layer blank = BlankLayer(spec.task());
  const int64_t biases = blank.bias.size();
  const int64_t weights = blank.weights.size();
  const int64_t packed_bytes = std::ssize(writer.pack(blank, spec));
  ScratchLayout layout;
  const int64_t sources_offset = layout.Reserve(4 * (1 + biases + weights));
  const int64_t packed_offset = layout.Reserve(packed_bytes);
  const int64_t inner_offset = layout.Reserve(kernel.scratch_bytes);

  KernelCode code = kernel;
  code.operand_count += 2;
  code.scratch_bytes = layout.size();
  code.emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    constexpr DType kFloat = DType::kFloat32;
    const Pointer table = arguments.operands[kConvWeights];
    const Pointer sources = arguments.scratch + sources_offset;
    const Pointer packed = arguments.scratch + packed_offset;
    v.Store(sources, v.Splat(kFloat, 0, 1));
    EmitCopy(v, arguments.operands[kArrivingBias], kFloat, biases, sources + 4, kFloat);
    EmitCopy(v, arguments.operands[kArrivingWeights], kFloat, weights, sources + 4 * (1 + biases), kFloat);
    EmitCopy(v, table, DType::kUInt8, kTableHeaderBytes, packed, DType::kUInt8);
    EmitGather(v, sources, kFloat, table + kTableHeaderBytes, (packed_bytes - kTableHeaderBytes) / 4,
               packed + kTableHeaderBytes);

    KernelArguments inner = arguments;
    inner.operands[kConvWeights] = packed;
    inner.scratch = arguments.scratch + inner_offset;
    kernel.emit(v, inner);
  };
  return code;
}

}  // namespace hone
