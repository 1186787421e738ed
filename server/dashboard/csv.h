// Tables for spreadsheets.
#pragma once

#include <string>
#include <vector>

#include "nlohmann/json_fwd.hpp"

namespace hone::dashboard {

// RFC 4180, with a column for each of `columns`, which are keys of the objects in `rows`. Text that a spreadsheet would
// take for a formula gets an apostrophe in front.
std::string ToCsv(const std::vector<std::string>& columns, const nlohmann::ordered_json& rows);

}  // namespace hone::dashboard
