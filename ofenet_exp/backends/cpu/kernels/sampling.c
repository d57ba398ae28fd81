/* Dropout, and the squashed Gaussian of nets/gaussian.py. */
#include "kernel.h"

/* In place. The same seed drops the same entries of the gradient. It leaps from one dropped entry to the next. */
KERNEL(drop, 2) {
    const Matrix x = tensors[0];
    const float leap = 1 / log1p(-numbers[0]), scale = numbers[1];
    uint64_t state = *(uint64_t *)tensors[1].at;
    if (scale != 1) ALONG(x.size) store(x.at + j, scale * load(x.at + j, n), n);
    for (ptrdiff_t i = -1;; x.at[i] = 0) {
        state = state * 6364136223846793005u + 1442695040888963407u; /* Knuth's generator */
        if ((i += 1 + (ptrdiff_t)fminf(leap * logf(((state >> 40) + 1) * 0x1p-24f), x.size)) >= x.size) return;
    }
}

/* A row of `output` holds the means, and then the log standard deviations. */
KERNEL(squash, 2) {
    const Matrix output = tensors[0], noise = tensors[1], action = tensors[2];
    const float constant = 0.918938533f + 1.386294361f; /* log(2 pi) / 2 + 2 log 2 */
    for (ptrdiff_t i = 0; i < noise.rows; i++) {
        Vector sum = ALL(0);
        ALONG(noise.columns) {
            Vector log_std = within(load(row(output, i) + noise.columns + j, n), numbers[0], numbers[1]);
            Vector e = load(row(noise, i) + j, n), u = load(row(output, i) + j, n) + exp_plus(log_std, 0) * e;
            store(row(action, i) + j, activated(u, TANH), n);
            /* log(1 + exp(-2|u|)) is 2 atanh t, which stays finite where the tanh saturates. */
            Vector small = exp_plus(-2 * magnitude(u), 0), t = small / (2 + small), series = ALL(0);
            for (float power = 13; power > 0; power -= 2) series = series * t * t + 1 / power;
            Vector terms = 2 * magnitude(u) + 4 * t * series - 0.5f * e * e - log_std - constant;
            sum += load((float *)&terms, n);
        }
        tensors[3].at[i] = sum_of(sum);
    }
}

KERNEL(squash_back, 2) {
    const Matrix output = tensors[0], noise = tensors[1], action = tensors[2], to_output = tensors[5];
    for (ptrdiff_t i = 0; i < noise.rows; i++)
        ALONG(noise.columns) {
            const float to_log_prob = tensors[4].at[i];
            Vector raw = load(row(output, i) + noise.columns + j, n), log_std = within(raw, numbers[0], numbers[1]);
            Vector a = load(row(action, i) + j, n), to_mean = load(row(tensors[3], i) + j, n) * (1 - a * a) + 2 * to_log_prob * a;
            Vector to_log_std = to_mean * exp_plus(log_std, 0) * load(row(noise, i) + j, n) - to_log_prob;
            store(row(to_output, i) + j, to_mean, n);
            store(row(to_output, i) + noise.columns + j, WHERE(raw == log_std, to_log_std, ALL(0)), n);
        }
}
