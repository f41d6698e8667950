/* Sparse products, a row at a time. Marking a column is a store that nothing waits for, and reading
 * the marks back by vectors gives the row in order. A row with few products over very many columns
 * is sorted instead. */
#include "cpu/device/sorting.h"
#include "cpu/spgemm/spgemm.h"

typedef struct row {
    const patterning *p;
    int64_t begin, end; /* in a */
    int64_t products;
    column_bounds bounds;
    int32_t *out; /* or NULL */
    int64_t count;
} row;

static void sort_products(row *r, uint64_t *keys)
{
    const ew_layout *b = &r->p->b;
    int64_t count = 0;
    for (int64_t i = r->begin; i < r->end; i++) {
        const int64_t *run = b->offsets + r->p->a.columns[i];
        for (int64_t j = run[0]; j < run[1]; j++)
            keys[count++] = (uint64_t)b->columns[j] << 32;
    }
    keys = sort_row(keys, keys + count, count, (uint32_t)r->bounds.low, (uint32_t)r->bounds.high);
    for (int64_t i = 0; i < count; i++) {
        if (i > 0 && keys[i] == keys[i - 1])
            continue;
        if (r->out)
            r->out[r->count] = (int32_t)(keys[i] >> 32);
        r->count++;
    }
}

/* Marks the columns in a window, and returns the first one past it. */
ALWAYS_INLINE int64_t mark(const row *r, uint8_t *marks, int64_t first, bool is_whole, bool in_runs)
{
    const patterning *p = r->p;
    const int32_t *columns = p->b.columns;
    const int64_t window = p->window;
    uint8_t *runs = marks + window;
    int64_t next = INT64_MAX;
    for (int64_t i = r->begin; i < r->end; i++) {
        const int64_t *run = p->b.offsets + p->a.columns[i];
        const int64_t end = run[1];
#pragma GCC unroll 4
        for (int64_t j = run[0]; j < end; j++) {
            const int64_t at = columns[j] - first;
            if (!is_whole && (uint64_t)at >= (uint64_t)window) {
                next = at > 0 ? min64(next, columns[j]) : next;
                continue;
            }
            marks[at] = UINT8_MAX;
            if (in_runs)
                runs[(uint64_t)at / MARKED_RUN] = UINT8_MAX;
        }
    }
    return next;
}

ALWAYS_INLINE void read_marks(row *r, uint8_t *marks, int64_t first, int64_t low, int64_t high)
{
    uint8_t *runs = marks + r->p->window;
    int32_t *out = r->out;
    int64_t count = r->count;
    for (int64_t unit = low / WINDOW_UNIT * MARKED_RUN; unit <= high / MARKED_RUN;
         unit += MARKED_RUN) {
        uint64_t marked = bytes_to_bits(runs + unit);
        memset(runs + unit, 0, MARKED_RUN);
        for (; marked; marked &= marked - 1) {
            const int64_t at = (unit + __builtin_ctzll(marked)) * MARKED_RUN;
            uint64_t bits = bytes_to_bits(marks + at);
            memset(marks + at, 0, MARKED_RUN);
            if (!out)
                count += __builtin_popcountll(bits);
            for (; out && bits; bits &= bits - 1)
                out[count++] = (int32_t)(first + at + __builtin_ctzll(bits));
        }
    }
    r->count = count;
}

static void mark_products(row *r, uint8_t *marks)
{
    const int64_t window = r->p->window;
    for (int64_t low = r->bounds.low; low <= r->bounds.high;) {
        const int64_t first = low & -WINDOW_UNIT;
        const int64_t span = min64(r->bounds.high - first, window - 1);
        const int64_t from = low - first;
        if (low > r->bounds.low || r->bounds.high - first >= window) {
            low = mark(r, marks, first, false, true);
        } else if (r->products < (span - from) / 8) {
            low = mark(r, marks, first, true, true);
        } else {
            low = mark(r, marks, first, true, false);
            memset(marks + window + from / MARKED_RUN, UINT8_MAX,
                   (size_t)(span / MARKED_RUN - from / MARKED_RUN + 1));
        }
        read_marks(r, marks, first, from, span);
    }
}

