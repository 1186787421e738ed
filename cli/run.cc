#include "cli/driver/run.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/output.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"

namespace hone::cli {
namespace {

Json OutputsJson(const std::vector<driver::RunOutput>& outputs) {
  Json list = Json::array();
  for (const auto& [name, file, values, difference] : outputs) {
    list.push_back({{"file", file ? Json(*file) : Json()},
                    {"name", name},
                    {"type", Name(values.dtype())},
                    {"shape", values.shape()}});
    if (difference)
      list.back().update({{"max_difference", difference->largest}, {"mismatches", difference->mismatches}});
  }
  return {{"outputs", list}};
}

std::string OutputsText(const std::vector<driver::RunOutput>& outputs, const driver::RunOptions& options) {
  std::vector<std::string> headings = {"Output", "Type"};
  if (options.output_dir) headings.insert(headings.begin(), "File");
  if (!options.expected.empty()) headings.insert(headings.end(), {">Largest difference", ">Mismatches"});
  Table table(headings);
  for (const auto& [name, file, values, difference] : outputs) {
    std::vector<std::string> row = {name, ToString(values.type())};
    if (file) row.insert(row.begin(), *file);
    if (difference) row.insert(row.end(), {absl::StrCat(difference->largest), absl::StrCat(difference->mismatches)});
    table.AddRow(row);
  }
  return table.ToString();
}

absl::Status CheckExpected(const std::vector<driver::RunOutput>& outputs) {
  std::vector<std::string> faults;
  for (const auto& [name, file, values, difference] : outputs) {
    if (!difference || difference->mismatches == 0) continue;
    faults.push_back(absl::StrCat("output '", Printable(name), "' differs from the expected one in ",
                                  difference->mismatches, " of ", Count(values.size(), "value"), ", by up to ",
                                  difference->largest));
  }
  if (faults.empty()) return absl::OkStatus();
  return absl::DataLossError(absl::StrJoin(faults, "; ") + ". --atol and --rtol allow more");
}

}  // namespace

absl::Status Run(const Flags& flags) {
  if (!std::isfinite(flags.absolute_tolerance + flags.relative_tolerance))
    return Invalid("--atol and --rtol must be numbers");
  driver::RunOptions options = {.model = ModelFileFrom(flags),
                                .compile = CompileOptionsFrom(flags),
                                .inputs = flags.inputs,
                                .expected = flags.expected,
                                .tolerance = {flags.absolute_tolerance, flags.relative_tolerance},
                                .reference = flags.reference,
                                .seed = flags.noise_seed};
  if (!flags.output_dir.empty() || flags.expected.empty()) options.output_dir = flags.output_dir;
  HONE_ASSIGN_OR_RETURN(const std::vector<driver::RunOutput> outputs, driver::Run(options, PrintNotices()));
  flags.json ? PrintJson(OutputsJson(outputs)) : Print(OutputsText(outputs, options));
  return CheckExpected(outputs);
}

}  // namespace hone::cli
