#include "cli/values.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/text.h"

namespace hone::cli {
namespace {

// Fails with `if_malformed` unless the text is made of numbers.
absl::StatusOr<AxisSizes> ParseAxisSizes(absl::string_view text, const absl::Status& if_malformed) {
  if (text == "any") return AxisSizes{kAnySize};
  AxisSizes sizes;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(part, "..");
    SizeRange& range = sizes.emplace_back();
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &range.least) || !absl::SimpleAtoi(ends.back(), &range.most))
      return if_malformed;
  }
  return MakeAxisSizes(sizes);
}

}  // namespace

absl::StatusOr<std::pair<std::string, std::vector<AxisSizes>>> ParseShapeFlag(const std::string& text) {
  const absl::Status failure =
      Invalid("'", text, "' is not NAME=SIZES, as in input=1x224x224x3 or input=1..32x224x224x3");
  const size_t equals = text.rfind('=');
  if (equals == 0) return failure;
  const bool named = equals != std::string::npos;
  const std::string sizes =
      absl::StrReplaceAll(named ? text.substr(equals + 1) : text,
                          {{"[", ""}, {"]", ""}, {"(", ""}, {",)", ""}, {")", ""}, {"×", "x"}, {"X", "x"}});
  std::vector<AxisSizes> shape;
  for (const absl::string_view axis : absl::StrSplit(sizes, absl::StrContains(sizes, 'x') ? 'x' : ',')) {
    HONE_ASSIGN_OR_RETURN(shape.emplace_back(), ParseAxisSizes(axis, failure));
  }
  return std::pair(named ? text.substr(0, equals) : "", shape);
}

absl::StatusOr<std::pair<std::string, AxisSizes>> ParseDimFlag(const std::string& text) {
  const absl::Status failure =
      Invalid("'", text, "' is not NAME=SIZES, as in length=128, length=1..512 or side=224,320");
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) return failure;
  HONE_ASSIGN_OR_RETURN(const AxisSizes sizes, ParseAxisSizes(absl::string_view(text).substr(equals + 1), failure));
  return std::pair(text.substr(0, equals), sizes);
}

std::vector<std::string> SizeWords(const GivenSizes& sizes) {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const std::string& value) { words.insert(words.end(), {flag, value}); };
  if (!sizes.signature.empty()) add("--signature", sizes.signature);
  for (const auto& [name, shape] : sizes.shapes) {
    const std::string axes =
        absl::StrJoin(shape, "x", [](std::string* out, const AxisSizes& axis) { *out += SizesText(axis); });
    add("--shape", name.empty() ? axes : absl::StrCat(name, "=", axes));
  }
  for (const auto& [name, axis] : sizes.dims) add("--dim", absl::StrCat(name, "=", SizesText(axis)));
  if (sizes.most_batch > (sizes.any_size ? 0 : 1)) add("--max-batch", absl::StrCat(sizes.most_batch.value_or(1)));
  if (sizes.any_size) add("--open", "all");
  return words;
}

std::string SizeFlags(const GivenSizes& sizes) {
  std::string flags;
  for (const std::string& word : SizeWords(sizes)) absl::StrAppend(&flags, " ", ShellWord(word));
  return flags;
}

absl::StatusOr<int64_t> ParseMostBatch(const std::string& text) {
  if (int64_t most = 0; absl::SimpleAtoi(text, &most) && most >= 1 && most <= kAnySize.most) return most;
  return Invalid("'", Printable(text), "' is neither auto nor a number from 1 to ", kAnySize.most);
}

absl::StatusOr<absl::Duration> ParseBudget(const std::string& text) {
  const std::string plain = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}, {"min", "m"}, {"sec", "s"}});
  absl::Duration budget;
  if ((absl::ParseDuration(plain, &budget) || absl::ParseDuration(plain + "s", &budget)) &&
      budget > absl::ZeroDuration())
    return budget;
  return Invalid("'", text, "' is not a length of time, such as 90, 90s or 1.5m");
}

absl::StatusOr<absl::Duration> ParseLatency(const std::string& text) {
  const absl::StatusOr<absl::Duration> latency = ParseBudget(absl::StrReplaceAll(text, {{"µ", "u"}}));
  const absl::string_view bare = absl::StripAsciiWhitespace(text);
  if (latency.ok() && absl::ascii_isalpha(bare.back()) && *latency < absl::InfiniteDuration()) return latency;
  return Invalid("'", Printable(text), "' is not a length of time with its unit, such as 20ms or 1.5s");
}

absl::StatusOr<absl::Duration> ParseLease(const std::string& text) {
  HONE_ASSIGN_OR_RETURN(const absl::Duration lease, ParseBudget(text));
  if (lease < absl::Seconds(1)) return Invalid("a lease lasts at least a second");
  return lease;
}

absl::StatusOr<int64_t> ParseSize(const std::string& text) {
  static constexpr std::array<std::pair<const char*, double>, 6> kUnits = {
      {{"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"ki", 0x1p10}, {"mi", 0x1p20}, {"gi", 0x1p30}}};
  const std::string plain = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}});
  absl::string_view digits = absl::StripSuffix(plain, "b");
  double unit = 1;
  for (const auto& [suffix, bytes] : kUnits) {
    if (unit == 1 && absl::ConsumeSuffix(&digits, suffix)) unit = bytes;
  }
  constexpr double kLargest = 1e18;
  if (double number = 0; absl::SimpleAtod(digits, &number) && number >= 0 && number * unit <= kLargest)
    return static_cast<int64_t>(number * unit);
  return Invalid("'", text, "' is not a size, such as 0, 500kB or 64MB");
}

}  // namespace hone::cli
