// The axes of a model whose sizes are given when it runs.
#pragma once

#include <map>

#include "src/model/graph/tensor_type.h"

namespace hone {

// Combinations of the axes' listed sizes. Each gets a graph of its own.
inline constexpr int kMaxRegions = 64;

// What an axis may be: ranges and single sizes, in rising order.
using AxisSizes = std::vector<SizeRange>;

// "1..512", "224,320" or "any".
std::string SizesText(const AxisSizes& sizes);
// Sorts them. Fails if two overlap, or if one is out of bounds.
absl::StatusOr<AxisSizes> MakeAxisSizes(AxisSizes sizes);
inline constexpr SizeRange kAnySize = {0, kMaxTensorBytes};
inline bool IsFixed(const AxisSizes& sizes) { return sizes.size() == 1 && sizes[0].is_single(); }

// What the user says of the inputs and their sizes.
struct GivenSizes {
  // Whole shapes, by the input's name. The empty name stands for a model's only input.
  std::map<std::string, std::vector<AxisSizes>> shapes;
  // By the name that the file gives an axis. An unknown first axis without a name is "batch".
  std::map<std::string, AxisSizes> dims;
  // An unknown batch that nothing else settles is left open up to this size.
  std::optional<int64_t> most_batch;
  // Whatever is still unknown is left open, up to the tensor limit. Otherwise a batch is 1, and other sizes are
  // missing.
  bool any_size = false;
  // The arrays of one sample of real traffic, each with the name of its input, or with none if they are in order.
  std::vector<std::pair<std::string, Shape>> typical;
  // The key of the TFLite signature whose graph is the model. Without one, that is the first graph.
  std::string signature;

  // These two are for a part of a model, which knows them from the whole.
  // The sizes to tune at, by the axis's name.
  std::map<std::string, int64_t> usual;
  // The elements of inputs that hold sizes, each a number or the name of an axis. The caller must see that they do.
  std::map<std::string, std::vector<std::string>> held;
};

struct OpenAxis {
  std::string name;
  AxisSizes sizes;
  enum Kind : uint8_t {
    kLength,
    kBatch,  // The first axis of an input.
    kSide,   // Of an image.
    // No input's axis, but bytes: the room that a run has for tensors whose sizes depend on data and have no bound.
    kRoom,
    // Nor are these two, which say how a caller keeps the caches; see op::Append. The first is the cells that their
    // buffers have, or 0 if those are dense. The second is 1 if no cell of a past may be replaced.
    kCapacity,
    kAppendOnly,
  };
  Kind kind = kLength;

  bool Allows(int64_t size) const;
  // What to time and to describe where no size is given: a batch of 1, a side of 224, or a length of 128.
  int64_t PreferredSize() const;
  // The allowed size that is nearest to this one.
  int64_t Nearest(int64_t wanted) const;
};

// "batch=1, length=128", without the axes of caches.
std::string DescribeSizes(const std::vector<OpenAxis>& axes, const IntList& sizes);

}  // namespace hone
