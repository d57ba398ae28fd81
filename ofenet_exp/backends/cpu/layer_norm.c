/* Layer norm over the units of each sample, then ReLU. layer_norm.py calls this. */
#include <math.h>
#include <stddef.h>

typedef struct { /* as in layer_norm.py; each unit is a row of `batch` floats */
    float *units, *gradient, *normal, *inverse_std, *sums, *gain, *shift, *gain_gradient, *shift_gradient;
    ptrdiff_t width, batch;
    float eps;
} LayerNorm;

#define EACH_SAMPLE _Pragma("omp simd") for (ptrdiff_t i = 0; i < batch; i++)

void layer_norm_forward(const LayerNorm *l) {
    const ptrdiff_t width = l->width, batch = l->batch;
    const float share = 1.f / width, eps = l->eps;
    float *mean = l->sums, *inverse_std = l->inverse_std;
    EACH_SAMPLE mean[i] = inverse_std[i] = 0;
    for (float *row = l->units; row < l->units + width * batch; row += batch) EACH_SAMPLE mean[i] += share * row[i];
    for (float *row = l->units; row < l->units + width * batch; row += batch)
        EACH_SAMPLE inverse_std[i] += (row[i] - mean[i]) * (row[i] - mean[i]);
    EACH_SAMPLE inverse_std[i] = 1 / sqrtf(share * inverse_std[i] + eps);
    for (ptrdiff_t unit = 0; unit < width; unit++) {
        float *row = l->units + unit * batch, *normal = l->normal + unit * batch;
        const float gain = l->gain[unit], shift = l->shift[unit];
        EACH_SAMPLE {
            float x = (row[i] - mean[i]) * inverse_std[i], y = gain * x + shift;
            normal[i] = x, row[i] = y < 0 ? 0 : y;
        }
    }
}

/* The gradient has already passed the ReLU. */
void layer_norm_backward(const LayerNorm *l) {
    const ptrdiff_t width = l->width, batch = l->batch;
    const float share = 1.f / width, *inverse_std = l->inverse_std;
    float *mean = l->sums, *slope = l->sums + batch;
    EACH_SAMPLE mean[i] = slope[i] = 0;
    for (ptrdiff_t unit = 0; unit < width; unit++) {
        const float *row = l->gradient + unit * batch, *normal = l->normal + unit * batch, gain = share * l->gain[unit];
        float sum = 0, along = 0;
#pragma omp simd reduction(+ : sum, along)
        for (ptrdiff_t i = 0; i < batch; i++) {
            float g = row[i], product = g * normal[i];
            sum += g, along += product, mean[i] += gain * g, slope[i] += gain * product;
        }
        if (l->gain_gradient) l->shift_gradient[unit] = sum, l->gain_gradient[unit] = along;
    }
    for (ptrdiff_t unit = 0; unit < width; unit++) {
        float *row = l->gradient + unit * batch;
        const float *normal = l->normal + unit * batch, gain = l->gain[unit];
        EACH_SAMPLE row[i] = inverse_std[i] * (gain * row[i] - mean[i] - slope[i] * normal[i]);
    }
}
