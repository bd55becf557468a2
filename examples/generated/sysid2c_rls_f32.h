/* sysid2c_rls_f32.h: the update of recursive least squares, in float32.
 *
 * The covariance is stored as P = U diag(d) U', which rounding cannot make indefinite. `diagonal`
 * holds d, and `upper` holds U above its unit diagonal, column by column.
 *
 * The `_unrolled` functions give the same bits as the others, for a constant count of at most 16.
 */
#ifndef SYSID2C_RLS_F32_H
#define SYSID2C_RLS_F32_H

#include "sysid2c_helpers_f32.h"

SYSID2C_STRICT_BEGIN

/* The index in `upper` of the first element of column j. */
#define SYSID2C_COLUMN_START(j) (((size_t)(j) * ((size_t)(j) - 1u)) / 2u)

/* The values that the update carries from one column of U to the next. */
typedef struct {
    float alpha; /* forgetting + psi' P psi, over the columns so far */
    float one;
    float inverse_forgetting;
} sysid2c_rls_carry_f32_t;

/* Returns element j of U' psi. `column` holds the j elements of column j of U. */
SYSID2C_OPTIONAL float sysid2c_project_column_f32(const float column[],
    const float psi[], unsigned j)
{
    float f = psi[j];

    for (unsigned i = 0u; i < j; i++) {
        f += SYSID2C_MUL32(column[i], psi[i]);
    }
    return f;
}

/* Updates d[j], column j of U and the first j + 1 elements of `gain`. f is element j of U' psi. */
SYSID2C_OPTIONAL void sysid2c_update_column_f32(sysid2c_rls_carry_f32_t *carry,
    float diagonal[], SYSID2C_ROM float diagonal_cap[], float column[],
    float gain[], float f, unsigned j)
{
    const float previous_alpha = carry->alpha;
    const float d = diagonal[j];
    const float v = d * f;

    carry->alpha += SYSID2C_MUL32(v, f);
    const float inverse_alpha = carry->one / carry->alpha;
    const float column_gain = SYSID2C_MUL32(v, inverse_alpha);
    float updated_d = d * (previous_alpha * inverse_alpha);

    if (diagonal_cap == SYSID2C_NO_TABLE) {
        updated_d = SYSID2C_MUL32(updated_d, carry->inverse_forgetting);
    } else if (sysid2c_is_less_f32(d, diagonal_cap[j]) != 0) {
        updated_d *= carry->inverse_forgetting;
    } else {
        /* no forgetting at the cap, which prevents covariance windup */
    }
    diagonal[j] = updated_d;
    for (unsigned i = 0u; i < j; i++) {
        column[i] -= SYSID2C_MUL32(gain[i], f);
        gain[i] += SYSID2C_MUL32(column[i], column_gain);
    }
    gain[j] = column_gain;
}

/* Updates the covariance with the regressor `psi`, and writes the gain vector. Returns
 * forgetting + psi' P psi. `diagonal_cap` may be SYSID2C_NO_TABLE. */
SYSID2C_OPTIONAL float sysid2c_update_covariance_f32(
    float diagonal[], float upper[], float gain[], const float psi[], unsigned count,
    float forgetting, float inverse_forgetting, SYSID2C_ROM float diagonal_cap[])
{
    sysid2c_rls_carry_f32_t carry;

    carry.alpha = forgetting;
    carry.one = 1.0f;
    carry.inverse_forgetting = inverse_forgetting;
    for (unsigned j = 0u; j < count; j++) {
        float *column = &upper[SYSID2C_COLUMN_START(j)];
        const float f = sysid2c_project_column_f32(column, psi, j);

        sysid2c_update_column_f32(&carry, diagonal, diagonal_cap, column, gain, f, j);
    }
    return carry.alpha;
}

/* Adds gain * error to theta. Returns 0 after an overflow: one anywhere in U reaches theta through
 * the gain. `uncapped_diagonal` is d, which is checked too, or NULL if a cap keeps it finite. */
