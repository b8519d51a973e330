// Helpers for vector code. Highway includes this once for each instruction set.

#if defined(QCAST_KERNELS_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QCAST_KERNELS_CPU_VECTORS_INL_H_
#undef QCAST_KERNELS_CPU_VECTORS_INL_H_
#else
#define QCAST_KERNELS_CPU_VECTORS_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "hwy/highway.h"
#include "quant/range.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

template <typename Tag, typename Visit>
HWY_INLINE bool Sweep(Tag d, int64_t count, const Visit& visit) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (count < lanes) return false;
  for (int64_t i = 0; i < count; i += lanes) {
    visit(d, std::min(i, count - lanes));
  }
  return true;
}

// Calls visit(tag, offset) with the widest vectors that cover `count` values.
// The last may overlap the one before it, so `visit` must not read its output.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t count, const Visit& visit) {
  if (Sweep(Floats(), count, visit)) return;
  if (Sweep(hn::CappedTag<float, 8>(), count, visit)) return;
  if (Sweep(hn::CappedTag<float, 4>(), count, visit)) return;
  Sweep(hn::CappedTag<float, 1>(), count, visit);
}

// A NaN passes through.
template <typename Tag, typename Vector>
HWY_INLINE Vector Clamp(Tag d, Vector value, Range range) {
  const Vector low = hn::Set(d, range.min);
  const Vector high = hn::Set(d, range.max);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  // These give their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, value));
#else
  return hn::IfThenElse(hn::Lt(value, low), low,
                        hn::IfThenElse(hn::Gt(value, high), high, value));
#endif
}

}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QCAST_KERNELS_CPU_VECTORS_INL_H_
