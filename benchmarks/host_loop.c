/* Prints the nanoseconds that one update of model.c takes on this computer, on ordinary samples. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

#ifndef MODEL_N_OUTPUTS
#define MODEL_N_OUTPUTS 1
#endif
enum { ROWS = 4096, ROUNDS = 500 };

int main(void)
{
    static REAL u[ROWS * MODEL_N_INPUTS], y[ROWS * MODEL_N_OUTPUTS], made[ROWS * MODEL_N_OUTPUTS];
    const double size = (sizeof(REAL) == 2u) ? 8000.0 : 1.0;
    model_t model;

    for (int i = 0; i < ROWS * MODEL_N_INPUTS; i++) {
        u[i] = (REAL)(size * ((double)rand() / RAND_MAX - 0.5));
    }
    model_init(&model);
    (void)model_simulate_block(&model, u, y, ROWS);
    const clock_t start = clock();
    for (int round = 0; round < ROUNDS; round++) {
        (void)model_update_block(&model, u, y, made, ROWS);
    }
    printf("%.0f\n", 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / ROUNDS / ROWS);
    return 0;
}