SYSID2C_OPTIONAL int sysid2c_apply_gain_f32(float theta[], const float gain[],
    float error, unsigned count, float alpha, const float uncapped_diagonal[])
{
    float overflow_check = alpha; /* finite only if all that it sums is finite */

    for (unsigned i = 0u; i < count; i++) {
        theta[i] += SYSID2C_MUL32(gain[i], error);
        overflow_check += theta[i];
        if (uncapped_diagonal != NULL) {
            overflow_check += uncapped_diagonal[i];
        }
    }
    return sysid2c_exceeds_limit_f32(overflow_check, SYSID2C_OVERFLOW_LIMIT_F32) == 0;
}

/* Returns element j of U' psi. `column` holds the j elements of column j of U. */
SYSID2C_FLOAT_HOT float sysid2c_project_column_unrolled_f32(const float column[],
    const float psi[], unsigned j)
{
    float f = psi[j];

    SYSID2C_FLOAT_UNROLL
    for (unsigned i = 0u; i < j; i++) {
        f += SYSID2C_MUL32(column[i], psi[i]);
    }
    return f;
}

/* Updates d[j], column j of U and the first j + 1 elements of `gain`. f is element j of U' psi. */
SYSID2C_FLOAT_HOT void sysid2c_update_column_unrolled_f32(sysid2c_rls_carry_f32_t *carry,
    float diagonal[], SYSID2C_ROM float diagonal_cap[], float column[],
    float gain[], float f, unsigned j)
{
    const float previous_alpha = carry->alpha;
    const float d = diagonal[j];
    const float v = d * f;

    carry->alpha += SYSID2C_MUL32(v, f);
    const float inverse_alpha = carry->one / carry->alpha;
    const float column_gain = SYSID2C_MUL32(v, inverse_alpha);
    float updated_d = d * (previous_alpha * inverse_alpha);

    if (diagonal_cap == SYSID2C_NO_TABLE) {
        updated_d = SYSID2C_MUL32(updated_d, carry->inverse_forgetting);
    } else if (sysid2c_is_less_f32(d, diagonal_cap[j]) != 0) {
        updated_d *= carry->inverse_forgetting;
    } else {
        /* no forgetting at the cap, which prevents covariance windup */
    }
    diagonal[j] = updated_d;
    SYSID2C_FLOAT_UNROLL
    for (unsigned i = 0u; i < j; i++) {
        column[i] -= SYSID2C_MUL32(gain[i], f);
        gain[i] += SYSID2C_MUL32(column[i], column_gain);
    }
    gain[j] = column_gain;
}

/* With more terms than this, psi and the gain do not both fit in registers. */
#define SYSID2C_RLS_MAX_ONE_PASS 8u

/* For such a model, stores element j of U' psi in gain[j], before the gain is needed. */
SYSID2C_INLINE void sysid2c_project_early_f32(const float upper[], float gain[], const float psi[],
    unsigned j, unsigned count)
{
    if ((j < count) && (count > SYSID2C_RLS_MAX_ONE_PASS)) {
        float column[15];

        SYSID2C_LOAD_ROW(column, &upper[SYSID2C_COLUMN_START(j)], j);
        float f = sysid2c_project_column_unrolled_f32(column, psi, j);

        SYSID2C_KEEP_IN_REGISTER(f);
        gain[j] = f;
    }
}

/* Projects and updates column j, if the model has it. The caller has one call for each j, and no
 * loop, because GCC unrolls a loop too late to keep `gain` in registers. */
SYSID2C_INLINE void sysid2c_process_column_unrolled_f32(sysid2c_rls_carry_f32_t *carry,
    float diagonal[], SYSID2C_ROM float diagonal_cap[], float upper[],
    float gain[], const float psi[], unsigned j, unsigned count)
{
    if (j < count) {
        float column[15];

        SYSID2C_LOAD_ROW(column, &upper[SYSID2C_COLUMN_START(j)], j);
        const float f = (count > SYSID2C_RLS_MAX_ONE_PASS) ? gain[j] :
            sysid2c_project_column_unrolled_f32(column, psi, j);

        sysid2c_update_column_unrolled_f32(carry, diagonal, diagonal_cap, column, gain, f, j);
        SYSID2C_STORE_ROW(column, &upper[SYSID2C_COLUMN_START(j)], j);
    }
}

