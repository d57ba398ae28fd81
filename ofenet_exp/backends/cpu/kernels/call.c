/* Reading a kernel's arguments. Python's stable ABI and DLPack's exchange API need no headers. */
#include <malloc.h>
#include "kernel.h"

ptrdiff_t PyTuple_Size(void *tuple);
void *PyTuple_GetItem(void *tuple, ptrdiff_t index), *PyCapsule_GetPointer(void *capsule, const char *name);
void *PyBytes_FromStringAndSize(const void *bytes, ptrdiff_t size);
int PyObject_HasAttrString(void *object, const char *name);
double PyFloat_AsDouble(void *number);
extern char _Py_NoneStruct;

typedef struct { void *data; int32_t device[2], axes, type; int64_t *shape, *strides; uint64_t byte_offset; } DLTensor;
typedef struct { uint32_t version[2]; void *unused[4]; int (*describe)(void *tensor, DLTensor *out); } Exchange;
static const Exchange *exchange;

void prepare(void *capsule) {
    exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
#ifdef __GLIBC__ /* A step's freed tensors stay in the heap, or each new one would be pages to fault in. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20), mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

/* Its numbers and then its tensors follow it in memory. */
typedef struct { Kernel *kernel; ptrdiff_t number_count, tensor_count; double numbers[]; } Call;

/* Calls that lie one after another. */
void repeat(const Call *next, ptrdiff_t size) {
    /* Adam's moments decay into denormal numbers, which many processors handle a hundred times slower. */
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    for (const char *end = (const char *)next + size; (const char *)next < end;) {
        const Matrix *tensors = (const Matrix *)(next->numbers + next->number_count);
        next->kernel(next->numbers, tensors, next->tensor_count);
        next = (const Call *)(tensors + next->tensor_count);
    }
    _mm_setcsr(mode);
}

/* With `packs`, it returns the call as bytes for `repeat`. They are empty if a number is a tensor, which may change. */
void *call(Kernel *kernel, int number_count, void *tuple, int packs) {
    const ptrdiff_t count = PyTuple_Size(tuple) - number_count;
    _Alignas(Call) char bytes[sizeof(Call) + number_count * sizeof(double) + count * sizeof(Matrix)];
    Call *whole = (Call *)bytes;
    Matrix *tensors = (Matrix *)(whole->numbers + number_count);
    *whole = (Call){kernel, number_count, count};
    for (int i = 0; i < number_count; i++) {
        if (packs && PyObject_HasAttrString(PyTuple_GetItem(tuple, i), "data_ptr")) return PyBytes_FromStringAndSize("", 0);
        whole->numbers[i] = PyFloat_AsDouble(PyTuple_GetItem(tuple, i));
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        void *item = PyTuple_GetItem(tuple, number_count + i);
        DLTensor t = {0};
        if (item != &_Py_NoneStruct && exchange->describe(item, &t)) return NULL; /* with Python's error set */
        ptrdiff_t sizes[3] = {1, 1, 1}, strides[2] = {0}, size = 1;
        for (int back = 0, axis = t.axes - 1; axis >= 0; back++, size *= t.shape[axis--]) {
            if (back < 3) sizes[back] = t.shape[axis];
            if (back && back < 3 && t.shape[axis] > 1) strides[back - 1] = t.strides[axis];
        }
        float *at = (float *)((char *)t.data + t.byte_offset);
        tensors[i] = (Matrix){at, sizes[2], sizes[1], sizes[0], size, strides[1], strides[0], 1};
    }
    if (packs) return PyBytes_FromStringAndSize(bytes, sizeof bytes);
    repeat(whole, sizeof bytes);
    return NULL;
}
