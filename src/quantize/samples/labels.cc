#include "src/quantize/samples/labels.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/quantize/samples/array_stream.h"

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

// numpy.savetxt writes 4 as 4.000000000000000000e+00, and spreadsheets may put it in quotes.
std::optional<int64_t> ParseLabel(absl::string_view word) {
  if (word.size() > 2 && word.front() == word.back() && (word.front() == '"' || word.front() == '\''))
    word = word.substr(1, word.size() - 2);
  double number = 0;
  if (!absl::SimpleAtod(word, &number) || number != std::trunc(number) || std::abs(number) > INT32_MAX)
    return std::nullopt;
  return static_cast<int64_t>(number);
}

absl::StatusOr<std::vector<int64_t>> FromText(absl::string_view text) {
  std::vector<int64_t> labels;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), absl::ByAnyChar("\r\n"))) {
    for (const absl::string_view word :
         absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t,;"), absl::SkipEmpty())) {
      const std::optional<int64_t> label = ParseLabel(word);
      if (!label) {
        return Invalid("label ", labels.size() + 1, ", '", Printable(word.substr(0, 40)),
                       "', is not the number of a class");
      }
      labels.push_back(*label);
    }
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
