// Pieces of what the program prints.

#ifndef QCAST_REPORT_TEXT_COLUMNS_H_
#define QCAST_REPORT_TEXT_COLUMNS_H_

#include <string>
#include <vector>

namespace qcast {

// Keeps a name from a model or a file from steering the terminal.
std::string Printable(std::string text);

using Rows = std::vector<std::vector<std::string>>;
std::string Columns(const Rows& rows);

// Converters join the names of all that they fused. The end says the most.
std::string Shortened(const std::string& name);

}  // namespace qcast

#endif  // QCAST_REPORT_TEXT_COLUMNS_H_
