/* Writing .npy version 1, in C order. */
#include "io/output.h"
#include "runtime/error.h"
#include "runtime/registry.h"
#include "runtime/tensor.h"

#include "common/convert.h"

#include <inttypes.h>
#include <string.h>

enum { PREFIX_BYTES = 10, HEADER_ALIGNMENT = 64, BUFFER_BYTES = 1 << 14 };

static ew_dtype written_dtype(const ew_tensor *t)
{
    return t->dtype == EW_BF16 ? EW_F32 : t->dtype;
}

static bool write_header(FILE *file, const ew_tensor *t)
{
    char header[512] = "\x93NUMPY\x01";
    size_t used = PREFIX_BYTES;
    used += (size_t)snprintf(header + used, sizeof header - used,
                             "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (",
                             dtype_is_float(t->dtype) ? 'f' : 'i', ew_dtype_size(written_dtype(t)));
    for (int32_t axis = 0; axis < t->ndim; axis++)
        used +=
            (size_t)snprintf(header + used, sizeof header - used, "%" PRId64 ", ", t->shape[axis]);
    used += (size_t)snprintf(header + used, sizeof header - used, "), }");
    while ((used + 1) % HEADER_ALIGNMENT != 0)
        header[used++] = ' ';
    header[used++] = '\n';
    header[8] = (char)((used - PREFIX_BYTES) & 0xff);
    header[9] = (char)((used - PREFIX_BYTES) >> 8);
    return fwrite(header, 1, used, file) == used;
}

static bool write_array(FILE *file, const void *content)
{
    const ew_tensor *given = content;
    if (!write_header(file, given))
        return false;
    const int64_t count = tensor_elements(given);
    if (count == 0)
        return true;
    ew_tensor t = *given;
    ew_tensor dense = ew_dense(NULL, t.device, written_dtype(given), t.ndim, t.shape);
    tensors_merge_axes(&dense, &t);
    const size_t size = ew_dtype_size(dense.dtype);
    if (t.ndim == 1 && t.strides[0] == 1 && t.dtype == dense.dtype)
        return fwrite(t.data, size, (size_t)count, file) == (size_t)count;
    float buffer[BUFFER_BYTES / sizeof(float)];
    for (int64_t done = 0; done < count;) {
        size_t filled = 0;
        for (; filled < sizeof buffer / size && done < count; filled++, done++) {
            const int64_t at = element_offset(&t, done);
            if (t.dtype == EW_BF16)
                buffer[filled] = bf16_to_float(((const uint16_t *)t.data)[at]);
            else
                memcpy((char *)buffer + filled * size, (const char *)t.data + at * (int64_t)size,
                       size);
        }
        if (fwrite(buffer, size, filled, file) != filled)
            return false;
    }
    return true;
}

static ew_status write_npy(const char *path, const ew_tensor *tensor)
{
    TRY(tensor_check("tensor", tensor));
    if (tensor->device.type != EW_DEVICE_CPU)
        return FAIL(EW_ERROR_ARGUMENT, "tensor is on %s; copy it to the host first",
                    device_to_text(tensor->device).text);
    return write_whole_file(path, write_array, tensor);
}

ew_status ew_npy_write(const char *path, const ew_tensor *tensor)
{
    return path ? error_prefix(write_npy(path, tensor), path)
                : error_prefix(error_null("path"), "npy_write");
}
