/* ELU in place, and its step back. elu.py calls this. */
#include <stddef.h>
#include <stdint.h>

typedef struct { /* as in elu.py */
    float *units, *gradient;
    ptrdiff_t size;
} Elu;

/* exp(y) - 1 is 2^n (exp(r) - 1) + (2^n - 1), which keeps its digits near zero. */
void elu_forward(const Elu *e) {
    float *units = e->units;
    for (ptrdiff_t i = 0, size = e->size; i < size; i++) {
        float x = units[i], y = x < -80 ? -80 : x, n = __builtin_rintf(y * 1.44269504f);
        float r = y - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts */
        float series = r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
        union { uint32_t bits; float value; } power = {((uint32_t)(int32_t)n + 127) << 23};
        units[i] = x > 0 ? x : power.value * series + (power.value - 1);
    }
}

void elu_backward(const Elu *e) {
    const float *restrict units = e->units;
    float *restrict gradient = e->gradient;
    for (ptrdiff_t i = 0, size = e->size; i < size; i++) gradient[i] *= units[i] > 0 ? 1 : units[i] + 1;
}
