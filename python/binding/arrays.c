/* From a DLPack capsule to an ew_tensor. The capsule is read and not consumed, so that it frees
 * what it holds when the call drops it. */
#include "binding.h"

/* DLPack's DLTensor, with which the contents of a "dltensor" capsule start. */
typedef struct dl_tensor {
    char *data;
    int32_t device_type, device_index;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

enum {
    CODE_INT = 0,
    CODE_UINT = 1,
    CODE_FLOAT = 2,
    CODE_BFLOAT = 4,
    CODE_COMPLEX = 5,
    CODE_BOOL = 6
};
enum { CUDA_PINNED = 3, ROCM_PINNED = 11, CUDA_MANAGED = 13 };

static bool find_dtype(const dl_tensor *t, ew_dtype *dtype)
{
    static const struct {
        uint8_t code, bits;
        ew_dtype dtype;
    } known[] = {{CODE_FLOAT, 32, EW_F32},   {CODE_INT, 64, EW_I64}, {CODE_FLOAT, 64, EW_F64},
                 {CODE_BFLOAT, 16, EW_BF16}, {CODE_INT, 32, EW_I32}, {CODE_FLOAT, 16, EW_F16}};
    static const char *const kinds[] = {"int",    "uint",    "float", "handle",
                                        "bfloat", "complex", "bool"};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (t->code == known[i].code && t->bits == known[i].bits && t->lanes == 1) {
            *dtype = known[i].dtype;
            return true;
        }
    PyErr_Format(PyExc_TypeError,
                 "an array is %s%d, but values must be float32, float64, float16 or bfloat16, and "
                 "indices int32 or int64",
                 t->code <= CODE_BOOL ? kinds[t->code] : "float", (int)t->bits);
    return false;
}

static bool read_tensor(const dl_tensor *t, ew_tensor *view)
{
    ew_dtype dtype = EW_F32;
    if (!find_dtype(t, &dtype))
        return false;
    if (t->ndim > EW_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "an array has %d axes, but at most %d are supported",
                     t->ndim, EW_MAX_DIMS);
        return false;
    }
    ew_device device = {t->device_type == CUDA_MANAGED ? EW_DEVICE_CUDA : t->device_type,
                        t->device_index};
    if (device.type == EW_DEVICE_CPU || device.type == CUDA_PINNED || device.type == ROCM_PINNED)
        device = ew_cpu();
    *view = ew_dense(t->data ? t->data + t->byte_offset : NULL, device, dtype, t->ndim, t->shape);
    /* CuPy divides negative strides by the element size without their sign. This undoes that. */
    const uint64_t size = ew_dtype_size(dtype);
    for (int32_t axis = 0; t->strides && axis < t->ndim; axis++)
        view->strides[axis] = (int64_t)((uint64_t)t->strides[axis] * size) / (int64_t)size;
    return true;
}

PyObject *view_array(PyObject *exporter, PyObject *array, ew_tensor *view)
{
    PyObject *exported = PyObject_CallFunctionObjArgs(exporter, array, NULL);
    if (!exported)
        return NULL;
    /* DLPack has no bfloat16 for NumPy, whose exporter therefore wraps a view of the bits. */
    const bool is_bf16 = PyTuple_Check(exported);
    PyObject *capsule = is_bf16 ? PyTuple_GetItem(exported, 0) : exported;
    const dl_tensor *given = capsule ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    dl_tensor t = given ? *given : (dl_tensor){0};
    t.code = is_bf16 ? CODE_BFLOAT : t.code;
    if (!given || !read_tensor(&t, view))
        Py_CLEAR(exported);
    return exported;
}
