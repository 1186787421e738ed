#include "tests/support/tile_emulation.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "src/base/status.h"

namespace hone::emulated {
namespace {

// These are spelt out again, and not taken from the code under test.
constexpr int64_t kRegisters = 8;
constexpr int64_t kMostRows = 16;
constexpr int64_t kMostBytes = 64;

struct Tile {
  int64_t rows = 0;
  int64_t bytes = 0;
  std::array<std::array<uint8_t, kMostBytes>, kMostRows> data = {};
};

thread_local bool configured = false;
thread_local std::array<Tile, kRegisters> tiles;

Tile& Usable(uint8_t number) {
  HONE_CHECK(configured && number < kRegisters);
  HONE_CHECK(tiles[number].rows > 0 && tiles[number].bytes % 4 == 0);
  return tiles[number];
}

template <typename Activation>
void MultiplyAs(uint8_t sums, uint8_t activations, uint8_t weights) {
  HONE_CHECK(sums != activations && sums != weights && activations != weights);
  Tile& c = Usable(sums);
  const Tile& a = Usable(activations);
  const Tile& b = Usable(weights);
  HONE_CHECK(a.rows == c.rows && a.bytes == 4 * b.rows && b.bytes == c.bytes);
  for (int64_t row = 0; row < c.rows; ++row) {
    std::array<uint32_t, kMostBytes / 4> lanes = {};  // Unsigned, because sums wrap.
    std::memcpy(lanes.data(), c.data[row].data(), c.bytes);
    for (int64_t k = 0; k < a.bytes; ++k) {
      for (int64_t lane = 0; lane < c.bytes / 4; ++lane)
        lanes[lane] += static_cast<Activation>(a.data[row][k]) * static_cast<int8_t>(b.data[k / 4][4 * lane + k % 4]);
    }
    std::memcpy(c.data[row].data(), lanes.data(), c.bytes);
  }
}

}  // namespace

// Byte 0 is the palette. From byte 16 come 16 widths of two bytes each, and from byte 48 as many heights.
void Configure(const uint8_t* configuration) {
  HONE_CHECK(configuration[0] == 1 && std::count(configuration + 1, configuration + 16, 0) == 15);
  for (int64_t number = 0; number < 16; ++number) {
    const int64_t bytes = configuration[16 + 2 * number] + 256 * configuration[17 + 2 * number];
    const int64_t rows = configuration[48 + number];
    HONE_CHECK(rows <= (number < kRegisters ? kMostRows : 0) && bytes <= kMostBytes && (rows == 0) == (bytes == 0));
    if (number < kRegisters) tiles[number] = {rows, bytes};
  }
  configured = true;
}

void Release() { configured = false; }

bool IsConfigured() { return configured; }

void Load(uint8_t tile, const uint8_t* from, int64_t stride) {
  Tile& to = Usable(tile);
  for (int64_t row = 0; row < to.rows; ++row) std::memcpy(to.data[row].data(), from + row * stride, to.bytes);
}

void Store(uint8_t tile, uint8_t* to, int64_t stride) {
  const Tile& from = Usable(tile);
  for (int64_t row = 0; row < from.rows; ++row) std::memcpy(to + row * stride, from.data[row].data(), from.bytes);
}

void Zero(uint8_t tile) { Usable(tile).data = {}; }

void Multiply(uint8_t sums, uint8_t activations, uint8_t weights) { MultiplyAs<uint8_t>(sums, activations, weights); }

void MultiplySigned(uint8_t sums, uint8_t activations, uint8_t weights) {
  MultiplyAs<int8_t>(sums, activations, weights);
}

}  // namespace hone::emulated
