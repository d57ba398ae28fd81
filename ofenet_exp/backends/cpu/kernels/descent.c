/* The squared error's gradient, and a step of Adam or RMSprop that moves the target network in the same pass. */
#include "kernel.h"

/* Each critic's values become the gradient of its mean squared error, and this share of that is added to a total. */
KERNEL(squared_error, 1) {
    const Matrix values = tensors[0], target = tensors[1];
    Vector sum = ALL(0);
    for (float *at = values.at; at < values.at + values.size; at += target.size)
        ALONG(target.size) {
            Vector error = load(at + j, n) - load(target.at + j, n);
            sum += error * error, store(at + j, error * (2.f / target.size), n);
        }
    *tensors[2].at += numbers[0] * sum_of(sum) / target.size;
}

enum { WEIGHT, GRADIENT, TARGET, STEPS, SQUARE, MEAN, EACH }; /* RMSprop has no mean */

/* The gradients may be those of only `members` of an ensemble, from `first` on. The step counts with its first. */
KERNEL(descend, 10) {
    const double lr = numbers[0], beta1 = numbers[1], beta2 = numbers[2], decay = numbers[4], max_norm = numbers[6];
    const float eps = numbers[3], tau = numbers[7], penalty = numbers[5] ? 0 : decay, kept = numbers[5] ? 1 - lr * decay : 1;
    const float new_mean = 1 - beta1, old_square = beta2, new_square = 1 - beta2;
    const ptrdiff_t first = numbers[8], members = numbers[9];
    double squares = 0;
    for (const Matrix *t = tensors; max_norm && t < tensors + tensor_count; t += EACH) {
        Vector sum = ALL(0);
        ALONG(t[GRADIENT].size) sum += load(t[GRADIENT].at + j, n) * load(t[GRADIENT].at + j, n);
        squares += sum_of(sum);
    }
    const float norm = sqrt(squares) + 1e-6, clip = max_norm && !(norm <= max_norm) ? max_norm / norm : 1; /* as torch's */
    float steps = 0, rate = 0, unbias = 0;
    for (const Matrix *t = tensors; t < tensors + tensor_count; t += EACH) {
        if ((*t[STEPS].at += !first) != steps) {
            steps = *t[STEPS].at;
            rate = lr / (1 - pow(beta1, steps)), unbias = t[MEAN].at ? 1 / sqrt(1 - pow(beta2, steps)) : 1;
        }
        const ptrdiff_t start = t[GRADIENT].size / members * first;
        float *weight = t[WEIGHT].at + start, *gradient = t[GRADIENT].at, *square = t[SQUARE].at + start;
        float *mean = t[MEAN].at ? t[MEAN].at + start : NULL, *target = t[TARGET].at ? t[TARGET].at + start : NULL;
        ALONG(t[GRADIENT].size) {
            Vector w = load(weight + j, n), g = clip * load(gradient + j, n) + penalty * w;
            Vector s = old_square * load(square + j, n) + new_square * g * g;
            if (mean) g = load(mean + j, n) + new_mean * (g - load(mean + j, n)), store(mean + j, g, n);
            w = kept * w - rate * g / (VECTOR(sqrt)(s) * unbias + eps);
            store(square + j, s, n), store(weight + j, w, n);
            if (target) add_to(target + j, tau * (w - load(target + j, n)), n);
        }
    }
}
