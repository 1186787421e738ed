#include "src/model/arrays/npy.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/arithmetic.h"
#include "src/base/text.h"
#include "src/model/reference/reference.h"

namespace hone {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";

// The header is a Python dictionary. Gives the text after this key's colon.
absl::string_view ValueOf(absl::string_view header, const std::string& key) {
  const size_t at = std::min(header.find("'" + key + "'"), header.find('"' + key + '"'));
  const size_t colon = at == absl::string_view::npos ? at : header.find(':', at);
  return colon == absl::string_view::npos ? "" : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

std::optional<Shape> ParseShape(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "(") || !absl::StrContains(text, ')')) return std::nullopt;
  Shape shape;
  for (const absl::string_view size : absl::StrSplit(text.substr(0, text.find(')')), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &shape.emplace_back())) return std::nullopt;
  }
  return shape;
}

// "f4" as "float32".
std::string TypeName(absl::string_view code) {
  int size = 0;
  if (code == "b1") return "bool";
  for (const auto& [letter, word] : {std::pair('f', "float"), {'i', "int"}, {'u', "uint"}, {'c', "complex"}}) {
    if (!code.empty() && code[0] == letter && absl::SimpleAtoi(code.substr(1), &size) && size > 0 && size <= 32)
      return absl::StrCat(word, 8 * size);
  }
  return absl::StrCat("'", Printable(code.substr(0, 20)), "'");
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view bytes) {
  if (absl::StartsWith(bytes, "PK")) return Invalid("this is an .npz archive; write each array with numpy.save");
  if (!absl::ConsumePrefix(&bytes, kMagic) || bytes.size() < 6)
    return Invalid("this is not an .npy file; write it with numpy.save");
  if (bytes[0] < 1 || bytes[0] > 3) return Invalid("version ", int{bytes[0]}, " of the .npy format is unknown");
  const int length_bytes = bytes[0] == 1 ? 2 : 4;
  size_t length = 0;
  for (int i = length_bytes - 1; i >= 0; --i) length = length << 8 | static_cast<uint8_t>(bytes[2 + i]);
  bytes.remove_prefix(2 + length_bytes);
  const absl::string_view header = bytes.substr(0, length);
  const absl::string_view descriptor = ValueOf(header, "descr");
  const std::optional<Shape> shape = ParseShape(ValueOf(header, "shape"));
  if (length > bytes.size() || descriptor.size() < 4 || !shape)
    return Invalid("the header of this .npy file is truncated or damaged");
  return NpyHeader{TypeName(descriptor.substr(2, descriptor.find(descriptor[0], 2) - 2)), *shape,
                   absl::StartsWith(ValueOf(header, "fortran_order"), "True"), descriptor[1] == '>',
                   static_cast<int64_t>(kMagic.size() + 2 + length_bytes + length)};
}

std::optional<DType> NpyType(const NpyHeader& header) {
  for (int code = 0; code < kDTypes; ++code) {
    if (header.type_name == Name(static_cast<DType>(code))) return static_cast<DType>(code);
  }
  return std::nullopt;
}

absl::StatusOr<NpyContents> ParseNpy(absl::string_view bytes) {
  HONE_ASSIGN_OR_RETURN(const NpyHeader header, ParseNpyHeader(bytes));
  bytes.remove_prefix(header.bytes);
  NpyContents contents = {absl::StrCat(header.type_name, " ", ToString(header.shape))};
  const std::optional<DType> dtype = NpyType(header);
  if (!dtype) return contents;
  const TensorType type = {*dtype, header.shape};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  const int64_t needed = type.bytes().known_value();
  if (std::ssize(bytes) < needed)
    return Invalid("this .npy file is truncated: ", ToString(type), " needs ", needed, " bytes, and it has ",
                   bytes.size());
  Shape order = Iota(type.rank());
  if (header.fortran_order) std::ranges::reverse(order);
  Array array = Array::FromBytes({type.dtype, Permuted(type.shape, order)}, bytes.substr(0, needed));
  if (header.big_endian) SwapByteOrder(array);
  contents.array = header.fortran_order ? Evaluate(op::Transpose{order}, {array})->front() : array;
  return contents;
}

void SwapByteOrder(Array& array) {
  const int64_t size = SizeOf(array.dtype());
  for (int64_t i = 0; i < array.size(); ++i) std::reverse(array.data() + i * size, array.data() + (i + 1) * size);
}

std::string WriteNpy(const Array& array) {
  std::string header =
      absl::StrCat("{'descr': '", SizeOf(array.dtype()) == 1 ? "|" : "<", std::string(1, Name(array.dtype())[0]),
                   SizeOf(array.dtype()), "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : array.shape()) absl::StrAppend(&header, size, ", ");
  header += ")}";
  constexpr int64_t kPreamble = 10;
  header.resize(RoundUp(kPreamble + std::ssize(header) + 1, kAlignment) - kPreamble, ' ');
  header.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() % 256),
                                          static_cast<char>(header.size() / 256)};
  return absl::StrCat(kMagic, version_and_length, header, array.bytes());
}

}  // namespace hone
