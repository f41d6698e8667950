/* Reading .npy: a magic string, a version, a header that is a Python dictionary, and the data. */
#include "io/number.h"
#include "runtime/error.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_HEADER = 1 << 16 };

typedef struct npy_header {
    ew_tensor tensor;
    char kind; /* f, i, u or b */
    size_t size;
    bool swapped;
} npy_header;

static ew_status read_exactly(input *in, void *buffer, size_t bytes, const char *what)
{
    size_t got = 0;
    TRY(input_read(in, buffer, bytes, &got));
    if (got < bytes)
        return FAIL(EW_ERROR_FORMAT, "the file ends after %zu of the %zu bytes of its %s", got,
                    bytes, what);
    return EW_OK;
}

/* What follows 'key': in the dictionary; empty if the key is absent. */
static text value_of(text header, const char *key)
{
    const size_t length = strlen(key);
    for (text rest = header; rest.end - rest.begin > (ptrdiff_t)length + 2; rest.begin++) {
        const char quote = *rest.begin;
        if ((quote != '\'' && quote != '"') || memcmp(rest.begin + 1, key, length) != 0 ||
            rest.begin[length + 1] != quote)
            continue;
        const text value = text_trim((text){rest.begin + length + 2, rest.end});
        if (text_starts(value, ":"))
            return text_trim((text){value.begin + 1, value.end});
    }
    return (text){header.end, header.end};
}

static ew_status parse_dtype(text value, npy_header *h)
{
    const char *d = value.begin;
    if (value.end - d >= 5 && d[0] == d[4] && d[1] && strchr("<>|=", d[1]) && d[3] &&
        strchr("1248", d[3])) {
        h->swapped = d[1] == '>';
        h->kind = d[2];
        h->size = (size_t)(d[3] - '0');
    }
    if (h->kind == 'f' && h->size > 1)
        h->tensor.dtype = h->size == 2 ? EW_F16 : h->size == 4 ? EW_F32 : EW_F64;
    else if (h->kind == 'i' || h->kind == 'u' || (h->kind == 'b' && h->size == 1))
        h->tensor.dtype = h->size + (h->kind == 'u') > 4 ? EW_I64 : EW_I32;
    else
        return FAIL(EW_ERROR_FORMAT, "the dtype is no float, integer or boolean: %s",
                    text_excerpt(value).text);
    return EW_OK;
}

static ew_status parse_shape(text value, ew_tensor *t)
{
    const char *close = text_starts(value, "(")
                            ? memchr(value.begin, ')', (size_t)(value.end - value.begin))
                            : NULL;
    if (!close)
        return FAIL(EW_ERROR_FORMAT, "the header has no shape");
    for (text rest = text_trim((text){value.begin + 1, close}); !text_empty(rest);) {
        const char *comma = memchr(rest.begin, ',', (size_t)(rest.end - rest.begin));
        text length = text_trim((text){rest.begin, comma ? comma : rest.end});
        length.end -= !text_empty(length) && length.end[-1] == 'L'; /* as Python 2 wrote it */
        if (t->ndim == EW_MAX_DIMS)
            return FAIL(EW_ERROR_FORMAT, "the array has more than %d axes", EW_MAX_DIMS);
        if (parse_integer(length, '.', &t->shape[t->ndim++]) != NUMBER_OK)
            return FAIL(EW_ERROR_FORMAT, "the shape has the length '%s'",
                        text_excerpt(length).text);
        rest = text_trim((text){comma ? comma + 1 : rest.end, rest.end});
    }
    return tensor_check_shape("the array", t) == EW_OK ? EW_OK : EW_ERROR_FORMAT;
}

static ew_status parse_header(text header, npy_header *h)
{
    ew_tensor *t = &h->tensor;
    TRY(parse_dtype(value_of(header, "descr"), h));
    TRY(parse_shape(value_of(header, "shape"), t));
    const text order = value_of(header, "fortran_order");
    const bool fortran = text_starts(order, "true");
    if (!fortran && !text_starts(order, "false"))
        return FAIL(EW_ERROR_FORMAT, "the header has no fortran_order");
    int64_t stride = 1;
    for (int32_t i = 0; i < t->ndim; i++) {
        const int32_t axis = fortran ? i : t->ndim - 1 - i;
        t->strides[axis] = stride;
        stride *= t->shape[axis];
    }
    return EW_OK;
}

