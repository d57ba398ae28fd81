/* Batch renormalisation, as nets/renorm.py defines it. renorm.py calls this. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef struct { float mean, inverse_std, r, d; } Statistics;

typedef struct { /* as in renorm.py; each unit is a row of `batch` floats */
    float *units, *normal, *gradient, *gain, *shift, *gain_gradient, *shift_gradient, *mean, *variance;
    Statistics *used;
    int64_t *passes;
    ptrdiff_t width, batch, learning, after_relu, plain_passes;
    float momentum, eps, most_scale, most_shift;
} Renorm;

static inline float within(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

/* It moves the running statistics too. */
static Statistics of_batch(const Renorm *l, ptrdiff_t unit) {
    const ptrdiff_t batch = l->batch;
    const float *row = l->units + unit * batch;
    float mean = 0, variance = 0;
#pragma omp simd reduction(+ : mean)
    for (ptrdiff_t i = 0; i < batch; i++) mean += row[i];
    mean /= batch;
#pragma omp simd reduction(+ : variance)
    for (ptrdiff_t i = 0; i < batch; i++) variance += (row[i] - mean) * (row[i] - mean);
    variance /= batch;
    const float spread = sqrtf(variance + l->eps), running_spread = sqrtf(l->variance[unit] + l->eps);
    Statistics s = {mean, 1 / spread, 1, 0};
    if (*l->passes >= l->plain_passes) {
        s.r = within(spread / running_spread, 1 / l->most_scale, l->most_scale);
        s.d = within((mean - l->mean[unit]) / running_spread, -l->most_shift, l->most_shift);
    }
    l->mean[unit] += l->momentum * (mean - l->mean[unit]);
    l->variance[unit] += l->momentum * (variance - l->variance[unit]);
    return s;
}

void renorm_forward(const Renorm *l) {
    const ptrdiff_t batch = l->batch;
    for (ptrdiff_t unit = 0; unit < l->width; unit++) {
        const Statistics s = l->used[unit] =
            l->learning ? of_batch(l, unit) : (Statistics){l->mean[unit], 1 / sqrtf(l->variance[unit] + l->eps), 1, 0};
        const float scale = l->gain[unit] * s.r * s.inverse_std, shift = l->shift[unit] + l->gain[unit] * s.d;
        const float *restrict row = l->units + unit * batch;
        float *restrict normal = l->normal + unit * batch;
        for (ptrdiff_t i = 0; i < batch; i++) normal[i] = (row[i] - s.mean) * scale + shift;
    }
    *l->passes += l->learning;
}

/* In place: the gradient of `normal` becomes that of the units, from before their ReLU if they had one. */
void renorm_backward(const Renorm *l) {
    const ptrdiff_t batch = l->batch;
    const float silent = l->after_relu ? 0 : -INFINITY;
    for (ptrdiff_t unit = 0; unit < l->width; unit++) {
        const Statistics s = l->used[unit];
        const float *restrict row = l->units + unit * batch;
        float *restrict gradient = l->gradient + unit * batch, sum = 0, along = 0;
        if (l->learning) {
#pragma omp simd reduction(+ : sum, along)
            for (ptrdiff_t i = 0; i < batch; i++) sum += gradient[i], along += gradient[i] * (row[i] - s.mean);
            along *= s.inverse_std;
            l->shift_gradient[unit] = sum, l->gain_gradient[unit] = s.r * along + s.d * sum;
        }
        const float scale = l->gain[unit] * s.r * s.inverse_std;
        const float level = sum / batch, slope = along * s.inverse_std / batch;
        for (ptrdiff_t i = 0; i < batch; i++) {
            float through = scale * (gradient[i] - level - slope * (row[i] - s.mean));
            gradient[i] = row[i] <= silent ? 0 : through;
        }
    }
}
