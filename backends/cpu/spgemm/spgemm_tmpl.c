/* Sparse products, a row at a time. Marking a column is a store that nothing waits for, and reading
 * the marks back by vectors gives a long row in order. A short one lists its columns and sorts
 * them. */
#include "cpu/device/sorting.h"
#include "cpu/spgemm/spgemm.h"

enum { MOST_LISTED = 4096, MOST_RANKED = 160, MOST_GATHERED = 512 };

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

/* Copies whole strides, so that a short row of b costs no branch that depends on its length. */
ALWAYS_INLINE void expand(const row *r, int32_t *columns)
{
    const ew_layout *b = &r->p->b;
    for (int64_t i = r->begin; i < r->end; i++) {
        const int64_t *run = b->offsets + r->p->a.columns[i];
        int64_t at = 0;
        do
            memcpy(columns + at, b->columns + run[0] + at, STRIDE * sizeof *columns);
        while ((at += STRIDE) < run[1] - run[0]);
        columns += run[1] - run[0];
    }
}

/* All within a window. They are few enough to rank, unless they are only counted. */
static void list_products(row *r, uint8_t *restrict marks)
{
    const int32_t low = r->bounds.low;
    int32_t found[MOST_LISTED + RANKING_ROOM];
    int32_t ranks[RANKING_ROOM];
    int count = 0;
    expand(r, found);
    /* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): that wrote all products */
    if (r->bounds.high - low < 64) {
        uint64_t bits = 0;
        for (int64_t i = 0; i < r->products; i++)
            bits |= UINT64_C(1) << (found[i] - low);
        r->count = __builtin_popcountll(bits);
        for (int32_t *out = r->out; out && bits; bits &= bits - 1)
            *out++ = low + __builtin_ctzll(bits);
        return;
    }
    for (int64_t i = 0, products = r->products; i < products; i++) {
        const int32_t at = found[count] = found[i] - low;
        count += !marks[at];
        marks[at] = UINT8_MAX;
    }
    /* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */
    r->count = count;
    for (int i = 0; i < count; i++)
        marks[found[i]] = 0;
    if (!r->out)
        return;
    rank_words(found, count, ranks);
    for (int i = 0; i < count; i++)
        r->out[ranks[i]] = low + found[i];
}

/* A thread's marks are followed by those of their runs, by bits for packed rows, and by keys. */
ALWAYS_INLINE uint64_t *bits_of(const patterning *p, uint8_t *marks)
{
    return (uint64_t *)(marks + p->window + p->window / MARKED_RUN);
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
        const int64_t words = is_whole ? packed_words(p, p->a.columns[i]) : 0;
        if (words) {
            const int64_t at = (p->bounds[p->a.columns[i]].low - first) / MARKED_RUN;
            const uint64_t *restrict from = p->packed + run[0] / 2;
            uint64_t *restrict to = bits_of(p, marks) + at;
            for (int64_t j = 0; j < words; j++)
                to[j] |= from[j];
            if (in_runs)
                memset(runs + at, UINT8_MAX, (size_t)words);
            continue;
        }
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
    uint64_t *packed = bits_of(r->p, marks);
    int32_t *out = r->out;
    int64_t count = r->count;
    for (int64_t unit = low / WINDOW_UNIT * MARKED_RUN; unit <= high / MARKED_RUN;
         unit += MARKED_RUN) {
        uint64_t marked = bytes_to_bits(runs + unit);
        memset(runs + unit, 0, MARKED_RUN);
        for (; marked; marked &= marked - 1) {
            const int64_t at = (unit + __builtin_ctzll(marked)) * MARKED_RUN;
            uint64_t bits = bytes_to_bits(marks + at) | packed[at / MARKED_RUN];
            packed[at / MARKED_RUN] = 0;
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
        const int64_t span = (int64_t)r.bounds.high - r.bounds.low;
        const bool is_short = !p.columns || p.offsets[i + 1] - p.offsets[i] <= MOST_RANKED;
        if (r.products == 0)
            continue;
        if (is_short && span < p.window && r.products <= min64(MOST_LISTED, span / 8 + 64))
            list_products(&r, marks);
        /* Reading the marks of a unit takes an eighth as long as sorting one product. */
        else if (r.products <= p.most_sorted && r.products * 8 < span / WINDOW_UNIT)
            sort_products(&r, bits_of(&p, marks) + p.window / MARKED_RUN);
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

ALWAYS_INLINE void add_products(const multiplying *m, int64_t i, real *restrict table,
                                const int32_t *columns, const real *weights, real factor,
                                int64_t count)
{
    const ew_layout *c = &m->job.c;
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; j++) {
        const int64_t found =
            table ? 0 : find_column(c->columns, c->offsets[i], c->offsets[i + 1], columns[j]);
        if (found >= 0)
            *(table ? table + columns[j] : value_at(c, m->job.c_values, found)) +=
                factor * weights[j];
    }
}

/* The products of short rows of b gather, as in `expand`, and are added in one loop. */
ALWAYS_INLINE void multiply_row(const multiplying *m, int64_t i, real *restrict table)
{
    const ew_spgemm_job *job = &m->job;
    const int64_t begin = job->c.offsets[i];
    const int64_t end = job->c.offsets[i + 1];
    int32_t columns[MOST_GATHERED + STRIDE];
    real products[MOST_GATHERED + STRIDE];
    int64_t count = 0;
    for (int64_t at = begin; at < end; at++)
        *(table ? table + job->c.columns[at] : value_at(&job->c, job->c_values, at)) = 0;
    for (int64_t at = job->a.offsets[i]; at < job->a.offsets[i + 1]; at++) {
        const int64_t *run = job->b.offsets + job->a.columns[at];
        const real *weights = (const real *)m->weights + run[0];
        const real factor = job->a_values.data ? *value_at(&job->a, job->a_values, at) : 1;
        if (run[1] - run[0] > STRIDE || count > MOST_GATHERED) {
            add_products(m, i, table, job->b.columns + run[0], weights, factor, run[1] - run[0]);
            continue;
        }
        memcpy(columns + count, job->b.columns + run[0], STRIDE * sizeof *columns);
        for (int j = 0; j < STRIDE; j += LANES)
            reals_store(products + count + j, reals_load(weights + j) * factor);
        count += run[1] - run[0];
    }
    add_products(m, i, table, columns, products, 1, count);
    for (int64_t at = begin; table && at < end; at++)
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
