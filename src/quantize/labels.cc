#include "src/quantize/labels.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/quantize/array_stream.h"

namespace hone::quantize {
namespace {

absl::StatusOr<std::vector<int64_t>> FromArray(const std::filesystem::path& path, int64_t file_bytes) {
  HONE_ASSIGN_OR_RETURN(std::vector<ArrayStream> streams, ArrayStream::OpenAll(path));
  const Shape shape = streams.front().shape();
  if (shape.empty() || shape.size() > 2 || Product(shape) > file_bytes)
    return Invalid("its shape ", ToString(shape), " is not a number, or a one-hot row, for each sample");
  HONE_ASSIGN_OR_RETURN(const Array all, streams.front().Read(Product(shape)));
  const int64_t width = Product(shape, 1);
  if (width <= 1) return all.Ints();
  const std::vector<float> rows = all.Floats();
  std::vector<int64_t> labels;
  for (auto row = rows.begin(); row != rows.end(); row += width)
    labels.push_back(std::max_element(row, row + width) - row);
  return labels;
}

absl::StatusOr<std::vector<int64_t>> FromText(absl::string_view text) {
  std::vector<int64_t> labels;
  for (const absl::string_view word :
       absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), absl::ByAnyChar(" \t\r\n,"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &labels.emplace_back()))
      return Invalid("label ", labels.size(), ", '", Printable(word.substr(0, 40)), "', is not the number of a class");
  }
  return labels;
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> ReadLabels(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<std::vector<int64_t>> labels =
      absl::StartsWith(bytes, "\x93NUMPY") ? FromArray(path, std::ssize(bytes)) : FromText(bytes);
  if (!labels.ok()) return WithContext(labels.status(), path.string());
  return labels;
}

}  // namespace hone::quantize
