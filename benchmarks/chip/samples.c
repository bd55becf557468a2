/* Drives the update of a generated model, which is named m, over the rows {y, u} of samples.inc.
 * The build defines TYPE and WARM_UP, the number of rows that are not metered. */
#include "m.h"

static const TYPE samples[][2] = {
#include "samples.inc"
};
enum { SAMPLE_COUNT = sizeof samples / sizeof samples[0] };

static m_t model;
TYPE predictions[SAMPLE_COUNT];

static void update_rows(int start, int stop)
{
    for (int k = start; k < stop; k++) {
        predictions[k] = m_update(&model, &samples[k][1], samples[k][0]);
    }
}

void warm_up(void)
{
    m_init(&model);
    update_rows(0, WARM_UP);
}

void run(void)
{
    update_rows(WARM_UP, SAMPLE_COUNT);
}
