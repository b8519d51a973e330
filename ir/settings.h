// Reading a custom operator's settings.

#ifndef QCAST_IR_SETTINGS_H_
#define QCAST_IR_SETTINGS_H_

#include <string>

#include "base/status.h"
#include "ir/attributes.h"

namespace qcast {

// The runtimes take an absent setting for zero, unless they have a default.
inline double Setting(const Attributes& attributes, const std::string& name,
                      double absent = 0) {
  const auto place = attributes.settings.find(name);
  return place == attributes.settings.end() || place->second.empty()
             ? absent
             : place->second[0];
}

// One that counts something.
inline absl::StatusOr<int> CountSetting(const Attributes& attributes,
                                        const std::string& name, int least = 1,
                                        int absent = 0) {
  constexpr int kMost = 1 << 24;
  const double value = Setting(attributes, name, absent);
  QCAST_REQUIRE(value >= least && value <= kMost, "its ", name, " is ", value,
                ", and not from ", least, " to ", kMost);
  return static_cast<int>(value);
}

}  // namespace qcast

#endif  // QCAST_IR_SETTINGS_H_