/* Updates the covariance with the regressor `psi`, and writes the gain vector. Returns
 * forgetting + psi' P psi. `diagonal_cap` may be SYSID2C_NO_TABLE.
 * `upper` may be NULL if `count` is 1. */
SYSID2C_INLINE float sysid2c_update_covariance_unrolled_f32(
    float diagonal[], float upper[], float gain[], const float psi[], unsigned count,
    float forgetting, float inverse_forgetting, SYSID2C_ROM float diagonal_cap[])
{
    sysid2c_rls_carry_f32_t carry;

    carry.alpha = forgetting;
    carry.one = 1.0f;
    carry.inverse_forgetting = inverse_forgetting;
    sysid2c_project_early_f32(upper, gain, psi, 15u, count);
    sysid2c_project_early_f32(upper, gain, psi, 14u, count);
    sysid2c_project_early_f32(upper, gain, psi, 13u, count);
    sysid2c_project_early_f32(upper, gain, psi, 12u, count);
    sysid2c_project_early_f32(upper, gain, psi, 11u, count);
    sysid2c_project_early_f32(upper, gain, psi, 10u, count);
    sysid2c_project_early_f32(upper, gain, psi, 9u, count);
    sysid2c_project_early_f32(upper, gain, psi, 8u, count);
    sysid2c_project_early_f32(upper, gain, psi, 7u, count);
    sysid2c_project_early_f32(upper, gain, psi, 6u, count);
    sysid2c_project_early_f32(upper, gain, psi, 5u, count);
    sysid2c_project_early_f32(upper, gain, psi, 4u, count);
    sysid2c_project_early_f32(upper, gain, psi, 3u, count);
    sysid2c_project_early_f32(upper, gain, psi, 2u, count);
    sysid2c_project_early_f32(upper, gain, psi, 1u, count);
    SYSID2C_KEEP_IN_REGISTER(carry.one);
    SYSID2C_KEEP_IN_REGISTER(carry.inverse_forgetting);
    sysid2c_update_column_unrolled_f32(&carry, diagonal, diagonal_cap, NULL, gain, psi[0], 0u);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 1u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 2u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 3u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 4u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 5u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 6u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 7u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 8u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 9u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 10u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 11u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 12u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 13u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 14u, count);
    sysid2c_process_column_unrolled_f32(&carry, diagonal, diagonal_cap, upper, gain, psi, 15u, count);
    return carry.alpha;
}

/* Adds gain * error to theta. Returns 0 after an overflow: one anywhere in U reaches theta through
 * the gain. `uncapped_diagonal` is d, which is checked too, or NULL if a cap keeps it finite. */
SYSID2C_FLOAT_HOT int sysid2c_apply_gain_unrolled_f32(float theta[], const float gain[],
    float error, unsigned count, float alpha, const float uncapped_diagonal[])
{
    float overflow_check = alpha; /* finite only if all that it sums is finite */
    float updated[16];

    SYSID2C_LOAD_ROW(updated, theta, count);
    SYSID2C_FLOAT_UNROLL
    for (unsigned i = 0u; i < count; i++) {
        updated[i] += SYSID2C_MUL32(gain[i], error);
        overflow_check += updated[i];
        if (uncapped_diagonal != NULL) {
            overflow_check += uncapped_diagonal[i];
        }
    }
    SYSID2C_STORE_ROW(updated, theta, count);
    return sysid2c_exceeds_limit_f32(overflow_check, SYSID2C_OVERFLOW_LIMIT_F32) == 0;
}

SYSID2C_STRICT_END

#endif /* SYSID2C_RLS_F32_H */
/* sysid2c:file checksum=07870275e586fdfb */
