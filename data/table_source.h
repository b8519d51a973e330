#ifndef QCAST_DATA_TABLE_SOURCE_H_
#define QCAST_DATA_TABLE_SOURCE_H_

#include <memory>
#include <string>

#include "data/source.h"

namespace qcast {

// A sample from each row of a CSV file, or from as many rows as fill the input.
absl::StatusOr<std::unique_ptr<Source>> TableSource(const std::string& path,
                                                    const Destination& to);

}  // namespace qcast

#endif  // QCAST_DATA_TABLE_SOURCE_H_
