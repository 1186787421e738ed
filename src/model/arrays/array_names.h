// Which of the user's arrays goes with which input or output of a model.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace hone {

struct ArrayName {
  std::string name;  // Empty for an array that goes by its place.
  // An archive may hold more than the model takes, and a single array in one may be called anything.
  bool from_archive = false;
};

// Gives an array that is called by a port's alias the port's own name.
inline void ReplaceAlias(std::vector<ArrayName>& arrays, const std::string& alias, const std::string& name) {
  for (ArrayName& array : arrays) {
    if (!alias.empty() && array.name == alias) array.name = name;
  }
}

// The array for the last of `ports`. Those without a name go in order to the ports that no array names.
inline std::optional<size_t> FindArray(const std::vector<ArrayName>& arrays, const std::vector<std::string>& ports) {
  const auto named = [&](const std::string& port) {
    return port.empty() ? arrays.end() : std::ranges::find(arrays, port, &ArrayName::name);
  };
  if (const auto own = named(ports.back()); own != arrays.end()) return own - arrays.begin();
  auto place = std::ranges::count_if(ports, [&](const std::string& port) { return named(port) == arrays.end(); });
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].name.empty() && --place == 0) return i;
  }
  const bool is_the_only_one = arrays.size() == 1 && arrays[0].from_archive && ports.size() == 1;
  return is_the_only_one ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace hone
