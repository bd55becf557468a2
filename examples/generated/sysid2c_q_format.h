/* sysid2c_q_format.h: Q15 and Q31 arithmetic that rounds halves up and saturates.
 *
 * Nothing here is undefined or implementation-defined. Where a Cortex-M has DSP instructions they
 * are used, with the same bits.
 */
#ifndef SYSID2C_Q_FORMAT_H
#define SYSID2C_Q_FORMAT_H

#include <stdint.h>

#include "sysid2c_compiler.h"

#if defined(__AVR__) /* flash is small, and each operation is a library call anyway */
#define SYSID2C_FIXED_HOT static inline
#define SYSID2C_FIXED_UNROLL
#else
#define SYSID2C_FIXED_HOT SYSID2C_INLINE
#define SYSID2C_FIXED_UNROLL SYSID2C_UNROLL_FULLY
#endif

#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) &&    \
    defined(__thumb2__) && defined(__ARMEL__)
#define SYSID2C_DSP 1
#else
#define SYSID2C_DSP 0
#endif

/* Returns value / 2^shift, rounded down. This compiles to one arithmetic shift. */
SYSID2C_FIXED_HOT int32_t sysid2c_shift_floor32(int32_t value, unsigned shift)
{
    return (value < 0) ? ~(~value >> shift) : (value >> shift);
}

SYSID2C_FIXED_HOT int64_t sysid2c_shift_floor64(int64_t value, unsigned shift)
{
    return (value < 0) ? ~(~value >> shift) : (value >> shift);
}

/* Returns value / 2^shift, rounded to nearest. The caller leaves headroom for the added half. */
SYSID2C_FIXED_HOT int32_t sysid2c_shift_round32(int32_t value, unsigned shift)
{
#if defined(__thumb__) && !defined(__thumb2__) /* a large constant takes three instructions */
    return sysid2c_shift_floor32(sysid2c_shift_floor32(value, shift - 1u) + 1, 1u);
#else
    const uint32_t half = ((uint32_t)1u << shift) / 2u;

    return sysid2c_shift_floor32(value + (int32_t)half, shift);
#endif
}

SYSID2C_FIXED_HOT int64_t sysid2c_shift_round64(int64_t value, unsigned shift)
{
    const uint64_t half = ((uint64_t)1u << shift) / 2u;

    return sysid2c_shift_floor64(value + (int64_t)half, shift);
}

/* Saturates `value` to a signed integer of `bits` bits. `bits` is a constant below 32. */
#if SYSID2C_DSP
#define SYSID2C_SATURATE_BITS(value, bits)                                                 \
    __extension__({                                                                        \
        int32_t sysid2c_result;                                                            \
        __asm__("ssat %0, %1, %2" : "=r"(sysid2c_result) : "I"(bits), "r"(value));         \
        sysid2c_result;                                                                    \
    })
#else
#define SYSID2C_SATURATE_BITS(value, bits) sysid2c_saturate_bits((value), (bits))
#endif

SYSID2C_FIXED_HOT int32_t sysid2c_saturate_bits(int32_t value, unsigned bits)
{
    const uint32_t half = (uint32_t)1u << (bits - 1u);
    int32_t result = value;

    if (SYSID2C_UNLIKELY(((uint32_t)sysid2c_shift_floor32(value, bits - 1u) + 1u) > 1u)) {
        result = (value < 0) ? -(int32_t)half : ((int32_t)half - 1);
    }
    return result;
}

/* Saturates `value` to the range of Q15 or Q31. */
SYSID2C_FIXED_HOT int16_t sysid2c_saturate_q15(int32_t value)
{
    const int32_t result = SYSID2C_SATURATE_BITS(value, 16u);

#if SYSID2C_DSP
    if ((result < -32768) || (result > 32767)) {
        __builtin_unreachable(); /* saves a sign extension */
    }
#endif
    return (int16_t)result;
}

SYSID2C_FIXED_HOT int32_t sysid2c_saturate_q31(int64_t value)
{
    int64_t result = value;

    if (SYSID2C_UNLIKELY((((uint64_t)value + 0x80000000u) >> 32) != 0u)) {
        result = (value < 0) ? (-2147483647 - 1) : 2147483647;
    }
    return (int32_t)result;
}

/* Returns the exact product. */
SYSID2C_FIXED_HOT int64_t sysid2c_multiply_q15(int16_t a, int16_t b)
{
    const int32_t product = (int32_t)a * b;

    return product;
}

