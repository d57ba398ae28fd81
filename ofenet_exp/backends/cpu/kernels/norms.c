/* Norms over a batch and over each of its rows, with the activation that follows. layers.py calls these. */
#include "kernel.h"

/* The rows of what the forward pass keeps for the backward one. A unit becomes (x - CENTRE) SCALE + SHIFT. */
enum { CENTRE, INVERSE, SCALE, SHIFT, R, D, SUM, ALONG_X };
#define KEPT(name) load(row(kept, name) + j, LANES)
#define KEEP(name, value) store(row(kept, name) + j, value, LANES)

/* Batch norm, or with `most_scale` its renormalising form. Without a mean it is a gain alone, which is optional too. */
KERNEL(batch_norm, 8) {
    const int activation = numbers[0], learns = numbers[1], first = numbers[2];
    const float momentum = numbers[3], eps = numbers[4], most_scale = numbers[5], most_shift = numbers[6];
    const Matrix x = tensors[0], out = tensors[1], kept = tensors[2];
    float *gain = tensors[3].at, *shift = tensors[4].at, *mean = tensors[5].at, *variance = tensors[6].at;
    int64_t *passes = (int64_t *)tensors[7].at;
    const int corrects = learns && (*passes)++ >= numbers[7] && most_scale;
    ALONG(x.columns) KEEP(SUM, ALL(0)), KEEP(ALONG_X, ALL(0));
    for (ptrdiff_t i = 1; learns && i < x.rows; i++)
        ALONG(x.columns) {
            Vector gap = load(row(x, i) + j, n) - load(x.at + j, n); /* from the first row, so that no digits cancel */
            KEEP(SUM, KEPT(SUM) + gap), KEEP(ALONG_X, KEPT(ALONG_X) + gap * gap);
        }
    ALONG(x.columns) {
        Vector centre = load_or(0, mean, j, n), spread = VECTOR(sqrt)(load_or(1, variance, j, n) + eps), r = ALL(1), d = ALL(0);
        if (learns) {
            Vector gap = KEPT(SUM) / (float)x.rows, square = within(KEPT(ALONG_X) / (float)x.rows - gap * gap, 0, INFINITY);
            Vector own_centre = load(x.at + j, n) + gap, own_spread = VECTOR(sqrt)(square + eps);
            if (corrects) r = within(own_spread / spread, 1 / most_scale, most_scale);
            if (corrects) d = within((own_centre - centre) / spread, -most_shift, most_shift);
            if (!most_scale) square *= x.rows / (x.rows - 1.f);
            add_to(mean + j, momentum * (own_centre - centre), n);
            add_to(variance + j, momentum * (square - load(variance + j, n)), n);
            centre = own_centre, spread = own_spread;
        }
        KEEP(CENTRE, centre), KEEP(INVERSE, 1 / spread), KEEP(R, r), KEEP(D, d);
        KEEP(SCALE, load_or(1, gain, j, n) * r / spread), KEEP(SHIFT, load_or(0, shift, j, n) + load_or(1, gain, j, n) * d);
    }
    for (ptrdiff_t i = 0; i < x.rows; i++)
        ALONG(x.columns) {
            Vector normal = (load(row(x, i) + j, n) - KEPT(CENTRE)) * KEPT(SCALE) + KEPT(SHIFT);
            store(row(out, i) + first + j, activated(normal, activation), n);
        }
}

/* For no activation, ReLU or SiLU, whose slopes follow from their inputs. */
KERNEL(batch_norm_back, 3) {
    const int activation = numbers[0], learns = numbers[1], first = numbers[2];
    const Matrix x = tensors[0], gradient = tensors[1], kept = tensors[2], to_x = tensors[3];
    float *to_gain = tensors[4].at, *to_shift = tensors[5].at;
    ALONG(x.columns) KEEP(SUM, ALL(0)), KEEP(ALONG_X, ALL(0));
    for (ptrdiff_t i = 0; i < x.rows; i++)
        ALONG(x.columns) {
            Vector gap = load(row(x, i) + j, n) - KEPT(CENTRE);
            Vector g = back_through(load(row(gradient, i) + first + j, n), gap * KEPT(SCALE) + KEPT(SHIFT), activation);
            KEEP(SUM, KEPT(SUM) + g), KEEP(ALONG_X, KEPT(ALONG_X) + g * gap);
            store(row(to_x, i) + j, g * KEPT(SCALE), n);
        }
    ALONG(x.columns) {
        Vector along = KEPT(ALONG_X) * KEPT(INVERSE), share = KEPT(SCALE) / (float)x.rows;
        if (to_gain) store(to_gain + j, KEPT(R) * along + KEPT(D) * KEPT(SUM), n);
        if (to_shift) store(to_shift + j, KEPT(SUM), n);
        KEEP(SUM, KEPT(SUM) * share), KEEP(ALONG_X, along * KEPT(INVERSE) * share);
    }
    for (ptrdiff_t i = 0; learns && i < x.rows; i++)
        ALONG(x.columns) add_to(row(to_x, i) + j, -KEPT(SUM) - (load(row(x, i) + j, n) - KEPT(CENTRE)) * KEPT(ALONG_X), n);
}

