/* sysid2c_helpers_f32.h: array, validation and guard functions that all float32 models share.
 *
 * A model that was generated for size defines SYSID2C_OPTIMIZE_SIZE before it includes this file.
 * That macro changes no result.
 */
#ifndef SYSID2C_HELPERS_F32_H
#define SYSID2C_HELPERS_F32_H

#include <stddef.h>
#include <stdint.h>

#include "sysid2c_ieee754.h"

#if defined(SYSID2C_OPTIMIZE_SIZE)
#define SYSID2C_HELPER_F32 SYSID2C_OPTIONAL
#else
#define SYSID2C_HELPER_F32 SYSID2C_FLOAT_HOT
#endif

/* The status bits that these functions use. A model's header defines the same values. */
#define SYSID2C_REJECTED 0x04u
#define SYSID2C_CLAMPED 0x08u
#define SYSID2C_OUTSIDE 0x10u
#define SYSID2C_FAR_OUTSIDE 0x20u
#define SYSID2C_NOT_LEARNABLE (SYSID2C_REJECTED | SYSID2C_FAR_OUTSIDE)

#define SYSID2C_SPIKE_MEMORY 30u /* samples for which an unusual error is remembered */
#define SYSID2C_SPIKE_RATIO 4 /* a spike exceeds the remembered error by this factor */
#define SYSID2C_SMOOTHING_SHIFT 4u /* a smoothed level moves 2^-shift of the way */

SYSID2C_STRICT_BEGIN

typedef union {
    float value;
    uint32_t bits;
    int32_t signed_bits;
} sysid2c_number_f32_t;

/* Returns the IEEE 754 encoding of `value`. */
SYSID2C_INLINE uint32_t sysid2c_get_bits_f32(float value)
{
    sysid2c_number_f32_t number;

    number.value = value;
    return number.bits;
}

#if !defined(SYSID2C_OPTIMIZE_SIZE)

/* On a microcontroller, with an FPU or without, comparing the encodings as integers is faster. */

/* Returns an integer that increases with |value|, and is largest for NaN. */
SYSID2C_INLINE uint32_t sysid2c_get_magnitude_bits_f32(float value)
{
    return sysid2c_get_bits_f32(value) & 0x7FFFFFFFu;
}

/* Returns 1 if a < b, where neither is negative. */
SYSID2C_INLINE int sysid2c_is_less_f32(float a, float b)
{
    return sysid2c_get_bits_f32(a) < sysid2c_get_bits_f32(b);
}

/* Returns 1 if |value| > limit, or `value` is NaN. */
SYSID2C_INLINE int sysid2c_exceeds_limit_f32(float value, float limit)
{
    return sysid2c_get_magnitude_bits_f32(value) > sysid2c_get_magnitude_bits_f32(limit);
}

/* Returns 1 if `value` is outside [low, high], or NaN. Constant limits leave only one branch. */
SYSID2C_INLINE int sysid2c_is_outside_f32(float value, float low, float high)
{
    const uint32_t low_magnitude = sysid2c_get_magnitude_bits_f32(low);
    const uint32_t high_magnitude = sysid2c_get_magnitude_bits_f32(high);
    sysid2c_number_f32_t number;
    int is_within;

    number.value = value;
    if (low > 0.0f) {
        is_within = (number.bits - low_magnitude) <= (high_magnitude - low_magnitude);
    } else if (high < 0.0f) {
        is_within = (number.bits - sysid2c_get_bits_f32(high)) <= (low_magnitude - high_magnitude);
    } else {
        is_within = (number.signed_bits <= (int32_t)high_magnitude) &&
                    (number.bits <= (0x80000000u | low_magnitude));
    }
    return is_within == 0;
}

#else

/* Returns 1 if a < b. */
SYSID2C_INLINE int sysid2c_is_less_f32(float a, float b)
{
    return a < b;
}

/* Returns 1 if |value| > limit, or `value` is NaN. */
SYSID2C_INLINE int sysid2c_exceeds_limit_f32(float value, float limit)
{
    return !(SYSID2C_ABS32(value) <= limit);
}

/* Returns 1 if `value` is outside [low, high], or NaN. */
SYSID2C_INLINE int sysid2c_is_outside_f32(float value, float low, float high)
{
    return !((value >= low) && (value <= high));
}

#endif

#if defined(SYSID2C_OPTIMIZE_SIZE)
#define SYSID2C_VALIDATOR_F32 SYSID2C_OPTIONAL_NOINLINE
#else
#define SYSID2C_VALIDATOR_F32 SYSID2C_INLINE
#endif

