/* From a DLPack capsule to an ew_tensor. The capsule is read and not consumed, so that it frees
 * what it holds when the call drops it. */
#include "binding.h"

#include <dlpack.h>

void refuse_dtype(const char *name)
{
    PyErr_Format(PyExc_TypeError,
                 "an array is %s, but values must be float32, float64, float16 or bfloat16, and "
                 "indices int32 or int64",
                 name);
}

static bool find_dtype(const DLTensor *t, ew_dtype *dtype)
{
    static const struct {
        uint8_t code, bits;
        ew_dtype dtype;
    } known[] = {{kDLFloat, 32, EW_F32},   {kDLInt, 64, EW_I64}, {kDLFloat, 64, EW_F64},
                 {kDLBfloat, 16, EW_BF16}, {kDLInt, 32, EW_I32}, {kDLFloat, 16, EW_F16}};
    static const char *const kinds[] = {"int",    "uint",    "float", "handle",
                                        "bfloat", "complex", "bool"};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (t->dtype.code == known[i].code && t->dtype.bits == known[i].bits &&
            t->dtype.lanes == 1) {
            *dtype = known[i].dtype;
            return true;
        }
    char name[16];
    snprintf(name, sizeof name, "%s%d",
             t->dtype.code < sizeof kinds / sizeof *kinds ? kinds[t->dtype.code] : "float",
             (int)t->dtype.bits);
    refuse_dtype(name);
    return false;
}

static bool read_tensor(const DLTensor *t, ew_tensor *view)
{
    ew_dtype dtype = EW_F32;
    if (!find_dtype(t, &dtype))
        return false;
    if (t->ndim > EW_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "an array has %d axes, but at most %d are supported",
                     t->ndim, EW_MAX_DIMS);
        return false;
    }
    const DLDeviceType type = t->device.device_type;
    ew_device device = {type == kDLCUDAManaged ? EW_DEVICE_CUDA : (int32_t)type,
                        t->device.device_id};
    if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost)
        device = ew_cpu();
    *view = ew_dense(t->data ? (char *)t->data + t->byte_offset : NULL, device, dtype, t->ndim,
                     t->shape);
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
    const DLTensor *given = capsule ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    DLTensor t = given ? *given : (DLTensor){0};
    t.dtype.code = is_bf16 ? kDLBfloat : t.dtype.code;
    if (!given || !read_tensor(&t, view))
        Py_CLEAR(exported);
    return exported;
}
