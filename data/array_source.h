// Samples that lie one after the other in a file.

#ifndef QCAST_DATA_ARRAY_SOURCE_H_
#define QCAST_DATA_ARRAY_SOURCE_H_

#include <memory>
#include <string>

#include "data/npy.h"
#include "data/source.h"

namespace qcast {

// Samples along the first axis of an array.
absl::StatusOr<std::unique_ptr<Source>> ArraySource(const std::string& path,
                                                    NpyReader array,
                                                    const Destination& to);

// A raw .bin file as an array of as many samples as it holds.
absl::StatusOr<NpyReader> OpenRaw(const std::string& path,
                                  const Destination& to);

absl::StatusOr<std::unique_ptr<Source>> RawSource(const std::string& path,
                                                  const Destination& to);

}  // namespace qcast

#endif  // QCAST_DATA_ARRAY_SOURCE_H_