static void pattern(const void *shared, int64_t begin, int64_t end)
{
    const patterning p = *(const patterning *)shared;
    uint8_t *marks = (uint8_t *)p.scratch + thread_number() * p.thread_bytes;
    const int64_t before = p.columns ? 0 : __atomic_load_n(p.edges, __ATOMIC_RELAXED);
    int64_t edges = 0;
    for (int64_t i = begin; i < end && before + edges <= p.most_edges; i++) {
        row r = {&p, p.a.offsets[i],  p.a.offsets[i + 1],
                 0,  {INT32_MAX, -1}, p.columns ? p.columns + p.offsets[i] : NULL,
                 0};
        for (int64_t at = r.begin; at < r.end; at++) {
            const int32_t k = p.a.columns[at];
            r.products += p.b.offsets[k + 1] - p.b.offsets[k];
            r.bounds.low = (int32_t)min64(r.bounds.low, p.bounds[k].low);
            r.bounds.high = (int32_t)max64(r.bounds.high, p.bounds[k].high);
        }
        /* Reading the marks of a unit takes an eighth as long as sorting one product. */
        const int64_t units = ((int64_t)r.bounds.high - r.bounds.low) / WINDOW_UNIT;
        if (r.products <= p.most_sorted && r.products * 8 < units)
            sort_products(&r, (uint64_t *)(marks + p.window + p.window / MARKED_RUN));
        else
            mark_products(&r, marks);
        if (!p.columns)
            edges += p.offsets[i + 1] = r.count;
    }
    __atomic_fetch_add(p.edges, edges, __ATOMIC_RELAXED);
}

ALWAYS_INLINE real *value_at(const ew_layout *layout, ew_rows values, int64_t position)
{
    return (real *)values.data + edge_id_at(layout, position) * values.stride;
}

ALWAYS_INLINE void multiply_row(const multiplying *m, int64_t i, real *restrict table)
{
    const ew_spgemm_job *job = &m->job;
    const int32_t *columns = job->b.columns;
    const real *weights = m->weights;
    const int64_t *own = job->c.offsets + i;
    for (int64_t at = own[0]; at < own[1]; at++)
        *(table ? table + job->c.columns[at] : value_at(&job->c, job->c_values, at)) = 0;
    for (int64_t at = job->a.offsets[i]; at < job->a.offsets[i + 1]; at++) {
        const int64_t *run = job->b.offsets + job->a.columns[at];
        const int64_t end = run[1];
        const real factor = job->a_values.data ? *value_at(&job->a, job->a_values, at) : 1;
#pragma GCC unroll 4
        for (int64_t j = run[0]; j < end; j++) {
            const int64_t found =
                table ? 0 : find_column(job->c.columns, own[0], own[1], columns[j]);
            if (found >= 0)
                *(table ? table + columns[j] : value_at(&job->c, job->c_values, found)) +=
                    factor * weights[j];
        }
    }
    for (int64_t at = own[0]; table && at < own[1]; at++)
        *value_at(&job->c, job->c_values, at) = table[job->c.columns[at]];
}

ALWAYS_INLINE void differentiate_row(const multiplying *m, int64_t i, real *restrict table)
{
    const ew_spgemm_job *job = &m->job;
    const int32_t *columns = job->b.columns;
    const real *weights = m->weights;
    const int64_t *own = job->c.offsets + i;
    for (int64_t at = own[0]; table && at < own[1]; at++)
        table[job->c.columns[at]] = *value_at(&job->c, job->c_values, at);
    for (int64_t at = job->a.offsets[i]; at < job->a.offsets[i + 1]; at++) {
        const int64_t *run = job->b.offsets + job->a.columns[at];
        real sums[4] = {0};
        for (int64_t j = run[0]; j < run[1]; j++) {
            const int64_t found =
                table ? 0 : find_column(job->c.columns, own[0], own[1], columns[j]);
            if (found >= 0)
                sums[(j - run[0]) & 3] +=
                    weights[j] *
                    (table ? table[columns[j]] : *value_at(&job->c, job->c_values, found));
        }
        *value_at(&job->a, job->a_values, at) = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
}

static void values(const void *shared, int64_t begin, int64_t end)
{
    const multiplying m = *(const multiplying *)shared;
    real *table = m.tables ? (real *)m.tables + thread_number() * (m.job.b.num_columns + 16) : NULL;
    for (int64_t i = begin; i < end; i++)
        if (m.job.is_gradient)
            table ? differentiate_row(&m, i, table) : differentiate_row(&m, i, NULL);
        else
            table ? multiply_row(&m, i, table) : multiply_row(&m, i, NULL);
}

const spgemm_kernels TMPL_NAME(spgemm) = {pattern, values};
