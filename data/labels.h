// The true class of each sample.

#ifndef QCAST_DATA_LABELS_H_
#define QCAST_DATA_LABELS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "data/npy.h"

namespace qcast {

struct Annotations;

struct Labels {
  bool empty() const { return classes.empty() && annotations == nullptr; }

  std::vector<int64_t> classes;  // By sample.
  // How many names were numbered; zero if the classes came as numbers.
  int64_t names = 0;
  // In place of the classes, for other tasks. See data/annotations.h.
  std::shared_ptr<const Annotations> annotations;
};

// `samples` are the names that Dataset gives. `path` is one of:
//   a .npy of class numbers or one-hot rows, in the samples' order;
//   a CSV of file names and classes, or of classes alone;
//   a folder that holds the samples, in a subfolder for each class.
// Classes that have names are numbered in sorted order.
absl::StatusOr<Labels> LoadLabels(const std::string& path,
                                  const std::vector<std::string>& samples,
                                  const NamedArrays& arrays = {});

}  // namespace qcast

#endif  // QCAST_DATA_LABELS_H_
