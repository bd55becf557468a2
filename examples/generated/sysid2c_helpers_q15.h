/* sysid2c_helpers_q15.h: array, validation and guard functions that all q15 models share.
 *
 * A model that was generated for size defines SYSID2C_OPTIMIZE_SIZE before it includes this file.
 * That macro changes no result.
 */
#ifndef SYSID2C_HELPERS_Q15_H
#define SYSID2C_HELPERS_Q15_H

#include <stddef.h>
#include <stdint.h>

#include "sysid2c_q_format.h"

#if defined(SYSID2C_OPTIMIZE_SIZE)
#define SYSID2C_HELPER_Q15 SYSID2C_OPTIONAL
#else
#define SYSID2C_HELPER_Q15 SYSID2C_FIXED_HOT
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

/* Returns the two's complement encoding of `value`. */
SYSID2C_INLINE uint16_t sysid2c_get_bits_q15(int16_t value)
{
    return (uint16_t)value;
}

/* Returns |value|. */
SYSID2C_HELPER_Q15 int32_t sysid2c_get_magnitude_q15(int32_t value)
{
    return (value < 0) ? -value : value;
}

/* Returns 1 if |value| > limit. */
SYSID2C_INLINE int sysid2c_exceeds_limit_q15(int32_t value, int32_t limit)
{
    return sysid2c_get_magnitude_q15(value) > limit;
}

/* Returns 1 if `value` is outside [low, high]. */
SYSID2C_INLINE int sysid2c_is_outside_q15(int16_t value, int16_t low, int16_t high)
{
    return (value < low) || (value > high);
}

/* Returns the status bits of a sample whose fitted range is [low, high]. */
SYSID2C_HELPER_Q15 unsigned sysid2c_validate_sample_q15(int16_t value,
    int16_t low, int16_t high)
{
    unsigned status = 0u;

    if (SYSID2C_UNLIKELY((value < low) || (value > high))) {
        status = SYSID2C_OUTSIDE;
    }
    return status;
}

/* Returns the status bits of a sample whose fitted range is [low, high].
 * A magnitude above `learning_limit`, such as a clipped sample, is not used for learning. */
SYSID2C_HELPER_Q15 unsigned sysid2c_validate_learning_sample_q15(int16_t value,
    int16_t low, int16_t high, int16_t learning_limit)
{
    unsigned status = 0u;

    if (SYSID2C_UNLIKELY((value < low) || (value > high))) {
        status = SYSID2C_OUTSIDE;
        if (sysid2c_get_magnitude_q15(value) > learning_limit) {
            status |= SYSID2C_FAR_OUTSIDE;
        }
    }
    return status;
}

/* Writes `value` clamped to [low, high], and returns the status bits. */
SYSID2C_HELPER_Q15 unsigned sysid2c_clamp_prediction_q15(int16_t *prediction, int32_t value,
    int32_t low, int32_t high)
{
    *prediction = (int16_t)((value < low) ? low : ((value > high) ? high : value));
    return (*prediction != value) ? SYSID2C_CLAMPED : 0u;
}

/* Writes `value` saturated to the range of Q15, and returns the status bits. */
SYSID2C_HELPER_Q15 unsigned sysid2c_limit_prediction_q15(int16_t *prediction, int32_t value)
{
    *prediction = sysid2c_saturate_q15(value);
    return SYSID2C_UNLIKELY(*prediction != value) ? SYSID2C_CLAMPED : 0u;
}

/* Returns the sign of `value`, with the largest Q15 number in place of 1. */
SYSID2C_HELPER_Q15 int16_t sysid2c_get_sign_q15(int32_t value)
{
    return (int16_t)((value > 0) ? 32767 : ((value < 0) ? -32767 : 0));
}

/* Returns value^2, with 30 fraction bits. */
SYSID2C_HELPER_Q15 int64_t sysid2c_compute_square_q15(int16_t value)
{
    return sysid2c_multiply_q15(value, value);
}

/* Returns `level` after one step of exponential smoothing toward `sample`. */
SYSID2C_INLINE int16_t sysid2c_smooth_level_q15(int16_t level, int16_t sample)
{
    const int32_t distance = (int32_t)sample - level;

    return (int16_t)(level + sysid2c_shift_round32(distance, SYSID2C_SMOOTHING_SHIFT));
}

/* Returns 1 if any of `count` coefficients needs more than `bits` bits, where `bits` is below 32. */
SYSID2C_INLINE int sysid2c_check_coefficients_q15(const int16_t coefficients[], unsigned count,
    unsigned bits)
{
    const uint32_t half_range = (uint32_t)1u << (bits - 1u);
    int fault = 0;

    for (unsigned i = 0u; i < count; i++) {
        if (((uint32_t)coefficients[i] + half_range) >= (2u * half_range)) {
            fault = 1;
        }
    }
    return fault;
}

/* Returns offset + error * step / 2^shift, rounded, and saturated to 32 bits. */
SYSID2C_INLINE int32_t sysid2c_adapt_offset_q15(int16_t offset, int32_t error, int16_t step,
    unsigned shift)
{
    const int32_t product = (int32_t)sysid2c_saturate_q15(error) * step;
    const int32_t sum = offset + sysid2c_shift_round32(product, shift);

    return sum;
}

/* Copies `count` values. */
SYSID2C_HELPER_Q15 void sysid2c_copy_q15(int16_t destination[],
    const int16_t source[], unsigned count)
{
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = source[i];
    }
}

/* Copies `count` values from a constant table. */
SYSID2C_INLINE void sysid2c_copy_table_q15(int16_t destination[],
    SYSID2C_ROM int16_t source[], unsigned count)
{
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = source[i];
    }
}

