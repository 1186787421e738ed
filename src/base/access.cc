#include "src/base/access.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "src/base/files.h"
#include "src/base/text.h"

namespace hone {

bool Address::is_loopback() const {
  in_addr v4 = {};
  in6_addr v6 = {};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::EqualsIgnoreCase(host, "localhost");
}

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<Address> ParseAddress(absl::string_view text) {
  const size_t colon = text.rfind(':');
  absl::string_view host = text.substr(0, colon);
  const bool bracketed =
      absl::StartsWith(host, "[") && absl::ConsumeSuffix(&host, "]") && absl::ConsumePrefix(&host, "[");
  const auto fits = [&](char c) { return absl::ascii_isalnum(c) || absl::StrContains(bracketed ? ":.%" : ".-_", c); };
  int port = 0;
  if (colon == absl::string_view::npos || host.empty() || !std::ranges::all_of(host, fits) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > UINT16_MAX) {
    return Invalid("'", Printable(text), "' is not HOST:PORT, such as ", kDefaultFarmAddress, " or [::1]:7711");
  }
  return Address{std::string(host), port};
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  constexpr size_t kShortest = 8;
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 4096));
  const absl::string_view token = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (token.size() < kShortest || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("'", path, "' must hold one token of at least ", kShortest,
                   " ASCII characters, without spaces. `openssl rand -hex 32` makes one");
  }
  return std::string(token);
}

absl::StatusOr<std::string> ReadPem(const std::string& path) {
  HONE_ASSIGN_OR_RETURN(std::string text, ReadFile(path, 4 << 20));
  if (!absl::StrContains(text, "-----BEGIN ")) return Invalid("'", path, "' holds no certificate or key in PEM format");
  return text;
}

}  // namespace hone
