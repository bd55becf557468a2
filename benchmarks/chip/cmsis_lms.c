/* Drives one LMS function of CMSIS-DSP, with the length as an argument, so that one build serves
 * every length. The build defines MAX_TAPS, BLOCK, TYPE, FILTER, INSTANCE and INIT. */
#include "dsp/filtering_functions.h"

static INSTANCE filter;
static TYPE coefficients[MAX_TAPS] __attribute__((aligned(4)));
static TYPE state[MAX_TAPS + BLOCK] __attribute__((aligned(4)));
static TYPE u[BLOCK], y[BLOCK], predictions[BLOCK], errors[BLOCK];
static uint32_t seed;

void run(void)
{
    const int is_integer = (TYPE)0.5 == 0;
    const int bits = 8 * sizeof(TYPE);

    for (int k = 0; k < BLOCK; k++) {
        seed = seed * 1664525u + 1013904223u;
        u[k] = is_integer ? (TYPE)((int32_t)seed >> (36 - bits)) : (TYPE)((int32_t)seed * 0x1p-31f);
        y[k] = u[k] / 2;
    }
    FILTER(&filter, u, y, predictions, errors, BLOCK);
}

void warm_up(uint16_t taps)
{
    seed = 1;
    INIT;
    for (int call = 1; call < 8 + 2 * taps / BLOCK; call++) {
        run();
    }
}
