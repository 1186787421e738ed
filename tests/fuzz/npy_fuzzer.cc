// .npy files as `hone run` reads them whole, and as `hone quantize` reads samples and labels.
#include "src/base/files.h"
#include "src/quantize/samples/array_stream.h"
#include "src/quantize/samples/labels.h"
#include "tests/fuzz/fuzzing.h"

namespace hone::fuzz {
namespace {

void ReadWhole(const std::string& bytes) {
  const absl::StatusOr<NpyContents> file = ParseNpy(bytes);
  if (!file.ok() || !file->array) return;
  const absl::StatusOr<NpyContents> again = ParseNpy(WriteNpy(*file->array));
  Require(again.ok() && again->array->type() == file->array->type() && again->array->bytes() == file->array->bytes(),
          "an array reads back as it was written");
}

void ReadInParts(const std::string& bytes) {
  const absl::StatusOr<FileDescriptor> file = MakeMemoryFile(bytes);
  RequireOk(file.status(), "there is memory");
  quantize::ReadLabels(file->Path()).IgnoreError();
  absl::StatusOr<std::vector<quantize::ArrayStream>> streams = quantize::ArrayStream::OpenAll(file->Path());
  if (!streams.ok()) return;
  for (quantize::ArrayStream& stream : *streams) {
    for (const int64_t count : {1, 7, 300}) {
      const absl::StatusOr<Array> values = stream.Read(count);
      Require(!values.ok() || values->size() == count, "a stream gives as many values as were asked for");
    }
  }
}

}  // namespace
}  // namespace hone::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::ReadWhole(hone::fuzz::Bytes(data, size));
  hone::fuzz::ReadInParts(hone::fuzz::Bytes(data, size));
  return 0;
}
