// The words and numbers of the report.

#ifndef QCAST_REPORT_HTML_MARKUP_H_
#define QCAST_REPORT_HTML_MARKUP_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace qcast::report {

// Safe between tags and in a quoted attribute, and valid UTF-8.
std::string Escaped(std::string_view text);

// Escaped, without the start of a long name. Its tooltip has all of it.
std::string Name(std::string_view name);

std::string Decibels(double sqnr_db);
std::string Percent(double share, int digits = 1);

extern const char* const kStyle;
// Sorts and filters tables.
extern const char* const kScript;

}  // namespace qcast::report

#endif  // QCAST_REPORT_HTML_MARKUP_H_