/* Returns the status bits of a sample whose fitted range is [low, high].
 * NaN, or a magnitude above `valid_limit`, is replaced with `fallback`. */
SYSID2C_VALIDATOR_F32 unsigned sysid2c_validate_sample_f32(float *value,
    float fallback, float low, float high, float valid_limit)
{
    unsigned status = 0u;

    if (SYSID2C_UNLIKELY(sysid2c_is_outside_f32(*value, low, high) != 0)) {
        if (SYSID2C_ABS32(*value) <= valid_limit) {
            status = SYSID2C_OUTSIDE;
        } else {
            *value = fallback;
            status = SYSID2C_REJECTED;
        }
    }
    return status;
}

/* Returns the status bits of a sample whose fitted range is [low, high].
 * A magnitude above `learning_limit` is used for prediction, but not for learning.
 * NaN, or a magnitude above `valid_limit`, is replaced with `fallback`. */
SYSID2C_VALIDATOR_F32 unsigned sysid2c_validate_learning_sample_f32(float *value,
    float fallback, float low, float high, float learning_limit, float valid_limit)
{
    unsigned status = 0u;

    if (SYSID2C_UNLIKELY(sysid2c_is_outside_f32(*value, low, high) != 0)) {
        if (SYSID2C_ABS32(*value) <= learning_limit) {
            status = SYSID2C_OUTSIDE;
        } else if (SYSID2C_ABS32(*value) <= valid_limit) {
            status = SYSID2C_OUTSIDE | SYSID2C_FAR_OUTSIDE;
        } else {
            *value = fallback;
            status = SYSID2C_REJECTED;
        }
    }
    return status;
}

/* Writes `value` clamped to [low, high], and returns the status bits. NaN gives `low`. */
SYSID2C_HELPER_F32 unsigned sysid2c_clamp_prediction_f32(float *prediction, float value,
    float low, float high)
{
    unsigned status = 0u;

    *prediction = value;
    if (SYSID2C_UNLIKELY(sysid2c_is_outside_f32(value, low, high) != 0)) {
        *prediction = (value > high) ? high : low;
        status = SYSID2C_CLAMPED;
    }
    return status;
}

/* Writes `value` clamped to [-limit, limit], and returns the status bits. NaN gives -limit. */
SYSID2C_HELPER_F32 unsigned sysid2c_limit_prediction_f32(float *prediction, float value,
    float limit)
{
    unsigned status = 0u;

    *prediction = value;
    if (SYSID2C_UNLIKELY(sysid2c_exceeds_limit_f32(value, limit) != 0)) {
        *prediction = (value > limit) ? limit : -limit;
        status = SYSID2C_CLAMPED;
    }
    return status;
}

/* Returns 1, -1 or 0, by the sign of `value`. */
SYSID2C_HELPER_F32 float sysid2c_get_sign_f32(float value)
{
    return (value > 0.0f) ? 1.0f : ((value < 0.0f) ? -1.0f : 0.0f);
}

/* Returns `level` after one step of exponential smoothing toward `sample`. */
SYSID2C_INLINE float sysid2c_smooth_level_f32(float level, float sample)
{
    const unsigned divisor = (unsigned)1u << SYSID2C_SMOOTHING_SHIFT;

    return level + SYSID2C_MUL32(sample - level, 1.0f / (float)divisor);
}

/* Returns the sum of a[i] * b[i], accumulated from i = 0. */
SYSID2C_HELPER_F32 float sysid2c_compute_dot_f32(const float a[], const float b[],
    unsigned count)
{
    float sum = SYSID2C_MUL32(a[0], b[0]);

    for (unsigned i = 1u; i < count; i++) {
        sum += SYSID2C_MUL32(a[i], b[i]);
    }
    return sum;
}

/* Returns the sum of a[i] * b[i], accumulated from i = 0. */
SYSID2C_HELPER_F32 float sysid2c_compute_dot_unrolled_f32(const float a[], const float b[],
    unsigned count)
{
    float sum = SYSID2C_MUL32(a[0], b[0]);

    SYSID2C_FLOAT_UNROLL
    for (unsigned i = 1u; i < count; i++) {
        sum += SYSID2C_MUL32(a[i], b[i]);
    }
    return sum;
}

/* A magnitude above this counts as an overflow. */
#define SYSID2C_OVERFLOW_LIMIT_F32 8.507059e+37f

/* Converts coefficient `i` from the units of the model's equation to scaled units. `units` holds the
 * value of each scaled coefficient of 1, or is SYSID2C_NO_TABLE if all are 1.
 * The coefficient at `offset_index` includes `offset`.
 * Adding 0 turns -0 into +0, which an update of zero leaves unchanged. */
