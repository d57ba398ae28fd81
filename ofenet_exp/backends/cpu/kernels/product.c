/* Linear layers, forward and backward.
 *
 * A general BLAS clears the result, copies both factors, and leaves the bias and the ReLU to other passes. At a few
 * hundred units those passes show. Here a panel of one factor stays in the first-level cache while the other's rows
 * go by, and a tile's sums stay in the registers.
 */
#include <stdlib.h>
#include "kernel.h"

enum { ROWS = 6, VECTORS = LANES / 4, COLUMNS = VECTORS * LANES, DEPTH = 288, FEW = 3 };
enum { SMALL = 8192 }; /* a matrix of so many floats stays in the first-level cache */
#define INLINED static inline __attribute__((always_inline))

#ifdef __AVX512BF16__ /* A lane can hold two numbers in bfloat16, and one instruction multiplies both. */
enum { HAS_PAIRS = 1 };
#define PAIRS_ADDED(a, b, sum) _mm512_dpbf16_ps(sum, (__m512bh)(a), (__m512bh)(b))
INLINED Vector in_bfloat16(Vector x, Vector partner) {
    const Bits lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, in_turn = (lane + LANES) << 16 | lane;
    return (Vector)_mm512_permutexvar_epi16((__m512i)in_turn, (__m512i)_mm512_cvtne2ps_pbh(x, partner));
}
#else
enum { HAS_PAIRS = 0 };
#define PAIRS_ADDED(a, b, sum) (sum)
INLINED Vector in_bfloat16(Vector x, Vector partner) { return (Vector)(((Bits)x + 0x7fff + ((Bits)x >> 16 & 1)) & 0xffff0000); }
#endif

static Matrix transposed(Matrix m) { return (Matrix){m.at, 1, m.columns, m.rows, m.size, 0, m.right, m.down}; }

/* A factor whose columns are summed over. With pairs, its column k shares a lane with its column k + depth. */
typedef struct { Matrix m; ptrdiff_t depth; int halved; } Factor;

/* A block of a factor: `lines` rows or columns, whichever lie in memory, of `length` floats each. */
typedef struct { const float *at; ptrdiff_t lines, length, step, to_partner, with_partners; int along, is_far; } Block;

INLINED Vector lanes_at(const Block *b, ptrdiff_t line, ptrdiff_t j, ptrdiff_t count, int halved, int is_whole) {
    const float *at = b->at + line * b->step + j;
    if (!halved) return load(at, is_whole ? LANES : count);
    const ptrdiff_t partners = !HAS_PAIRS ? 0 : is_whole ? LANES : b->along ? b->with_partners - j : line < b->with_partners ? count : 0;
    return in_bfloat16(load(at, is_whole ? LANES : count), load(at + b->to_partner, partners));
}

/* `LANES` lines become columns. */
INLINED void turn_square(const Block *b, ptrdiff_t line, ptrdiff_t j, float *to, ptrdiff_t down, int halved, int is_whole) {
    Vector v[LANES], zipped[LANES];
#pragma GCC unroll 16
    for (int l = 0; l < LANES; l++) {
        if (b->is_far) __builtin_prefetch(b->at + (line + LANES + l) * b->step + j, 0, 2);
        if (b->is_far && halved && HAS_PAIRS) __builtin_prefetch(b->at + (line + LANES + l) * b->step + j + b->to_partner, 0, 2);
        v[l] = is_whole || line + l < b->lines ? lanes_at(b, line + l, j, b->length - j, halved, is_whole) : ALL(0);
    }
#pragma GCC unroll 4
    for (int stage = 1; stage < LANES; stage *= 2) {
#pragma GCC unroll 8
        for (int l = 0; l < LANES / 2; l++) zip(v[l], v[l + LANES / 2], zipped + 2 * l);
#pragma GCC unroll 16
        for (int l = 0; l < LANES; l++) v[l] = zipped[l];
    }
#pragma GCC unroll 16
    for (int l = 0; l < LANES; l++) store(to + (j + l) * down + line, v[l], LANES);
}

INLINED void copy_block(const Block b, int turns, float *to, ptrdiff_t down, int halved) {
    for (ptrdiff_t line = 0; turns && line < b.lines; line += LANES)
        ALONG(b.length) {
            const int has_partners = !(halved && HAS_PAIRS) || (b.along ? j : line) + LANES <= b.with_partners;
            if (n >= LANES && line + LANES <= b.lines && has_partners) turn_square(&b, line, j, to, down, halved, 1);
            else turn_square(&b, line, j, to, down, halved, 0);
        }
    for (ptrdiff_t line = 0; !turns && line < b.lines; line++)
        ALONG(b.length) {
            if (b.is_far) __builtin_prefetch(b.at + (line + 8) * b.step + j, 0, 2);
            if (b.is_far && halved && HAS_PAIRS) __builtin_prefetch(b.at + (line + 8) * b.step + j + b.to_partner, 0, 2);
            store(to + line * down + j, lanes_at(&b, line, j, n, halved, 0), LANES);
        }
}

