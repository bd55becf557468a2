/* sysid2c_compiler.h: branch, inlining and storage hints for the compiler. None changes a result. */
#ifndef SYSID2C_COMPILER_H
#define SYSID2C_COMPILER_H

#if defined(__GNUC__)
#define SYSID2C_UNLIKELY(condition) (__builtin_expect((condition), 0L) != 0L)
#define SYSID2C_INLINE static inline __attribute__((always_inline))
#define SYSID2C_NOINLINE static __attribute__((noinline))
#define SYSID2C_FLATTEN __attribute__((flatten))
#else
#define SYSID2C_UNLIKELY(condition) (condition)
#define SYSID2C_INLINE static inline
#define SYSID2C_NOINLINE static
#define SYSID2C_FLATTEN
#endif

/* Storage classes of a function that a model may not call. An unoptimized build would keep an unused
 * function unless it is inline, and an optimized one would take `inline` as a hint. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define SYSID2C_OPTIONAL static __attribute__((unused))
#define SYSID2C_OPTIONAL_NOINLINE static __attribute__((unused, noinline))
#else
#define SYSID2C_OPTIONAL static inline
#define SYSID2C_OPTIONAL_NOINLINE static inline
#endif

/* Requests complete unrolling of the loop that follows. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define SYSID2C_UNROLL_FULLY _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define SYSID2C_UNROLL_FULLY _Pragma("GCC unroll 128")
#else
#define SYSID2C_UNROLL_FULLY
#endif

/* The qualifier of a constant table, and its null pointer. On AVR, plain const data is copied to RAM. */
#if defined(__FLASH) && !defined(__STRICT_ANSI__) && !defined(__cplusplus)
#define SYSID2C_ROM const __flash
#define SYSID2C_NO_TABLE ((const __flash void *)0)
#else
#define SYSID2C_ROM const
#define SYSID2C_NO_TABLE NULL
#endif

#endif /* SYSID2C_COMPILER_H */
/* sysid2c:file checksum=753bffab85f82a01 */
