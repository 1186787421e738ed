// Rotary embeddings, as ONNX and onnxruntime define them.
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/heads.h"

namespace hone {
namespace {

// The first input is [batch, length, heads * size] or [batch, heads, length, size], and so is the result.
TensorId RotateInput(const OnnxNode& n, Rotation rotation, int64_t heads) {
  GraphBuilder& b = n.b;
  const bool is_by_head = b.rank(n.in(0)) == 4;
  const TensorId x = is_by_head ? n.in(0) : SplitHeads(b, n.in(0), heads);
  if (!b.ok()) return kNoTensor;
  // A table may be wider than is needed.
  const int64_t stated = n.Int("rotary_embedding_dim", 0);
  const int64_t pairs = (stated > 0 ? stated : b.Fixed(b.shape(x).back())) / 2;
  for (TensorId* table : {&rotation.cosines, &rotation.sines}) *table = SliceAxis(b, *table, -1, 0, pairs);
  if (!b.ok() ||
      !b.Require(Same(b.shape(rotation.cosines).back(), pairs), "its tables have fewer than ", pairs, " angles"))
    return kNoTensor;
  return b.Reshape(rotation.Apply(b, x, is_by_head ? 1 : 2), b.shape(n.in(0)));
}

// Inputs: x, tables of cosines and of sines, and the rows of those that each token takes.
TensorId RotaryEmbedding(const OnnxNode& n) {
  const bool interleaved = n.Flag("interleaved");
  const Rotation rotation =
      n.has(3) ? Rotation::At(n.b, n.in(3), n.in(1), n.in(2), interleaved) : Rotation{n.in(1), n.in(2), interleaved};
  return RotateInput(n, rotation, n.Int("num_heads", 0));
}

// Inputs: x, each token's position or only the first's, and the two tables.
TensorId RotaryEmbeddingOfOnnxruntime(const OnnxNode& n) {
  GraphBuilder& b = n.b;
  n.Expect("is_packed_batching", 0);
  n.Ignore({"scale"});  // onnxruntime does not use it either.
  if (b.rank(n.in(0)) != 4 && !HasRank(b, n.in(0), 3)) return kNoTensor;
  if (!HasRank(b, n.in(2), 2)) return kNoTensor;
  const SizeList shape = b.shape(n.in(0));
  TensorId positions = n.in(1);
  if (b.rank(positions) < 2) {
    const TensorId from_zero = Unsqueeze(b, Positions(b, shape[shape.size() - 2]), {0});
    positions = b.Binary(Opcode::kAdd, from_zero, b.Reshape(positions, {}));
  }
  int64_t heads = n.Int("num_heads", 0);
  if (heads == 0) heads = b.Fixed(FloorDivide(shape.back(), 2 * b.shape(n.in(2))[1]));
  return RotateInput(n, Rotation::At(b, positions, n.in(2), n.in(3), n.Flag("interleaved")), heads);
}

}  // namespace

void AddOnnxRotary(OnnxConverters& c) {
  c.Add("RotaryEmbedding", RotaryEmbedding);
  c.Add("com.microsoft.RotaryEmbedding", RotaryEmbeddingOfOnnxruntime);
}

}  // namespace hone
