#include <algorithm>

#include "absl/strings/str_format.h"
#include "report/text/text.h"

namespace qcast {
namespace {

std::string Microseconds(double seconds) {
  return absl::StrFormat("%.2f", 1e6 * seconds);
}

}  // namespace

std::string ToText(const PlacementInfo& info) {
  Rows rows = {{"Device", "Operator", "CPU, us", "GPU, us", "Name"}};
  int operators = 0;
  int on_gpu = 0;
  for (const PlacementInfo::Run& run : info.runs) {
    for (const auto& [name, bytes, seconds] : run.arrivals) {
      rows.push_back({run.on_gpu ? "to gpu" : "to cpu", SizeText(bytes), "",
                      Microseconds(seconds), Shortened(name)});
    }
    for (const PlacementInfo::Op& op : run.operators) {
      rows.push_back(
          {run.on_gpu ? "gpu" : "cpu", op.type, Microseconds(op.cpu_seconds),
           op.gpu_seconds ? Microseconds(*op.gpu_seconds) : "-",
           Shortened(op.name) + (op.gpu_seconds ? "" : ": " + op.obstacle)});
      ++operators;
      on_gpu += run.on_gpu ? 1 : 0;
    }
  }
  const double share = static_cast<double>(info.gpu_macs) /
                       static_cast<double>(std::max<int64_t>(info.macs, 1));
  return Columns(
             {{"GPU", absl::StrFormat("%d of %d operators, with %.2f%% of the "
                                      "multiply-accumulates",
                                      on_gpu, operators, 100 * share)},
              {"transfers", absl::StrCat(info.transfers)},
              {"batch", absl::StrCat("up to ", info.batch, " samples")},
              {"estimate",
               absl::StrCat(Microseconds(info.seconds), " us a sample, and ",
                            Microseconds(info.cpu_only_seconds),
                            " us on one CPU thread alone")}}) +
         "\n" + Columns(rows);
}

}  // namespace qcast