static ew_status read_header(input *in, npy_header *h)
{
    unsigned char start[12] = {0};
    size_t got = 0;
    TRY(input_read(in, start, 8, &got));
    if (got < 8 || memcmp(start, "\x93NUMPY", 6) != 0)
        return FAIL(EW_ERROR_FORMAT, "is no .npy file; numpy.save writes one");
    if (start[6] < 1 || start[6] > 3)
        return FAIL(EW_ERROR_FORMAT, "has .npy version %d, but only 1 to 3 are known", start[6]);
    TRY(read_exactly(in, start + 8, start[6] == 1 ? 2 : 4, "header's length"));
    const size_t length =
        start[8] | (size_t)start[9] << 8 | (size_t)start[10] << 16 | (size_t)start[11] << 24;
    if (length > LONGEST_HEADER)
        return FAIL(EW_ERROR_FORMAT, "the header claims to be %zu bytes long", length);
    char *header = malloc(length + 1);
    if (!header)
        return error_host_memory();
    ew_status status = read_exactly(in, header, length, "header");
    if (status == EW_OK)
        status = parse_header((text){header, header + length}, h);
    free(header);
    return status;
}

/* Swaps and widens in place, from the end so that nothing unread is overwritten. */
static ew_status decode(const npy_header *h, int64_t count)
{
    const size_t wide = ew_dtype_size(h->tensor.dtype);
    if (!h->swapped && wide == h->size && h->kind != 'u')
        return EW_OK;
    unsigned char *data = h->tensor.data;
    for (size_t i = (size_t)count; i-- > 0;) {
        uint64_t bits = 0;
        for (size_t k = 0; k < h->size; k++)
            bits = bits << 8 | data[i * h->size + (h->swapped ? k : h->size - 1 - k)];
        const uint64_t top = (uint64_t)1 << ((h->size * 8 - 1) & 63);
        if (h->kind == 'u' && bits > INT64_MAX)
            return FAIL(EW_ERROR_FORMAT, "element %zu is %" PRIu64 ", beyond an i64", i, bits);
        bits = h->kind == 'i' ? (bits ^ top) - top : bits;
        memcpy(data + i * wide, &bits, wide);
    }
    return EW_OK;
}

static ew_status read_array(input *in, npy_header *h)
{
    TRY(read_header(in, h));
    const int64_t count = tensor_elements(&h->tensor);
    const int64_t stored = count * (int64_t)h->size;
    const size_t bytes = (size_t)count * ew_dtype_size(h->tensor.dtype);
    if (stored > input_capacity(in))
        return FAIL(EW_ERROR_FORMAT,
                    "the shape %s is promised, but the file is too short to hold it",
                    shape_to_text(h->tensor.ndim, h->tensor.shape).text);
    TRY(require_host_memory((double)bytes, "the array"));
    if (posix_memalign(&h->tensor.data, 64, bytes + 1) != 0)
        return error_host_memory();
    TRY(read_exactly(in, h->tensor.data, (size_t)stored, "data"));
    size_t extra = 0;
    TRY(input_read(in, &(char){0}, 1, &extra));
    if (extra)
        return FAIL(EW_ERROR_FORMAT, "more data follows the array; save one array to a file");
    return decode(h, count);
}

ew_status ew_npy_read(const char *path, ew_tensor *tensor)
{
    if (!path || !tensor)
        return error_prefix(error_null(path ? "tensor" : "path"), "npy_read");
    npy_header h = {.tensor = {.device = ew_cpu()}};
    input *in = NULL;
    ew_status status = input_open(path, NULL, &in);
    if (status == EW_OK)
        status = read_array(in, &h);
    input_close(in);
    *tensor = h.tensor;
    if (status != EW_OK)
        ew_npy_free(tensor);
    return error_prefix(status, path);
}

void ew_npy_free(ew_tensor *tensor)
{
    if (!tensor)
        return;
    free(tensor->data);
    *tensor = (ew_tensor){0};
}
