// Quantized types in the spelling of MLIR's quant dialect:
//   !quant.uniform<i8:f32, 0.0125:-24>
//   !quant.uniform<i8<-127:127>:f32:3, {0.075,0.073}>
//   !quant.calibrated<f32<-4.0:4.0>>
// Parsing what was printed gives an equal type.

#ifndef QCAST_QUANT_TYPE_TEXT_H_
#define QCAST_QUANT_TYPE_TEXT_H_

#include <string>
#include <string_view>

#include "quant/types.h"

namespace qcast {

// A finite value as a float literal.
std::string RealToString(float value);

std::string ToString(const UniformType& type);
std::string ToString(const CalibratedType& type);

absl::StatusOr<UniformType> ParseUniformType(std::string_view text);
absl::StatusOr<CalibratedType> ParseCalibratedType(std::string_view text);

}  // namespace qcast

#endif  // QCAST_QUANT_TYPE_TEXT_H_
