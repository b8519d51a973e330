// How the numbers in the user's files become an input's values.

#ifndef QCAST_DATA_SCALING_H_
#define QCAST_DATA_SCALING_H_

#include <string>
#include <vector>

namespace qcast {

// input = (value - mean) / std, with one number or one for each channel.
struct Normalization {
  bool empty() const { return mean.empty() && std.empty(); }
  // Whether it is of the size that takes 8-bit pixels to about one.
  bool is_for_bytes() const;
  // The same for all that compute the same, such as --std 255.
  std::string AsFlags() const;

  std::vector<float> mean;
  std::vector<float> std;
};

// Samples that differ in this must not set one range.
struct Scaling {
  // Each in words, if they differ in something that both have.
  std::vector<std::string> DifferenceFrom(const Scaling& other) const;

  Normalization normalization;
  bool bgr = false;
  int sample_rate = 0;               // Of sounds.
  std::vector<std::string> columns;  // The headings of a table's, in order.
};

}  // namespace qcast

#endif  // QCAST_DATA_SCALING_H_