/* Copies `count` values, where `count` is a small constant. */
SYSID2C_HELPER_Q15 void sysid2c_copy_unrolled_q15(int16_t destination[],
    const int16_t source[], unsigned count)
{
    SYSID2C_FIXED_UNROLL
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = source[i];
    }
}

/* Sets `count` values to `value`. */
SYSID2C_INLINE void sysid2c_fill_q15(int16_t destination[], unsigned count, int16_t value)
{
    for (unsigned i = 0u; i < count; i++) {
        destination[i] = value;
    }
}

/* Shifts a delay line, and stores `value` as samples[0]. If `started` is 0, `value` fills the line. */
SYSID2C_HELPER_Q15 void sysid2c_push_sample_q15(int16_t samples[], unsigned count,
    int16_t value, unsigned started)
{
    if (SYSID2C_UNLIKELY(started == 0u)) {
        sysid2c_fill_q15(samples, count, value);
    } else {
        for (unsigned i = count - 1u; i > 0u; i--) {
            samples[i] = samples[i - 1u];
        }
        samples[0] = value;
    }
}

/* Shifts a delay line, and stores `value` as samples[0]. If `started` is 0, `value` fills the line. */
SYSID2C_HELPER_Q15 void sysid2c_push_sample_unrolled_q15(int16_t samples[], unsigned count,
    int16_t value, unsigned started)
{
    if (SYSID2C_UNLIKELY(started == 0u)) {
        sysid2c_fill_q15(samples, count, value);
    } else {
        SYSID2C_FIXED_UNROLL
        for (unsigned i = count - 1u; i > 0u; i--) {
            samples[i] = samples[i - 1u];
        }
        samples[0] = value;
    }
}

/* Returns `value` clamped to [low, high]. */
SYSID2C_HELPER_Q15 int32_t sysid2c_clamp_value_q15(int32_t value, int32_t low, int32_t high)
{
    return (value >= low) ? ((value > high) ? high : value) : low;
}

/* Sets SYSID2C_OUTSIDE in `status` if the finite `value` is outside [low, high]. */
SYSID2C_INLINE void sysid2c_flag_outside_q15(unsigned *status, int16_t value,
    int16_t low, int16_t high)
{
    if (SYSID2C_UNLIKELY((value < low) || (value > high))) {
        *status |= SYSID2C_OUTSIDE;
    }
}

/* Returns 1 if any of `count` samples is outside [low, high]. */
SYSID2C_HELPER_Q15 unsigned sysid2c_has_outside_sample_q15(const int16_t samples[], unsigned count,
    int16_t low, int16_t high)
{
    int has_outside_sample = 0;

    for (unsigned i = 0u; i < count; i++) {
        if (sysid2c_is_outside_q15(samples[i], low, high) != 0) {
            has_outside_sample = 1;
        }
    }
    return (has_outside_sample != 0) ? 1u : 0u;
}

/* Counts down by one sample, after a reload with `duration` if `reloads` is not 0.
 * Returns 0 if the countdown has expired. */
SYSID2C_INLINE int sysid2c_update_countdown_q15(uint16_t *countdown, unsigned reloads, unsigned duration)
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
SYSID2C_HELPER_Q15 int sysid2c_update_holdoff_q15(uint16_t *holdoff,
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
SYSID2C_HELPER_Q15 int sysid2c_detect_spike_q15(uint16_t *countdown, int16_t *recent_error,
    int32_t error, int32_t unusual_error, int32_t spike_error)
{
    const unsigned remaining = *countdown;
    int is_spike = 0;

    if (SYSID2C_UNLIKELY(sysid2c_exceeds_limit_q15(error, unusual_error) != 0)) {
        const int32_t magnitude = sysid2c_get_magnitude_q15(error);
        const int32_t recent = (remaining != 0u) ? *recent_error : 0;

        *countdown = SYSID2C_SPIKE_MEMORY;
        *recent_error = sysid2c_saturate_q15((magnitude > recent) ? magnitude : recent);
        if ((magnitude > spike_error) && (magnitude > ((int32_t)SYSID2C_SPIKE_RATIO * recent))) {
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
SYSID2C_HELPER_Q15 unsigned sysid2c_detect_movement_q15(int16_t *reference_level, int16_t *smoothed_level,
    int16_t sample, int16_t jump_threshold, int16_t drift_threshold)
{
    int has_moved = 1;

    if (sysid2c_exceeds_limit_q15((int32_t)sample - *reference_level, jump_threshold) != 0) {
        *smoothed_level = sample;
    } else {
        *smoothed_level = sysid2c_smooth_level_q15(*smoothed_level, sample);
        const int32_t drift = (int32_t)*smoothed_level - *reference_level;

        has_moved = sysid2c_exceeds_limit_q15(drift, drift_threshold);
    }
    if (has_moved != 0) {
        *reference_level = *smoothed_level;
    }
    return (has_moved != 0) ? 1u : 0u;
}

/* Continues the CRC-32 `previous_crc` over the bits of `values`, least significant bit first. */
SYSID2C_OPTIONAL uint32_t sysid2c_extend_crc_q15(uint32_t previous_crc,
    const int16_t values[], size_t count)
{
    uint32_t crc = ~previous_crc;

    for (size_t i = 0u; i < count; i++) {
        uint16_t bits = sysid2c_get_bits_q15(values[i]);

        for (unsigned bit = 0u; bit < 16u; bit++) {
            crc = (crc >> 1) ^ ((((crc ^ bits) & 1u) != 0u) ? (uint32_t)0xEDB88320uL : 0u);
            bits >>= 1;
        }
    }
    return ~crc;
}

#endif /* SYSID2C_HELPERS_Q15_H */
/* sysid2c:file checksum=8a043892b4da710e */