SYSID2C_FIXED_HOT int64_t sysid2c_multiply_q31(int32_t a, int32_t b)
{
    return (int64_t)a * b;
}

/* Returns base + a * b / 2^32, rounded to nearest. The caller keeps `base` within 31 bits. */
SYSID2C_FIXED_HOT int32_t sysid2c_multiply_add_q31(int32_t base, int32_t a, int32_t b)
{
#if SYSID2C_DSP
    int32_t result;

    __asm__("smmlar %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(base));
    return result;
#else
    return base + (int32_t)sysid2c_shift_round64((int64_t)a * b, 32u);
#endif
}

/* SYSID2C_SWEEP_Q15 and SYSID2C_SWEEP_Q31 process two taps of a fused LMS pass, with the same result
 * as the portable loop in the model. Both pointers advance, and must be word-aligned.
 */
#if SYSID2C_DSP

/* A 64-bit sum as two words. In a loop, GCC would copy a 64-bit operand in and out around each asm. */
typedef struct {
    uint32_t low;
    int32_t high;
} sysid2c_accumulator_t;

SYSID2C_INLINE int64_t sysid2c_read_accumulator(sysid2c_accumulator_t sum)
{
    union {
        sysid2c_accumulator_t words;
        int64_t value;
    } total;

    total.words = sum;
    return total.value;
}

#define SYSID2C_SWEEP_Q15(theta, samples, gain, newer, sum)                                \
    do {                                                                                   \
        uint32_t t_, x_, low_, high_;                                                      \
        __asm__ volatile("ldr %[x], [%[xp]]\n\t"                                           \
                         "ldr %[t], [%[tp]]\n\t"                                           \
                         "smlabb %[lo], %[g], %[x], %[half]\n\t"                           \
                         "smlabt %[hi], %[g], %[x], %[half]\n\t"                           \
                         "pkhtb %[lo], %[hi], %[lo], asr #16\n\t"                          \
                         "qadd16 %[t], %[t], %[lo]\n\t"                                    \
                         "pkhbt %[lo], %[n], %[x], lsl #16\n\t"                            \
                         "asr %[n], %[x], #16\n\t"                                         \
                         "smlald %[sl], %[sh], %[t], %[lo]\n\t"                            \
                         "str %[t], [%[tp]], #4\n\t"                                       \
                         "str %[lo], [%[xp]], #4"                                          \
                         : [tp] "+r"(theta), [xp] "+r"(samples), [n] "+&r"(newer),         \
                           [sl] "+&r"((sum).low), [sh] "+&r"((sum).high),                  \
                           [t] "=&r"(t_), [x] "=&r"(x_),                                   \
                           [lo] "=&r"(low_), [hi] "=&r"(high_)                             \
                         : [g] "r"(gain), [half] "r"(0x8000)                               \
                         : "memory");                                                      \
    } while (0)

#define SYSID2C_SWEEP_Q31(theta, samples, gain, newer, sum, bits)                          \
    do {                                                                                   \
        int32_t t0_, t1_, x0_, x1_;                                                        \
        __asm__ volatile("ldrd %[x0], %[x1], [%[xp]]\n\t"                                  \
                         "ldrd %[t0], %[t1], [%[tp]]\n\t"                                  \
                         "smmlar %[t0], %[g], %[x0], %[t0]\n\t"                            \
                         "smmlar %[t1], %[g], %[x1], %[t1]\n\t"                            \
                         "ssat %[t0], %[b], %[t0]\n\t"                                     \
                         "ssat %[t1], %[b], %[t1]\n\t"                                     \
                         "smlal %[sl], %[sh], %[t0], %[n]\n\t"                             \
                         "smlal %[sl], %[sh], %[t1], %[x0]\n\t"                            \
                         "strd %[t0], %[t1], [%[tp]], #8\n\t"                              \
                         "strd %[n], %[x0], [%[xp]], #8"                                   \
                         : [tp] "+r"(theta), [xp] "+r"(samples),                           \
                           [sl] "+&r"((sum).low), [sh] "+&r"((sum).high),                  \
                           [t0] "=&r"(t0_), [t1] "=&r"(t1_), [x0] "=&r"(x0_),              \
                           [x1] "=&r"(x1_)                                                 \
                         : [g] "r"(gain), [n] "r"(newer), [b] "I"(bits)                    \
                         : "memory");                                                      \
        (newer) = x1_;                                                                     \
    } while (0)

#endif

#endif /* SYSID2C_Q_FORMAT_H */
/* sysid2c:file checksum=bea486f98f42ce05 */
