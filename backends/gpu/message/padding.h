// Copies of rows that can be gathered in whole vectors.
#ifndef EW_GPU_PADDING_H
#define EW_GPU_PADDING_H

#include "gpu/device/launch.h"
#include "gpu/device/numeric.h"

namespace gpu {

// Moves x to rows whose heads are filled up with zeros to whole vectors, and if long to whole cache
// lines. `width` is that of a head, before and after.
template <class T>
ew_status pad_rows(ew_exec *exec, int64_t count, int heads, int &width, ew_rows &x)
{
    constexpr int elements = 16 / sizeof(T);
    using Row = Vector<T, elements>;
    const int64_t given_width = width;
    const int64_t vectors = divide_up(width, elements);
    const int64_t stride = vectors > 16 ? divide_up(vectors, 8) * 8 : vectors;
    const ew_rows given = x;
    Row *padded = nullptr;
    TRY(scratch(exec, count * heads * stride, padded));
    width = static_cast<int>(stride * elements);
    x = {padded, int64_t{heads} * width, given.dtype};
    return for_each(exec, count * heads * stride, [=] GPU_LAMBDA(int64_t n) {
        const int64_t head = quotient(n, stride);
        const int64_t row = quotient(head, heads);
        const int64_t column = (n - head * stride) * elements;
        const T *from = static_cast<const T *>(given.data) + row * given.stride +
                        (head - row * heads) * given_width;
        Row vector = {};
        GPU_UNROLL
        for (int i = 0; i < elements; i++)
            if (column + i < given_width)
                vector.at[i] = from[column + i];
        padded[n] = vector;
    });
}

} // namespace gpu

#endif
