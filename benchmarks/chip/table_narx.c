/* A frozen NARX model as general-purpose code runs it: a loop over a table of terms, unguarded.
 * The build writes model_table.h, with TERMS, DEGREE, LAGS, coefficient[] and factor[][]. */
#include "model_table.h"

static float samples[2 * LAGS + 1]; /* u[k] and before, then y[k-1] and before */

__attribute__((noipa)) float simulate(const float *theta, const signed char (*table)[DEGREE], int terms, float u)
{
    float sum = 0.0f;

    for (int i = LAGS; i > 0; i--) {
        samples[i] = samples[i - 1];
    }
    samples[0] = u;
    for (int term = 0; term < terms; term++) {
        float product = theta[term];
        for (int i = 0; i < DEGREE && table[term][i] >= 0; i++) {
            product *= samples[table[term][i]];
        }
        sum += product;
    }
    for (int i = 2 * LAGS; i > LAGS + 1; i--) {
        samples[i] = samples[i - 1];
    }
    samples[LAGS + 1] = sum;
    return sum;
}

void run(void)
{
    for (int k = 0; k < 8; k++) {
        simulate(coefficient, factor, TERMS, 0.1f * (float)k);
    }
}
