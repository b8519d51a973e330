#ifndef QCAST_REPORT_PLACEMENT_INFO_H_
#define QCAST_REPORT_PLACEMENT_INFO_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace qcast {

// Times are estimates, for one sample and one thread of the CPU.
struct PlacementInfo {
  struct Op {
    std::string type;
    std::string name;  // Of its first output.
    int64_t macs = 0;
    double cpu_seconds = 0;
    std::optional<double> gpu_seconds;
    std::string obstacle;  // If it has no cost on the GPU.
  };

  struct Transfer {
    std::string name;
    int64_t bytes = 0;
    double seconds = 0;
  };

  struct Run {
    bool on_gpu = false;
    std::vector<Transfer> arrivals;
    std::vector<Op> operators;
  };

  std::vector<Run> runs;
  int transfers = 0;
  int64_t macs = 0;
  int64_t gpu_macs = 0;
  double seconds = 0;
  double cpu_only_seconds = 0;
  int batch = 0;
};

}  // namespace qcast

#endif  // QCAST_REPORT_PLACEMENT_INFO_H_
