/* The widest vector of floats that the compiler's flags allow. `load` and `store` touch the first `count` floats. */
#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX512F__

enum { LANES = 16 };
typedef __m512 Vector;
#define VECTOR(operation) _mm512_##operation##_ps

static inline __mmask16 first_lanes(ptrdiff_t count) { return count <= 0 ? 0 : (1u << count) - 1; }

static inline Vector load(const float *from, ptrdiff_t count) {
    return count >= LANES ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(first_lanes(count), from);
}

static inline void store(float *to, Vector x, ptrdiff_t count) {
    if (count >= LANES) _mm512_storeu_ps(to, x);
    else _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

/* The lanes of a and b in turn. */
static inline void zip(Vector a, Vector b, Vector to[2]) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    to[0] = _mm512_permutex2var_ps(a, low, b);
    to[1] = _mm512_permutex2var_ps(a, _mm512_add_epi32(low, _mm512_set1_epi32(8)), b);
}

static inline float sum_of(Vector x) { return _mm512_reduce_add_ps(x); }

#else

enum { LANES = 8 };
typedef __m256 Vector;
#define VECTOR(operation) _mm256_##operation##_ps

static inline __m256i first_lanes(ptrdiff_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline Vector load(const float *from, ptrdiff_t count) {
    return count >= LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(count));
}

static inline void store(float *to, Vector x, ptrdiff_t count) {
    if (count >= LANES) _mm256_storeu_ps(to, x);
    else for (int i = 0; i < LANES && i < count; i++) to[i] = x[i];
}

static inline void zip(Vector a, Vector b, Vector to[2]) {
    Vector low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    to[0] = _mm256_permute2f128_ps(low, high, 0x20), to[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

static inline float sum_of(Vector x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1), quarter = half + _mm_movehl_ps(half, half);
    return quarter[0] + quarter[1];
}

#endif

typedef uint32_t Bits __attribute__((vector_size(sizeof(Vector))));
#define ALL(x) VECTOR(set1)(x)
#define WHERE(condition, a, b) ((Vector)(((Bits)(condition) & (Bits)(a)) | (~(Bits)(condition) & (Bits)(b))))
/* `j` goes through a row a vector at a time, and `n` floats are left. */
#define ALONG(width) for (ptrdiff_t j = 0, n = (width); n > 0; j += LANES, n -= LANES)

/* A NaN stays one. */
static inline Vector within(Vector x, float low, float high) { return VECTOR(min)(ALL(high), VECTOR(max)(ALL(low), x)); }

static inline Vector magnitude(Vector x) { return (Vector)((Bits)x & 0x7fffffff); }

/* exp(x) + addend, as 2^n (exp(r) - 1) + (2^n + addend), so that exp(x) - 1 keeps its digits near zero. */
static inline Vector exp_plus(Vector x, float addend) {
    const float whole = 0x1.8p23f; /* adding it rounds to an integer, which the low bits then hold */
    Vector y = within(x, -80, 80), shifted = y * 1.44269504f + whole, n = shifted - whole;
    Vector r = y - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts */
    Vector series = r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
    Vector power = (Vector)(((Bits)shifted + 127) << 23);
    return power * series + (power + addend);
}

enum { PLAIN, RELU, ELU, TANH, SILU }; /* as in layers.py */

static inline Vector activated(Vector x, int activation) {
    switch (activation) {
    case RELU: return VECTOR(max)(ALL(0), x);
    case ELU: return WHERE(x > 0, x, exp_plus(x, -1));
    case TANH: x = exp_plus(2 * x, -1); return x / (x + 2);
    case SILU: return x / exp_plus(-x, 1);
    default: return x;
    }
}

/* The gradient before an activation. `at` is its output, but for SiLU its input. */
static inline Vector back_through(Vector gradient, Vector at, int activation) {
    switch (activation) {
    case RELU: return WHERE(at <= 0, ALL(0), gradient);
    case ELU: return WHERE(at > 0, gradient, gradient * (at + 1));
    case TANH: return gradient * (1 - at * at);
    case SILU: { Vector sigmoid = 1 / exp_plus(-at, 1); return gradient * sigmoid * (1 + at * (1 - sigmoid)); }
    default: return gradient;
    }
}
