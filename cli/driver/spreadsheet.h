// A table as a spreadsheet saves it: CSV in UTF-8, with commas, semicolons or tabs, and perhaps a title above it.
#pragma once

#include <string>
#include <vector>

#include "src/base/status.h"

namespace hone::driver {

struct Sheet {
  struct Row {
    int64_t number = 0;              // As the spreadsheet shows it, from 1.
    std::vector<std::string> cells;  // Those of the wanted columns, in their order, without spaces around them.
  };
  char separator = ',';
  std::vector<Row> rows;  // Those below the headings that are not empty.
};

// The headings are in the first row that has all of `columns`, in any order and letter case. Other columns are left
// out.
absl::StatusOr<Sheet> ParseSheet(absl::string_view text, const std::vector<std::string>& columns);

}  // namespace hone::driver