/* Copies a block of a factor, with its rows as rows or as columns. `to` has room for whole vectors both ways. */
static void arrange(Factor f, ptrdiff_t i, ptrdiff_t rows, ptrdiff_t k, ptrdiff_t depth, int as_rows, float *to, ptrdiff_t down) {
    const Matrix m = f.m;
    const int along = m.right == 1;
    const Block b = {m.at + i * m.down + k * m.right, along ? rows : depth, along ? depth : rows, along ? m.down : m.right,
                     f.depth * m.right, least(m.columns - f.depth - k, depth), along, m.size > 4 * SMALL};
    f.halved ? copy_block(b, along != as_rows, to, down, 1) : copy_block(b, along != as_rows, to, down, 0);
}

static _Alignas(64) float panel[DEPTH * COLUMNS]; /* the caller holds the interpreter's lock */

typedef struct {
    const float *a[ROWS], *b, *bias; /* `b` is laid out as the panel */
    float *out[ROWS];
    ptrdiff_t rows, columns, depth, right;
    int adds, relu;
} Tile;

/* The last three arguments are constants where this is inlined, so the sums stay in registers. */
INLINED void multiply_tile(const Tile *t, int rows, int vectors, int paired) {
    Vector sums[ROWS][VECTORS] = {0};
    const float *b = t->b;
    for (ptrdiff_t k = 0, right = t->right; b < t->b + t->depth * COLUMNS; k += right, b += COLUMNS)
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++) {
                Vector x = ALL(t->a[i][k]), y = VECTOR(loadu)(b + LANES * v);
                sums[i][v] = paired ? PAIRS_ADDED(x, y, sums[i][v]) : VECTOR(fmadd)(x, y, sums[i][v]);
            }
    const Tile c = *t;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            if (i >= c.rows) return;
            ptrdiff_t count = v < vectors - 1 ? LANES : c.columns - LANES * v;
            Vector x = sums[i][v] + load_or(0, c.adds ? c.out[i] : c.bias, LANES * v, count);
            store(c.out[i] + LANES * v, c.relu ? activated(x, RELU) : x, count);
        }
}

#define OF_SIZE(rows, v) case 8 * rows + v: \
    if (v <= VECTORS) paired ? multiply_tile(t, rows, v, HAS_PAIRS) : multiply_tile(t, rows, v, 0); \
    break;
#define OF_ROWS(rows) OF_SIZE(rows, 1) OF_SIZE(rows, 2) OF_SIZE(rows, 3) OF_SIZE(rows, 4)
static void multiply_any_tile(const Tile *t, int paired) {
    switch ((t->rows + 1) / 2 * 16 + (t->columns + LANES - 1) / LANES) { OF_ROWS(2) OF_ROWS(4) OF_ROWS(6) }
}

typedef struct { int halved, adds, relu; const float *bias; const int32_t *rows; } Options;

/* out = a @ b.T, for all of a's rows, or for the first `a.rows` of those that are listed. */
static void multiply(Matrix a, Matrix b, Matrix out, Options o) {
    static float *copy;
    static ptrdiff_t room;
    const int paired = o.halved && HAS_PAIRS;
    const ptrdiff_t depth = (a.columns + paired) / (1 + paired), blocks = (depth + DEPTH - 1) / DEPTH, count = a.rows;
    if (o.halved || (a.right != 1 && a.size > SMALL)) {
        const ptrdiff_t down = ((depth + 15) / 16 | 1) * 16, needed = (out.rows + LANES) * down; /* odd cache lines */
        if (needed > room) free(copy), copy = aligned_alloc(64, sizeof(float) * (room = needed));
        arrange((Factor){a, depth, o.halved}, 0, out.rows, 0, depth, 1, copy, down);
        a.at = copy, a.down = down, a.right = 1;
    }
    const int is_a_panel = !o.halved && b.down == 1 && b.right == COLUMNS && b.rows == COLUMNS;
    for (ptrdiff_t first = 0; first < b.rows; first += COLUMNS)
        for (ptrdiff_t block = 0, k = 0; block < blocks; block++, k = depth * block / blocks) {
            Tile t = {.columns = least(COLUMNS, b.rows - first), .depth = depth * (block + 1) / blocks - k, .right = a.right};
            t.bias = o.bias ? o.bias + first : NULL, t.adds = o.adds || block, t.relu = o.relu && block == blocks - 1;
            t.b = is_a_panel ? b.at + k * COLUMNS : panel;
            if (!is_a_panel) arrange((Factor){b, depth, o.halved}, first, t.columns, k, t.depth, 0, panel, COLUMNS);
            for (ptrdiff_t i = 0; i < count; i += ROWS) {
                t.rows = least(ROWS, count - i);
                for (int r = 0; r < ROWS; r++) {
                    ptrdiff_t index = least(i + r, count - 1), place = o.rows ? o.rows[index] : index;
                    t.a[r] = a.at + place * a.down + k * a.right, t.out[r] = out.at + place * out.down + first;
                    for (int j = 0; out.size > 8 * SMALL && j < t.columns; j += 16) __builtin_prefetch(t.out[r] + j, 1, 2);
                }
                multiply_any_tile(&t, paired);
            }
        }
}

