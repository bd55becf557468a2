/* sysid2c_sqrt.h: the correctly rounded square root, with no C library.
 *
 * Compilers call sqrtf even for their built-in, to set errno. So this uses the instruction where
 * there is one, and integers elsewhere. A value below 0 gives NaN or itself: do not rely on which.
 */
#ifndef SYSID2C_SQRT_H
#define SYSID2C_SQRT_H

#include <float.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(SYSID2C_SOFT_SQRT)
#if defined(__SSE2__)
#define SYSID2C_SQRT32_ASM(value) __asm__("sqrtss %0, %0" : "+x"(value))
#define SYSID2C_SQRT64_ASM(value) __asm__("sqrtsd %0, %0" : "+x"(value))
#elif defined(__aarch64__)
#define SYSID2C_SQRT32_ASM(value) __asm__("fsqrt %s0, %s0" : "+w"(value))
#define SYSID2C_SQRT64_ASM(value) __asm__("fsqrt %d0, %d0" : "+w"(value))
#elif defined(__ARM_FP)
#define SYSID2C_SQRT32_ASM(value) __asm__("vsqrt.f32 %0, %0" : "+t"(value))
#if (__ARM_FP & 8) != 0
#define SYSID2C_SQRT64_ASM(value) __asm__("vsqrt.f64 %P0, %P0" : "+w"(value))
#endif
#elif defined(__riscv_flen)
#define SYSID2C_SQRT32_ASM(value) __asm__("fsqrt.s %0, %0" : "+f"(value))
#if __riscv_flen >= 64
#define SYSID2C_SQRT64_ASM(value) __asm__("fsqrt.d %0, %0" : "+f"(value))
#endif
#endif
#endif

/* Replaces `bits` with those of its square root, for a format with `fraction` mantissa bits and the
 * exponent bias `bias`. It computes one bit at a time, plus a rounding bit; a root is never a tie. */
#define SYSID2C_ROOT_OF_BITS(type, bits, fraction, bias)                                 \
    do {                                                                                 \
        const type one_ = (type)1u << (fraction);                                        \
        const type field_ = (bits) >> (fraction);                                        \
        int exponent_ = (int)field_;                                                     \
        if (((bits) != 0u) && (exponent_ <= (2 * (bias)))) { /* above 0, and finite */   \
            type remainder_ = ((bits) & (one_ - 1u)) | ((exponent_ != 0) ? one_ : 0u);   \
            type root_ = 0u;                                                             \
            exponent_ = ((exponent_ != 0) ? exponent_ : 1) + (bias);                     \
            while (remainder_ < one_) {                                                  \
                exponent_--;                                                             \
                remainder_ <<= 1;                                                        \
            }                                                                            \
            remainder_ <<= 1 + (exponent_ % 2);                                          \
            for (type bit_ = one_ << 1; bit_ != 0u; bit_ >>= 1) {                        \
                const type trial_ = (root_ << 1) + bit_;                                 \
                if (trial_ <= remainder_) {                                              \
                    remainder_ -= trial_;                                                \
                    root_ += bit_;                                                       \
                }                                                                        \
                remainder_ <<= 1;                                                        \
            }                                                                            \
            exponent_ = (exponent_ / 2) - 1; /* the root's leading bit adds the 1 */     \
            (bits) = ((type)exponent_ << (fraction)) + ((root_ + 1u) >> 1);              \
        }                                                                                \
    } while (0)

static inline float sysid2c_sqrt32(float value)
{
    union {
        float value;
        uint32_t bits;
    } number;

    number.value = value;
#if defined(SYSID2C_SQRT32_ASM)
    SYSID2C_SQRT32_ASM(number.value);
#else
    SYSID2C_ROOT_OF_BITS(uint32_t, number.bits, 23, 127);
#endif
    return number.value;
}

#if !defined(DBL_MANT_DIG) || DBL_MANT_DIG == 53 /* a static analyzer may not read float.h */
static inline double sysid2c_sqrt64(double value)
{
    union {
        double value;
        uint64_t bits;
    } number;

    number.value = value;
#if defined(SYSID2C_SQRT64_ASM)
    SYSID2C_SQRT64_ASM(number.value);
#else
    SYSID2C_ROOT_OF_BITS(uint64_t, number.bits, 52, 1023);
#endif
    return number.value;
}
#endif

#endif /* SYSID2C_SQRT_H */
/* sysid2c:file checksum=0c5782871a09110d */
