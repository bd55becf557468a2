/* Simulates a plant with three sensors, and injects one kind of fault in each round.
 *
 * Without MODEL defined, this prints a log to fit. With it, this runs model.c for argv[1] samples.
 * Each fault is followed by a recovery period, after which it prints the fault and the RMS error.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { NO_FAULT, REST, DRIFT, DROPOUTS, STUCK, SPIKES, NANS, INFINITIES, FAULT_COUNT };
enum { FAULT_SAMPLES = 150000, RECOVERY_SAMPLES = 100000, SCORED_SAMPLES = 5000 };

static uint64_t seed = 88172645463325252u;
static double level, last_state, previous_state, last_level, smoothed_level, signals[4]; /* three inputs, then the output */

static double draw_uniform(void)
{
    seed ^= seed << 13;
    seed ^= seed >> 7;
    seed ^= seed << 17;
    return (double)(seed >> 11) / 9007199254740992.0 - 0.5;
}

static void advance_plant(int fault, long k)
{
    const double gain = (fault == DRIFT) ? 1.0 + 0.3 * (double)k / FAULT_SAMPLES : 1.0;
    const double state = 1.2 * last_state - 0.5 * previous_state + gain * 0.3 * last_level;
    const double stuck = signals[3];
    const int index = (int)(seed % 4u);

    if (fault != REST && k % 7 == 0) {
        level = draw_uniform();
    }
    previous_state = last_state;
    last_state = state;
    last_level = level;
    smoothed_level += 0.1 * (level - smoothed_level);
    signals[0] = level;
    signals[1] = state / gain + 0.01 * draw_uniform();
    signals[2] = smoothed_level + 0.01 * draw_uniform();
    signals[3] = state + 0.01 * draw_uniform();
    if (fault == DROPOUTS && k % 5000 < 1000) {
        signals[k / 5000 % 4] = 0.0;
    } else if (fault == STUCK && k % 20000 < 10000) {
        signals[3] = stuck;
    } else if (fault == SPIKES && k % 97 == 0) {
        signals[index] =
            draw_uniform() * pow(10.0, 40.0 * (draw_uniform() + 0.5) * (draw_uniform() + 0.5));
    } else if (fault == NANS && (k % 31 == 0 || k % 30000 < 5000)) {
        signals[index] = NAN;
    } else if (fault == INFINITIES && k % 53 < 3) {
        signals[index] = (draw_uniform() < 0.0) ? -INFINITY : INFINITY;
    }
}

#ifndef MODEL
int main(void)
{
    puts("a,b,c,y");
    for (long k = 0; k < 3000; k++) {
        advance_plant(NO_FAULT, k);
        printf("%.9g,%.9g,%.9g,%.9g\n", signals[0], signals[1], signals[2], signals[3]);
    }
    return 0;
}
#else
#include "model.h"

#ifdef MODEL_Y_LSB
static REAL quantize(double value, double offset, double lsb)
{
    const double largest = (sizeof(REAL) == 2u) ? INT16_MAX : INT32_MAX;
    return (REAL)lround(fmax(fmin((value - offset) / lsb, largest), -largest - 1.0)); /* NaN gives the maximum */
}
#endif

/* Updates the model with `signals`. Returns the prediction error, or a monitor's alarm index. */
static double update_model(model_t *model)
{
#ifdef MODEL_Y_LSB
    const REAL u[] = {quantize(signals[0], MODEL_U_A_OFFSET, MODEL_U_A_LSB), 0, 0};
    const REAL y = quantize(signals[3], MODEL_Y_OFFSET, MODEL_Y_LSB);
    const double prediction = MODEL_Y_OFFSET + MODEL_Y_LSB * model_update(model, u, y);
#else
    const REAL u[] = {(REAL)signals[0], (REAL)signals[1], (REAL)signals[2]};
    const double prediction = model_update(model, u, (REAL)signals[3]);
#endif
    if (!isfinite(prediction)) {
        exit(2);
    }
    return IS_MONITOR ? prediction : signals[3] - prediction;
}

int main(int argc, char *argv[])
{
    const long round_count = atol(argv[argc - 1]) / (FAULT_SAMPLES + RECOVERY_SAMPLES);
    static REAL state[MODEL_STATE_SIZE];
    model_t model;

    model_init(&model);
    for (long round = 0; round < round_count; round++) {
        const int fault = (int)(round % FAULT_COUNT);
        double squared_error_sum = 0.0;

        for (long k = 0; k < FAULT_SAMPLES + RECOVERY_SAMPLES; k++) {
            advance_plant((k < FAULT_SAMPLES) ? fault : NO_FAULT, k);
            const double error = update_model(&model);

            if (k >= FAULT_SAMPLES + RECOVERY_SAMPLES - SCORED_SAMPLES) {
                squared_error_sum += error * error;
            }
            if (k % 101 == 0) {
                model_export_state(&model, state);
                for (int i = 0; i < MODEL_STATE_SIZE; i++) {
                    if (!isfinite((double)state[i])) {
                        return 3;
                    }
                }
            }
        }
        printf("%d %.9g\n", fault, sqrt(squared_error_sum / SCORED_SAMPLES));
    }
    return 0;
}
#endif
