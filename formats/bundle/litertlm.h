// The .litertlm container: a header, then sections that hold models, tokenizers
// and settings.

#ifndef QCAST_FORMATS_BUNDLE_LITERTLM_H_
#define QCAST_FORMATS_BUNDLE_LITERTLM_H_

#include "formats/bundle/container.h"

namespace qcast {

bool IsLitertlm(const Buffer& file);

absl::StatusOr<Container> ParseLitertlm(const Buffer& file);

}  // namespace qcast

#endif  // QCAST_FORMATS_BUNDLE_LITERTLM_H_