enum { LAYER, ROOT_MEAN_SQUARE, LENGTH, AVERAGE }; /* what a row is divided by; as in layers.py */

/* It keeps each row's centre, and the inverse of its size. The last two kinds take `eps` as the least size. */
KERNEL(row_norm, 3) {
    const int kind = numbers[0], activation = numbers[1];
    const float eps = numbers[2];
    for (ptrdiff_t s = 0; s < tensors[0].stack; s++) {
        const Matrix x = member(tensors[0], s), out = member(tensors[1], s), kept = member(tensors[2], s);
        const float *gain = row(tensors[3], chosen(tensors[5], s)), *shift = row(tensors[4], chosen(tensors[5], s));
        for (ptrdiff_t i = 0; i < x.rows; i++) {
            const float *at = row(x, i);
            Vector sum = ALL(0), sizes = ALL(0);
            if (kind == LAYER) ALONG(x.columns) sum += load(at + j, n);
            const float centre = sum_of(sum) / x.columns;
            ALONG(x.columns) {
                Vector gap = load(at + j, n) - centre;
                if (n < LANES) gap = load((float *)&gap, n);
                if (kind == AVERAGE) sizes += magnitude(gap);
                else sizes += gap * gap;
            }
            float size = sum_of(sizes) / (kind == LENGTH ? 1 : x.columns);
            size = kind == AVERAGE ? size : sqrtf(kind == LENGTH ? size : size + eps);
            row(kept, i)[0] = centre, row(kept, i)[1] = 1 / (kind >= LENGTH && size < eps ? eps : size);
        }
        for (ptrdiff_t i = 0; i < x.rows; i++) {
            const float centre = row(kept, i)[0], inverse = row(kept, i)[1];
            ALONG(x.columns) {
                Vector normal = (load(row(x, i) + j, n) - centre) * inverse;
                store(row(out, i) + j, activated(normal * load_or(1, gain, j, n) + load_or(0, shift, j, n), activation), n);
            }
        }
    }
}

/* In place, for any activation but SiLU. */
KERNEL(row_norm_back, 3) {
    const int kind = numbers[0], activation = numbers[1];
    const float eps = numbers[2];
    for (ptrdiff_t s = 0; s < tensors[0].stack; s++) {
        const Matrix x = member(tensors[0], s), y = member(tensors[1], s), kept = member(tensors[2], s);
        const float *gain = row(tensors[3], chosen(tensors[7], s));
        float *to_gain = row(tensors[5], s), *to_shift = row(tensors[6], s);
        if (to_gain) memset(to_gain, 0, sizeof(float) * x.columns);
        if (to_shift) memset(to_shift, 0, sizeof(float) * x.columns);
        for (ptrdiff_t i = 0; i < x.rows; i++) {
            const float centre = row(kept, i)[0], inverse = row(kept, i)[1], *at = row(x, i);
            float *gradient = row(member(tensors[4], s), i);
            Vector sum = ALL(0), along = ALL(0);
            ALONG(x.columns) {
                Vector normal = (load(at + j, n) - centre) * inverse, g = load(gradient + j, n);
                if (activation) g = back_through(g, load(row(y, i) + j, n), activation);
                if (to_gain) add_to(to_gain + j, g * normal, n);
                if (to_shift) add_to(to_shift + j, g, n);
                store(gradient + j, g *= load_or(1, gain, j, n), n);
                sum += g, along += g * normal;
            }
            const float level = kind == LAYER ? sum_of(sum) / x.columns : 0;
            const float slope = kind >= LENGTH && inverse == 1 / eps ? 0 : sum_of(along) / (kind == LENGTH ? 1 : x.columns);
            ALONG(x.columns) {
                Vector normal = (load(at + j, n) - centre) * inverse;
                if (kind == AVERAGE) normal = WHERE(normal > 0, ALL(1), WHERE(normal < 0, ALL(-1), normal));
                store(gradient + j, inverse * (load(gradient + j, n) - level - slope * normal), n);
            }
        }
    }
}
