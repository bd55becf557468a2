/* CMSIS-DSP has no RLS. This is the symmetric textbook form on its matrix functions, unguarded. */
#include "dsp/basic_math_functions.h"
#include "dsp/matrix_functions.h"

#define FORGETTING 0.99f

struct {
    float theta[TAPS], psi[TAPS], p_psi[TAPS], step[TAPS], p[TAPS * TAPS], outer[TAPS * TAPS];
} memory;
static arm_matrix_instance_f32 p = {TAPS, TAPS, memory.p}, outer = {TAPS, TAPS, memory.outer};

__attribute__((noipa)) float update(float u, float y)
{
    float prediction, energy;

    for (int i = TAPS - 1; i > 0; i--) {
        memory.psi[i] = memory.psi[i - 1];
    }
    memory.psi[0] = u;
    arm_dot_prod_f32(memory.theta, memory.psi, TAPS, &prediction);
    arm_mat_vec_mult_f32(&p, memory.psi, memory.p_psi);
    arm_dot_prod_f32(memory.p_psi, memory.psi, TAPS, &energy);
    const float inverse = 1.0f / (FORGETTING + energy);
    arm_scale_f32(memory.p_psi, (y - prediction) * inverse, memory.step, TAPS);
    arm_add_f32(memory.theta, memory.step, memory.theta, TAPS);
#if BY_ROWS /* arm_mat_mult_f32 is slow at an outer product */
    for (int i = 0; i < TAPS; i++) {
        arm_scale_f32(memory.p_psi, memory.p_psi[i], &memory.outer[i * TAPS], TAPS);
    }
#else
    static const arm_matrix_instance_f32 column = {TAPS, 1, memory.p_psi};
    static const arm_matrix_instance_f32 row = {1, TAPS, memory.p_psi};
    arm_mat_mult_f32(&column, &row, &outer);
#endif
    arm_mat_scale_f32(&outer, inverse, &outer);
    arm_mat_sub_f32(&p, &outer, &p);
    arm_mat_scale_f32(&p, 1.0f / FORGETTING, &p);
    return prediction;
}

void run(void)
{
    for (int i = 0; i < TAPS; i++) {
        memory.p[i * TAPS + i] = 1.0f;
    }
    for (int k = 0; k < 8; k++) {
        update((float)(k * 7 % 5) - 2.0f, (float)k);
    }
}
