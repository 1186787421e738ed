// What the fuzz targets share.
#pragma once

#include <cstdint>
#include <string>

#include "google/protobuf/message.h"
#include "src/kernels/target/target.h"
#include "src/model/import/import.h"

// libFuzzer's own mutation of bytes. Gives the new size.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace hone::fuzz {

inline std::string Bytes(const uint8_t* data, size_t size) { return {data, data + size}; }

// A broken promise counts as a crash.
void Require(bool holds, absl::string_view promise);
void RequireOk(const absl::Status& status, absl::string_view promise);

// A number of the kind that breaks code: small, at the end of a type, or next to `old`.
int64_t EdgyNumber(int64_t old, uint64_t dice);

// Changes fields rather than bytes, since nearly all changes of bytes end in the protobuf parser. `message` is scratch.
size_t MutateMessage(google::protobuf::Message& message, uint8_t* data, size_t size, size_t max_size, unsigned seed);

// Whether it is quick to lay out and to run.
bool IsSmall(const Graph& graph);
// The same one for the same bytes.
Target TargetFor(const std::string& bytes);

// Ranges for the axes that the seeds leave open.
inline ImportOptions WithOpenAxes() {
  ImportOptions options = {.allow_other_shapes = true};
  options.sizes.dims["length"] = {SizeRange{1, 9}};
  options.sizes.most_batch = 4;
  return options;
}

// Imports a model and finds its tasks. A small one is also laid out for a build, and run by the reference.
void TryModel(const std::string& bytes);

}  // namespace hone::fuzz
