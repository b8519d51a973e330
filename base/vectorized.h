#ifndef QCAST_BASE_VECTORIZED_H_
#define QCAST_BASE_VECTORIZED_H_

// Compiles a function's plain loops for AVX2 as well, and lets the loader
// choose. One that sums across its lanes would then depend on the processor.
// It must not throw, which GCC 12 cannot pass on. Clang fails to link these.
#if defined(__x86_64__) && defined(__linux__) && !defined(__clang__)
#define QCAST_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define QCAST_VECTORIZED
#endif

#endif  // QCAST_BASE_VECTORIZED_H_