SYSID2C_OPTIONAL float sysid2c_scale_coefficient_f32(const float coefficients[],
    unsigned i, SYSID2C_ROM float units[], unsigned offset_index, float offset)
{
    float value = coefficients[i] - ((i == offset_index) ? offset : 0.0f);

    if (units != SYSID2C_NO_TABLE) {
        value = SYSID2C_MUL32(value, 1.0f / units[i]);
    }
    return value + 0.0f;
}

/* Returns 1 if any of `count` coefficients is NaN, or overflows in scaled units. */
SYSID2C_INLINE int sysid2c_check_coefficients_f32(const float coefficients[], unsigned count,
    SYSID2C_ROM float units[], unsigned offset_index, float offset)
{
    int fault = 0;

    for (unsigned i = 0u; i < count; i++) {
        const float value = sysid2c_scale_coefficient_f32(coefficients, i, units, offset_index, offset);

        if (!(SYSID2C_ABS32(value) <= SYSID2C_OVERFLOW_LIMIT_F32)) {
            fault = 1;
        }
    }
    return fault;
}

/* Writes `count` coefficients to `theta`, in scaled units. */
SYSID2C_INLINE void sysid2c_import_coefficients_f32(float theta[], const float coefficients[],
    unsigned count, SYSID2C_ROM float units[], unsigned offset_index, float offset)
{
    for (unsigned i = 0u; i < count; i++) {
        theta[i] = sysid2c_scale_coefficient_f32(coefficients, i, units, offset_index, offset);
    }
}

/* Copies `count` values. */
SYSID2C_HELPER_F32 void sysid2c_copy_f32(float destination[],
    const float source[], unsigned count)
{
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = source[i];
    }
}

/* Copies `count` values from a constant table. */
SYSID2C_INLINE void sysid2c_copy_table_f32(float destination[],
    SYSID2C_ROM float source[], unsigned count)
{
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = source[i];
    }
}

/* Copies `count` values, where `count` is a small constant. */
SYSID2C_HELPER_F32 void sysid2c_copy_unrolled_f32(float destination[],
    const float source[], unsigned count)
{
    SYSID2C_FLOAT_UNROLL
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = source[i];
    }
}

/* Sets `count` values to `value`. */
SYSID2C_INLINE void sysid2c_fill_f32(float destination[], unsigned count, float value)
{
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = value;
    }
}

/* Shifts a delay line, and stores `value` as samples[0]. If `started` is 0, `value` fills the line. */
SYSID2C_HELPER_F32 void sysid2c_push_sample_f32(float samples[], unsigned count,
    float value, unsigned started)
{
    if (SYSID2C_UNLIKELY(started == 0u)) {
        sysid2c_fill_f32(samples, count, value);
    } else {
        for (unsigned i = count - 1u; i > 0u; i--) {
            samples[i] = samples[i - 1u];
        }
        samples[0] = value;
    }
}

/* Shifts a delay line, and stores `value` as samples[0]. If `started` is 0, `value` fills the line. */
SYSID2C_HELPER_F32 void sysid2c_push_sample_unrolled_f32(float samples[], unsigned count,
    float value, unsigned started)
{
    if (SYSID2C_UNLIKELY(started == 0u)) {
        sysid2c_fill_f32(samples, count, value);
    } else {
        SYSID2C_FLOAT_UNROLL
        for (unsigned i = count - 1u; i > 0u; i--) {
            samples[i] = samples[i - 1u];
        }
        samples[0] = value;
    }
}

/* Returns `value` clamped to [low, high]. NaN gives `low`. */
SYSID2C_HELPER_F32 float sysid2c_clamp_value_f32(float value, float low, float high)
{
    return (value >= low) ? ((value > high) ? high : value) : low;
}

/* Sets SYSID2C_OUTSIDE in `status` if the finite `value` is outside [low, high]. */
SYSID2C_INLINE void sysid2c_flag_outside_f32(unsigned *status, float value,
    float low, float high)
{
    if (SYSID2C_UNLIKELY((value < low) || (value > high))) {
        *status |= SYSID2C_OUTSIDE;
    }
}

/* Returns 1 if any of `count` samples is outside [low, high]. */
SYSID2C_HELPER_F32 unsigned sysid2c_has_outside_sample_f32(const float samples[], unsigned count,
    float low, float high)
{
    unsigned has_outside_sample = 0u;

    for (unsigned i = 0u; i < count; i++) {
        if (sysid2c_is_outside_f32(samples[i], low, high) != 0) {
            has_outside_sample = 1u;
        }
    }
    return has_outside_sample;
}

