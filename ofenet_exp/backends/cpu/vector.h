/* The widest vector of floats that the compiler's flags allow, and the rows of a product's tile that suit it.
 * `load` and `store` touch only the first `count` floats.
 */
#include <immintrin.h>
#include <stddef.h>
#include <string.h>

#ifdef __AVX512F__

enum { LANES = 16, ROWS = 8 };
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

static inline Vector where_positive(Vector gate, Vector x) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(gate, _mm512_setzero_ps(), _CMP_NLE_UQ), x);
}

#else

enum { LANES = 8, ROWS = 6 };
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
    else memcpy(to, &(Vector[]){x}, count * sizeof(float));
}

static inline Vector where_positive(Vector gate, Vector x) {
    return _mm256_and_ps(x, _mm256_cmp_ps(gate, _mm256_setzero_ps(), _CMP_NLE_UQ));
}

#endif
