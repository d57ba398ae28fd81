/* How Python calls a kernel: with one tuple, of its numbers and then its tensors. */
#include <math.h>
#include "vector.h"

/* A tensor's last three axes, or None. An axis of one entry has a stride of zero, so it serves any index. */
typedef struct {
    float *at;
    ptrdiff_t stack, rows, columns, size;
    ptrdiff_t next, down, right; /* strides, in floats */
} Matrix;

typedef void Kernel(const double *numbers, const Matrix *tensors, ptrdiff_t tensor_count);
void *call(Kernel *kernel, int number_count, void *tuple, int packs);
#define KERNEL(name, number_count)                                                              \
    static Kernel name##_kernel;                                                                \
    void name(void *tuple) { call(name##_kernel, number_count, tuple, 0); }                     \
    void *name##_packed(void *tuple) { return call(name##_kernel, number_count, tuple, 1); } \
    static void name##_kernel(const double *numbers, const Matrix *tensors, ptrdiff_t tensor_count)

static inline ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

static inline float *row(Matrix m, ptrdiff_t i) { return m.at ? m.at + i * m.down : NULL; }

static inline Matrix member(Matrix m, ptrdiff_t i) { return m.at = m.at ? m.at + i * m.next : NULL, m; }

/* Whose weights the i-th matrix of a stack takes. */
static inline ptrdiff_t chosen(Matrix members, ptrdiff_t i) { return members.at ? ((int64_t *)members.at)[i] : i; }

static inline Vector load_or(float absent, const float *from, ptrdiff_t j, ptrdiff_t count) {
    return from ? load(from + j, count) : ALL(absent);
}

static inline void add_to(float *to, Vector x, ptrdiff_t count) { store(to, load(to, count) + x, count); }
