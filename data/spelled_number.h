// Numbers as spreadsheets show them.

#ifndef QCAST_DATA_SPELLED_NUMBER_H_
#define QCAST_DATA_SPELLED_NUMBER_H_

#include <optional>
#include <string>

namespace qcast {

// Reads 1.5e3, 1,234.5 or 1 234,5, and TRUE and FALSE. `decimal` is '.' or ','.
std::optional<double> ParseNumber(const std::string& text, char decimal);

// With either decimal mark.
inline bool IsNumber(const std::string& text) {
  return ParseNumber(text, '.') || ParseNumber(text, ',');
}

}  // namespace qcast

#endif  // QCAST_DATA_SPELLED_NUMBER_H_
