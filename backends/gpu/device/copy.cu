// Strided copies, with conversion: a thread for each element, in the order of the target's memory.
#include "gpu/device/launch.h"

#include "common/convert.h"

namespace gpu {

namespace {

template <class Word>
GPU_FUNCTION void move(void *to, int64_t to_at, const void *from, int64_t from_at)
{
    static_cast<Word *>(to)[to_at] = static_cast<const Word *>(from)[from_at];
}

} // namespace

ew_status copy(ew_exec *exec, const ew_tensor *to_tensor, const ew_tensor *from_tensor)
{
    const ew_tensor to = *to_tensor;
    const ew_tensor from = *from_tensor;
    const int64_t size = dtype_bytes(to.dtype);
    if (to.dtype == from.dtype && to.ndim == 1 && to.strides[0] == 1 && from.strides[0] == 1)
        return status_of(exec,
                         GPU(MemcpyAsync)(to.data, from.data,
                                          static_cast<size_t>(to.shape[0] * size),
                                          GPU(MemcpyDeviceToDevice), stream_of(exec)),
                         "a copy");
    return for_each(exec, element_count(&to), [=] GPU_LAMBDA(int64_t i) {
        int64_t to_at = 0;
        int64_t from_at = 0;
        GPU_NO_UNROLL
        for (int32_t axis = to.ndim - 1; axis > 0; axis--) {
            const int64_t outer = quotient(i, to.shape[axis]);
            to_at += (i - outer * to.shape[axis]) * to.strides[axis];
            from_at += (i - outer * to.shape[axis]) * from.strides[axis];
            i = outer;
        }
        to_at += i * to.strides[0];
        from_at += i * from.strides[0];
        if (to.dtype != from.dtype)
            convert_element(to.data, to.dtype, to_at, from.data, from.dtype, from_at);
        else if (size == 2)
            move<uint16_t>(to.data, to_at, from.data, from_at);
        else if (size == 4)
            move<uint32_t>(to.data, to_at, from.data, from_at);
        else
            move<uint64_t>(to.data, to_at, from.data, from_at);
    });
}

} // namespace gpu
