/* sysid2c_ieee754.h: enforces the strict IEEE 754 arithmetic that a model was verified with.
 *
 * Each operation must round once, to its own type, in the order written. This file defines only
 * macros, and any number of models can share it.
 */
#ifndef SYSID2C_IEEE754_H
#define SYSID2C_IEEE754_H

#include <float.h>

#include "sysid2c_compiler.h"

#if defined(FLT_MANT_DIG) && FLT_MANT_DIG != 24 /* a static analyzer may not read float.h */
#error "sysid2c needs IEEE 754 single precision for float."
#endif

/* The methods 16 and 32 widen only types that are narrower than float. */
#if defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16 && \
    FLT_EVAL_METHOD != 32
#error "This target widens float arithmetic. On 32-bit x86, build with -msse2 -mfpmath=sse."
#endif

#if defined(__clang__)

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Build this file with -fno-fast-math: fast math changes the bits and drops the NaN guards."
#endif
#if __clang_major__ >= 11
#define SYSID2C_STRICT_BEGIN _Pragma("STDC FP_CONTRACT OFF") _Pragma("clang fp reassociate(off)")
#else
#define SYSID2C_STRICT_BEGIN _Pragma("STDC FP_CONTRACT OFF")
#endif
#define SYSID2C_STRICT_END _Pragma("STDC FP_CONTRACT DEFAULT")

/* Under -ffp-contract=fast, clang ignores the pragma. It cannot fuse across an empty asm. */
#if defined(__SSE2__)
#define SYSID2C_FENCE32 "+x"
#define SYSID2C_FENCE64 "+x"
#elif defined(__aarch64__)
#define SYSID2C_FENCE32 "+w"
#define SYSID2C_FENCE64 "+w"
#elif defined(__ARM_FP)
#define SYSID2C_FENCE32 "+t"
#if (__ARM_FP & 8) != 0
#define SYSID2C_FENCE64 "+w"
#endif
#elif defined(__riscv_flen)
#define SYSID2C_FENCE32 "+f"
#if __riscv_flen >= 64
#define SYSID2C_FENCE64 "+f"
#endif
#elif !defined(__arm__) && !defined(__riscv) && !defined(__AVR__) /* those have no FMA here */
#define SYSID2C_FENCE32 "+m"
#define SYSID2C_FENCE64 "+m"
#endif

#elif defined(__GNUC__)

/* The last pragma prevents a loop from becoming a call to memmove, for builds with no C library,
 * and prevents register spills in unrolled code. */
#define SYSID2C_STRICT_BEGIN                                                        \
    _Pragma("GCC push_options")                                                     \
    _Pragma("GCC optimize(\"fp-contract=off,no-fast-math,no-finite-math-only\")")   \
    _Pragma("GCC optimize(\"no-associative-math,no-reciprocal-math,signed-zeros\")") \
    _Pragma("GCC optimize(\"no-tree-loop-distribute-patterns,no-schedule-insns\")")
#define SYSID2C_STRICT_END _Pragma("GCC pop_options")

#elif defined(_MSC_VER)

#define SYSID2C_STRICT_BEGIN __pragma(float_control(precise, on, push)) __pragma(fp_contract(off))
#define SYSID2C_STRICT_END __pragma(float_control(pop))

#else

#define SYSID2C_STRICT_BEGIN _Pragma("STDC FP_CONTRACT OFF")
#define SYSID2C_STRICT_END _Pragma("STDC FP_CONTRACT DEFAULT")

#endif

/* SYSID2C_MUL32 and SYSID2C_MUL64 round a product before any addition: they are never fused. */
#define SYSID2C_FENCED(type, fence, product) \
    __extension__({                          \
        type sysid2c_value = (product);      \
        __asm__("" : fence(sysid2c_value));  \
        sysid2c_value;                       \
    })
#if defined(SYSID2C_FENCE32)
#define SYSID2C_MUL32(a, b) SYSID2C_FENCED(float, SYSID2C_FENCE32, (a) * (b))
#else
#define SYSID2C_MUL32(a, b) ((a) * (b))
#endif
#if defined(SYSID2C_FENCE64)
#define SYSID2C_MUL64(a, b) SYSID2C_FENCED(double, SYSID2C_FENCE64, (a) * (b))
#else
#define SYSID2C_MUL64(a, b) ((a) * (b))
#endif

#if defined(__GNUC__)
#define SYSID2C_ABS32(value) __builtin_fabsf(value)
#define SYSID2C_ABS64(value) __builtin_fabs(value)
#else
#define SYSID2C_ABS32(value) (((value) > 0.0f) ? (value) : (0.0f - (value)))
#define SYSID2C_ABS64(value) (((value) > 0.0) ? (value) : (0.0 - (value)))
#endif

/* Storage class and loop hint of the per-sample code.
 * With no FPU each operation is a library call, and inlining or unrolling would only cost flash. */
#if defined(__SOFTFP__) || defined(__AVR__) || (defined(__riscv) && !defined(__riscv_flen))
#define SYSID2C_FLOAT_HOT static inline
#define SYSID2C_FLOAT_UNROLL
#else
#define SYSID2C_FLOAT_HOT SYSID2C_INLINE
#define SYSID2C_FLOAT_UNROLL SYSID2C_UNROLL_FULLY
#endif

/* A Cortex-M with an FPU has multiple-register transfers. Other targets copy element by element. */
#if defined(__GNUC__) && defined(__ARM_FP) && defined(__thumb2__)
#include "sysid2c_cortex_m.h"
#else
#define SYSID2C_HAS_SWEEP 0
#endif

#if !defined(SYSID2C_KEEP_IN_REGISTER)
#define SYSID2C_KEEP_IN_REGISTER(value) ((void)0)
#define SYSID2C_LOAD_ROW(local, memory, count) SYSID2C_COPY(local, memory, count)
#define SYSID2C_STORE_ROW(local, memory, count) SYSID2C_COPY(memory, local, count)
#endif

#define SYSID2C_COPY(to, from, count)                    \
    do {                                                 \
        SYSID2C_FLOAT_UNROLL                             \
        for (unsigned i_ = 0u; i_ < (count); i_++) {     \
            (to)[i_] = (from)[i_];                       \
        }                                                \
    } while (0)

#endif /* SYSID2C_IEEE754_H */
/* sysid2c:file checksum=980b593bf196cd79 */
