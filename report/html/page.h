#ifndef QCAST_REPORT_HTML_PAGE_H_
#define QCAST_REPORT_HTML_PAGE_H_

#include <string>

#include "report/summary.h"

namespace qcast {

// One HTML page that needs no other file. `title` names the model.
std::string ToHtml(const Summary& summary, const std::string& title);

}  // namespace qcast

#endif  // QCAST_REPORT_HTML_PAGE_H_
