/* Adam's step and the target network's average, in one pass over the weights. */
#include <math.h>
#include <stddef.h>

typedef struct { /* as in flat_optimizers.py */
    float *weights, *gradient, *mean, *square, *steps, *target; /* the target may be null */
    ptrdiff_t size, decoupled;
    double lr, beta1, beta2, eps, weight_decay, tau;
} Adam;

void adam_step(const Adam *a) {
    float *restrict weights = a->weights, *restrict mean = a->mean, *restrict square = a->square;
    float *restrict target = a->target;
    const float *restrict gradient = a->gradient;
    const ptrdiff_t size = a->size;
    const float rate = a->lr / (1 - pow(a->beta1, *a->steps)), unbias = 1 / sqrt(1 - pow(a->beta2, *a->steps));
    const float new_mean = 1 - a->beta1, old_square = a->beta2, new_square = 1 - a->beta2, eps = a->eps, tau = a->tau;
    const float penalty = a->decoupled ? 0 : a->weight_decay, kept = a->decoupled ? 1 - a->lr * a->weight_decay : 1;
#pragma omp simd
    for (ptrdiff_t i = 0; i < size; i++) {
        float g = gradient[i] + penalty * weights[i];
        mean[i] += new_mean * (g - mean[i]);
        square[i] = old_square * square[i] + new_square * g * g;
        weights[i] = kept * weights[i] - rate * mean[i] / (sqrtf(square[i]) * unbias + eps);
        if (target) target[i] += tau * (weights[i] - target[i]);
    }
}
