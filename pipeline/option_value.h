#ifndef QCAST_PIPELINE_OPTION_VALUE_H_
#define QCAST_PIPELINE_OPTION_VALUE_H_

#include <string>
#include <vector>

#include "base/status.h"

namespace qcast {

// One value of an option. The program gives text. Python gives numbers as they
// are, and a dict's key as the name.
struct OptionValue {
  // Splits [NAME=]VALUE. A value holds no "=", and a tensor's name may.
  OptionValue Named() const;

  // T is int or float.
  template <typename T>
  absl::StatusOr<std::vector<T>> Numbers(char separator = ',') const;

  // Finite, and zero or more.
  absl::StatusOr<double> Amount() const;

  // Bytes, perhaps with a unit; or a share of at most one.
  absl::StatusOr<double> Size() const;

  std::string name;
  std::string text;
  std::vector<double> numbers;
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_OPTION_VALUE_H_
