/* A block of a matmul. The right operand is packed into slivers a few vectors wide, and a patch of
 * six rows by one sliver is summed in registers, always in order of depth. */
#include "cpu/device/simd.h"
#include "cpu/matmul/matmul.h"

/* AVX-512 and NEON have 32 vector registers, and the others 16. */
enum { PATCH_ROWS = 6, PATCH_VECTORS = SIMD_X86 == 64 || SIMD_NEON ? 4 : 2 };
enum { SLIVER = PATCH_VECTORS * LANES };

static inline const stored *row_in(const window *w, int64_t row)
{
    return (const stored *)w->rows.data +
           listed_row(w->ids, w->wide_ids, w->first + row) * w->rows.stride;
}

ALWAYS_INLINE void widen_run(real *to, const stored *from, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        reals_store(to + i, vec_load(from + i));
    for (; i < count; i++)
        to[i] = widen(from[i]);
}

/* Sliver n is [depth, SLIVER] from n * SLIVER * depth on, with zeros after the last column. */
static void pack_right(const block_product *p, int64_t done, int64_t depth, real *slivers)
{
    const int64_t whole = p->columns / SLIVER * SLIVER;
    if (whole < p->columns)
        memset(slivers + whole * depth, 0, (size_t)depth * SLIVER * sizeof *slivers);
    for (int64_t j = 0; p->right_transposed && j < p->columns; j++) {
        const stored *from = row_in(&p->right, j) + done;
        real *to = slivers + j / SLIVER * SLIVER * depth + j % SLIVER;
        for (int64_t k = 0; k < depth; k++)
            to[k * SLIVER] = widen(from[k]);
    }
    for (int64_t k = 0; !p->right_transposed && k < depth; k++) {
        const stored *from = row_in(&p->right, done + k);
        for (int64_t j = 0; j < whole; j += SLIVER)
            widen_run(slivers + j * depth + k * SLIVER, from + j, SLIVER);
        widen_run(slivers + whole * depth + k * SLIVER, from + whole, p->columns - whole);
    }
}

/* Odd in cache lines, so that walking down a column does not keep to a few sets of the cache. */
static int64_t transposed_pitch(const block_product *p)
{
    return (divide_up(p->rows, 16) | 1) * 16;
}

/* What a patch reads and where it stands. */
typedef struct patch {
    const real *left[PATCH_ROWS];
    int64_t step; /* of `left` along the depth */
    int64_t depth;
    int64_t row, rows;
    int64_t out[PATCH_ROWS]; /* where each row starts */
    real *sums;              /* from the patch's first row */
    bool is_first, is_last;  /* of the blocks along the depth */
} patch;

/* With a bias, an old value or a ragged edge. */
static void finish_row(const block_product *p, int64_t at, int64_t column, const real *sums)
{
    const int64_t count = min64(SLIVER, p->columns - column);
    const bool as_reals = sizeof(stored) != sizeof(real) && p->out.rows.dtype == EW_F32;
    const int64_t out_bytes = as_reals ? sizeof(real) : sizeof(stored);
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES) {
        void *out = (char *)p->out.rows.data + (at + column + j) * out_bytes;
        vec v = reals_load(sums + j);
        if (p->bias.data)
            v += vec_load((const stored *)p->bias.data + column + j);
        if (p->accumulate)
            v += as_reals ? reals_load(out) : vec_load(out);
        if (p->relu)
            v = vec_select(MASK(v < 0), vec_all(0), v);
        if (as_reals)
            reals_store(out, v);
        else
            vec_store(out, v);
    }
    for (; j < count; j++) {
        real value = sums[j];
        if (p->bias.data)
            value += load_real(p->bias, column + j);
        if (p->accumulate)
            value += load_real(p->out.rows, at + column + j);
        store_real(p->out.rows, at + column + j, p->relu && value < 0 ? 0 : value);
    }
}

ALWAYS_INLINE void sum_patch(const block_product *p, const patch *t, const real *right,
                             int64_t column, const int vectors, const ew_measure measure)
{
    vec sums[PATCH_ROWS][PATCH_VECTORS];
    UNROLLED
    for (int64_t i = 0; i < PATCH_ROWS; i++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            sums[i][v] = t->is_first || i >= t->rows
                             ? vec_all(0)
                             : reals_load(t->sums + i * BLOCK_COLUMNS + column + v * LANES);
    }
    const int64_t step = t->step;
    _Pragma("GCC unroll 2") for (int64_t k = 0, at = 0; k < t->depth; k++, at += step)
    {
        UNROLLED
        for (int i = 0; i < PATCH_ROWS; i++) {
            const vec factor = vec_all(t->left[i][at]);
            UNROLLED
            for (int64_t v = 0; v < vectors; v++) {
                const vec other = reals_load(right + k * SLIVER + v * LANES);
                if (measure == EW_DOT)
                    sums[i][v] += factor * other;
                else if (measure == EW_L1)
                    sums[i][v] -= vec_abs(factor - other);
                else
                    sums[i][v] = vec_fma(factor - other, factor - other, sums[i][v]);
            }
        }
    }
    const bool is_plain = !p->bias.data && !p->accumulate && !p->relu && measure != EW_L2 &&
                          dtype_bytes(p->out.rows.dtype) == sizeof(stored) &&
                          column + (int64_t)vectors * LANES <= p->columns;
    real passing[PATCH_ROWS][SLIVER];
    UNROLLED
    for (int64_t i = 0; i < PATCH_ROWS; i++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            if (i >= t->rows)
                continue;
            if (!t->is_last)
                reals_store(t->sums + i * BLOCK_COLUMNS + column + v * LANES, sums[i][v]);
            else if (is_plain)
                vec_store((stored *)p->out.rows.data + t->out[i] + column + v * LANES, sums[i][v]);
            else
                reals_store(passing[i] + v * LANES, sums[i][v]);
        }
    }
    for (int64_t i = 0; t->is_last && !is_plain && i < t->rows; i++) {
        for (int j = 0; measure == EW_L2 && j < SLIVER; j++)
            passing[i][j] = 0 - _Generic((real)0, float: sqrtf, double: sqrt)(passing[i][j]);
        finish_row(p, t->out[i], column, passing[i]);
    }
}

