#include "cli/driver/prices.h"

#include <map>
#include <regex>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "cli/driver/spreadsheet.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/records/capacity.h"

namespace hone::driver {
namespace {

constexpr int64_t kMostPriceBytes = 1 << 20;
constexpr size_t kLongestNumberCell = 60;
enum PriceColumn : uint8_t { kName, kCpu, kCores, kPrice };

struct Amount {
  std::string currency;
  std::string digits;
};

std::optional<Amount> SplitAmount(const std::string& cell) {
  static const std::string currency = "((?:[A-Z]{0,2}\\$|€|£|¥|₹|[A-Z]{3})?)";
  static const std::regex form(currency + " *([0-9.,][0-9.,' ]*?(?:[eE][-+]?[0-9]+)?) *" + currency);
  std::smatch parts;
  if (cell.size() > kLongestNumberCell || !std::regex_match(cell, parts, form)) return std::nullopt;
  return Amount{parts.str(1) + parts.str(3), parts.str(2)};
}

// Nothing unless the number is well formed with this decimal mark. Another mark may then set off thousands.
std::optional<double> NumberWith(char mark, const std::string& digits) {
  static const std::regex form("([0-9]*|[1-9][0-9]{0,2}(_[0-9]{3})+)(\\.[0-9]*)?([eE][-+]?[0-9]+)?");
  const std::string usual = absl::StrReplaceAll(
      digits, {{",", mark == ',' ? "." : "_"}, {".", mark == '.' ? "." : "_"}, {"'", "_"}, {" ", "_"}});
  double number = 0;
  if (!std::regex_match(usual, form) || !absl::SimpleAtod(absl::StrReplaceAll(usual, {{"_", ""}}), &number))
    return std::nullopt;
  return number;
}

absl::Status InRow(const Sheet::Row& row, const absl::Status& status) {
  return WithContext(status, absl::StrCat("row ", row.number));
}

// 1,234 can be read in two ways, so one mark holds for the whole column. Where no price settles which, it is the one
// that goes with the separator, and a price that has only the other is refused.
absl::StatusOr<std::vector<double>> ReadAmounts(const Sheet& sheet) {
  const char usual_mark = sheet.separator == ';' ? ',' : '.';
  const char other_mark = sheet.separator == ';' ? '.' : ',';
  std::map<char, std::vector<double>> by_mark = {{usual_mark, {}}, {other_mark, {}}};
  std::set<std::string> currencies;
  const Sheet::Row* with_thousands = nullptr;
  for (const Sheet::Row& row : sheet.rows) {
    const std::string cell = Printable(row.cells[kPrice]);
    const Amount amount = SplitAmount(row.cells[kPrice]).value_or(Amount());
    if (!NumberWith('.', amount.digits) && !NumberWith(',', amount.digits))
      return InRow(row, Invalid("the price is '", cell, "', and not an amount for an hour, such as 0.34"));
    if (!amount.currency.empty()) currencies.insert(amount.currency);
    if (currencies.size() > 1)
      return InRow(row, Invalid("'", cell, "' is in another currency than the prices above it"));
    std::erase_if(by_mark, [&](const auto& reading) { return !NumberWith(reading.first, amount.digits); });
    if (by_mark.empty()) return InRow(row, Invalid("'", cell, "' has another decimal mark than the prices above it"));
    for (auto& [mark, amounts] : by_mark) amounts.push_back(NumberWith(mark, amount.digits).value_or(0));
    if (amount.digits.find(other_mark) != std::string::npos) with_thousands = &row;
  }
  if (by_mark.size() == 1) return by_mark.begin()->second;
  if (with_thousands == nullptr) return by_mark.at(usual_mark);
  return InRow(*with_thousands, Invalid("the mark in '", Printable(with_thousands->cells[kPrice]),
                                        "' may be for decimals or for thousands. Give the price two or four decimals"));
}

absl::StatusOr<v1::Price> ReadMachine(const Sheet::Row& row, double per_hour) {
  static const std::regex whole_number("([0-9]{1,6})([.,]0{1,2})?");
  const std::string& cores = row.cells[kCores];
  std::smatch parts;
  if (cores.size() > kLongestNumberCell || !std::regex_match(cores, parts, whole_number))
    return Invalid("the cores are '", Printable(cores), "', and not a whole number");
  if (row.cells[kCpu].empty()) return Invalid("it names no CPU");
  HONE_ASSIGN_OR_RETURN(const Target target, ResolveCpu(row.cells[kCpu]));
  v1::Price price;
  price.set_name(Printable(absl::StrReplaceAll(row.cells[kName], {{"\n", " "}})));
  price.set_cpu(target.name);
  price.set_cores(std::stoi(parts.str(1)));
  price.set_per_hour(per_hour);
  HONE_RETURN_IF_ERROR(CheckPrice(price));
  return price;
}

absl::StatusOr<std::vector<v1::Price>> ParsePrices(const std::string& text) {
  HONE_ASSIGN_OR_RETURN(const Sheet sheet, ParseSheet(text, {"name", "cpu", "cores", "price"}));
  if (sheet.rows.empty() || std::ssize(sheet.rows) > kMostPrices)
    return Invalid("it has ", Count(std::ssize(sheet.rows), "machine"), ", and needs from 1 to ", kMostPrices);
  HONE_ASSIGN_OR_RETURN(const std::vector<double> amounts, ReadAmounts(sheet));
  std::vector<v1::Price> prices;
  for (const Sheet::Row& row : sheet.rows) {
    const absl::StatusOr<v1::Price> price = ReadMachine(row, amounts[prices.size()]);
    HONE_RETURN_IF_ERROR(InRow(row, price.status()));
    prices.push_back(*price);
  }
  return prices;
}

}  // namespace

absl::StatusOr<std::vector<v1::Price>> ReadPrices(const std::string& path) {
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMostPriceBytes));
  absl::StatusOr<std::vector<v1::Price>> prices = ParsePrices(text);
  if (!prices.ok()) return WithContext(prices.status(), path);
  return prices;
}

}  // namespace hone::driver