/* Counts down by one sample, after a reload with `duration` if `reloads` is not 0.
 * Returns 0 if the countdown has expired. */
SYSID2C_INLINE int sysid2c_update_countdown_f32(uint16_t *countdown, unsigned reloads, unsigned duration)
{
    unsigned remaining = *countdown;

    if (reloads != 0u) {
        remaining = duration;
    }
    if (remaining != 0u) {
        *countdown = (uint16_t)(remaining - 1u);
    }
    return remaining != 0u;
}

/* Counts the holdoff down by one sample, and returns 1 while learning is suspended. An input or an
 * output that cannot be learned from first raises it to `input_holdoff` or `output_holdoff`. */
SYSID2C_HELPER_F32 int sysid2c_update_holdoff_f32(uint16_t *holdoff,
    unsigned input_status, unsigned input_holdoff, unsigned output_status, unsigned output_holdoff)
{
    unsigned remaining = *holdoff;

    if (SYSID2C_UNLIKELY((input_status & SYSID2C_NOT_LEARNABLE) != 0u) && (remaining < input_holdoff)) {
        remaining = input_holdoff;
    }
    if (SYSID2C_UNLIKELY((output_status & SYSID2C_NOT_LEARNABLE) != 0u) && (remaining < output_holdoff)) {
        remaining = output_holdoff;
    }
    if (SYSID2C_UNLIKELY(remaining != 0u)) {
        *holdoff = (uint16_t)(remaining - 1u);
    }
    return remaining != 0u;
}

/* Returns 1 if `error` is a spike: above `spike_error`, and far above any recent unusual error.
 * An error that builds up or persists is a change of the plant, and is not a spike. */
SYSID2C_HELPER_F32 int sysid2c_detect_spike_f32(uint16_t *countdown, float *recent_error,
    float error, float unusual_error, float spike_error)
{
    const unsigned remaining = *countdown;
    int is_spike = 0;

    if (SYSID2C_UNLIKELY(sysid2c_exceeds_limit_f32(error, unusual_error) != 0)) {
        const float magnitude = SYSID2C_ABS32(error);
        const float recent = (remaining != 0u) ? *recent_error : 0.0f;

        *countdown = SYSID2C_SPIKE_MEMORY;
        *recent_error = (magnitude > recent) ? magnitude : recent;
        if ((magnitude > spike_error) && (magnitude > ((float)SYSID2C_SPIKE_RATIO * recent))) {
            is_spike = 1;
        }
    } else if (SYSID2C_UNLIKELY(remaining != 0u)) {
        *countdown = (uint16_t)(remaining - 1u);
    } else {
        /* a normal error, with no unusual one to remember */
    }
    return is_spike;
}

/* Returns 1 if `sample` is further than `jump_threshold` from the reference level, or the smoothed
 * level is further than `drift_threshold` from it. The reference level then moves there. */
SYSID2C_HELPER_F32 unsigned sysid2c_detect_movement_f32(float *reference_level, float *smoothed_level,
    float sample, float jump_threshold, float drift_threshold)
{
    int has_moved = 1;

    if (sysid2c_exceeds_limit_f32(sample - *reference_level, jump_threshold) != 0) {
        *smoothed_level = sample;
    } else {
        *smoothed_level = sysid2c_smooth_level_f32(*smoothed_level, sample);
        const float drift = *smoothed_level - *reference_level;

        has_moved = sysid2c_exceeds_limit_f32(drift, drift_threshold);
    }
    if (has_moved != 0) {
        *reference_level = *smoothed_level;
    }
    return (has_moved != 0) ? 1u : 0u;
}

/* Continues the CRC-32 `previous_crc` over the bits of `values`, least significant bit first. */
SYSID2C_OPTIONAL uint32_t sysid2c_extend_crc_f32(uint32_t previous_crc,
    const float values[], size_t count)
{
    uint32_t crc = ~previous_crc;

    for (size_t i = 0u; i < count; i++) {
        uint32_t bits = sysid2c_get_bits_f32(values[i]);

        for (unsigned bit = 0u; bit < 32u; bit++) {
            crc = (crc >> 1) ^ ((((crc ^ bits) & 1u) != 0u) ? (uint32_t)0xEDB88320uL : 0u);
            bits >>= 1;
        }
    }
    return ~crc;
}

SYSID2C_STRICT_END

#endif /* SYSID2C_HELPERS_F32_H */

/* A product that is never fused with a sum. It is outside the include guard, so that models of both
 * floating-point precisions can be compiled as one file. */
#undef SYSID2C_MUL
#define SYSID2C_MUL SYSID2C_MUL32
/* sysid2c:file checksum=cd044fde3d8d66b9 */
