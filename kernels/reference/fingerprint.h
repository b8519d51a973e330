#ifndef QCAST_KERNELS_REFERENCE_FINGERPRINT_H_
#define QCAST_KERNELS_REFERENCE_FINGERPRINT_H_

#include <cstdint>
#include <string_view>

namespace qcast::reference {

// FarmHash's function of that name, whose values are fixed for good. It takes
// at least four bytes.
uint64_t Fingerprint64(std::string_view bytes);

}  // namespace qcast::reference

#endif  // QCAST_KERNELS_REFERENCE_FINGERPRINT_H_
