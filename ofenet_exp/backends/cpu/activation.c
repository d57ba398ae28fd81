/* Batch norm and the activation of one OFENet layer, forward and backward. activation.py calls this. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef struct { /* as in activation.py; each unit is a row of `batch` floats */
    float *raw, *raw_gradient, *output, *output_gradient;
    float *gain, *shift, *mean, *variance, *gain_gradient, *shift_gradient, *inverse_std; /* null without norm */
    ptrdiff_t stack, raw_stride, output_stride, units, batch, silu;
    float momentum, eps;
} Layer;

/* 1 / (1 + exp(-x)), with exp(-x) as 2^n exp(r), in a form that the compiler vectorises. */
static inline float sigmoid(float x) {
    float y = x < -80 ? 80 : x > 80 ? -80 : -x, n = __builtin_rintf(y * 1.44269504f);
    float r = y - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts */
    float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
    union { uint32_t bits; float value; } power = {(uint32_t)((int32_t)n + 127) << 23};
    return 1 / (1 + series * power.value);
}

/* Leaves the row standardised, which is what the backward pass needs. */
static void standardise(const Layer *l, ptrdiff_t unit, float *row) {
    const ptrdiff_t batch = l->batch;
    float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
    for (ptrdiff_t i = 0; i < batch; i++) sum += row[i];
    float mean = sum / batch;
#pragma omp simd reduction(+ : squares)
    for (ptrdiff_t i = 0; i < batch; i++) squares += (row[i] - mean) * (row[i] - mean);
    float inverse_std = l->inverse_std[unit] = 1 / sqrtf(squares / batch + l->eps);
    for (ptrdiff_t i = 0; i < batch; i++) row[i] = (row[i] - mean) * inverse_std;
    l->mean[unit] += l->momentum * (mean - l->mean[unit]);
    l->variance[unit] += l->momentum * (squares / (batch - 1) - l->variance[unit]);
}

void layer_forward(const Layer *l) {
    const ptrdiff_t batch = l->batch;
    for (ptrdiff_t s = 0; s < l->stack; s++)
        for (ptrdiff_t unit = 0; unit < l->units; unit++) {
            float *restrict row = l->raw + s * l->raw_stride + unit * batch;
            float *restrict out = l->output + s * l->output_stride + unit * batch;
            float gain = l->gain ? l->gain[unit] : 1, shift = l->gain ? l->shift[unit] : 0;
            if (l->gain) standardise(l, unit, row);
            if (l->silu)
                for (ptrdiff_t i = 0; i < batch; i++) out[i] = (gain * row[i] + shift) * sigmoid(gain * row[i] + shift);
            else
                for (ptrdiff_t i = 0; i < batch; i++) out[i] = gain * row[i] + shift < 0 ? 0 : gain * row[i] + shift;
        }
}

/* For a stack of one. */
void layer_backward(const Layer *l) {
    const ptrdiff_t batch = l->batch;
    for (ptrdiff_t unit = 0; unit < l->units; unit++) {
        const float *row = l->raw + unit * batch, *incoming = l->output_gradient + unit * batch;
        float *restrict gradient = l->raw_gradient + unit * batch;
        float gain = l->gain ? l->gain[unit] : 1, shift = l->gain ? l->shift[unit] : 0;
        if (l->silu)
            for (ptrdiff_t i = 0; i < batch; i++) {
                float x = gain * row[i] + shift, s = sigmoid(x);
                gradient[i] = incoming[i] * s * (1 + x * (1 - s));
            }
        else
            for (ptrdiff_t i = 0; i < batch; i++) gradient[i] = incoming[i] * (gain * row[i] + shift > 0);
        if (!l->gain) continue;
        float sum = 0, along = 0;
#pragma omp simd reduction(+ : sum, along)
        for (ptrdiff_t i = 0; i < batch; i++) sum += gradient[i], along += gradient[i] * row[i];
        l->shift_gradient[unit] = sum, l->gain_gradient[unit] = along;
        float scale = gain * l->inverse_std[unit], mean = sum / batch, slope = along / batch;
        for (ptrdiff_t i = 0; i < batch; i++) gradient[i] = scale * (gradient[i] - mean - slope * row[i]);
    }
}
