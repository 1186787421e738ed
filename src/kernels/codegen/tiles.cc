#include "src/kernels/codegen/tiles.h"

#include "llvm/IR/IRBuilder.h"

namespace hone {
namespace {

// What ldtilecfg reads.
struct Configuration {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved = {};
  std::array<uint16_t, 16> row_bytes = {};
  std::array<uint8_t, 16> rows = {};
};
static_assert(sizeof(Configuration) == 64);

}  // namespace

void Tiles::Use(VectorBuilder& v, const Shapes& shapes, const std::function<void()>& body) {
  Configuration configuration;
  for (size_t tile = 0; tile < shapes.size(); ++tile) {
    const auto [rows, row_bytes] = shapes[tile];
    HONE_CHECK(rows <= kTileRows && row_bytes <= kTileRowBytes && row_bytes % 4 == 0);
    configuration.rows[tile] = static_cast<uint8_t>(rows);
    configuration.row_bytes[tile] = static_cast<uint16_t>(row_bytes);
  }
  const Tiles tiles(v);
  tiles.Call("ldtilecfg", {ToLlvm(v.Data({reinterpret_cast<const char*>(&configuration), sizeof configuration}))});
  body();
  tiles.Call("tilerelease", {});
}

void Tiles::Load(int64_t tile, Pointer from, Index stride, bool streamed) {
  Call(streamed ? "tileloaddt164" : "tileloadd64", {Register(tile), ToLlvm(from), ToLlvm(v_.ir(), stride)});
}

void Tiles::Store(int64_t tile, Pointer to, Index stride) {
  Call("tilestored64", {Register(tile), ToLlvm(to), ToLlvm(v_.ir(), stride)});
}

void Tiles::Multiply(int64_t sums, int64_t activations, int64_t weights) {
  Call("tdpbusd", {Register(sums), Register(activations), Register(weights)});
}

void Tiles::MultiplySigned(int64_t sums, int64_t activations, int64_t weights) {
  Call("tdpbssd", {Register(sums), Register(activations), Register(weights)});
}

void Tiles::Zero(int64_t tile) { Call("tilezero", {Register(tile)}); }

llvm::Value* Tiles::Register(int64_t tile) const {
  HONE_CHECK(tile >= 0 && tile < kTileRegisters);
  return v_.ir().getInt8(static_cast<uint8_t>(tile));
}

void Tiles::Call(const char* name, const std::vector<llvm::Value*>& arguments) const {
  v_.ir().CreateIntrinsic(v_.ir().getVoidTy(), llvm::Function::lookupIntrinsicID(absl::StrCat("llvm.x86.", name)),
                          arguments);
}

}  // namespace hone
