/* sysid2c_common.h: hints to the compiler. None changes a result. */
#ifndef SYSID2C_COMMON_H
#define SYSID2C_COMMON_H

#if defined(__GNUC__)
#define SYSID2C_RARELY(condition) (__builtin_expect((condition), 0L) != 0L)
#define SYSID2C_INLINE static inline __attribute__((always_inline))
#define SYSID2C_APART static __attribute__((noinline))
#define SYSID2C_FLATTEN __attribute__((flatten))
#else
#define SYSID2C_RARELY(condition) (condition)
#define SYSID2C_INLINE static inline
#define SYSID2C_APART static
#define SYSID2C_FLATTEN
#endif

/* Asks for the next loop to be unrolled in full. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define SYSID2C_UNROLL_FULLY _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define SYSID2C_UNROLL_FULLY _Pragma("GCC unroll 128")
#else
#define SYSID2C_UNROLL_FULLY
#endif

/* On AVR, plain const data would be copied to RAM. */
#if defined(__FLASH) && !defined(__STRICT_ANSI__) && !defined(__cplusplus)
#define SYSID2C_ROM const __flash
#else
#define SYSID2C_ROM const
#endif

#endif /* SYSID2C_COMMON_H */
/* sysid2c checksum 6685e55f2230f0ef: tells a hand edit from generated text */
