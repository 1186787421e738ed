// Sizes as messages. The atoms of a graph's sizes are listed once, in its `atoms`.
#pragma once

#include <map>

#include "hone/v1/structure.pb.h"
#include "src/model/graph/size_list.h"

namespace hone::structure {

v1::SizeRange WriteRange(const SizeRange& range);
inline SizeRange ReadRange(const v1::SizeRange& written) { return {written.least(), written.most()}; }

class SizeWriter {
 public:
  explicit SizeWriter(v1::ModelStructure::Graph& graph) : graph_(graph) {}

  v1::Size Write(const Size& size);

 private:
  int32_t PlaceOf(const Size::Atom* atom);

  v1::ModelStructure::Graph& graph_;
  std::map<const Size::Atom*, int32_t> places_;
};

// Its methods give nothing for what is malformed, or too long to work with.
class SizeReader {
 public:
  // For each of the graph's atoms in turn.
  std::optional<Size> AddAtom(const v1::SizeAtom& written);
  std::optional<Size> Read(const v1::Size& written) const;

 private:
  SizeList atoms_;
};

}  // namespace hone::structure