/* For acting, and for a critic's last layer: too few rows or outputs to fill a tile. */
static void multiply_by_dots(Matrix x, Matrix weight, const float *bias, Matrix out) {
    for (ptrdiff_t i = 0; i < out.rows; i++)
        for (ptrdiff_t unit = 0; unit < weight.rows; unit++) {
            const float *a = x.at + i * x.down, *b = weight.at + unit * weight.down;
            Vector sum = ALL(0);
            ALONG(weight.columns) sum += load(a + j, n) * load(b + j, n);
            out.at[i * out.down + unit] = sum_of(sum) + (bias ? bias[unit] : 0);
        }
}

/* It reads as many of x's columns as the weight has. */
KERNEL(linear, 2) {
    const int activation = numbers[0], halved = numbers[1];
    for (ptrdiff_t s = 0; s < tensors[3].stack; s++) {
        const ptrdiff_t whose = chosen(tensors[4], s);
        Matrix x = member(tensors[0], s), weight = member(tensors[1], whose), out = member(tensors[3], s);
        const float *bias = row(tensors[2], whose);
        const int by_dots = !halved && least(out.rows, out.columns) <= FEW;
        x.columns = weight.columns;
        if (by_dots) multiply_by_dots(x, weight, bias, out);
        else multiply(x, weight, out, (Options){halved, .relu = activation == RELU, .bias = bias});
        if (activation > (by_dots ? PLAIN : RELU))
            ALONG(out.rows * out.columns) store(out.at + j, activated(load(out.at + j, n), activation), n);
    }
}

/* A tile's columns at a time, so that the sums stay in the registers. */
INLINED void through_activation(Matrix gradient, Matrix y, float *to_bias, int activation) {
    for (ptrdiff_t first = 0; first < gradient.columns; first += COLUMNS) {
        const ptrdiff_t n = gradient.columns - first;
        Vector sums[VECTORS] = {0};
        for (ptrdiff_t i = 0; i < gradient.rows; i++)
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++) {
                if (LANES * v >= n) break;
                float *at = gradient.at + i * gradient.down + first + LANES * v;
                Vector g = load(at, n - LANES * v);
                if (activation) g = back_through(g, load(y.at + i * y.down + first + LANES * v, n - LANES * v), activation);
                if (activation) store(at, g, n - LANES * v);
                sums[v] += g;
            }
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++)
            if (to_bias) store(to_bias + first + LANES * v, sums[v], n - LANES * v);
    }
}

/* Both gradients of a layer with one output, in one pass. */
static void back_from_one_output(Matrix x, const float *weight, Matrix gradient, Matrix to_x, float *to_weight) {
    ALONG(x.columns) {
        Vector sum = ALL(0), w = load(weight + j, n);
        for (ptrdiff_t i = 0; i < gradient.rows; i++) {
            const float g = gradient.at[i * gradient.down];
            sum += g * load(x.at + i * x.down + j, n), store(to_x.at + i * to_x.down + j, g * w, n);
        }
        store(to_weight + j, sum, n);
    }
}

static int is_zero(const float *at, ptrdiff_t count) {
    ALONG(count) if (sum_of(magnitude(load(at + j, n))) != 0) return 0;
    return 1;
}

/* The gradient goes back through the activation in place. x's gradient is made from the column `first` to
 * before `last`, and is zero elsewhere. */
KERNEL(linear_back, 5) {
    const int activation = numbers[0], halved = numbers[1], first = numbers[2], last = least(numbers[3], tensors[1].columns);
    for (ptrdiff_t s = 0; s < tensors[3].stack; s++) {
        Matrix x = member(tensors[0], s), weight = member(tensors[1], chosen(tensors[7], s)), y = member(tensors[2], s);
        Matrix gradient = member(tensors[3], s), to_x = member(tensors[4], s), to_weight = member(tensors[5], s);
        const int adds = numbers[4] || (s && !to_x.next);
        x.columns = weight.columns;
        if (activation == RELU) through_activation(gradient, y, row(tensors[6], s), RELU);
        else if (activation || tensors[6].at) through_activation(gradient, y, row(tensors[6], s), activation);
        if (weight.rows == 1 && to_weight.at && to_x.at && !(adds || first || halved)) {
            back_from_one_output(x, weight.at, gradient, to_x, to_weight.at);
            continue;
        }
        if (to_weight.at) multiply(transposed(gradient), transposed(x), to_weight, (Options){halved});
        if (!to_x.at) continue;
        int32_t rows[gradient.rows], count = 0; /* under a minimum, each critic matters for only some of the rows */
        for (ptrdiff_t i = 0; i < gradient.rows; i++) {
            const int matters = to_weight.at || !is_zero(row(gradient, i), gradient.columns);
            rows[count] = i, count += matters;
            if (!adds && (first || !matters)) memset(row(to_x, i), 0, sizeof(float) * (matters ? first : last));
            if (!adds && last < x.columns) memset(row(to_x, i) + last, 0, sizeof(float) * (x.columns - last));
        }
        weight.at += first, weight.columns = last - first, to_x.at += first, gradient.rows = count;
        multiply(gradient, transposed(weight), to_x, (Options){halved, adds, .rows = rows});
    }
}