/* A function of its own, so that it takes none of the products' registers. */
static __attribute__((noinline)) void measure_slivers(const block_product *p, const patch *t,
                                                      const real *slivers)
{
    for (int64_t column = 0; sizeof(stored) == sizeof(real) && column < p->columns;
         column += SLIVER)
        if (p->measure == EW_L1)
            sum_patch(p, t, slivers + column * t->depth, column, PATCH_VECTORS, EW_L1);
        else
            sum_patch(p, t, slivers + column * t->depth, column, PATCH_VECTORS, EW_L2);
}

static void sum_slivers(const block_product *p, const patch *t, const real *slivers)
{
    for (int64_t column = 0; column < p->columns; column += SLIVER) {
        const int64_t vectors = divide_up(p->columns - column, LANES);
        const real *right = slivers + column * t->depth;
        if (vectors == 1)
            sum_patch(p, t, right, column, 1, EW_DOT);
        else if (vectors == 2 || PATCH_VECTORS == 2)
            sum_patch(p, t, right, column, 2, EW_DOT);
        else
            sum_patch(p, t, right, column, PATCH_VECTORS, EW_DOT);
    }
}

/* Rows past the end repeat the last. Those of the next patch start on their way into the cache. */
static void aim_patch(const block_product *p, real *packed, int64_t done, patch *t)
{
    t->rows = min64(PATCH_ROWS, p->rows - t->row);
    for (int64_t i = 0; i < PATCH_ROWS; i++) {
        const int64_t row = t->row + min64(i, t->rows - 1);
        t->out[i] =
            listed_row(p->out.ids, p->out.wide_ids, p->out.first + row) * p->out.rows.stride;
        t->left[i] = packed + (p->left_transposed ? row : i * BLOCK_DEPTH);
        if (p->left_transposed || t->depth == 0)
            continue;
        const stored *from = row_in(&p->left, row) + done;
        if (sizeof(stored) == sizeof(real))
            t->left[i] = (const real *)from;
        else
            widen_run(packed + i * BLOCK_DEPTH, from, t->depth);
        const stored *next = row_in(&p->left, min64(row + PATCH_ROWS, p->rows - 1)) + done;
        for (int64_t k = 0; k < t->depth; k += 64 / sizeof(stored))
            __builtin_prefetch(next + k);
    }
}

static void multiply(const block_product *p, workspace *w)
{
    const bool keeps = !p->left_transposed && p->depth > 0 && p->depth <= BLOCK_DEPTH;
    patch t = {.step = p->left_transposed ? transposed_pitch(p) : 1};
    for (int64_t done = 0; !t.is_last; done += BLOCK_DEPTH) {
        t.depth = min64(BLOCK_DEPTH, p->depth - done);
        t.is_first = done == 0;
        t.is_last = done + t.depth == p->depth;
        if (t.depth > 0 &&
            !(keeps && w->held == p->right.rows.data && w->held_columns == p->columns))
            pack_right(p, done, t.depth, w->right);
        w->held = keeps ? p->right.rows.data : NULL;
        w->held_columns = p->columns;
        for (int64_t k = 0; p->left_transposed && k < t.depth; k++)
            widen_run((real *)w->left + k * t.step, row_in(&p->left, done + k), p->rows);
        for (t.row = 0; t.row < p->rows; t.row += PATCH_ROWS) {
            t.sums = (real *)w->sums + t.row * BLOCK_COLUMNS;
            aim_patch(p, w->left, done, &t);
            if (p->measure == EW_DOT)
                sum_slivers(p, &t, w->right);
            else
                measure_slivers(p, &t, w->right);
        }
    }
}

static void merge(const void *partials, int64_t count, int64_t pitch, int64_t width, ew_rows out,
                  bool accumulate)
{
    const block_product p = {.out.rows = out, .columns = width, .accumulate = accumulate};
    for (int64_t column = 0; column < width; column += SLIVER) {
        real sums[SLIVER] = {0};
        const int64_t columns = min64(SLIVER, width - column);
        for (int64_t n = 0; n < count; n++)
            for (int64_t j = 0; j < columns; j++)
                sums[j] += ((const real *)partials)[n * pitch + column + j];
        finish_row(&p, 0, column, sums);
    }
}

const matmul_kernels TMPL_NAME(matmul) = {multiply, merge};
