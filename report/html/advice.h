#ifndef QCAST_REPORT_HTML_ADVICE_H_
#define QCAST_REPORT_HTML_ADVICE_H_

#include <string>
#include <vector>

#include "report/summary.h"

namespace qcast::report {

struct Advice {
  std::string flags;  // Quoted for a shell.
  std::string reason;
};

// What to try next, the most promising first. The summary has a check.
std::vector<Advice> Advise(const Summary& summary);

}  // namespace qcast::report

#endif  // QCAST_REPORT_HTML_ADVICE_H_
