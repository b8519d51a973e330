#include "ir/op_code.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace qcast {
namespace {

#define QCAST_NAME(name) #name,
constexpr std::string_view kNames[] = {QCAST_OPERATORS(QCAST_NAME)};

}  // namespace

std::string ToString(OpCode code) {
  const auto index = static_cast<int>(code);
  return index >= 0 && index < std::ssize(kNames)
             ? std::string(kNames[index])
             : absl::StrCat("BUILTIN_", index);
}

std::optional<OpCode> FindBuiltin(const std::string& name) {
  const auto* place = std::ranges::find(kNames, name);
  if (place == std::end(kNames)) return std::nullopt;
  return static_cast<OpCode>(place - kNames);
}

}  // namespace qcast
