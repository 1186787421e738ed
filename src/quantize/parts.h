// The nodes of a float graph that can have a precision of their own, and the precisions.
#pragma once

#include <map>
#include <set>

#include "src/model/graph/graph.h"

namespace hone::quantize {

enum class Precision : uint8_t {
  kStatic,   // Integer weights, and inputs whose scale is in the file. Only these hand integers on to each other.
  kDynamic,  // The layer finds its input's range, and rounds it to 8 bits, on each run.
  kWide,     // The layer rounds its input to 16 bits.
  kFourBit,  // Weights of 4 bits with a scale for each block, and float inputs.
  // Weights of so many bits with a scale for each block. The layer rounds each block of its input on each run.
  kBlocksOfFour,
  kBlocksOfEight,
  kFloat,
};

inline bool RoundsBlocks(Precision precision) {
  return precision == Precision::kBlocksOfFour || precision == Precision::kBlocksOfEight;
}

// A node that it lacks is float.
using Mix = std::map<const Node*, Precision>;

inline Precision PrecisionIn(const Mix& mix, const Node& node) {
  const auto found = mix.find(&node);
  return found == mix.end() ? Precision::kFloat : found->second;
}

// It points into the graph. Each list is in the order in which the nodes run.
struct Parts {
  std::vector<const Node*> layers;                    // Convolutions and dense layers with constant weights.
  TensorIds results;                                  // Of each layer: after its clamp, if it has one to itself.
  std::vector<std::array<const Node*, 2>> attention;  // Its two products.
  std::vector<const Node*> tables;  // Gathers of embeddings, which get 8 bits and a scale for each row.
  std::map<int, const char*> kept;  // The origins that stay in float, and why.
};

// `keep_float` has names of nodes, and numbers of layers from 0, or from -1 backwards.
absl::StatusOr<Parts> FindParts(const Graph& graph, const std::vector<std::string>& keep_float);

// No sample has run these bodies, so nothing is known of their values, and their nodes stay in float.
absl::Status KeepUnreachedBodies(const Graph& graph, const std::set<int>& bodies, Parts& parts);

// A convolution or dense layer on floats, with constant weights.
bool IsLayer(const Graph& graph, const Node& node);

// Null if the layer can be dynamic.
const char* WhyNotDynamic(const Graph& graph, const Node& layer);

// The size, or the product of the sizes, when each open axis has its usual one.
int64_t Usually(const Graph& graph, const Size& size);

}  // namespace hone::quantize
