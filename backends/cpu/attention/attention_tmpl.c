/* The passes of attention, for one instruction set and dtype.
 *
 * A row's edges go in blocks. For a group of heads, a block first gets its scores, then their
 * exponentials in one vector loop, and then adds up its rows, which are in the cache by now. A head
 * too wide for the sums' room takes several walks, and each finds the scores again. */
#include "common/attention.h"
#include "common/random.h"
#include "cpu/attention/attention_rows.h"

enum { GROUP = 8, ROOM = 128 };

/* Some heads of one row, and some vectors of each. Sums have the width of the keys or the values:
 * `own` is the gradient of the row's key or query, and `other` the output or the other gradient. */
typedef struct walk {
    ew_attention_job job;
    attention_ends ends;
    int64_t row, head, heads, first_vector, vectors;
    uint64_t keys[GROUP];
    real largest[GROUP], sum[GROUP]; /* going backward, `sum` is the gradient of GAT's score */
    real summaries[GROUP][4];
    vec own[ROOM], other[ROOM];
} walk;

/* Up to a whole vector, absent edges have a score of -inf. */
typedef struct block {
    far_rows keys, values;
    const int32_t *ends;
    int64_t ids[BLOCK];
    int count;
    real scores[GROUP][BLOCK], biases[GROUP][BLOCK], weights[GROUP][BLOCK];
    real passing[GROUP][BLOCK]; /* the slope of GAT's leaky_relu */
    real dropped[GROUP][BLOCK], summaries[GROUP][SUMMARY_QUERY][BLOCK];
} block;

ALWAYS_INLINE columns columns_of(const walk *w, int64_t h, int64_t width)
{
    const int64_t left = divide_up(width, LANES) - w->first_vector;
    return (columns){(w->head + h) * width, width, w->first_vector, min64(left, w->vectors)};
}

ALWAYS_INLINE const stored *own_row(const walk *w, ew_rows rows)
{
    return (const stored *)rows.data + w->row * rows.stride;
}

ALWAYS_INLINE ew_rows att_of(const walk *w, int64_t h)
{
    ew_rows att = w->job.att;
    att.data = (char *)att.data + (w->head + h) * att.stride * dtype_bytes(att.dtype);
    return att;
}

ALWAYS_INLINE int64_t edge_element(const walk *w, const block *b, ew_rows rows, int64_t h, int e)
{
    return b->ids[e] * rows.stride + w->head + h;
}

ALWAYS_INLINE void find_scores(const walk *w, block *b, ew_scoring scoring)
{
    const ew_attention_job *job = &w->job;
    const real factor = (real)job->factor;
    const ew_rows near = w->ends.own_keys;
    const ew_rows far = w->ends.far_keys;
    for (int e = 0; scoring == EW_SCORE_GAT && e < b->count; e++) {
        const int64_t later = b->ends[e + BLOCK] * far.stride + w->head;
        prefetch_at((uintptr_t)far.data, later * dtype_bytes(far.dtype) / (int64_t)sizeof(stored));
    }
    for (int64_t h = 0; h < w->heads; h++) {
        real *scores = b->scores[h];
        const columns c = columns_of(w, h, job->key_width);
        if (scoring == EW_SCORE_GAT) {
            const real own = load_real(near, w->row * near.stride + w->head + h);
            for (int e = 0; e < b->count; e++)
                scores[e] = own + load_real(far, b->ends[e] * far.stride + w->head + h);
        } else {
            const bool leaks = scoring == EW_SCORE_GATV2;
            head_products(
                &b->keys,
                (product){own_row(w, near), leaks, leaks ? att_of(w, h) : job->att, factor}, &c,
                scores);
        }
        for (int e = 0; job->bias.data && e < b->count; e++)
            b->biases[h][e] = load_real(job->bias, edge_element(w, b, job->bias, h, e));
    }
    for (int64_t h = 0; h < w->heads; h++)
        for (int e = 0; e < b->count; e += LANES) {
            vec z = reals_load(&b->scores[h][e]) * (scoring == EW_SCORE_DOT ? factor : 1) +
                    reals_load(&b->biases[h][e]);
            if (scoring == EW_SCORE_GAT) {
                const vec passing = vec_select(MASK(z > 0), vec_all(1), vec_all(factor));
                reals_store(&b->passing[h][e], passing);
                z = vec_select(MASK(z == (real)-INFINITY), z, z * passing);
            }
            reals_store(&b->scores[h][e],
                        vec_select(lanes_from(b->count - e), vec_all(-INFINITY), z));
        }
}

/* Of a vector with absent edges, whose results would be subnormal on the way, which is slow. */
ALWAYS_INLINE vec exp_or_zero(vec x)
{
    const ivec masked = MASK(x == (real)-INFINITY);
    return vec_select(masked, vec_all(0), vec_exp(vec_select(masked, vec_all(0), x)));
}

/* exp(value - largest), and 0 for -inf. */
ALWAYS_INLINE real shrinking(real value, real largest)
{
    return value == -INFINITY ? 0 : (real)exp(value - largest);
}

ALWAYS_INLINE void raise_largest(walk *w, int64_t h, real largest)
{
    if (w->largest[h] != -INFINITY && largest > w->largest[h]) {
        const real ratio = shrinking(w->largest[h], largest);
        w->sum[h] *= ratio;
        for (int64_t i = 0; i < w->vectors; i++)
            w->other[h * w->vectors + i] *= ratio;
    }
    w->largest[h] = largest > w->largest[h] ? largest : w->largest[h];
}

ALWAYS_INLINE void attend(walk *w, block *b, ew_scoring scoring)
{
    const ew_attention_job *job = &w->job;
    for (int64_t h = 0; h < w->heads; h++) {
        vec largest = vec_all(w->largest[h]);
        for (int e = 0; e < b->count; e += LANES)
            largest = vec_max(largest, reals_load(&b->scores[h][e]));
        raise_largest(w, h, largest_lane(largest));
    }
    for (int64_t h = 0; h < w->heads; h++) {
        const real shift = w->largest[h] == -INFINITY ? 0 : w->largest[h];
        vec sum = vec_all(0);
        for (int e = 0; e < b->count; e += LANES) {
            const vec weights = exp_or_zero(reals_load(&b->scores[h][e]) - shift);
            reals_store(&b->weights[h][e], weights);
            sum += weights;
        }
        w->sum[h] += vec_total(sum);
    }
    for (int64_t h = 0; h < w->heads; h++) {
        real *weights = b->weights[h];
        real *scores = b->scores[h];
        for (int e = 0; job->dropout.threshold && e < b->count; e++) {
            const bool dropped = is_dropped(&job->dropout, w->keys[h], b->ids[e]);
            weights[e] *= (real)!dropped;
            scores[e] = dropped ? -INFINITY : scores[e];
        }
        for (int e = 0; job->scores.data && e < b->count; e++)
            ((real *)job->scores.data)[edge_element(w, b, job->scores, h, e)] = scores[e];
        const columns c = columns_of(w, h, job->value_width);
        add_rows(&b->values, weights, &c, scoring != EW_SCORE_GATV2, w->other + h * w->vectors);
    }
}

ALWAYS_INLINE const real *summary_of(const walk *w, int64_t row, int64_t h)
{
    return (const real *)w->job.summaries.data + row * w->job.summaries.stride + 4 * (w->head + h);
}

/* A part of the summary of each edge's destination. */
ALWAYS_INLINE vec summaries_at(const walk *w, const block *b, ew_pass pass, int part_of, int64_t h,
                               int e)
{
    return pass == EW_PASS_SOURCES ? reals_load(&b->summaries[h][part_of][e])
                                   : vec_all(w->summaries[h][part_of]);
}

/* Leaves each edge's weight in `weights`, and the gradient of its score in `scores`. */
ALWAYS_INLINE void find_slopes(const walk *w, block *b, ew_scoring scoring, ew_pass pass)
{
    const ew_attention_job *job = &w->job;
    for (int e = 0; pass == EW_PASS_SOURCES && e < b->count; e++) {
        prefetch_at((uintptr_t)summary_of(w, 0, 0),
                    b->ends[e + BLOCK] * job->summaries.stride * (sizeof(stored) == 2 ? 2 : 1));
        for (int64_t h = 0; h < w->heads; h++)
            for (int i = 0; i < SUMMARY_QUERY; i++)
                b->summaries[h][i][e] = summary_of(w, b->ends[e], h)[i];
    }
    for (int64_t h = 0; h < w->heads; h++) {
        real *slopes = b->weights[h];
        const columns c = columns_of(w, h, job->value_width);
        head_products(&b->values, (product){.own = own_row(w, w->ends.own_values)}, &c, slopes);
        for (int e = 0; job->grad_weights.data && e < b->count; e++)
            slopes[e] += load_real(job->grad_weights, edge_element(w, b, job->grad_weights, h, e));
        for (int e = 0; job->dropout.threshold && e < b->count; e++)
            b->dropped[h][e] = is_dropped(&job->dropout, w->keys[h], b->ids[e]);
    }
    for (int64_t h = 0; h < w->heads; h++)
        for (int e = 0; e < b->count; e += LANES) {
            const vec shifted =
                reals_load(&b->scores[h][e]) - summaries_at(w, b, pass, SUMMARY_SHIFT, h, e);
            const vec share = exp_or_zero(vec_select(MASK(shifted > 0), vec_all(0), shifted) -
                                          summaries_at(w, b, pass, SUMMARY_LOG, h, e));
            const vec kept = (1 - reals_load(&b->dropped[h][e])) * (real)job->dropout.scale;
            const vec slope = share * (kept * reals_load(&b->weights[h][e]) -
                                       summaries_at(w, b, pass, SUMMARY_CORRECTION, h, e));
            reals_store(&b->scores[h][e],
                        scoring == EW_SCORE_GAT ? slope * reals_load(&b->passing[h][e]) : slope);
            reals_store(&b->weights[h][e], share * kept);
        }
}

ALWAYS_INLINE void differentiate(walk *w, block *b, ew_scoring scoring, ew_pass pass)
{
    const ew_attention_job *job = &w->job;
    const bool by_source = pass == EW_PASS_SOURCES;
    find_slopes(w, b, scoring, pass);
    for (int64_t h = 0; h < w->heads; h++) {
        const real *slopes = b->scores[h];
        const columns keys = columns_of(w, h, job->key_width);
        const columns values = columns_of(w, h, job->value_width);
        vec *own = w->own + h * w->vectors;
        vec *other = w->other + h * w->vectors;
        for (int e = 0; !by_source && job->grad_bias.data && e < b->count; e++)
            store_real(job->grad_bias, edge_element(w, b, job->grad_bias, h, e), slopes[e]);
        if (by_source)
            add_rows(&b->values, b->weights[h], &values, false, other);
        for (int e = 0; scoring == EW_SCORE_GAT && e < b->count; e++)
            w->sum[h] += slopes[e];
        if (scoring == EW_SCORE_DOT)
            add_rows(&b->keys, slopes, &keys, false, own);
        if (scoring == EW_SCORE_GATV2)
            add_leaky_slopes(&b->keys, slopes, own_row(w, w->ends.own_keys), &keys, att_of(w, h),
                             (real)job->factor, by_source ? other : own, by_source ? NULL : other);
    }
}

ALWAYS_INLINE void walk_edges(walk *w, block *b, const int32_t *ends, visit v, ew_scoring scoring,
                              ew_pass pass)
{
    const ew_layout *layout = w->job.layout;
    for (int64_t position = v.begin; position < v.end; position += BLOCK) {
        b->count = (int)min64(v.end - position, BLOCK);
        b->ends = ends + (position + v.shift);
        find_rows(&b->values, w->ends.far_values, b->ends, b->count);
        if (scoring != EW_SCORE_GAT)
            find_rows(&b->keys, w->ends.far_keys, b->ends, b->count);
        for (int e = 0; w->ends.needs_ids && e < b->count; e++)
            b->ids[e] = edge_id_at(layout, position + e);
        find_scores(w, b, scoring);
        if (pass == EW_PASS_FORWARD)
            attend(w, b, scoring);
        else
            differentiate(w, b, scoring, pass);
    }
}

typedef void (*edge_walker)(walk *w, block *b, const int32_t *ends, const visit *v);

#define WALKER(scoring, pass)                                                                   \
    static void walk_##scoring##_##pass(walk *w, block *b, const int32_t *ends, const visit *v) \
    {                                                                                           \
        walk_edges(w, b, ends, *v, EW_SCORE_##scoring, EW_PASS_##pass);                         \
    }
#define WALKERS(scoring) \
    WALKER(scoring, FORWARD) WALKER(scoring, DESTINATIONS) WALKER(scoring, SOURCES)
#define WALKER_ROW(scoring) \
    {walk_##scoring##_FORWARD, walk_##scoring##_DESTINATIONS, walk_##scoring##_SOURCES}

WALKERS(GAT)
WALKERS(GATV2)
WALKERS(DOT)

static void summarise(walk *w)
{
    const ew_attention_job *job = &w->job;
    far_rows out;
    out.count = 1;
    for (int n = 0; n < TOGETHER; n++)
        out.later[n] = (uintptr_t)(out.now[n] = own_row(w, job->out));
    for (int64_t h = 0; h < w->heads; h++) {
        const real *logs = (const real *)job->log_sums.data + w->row * job->log_sums.stride;
        const columns c = columns_of(w, h, job->value_width);
        real *s = w->summaries[h];
        real products[TOGETHER];
        head_products(&out, (product){.own = own_row(w, job->grad_out)}, &c, products);
        s[SUMMARY_SHIFT] = logs[2 * (w->head + h)] == -INFINITY ? 0 : logs[2 * (w->head + h)];
        s[SUMMARY_LOG] = logs[2 * (w->head + h) + 1];
        s[SUMMARY_CORRECTION] = products[0];
        s[SUMMARY_QUERY] = 0;
        if (job->corrections.data)
            s[SUMMARY_CORRECTION] +=
                ((const real *)job->corrections.data)[w->row * job->heads + w->head + h];
    }
}

static void start_row(walk *w, int64_t row)
{
    w->row = row;
    for (int64_t h = 0; h < GROUP; h++) {
        w->largest[h] = -INFINITY;
        w->sum[h] = 0;
    }
    memset(w->other, 0, (size_t)(w->heads * w->vectors) * sizeof(vec));
    if (w->job.pass != EW_PASS_FORWARD)
        memset(w->own, 0, (size_t)(w->heads * w->vectors) * sizeof(vec));
    if (w->job.pass == EW_PASS_DESTINATIONS)
        summarise(w);
}

ALWAYS_INLINE void store_head(const walk *w, ew_rows to, int64_t h, int64_t width, const vec *sums,
                              real factor)
{
    const columns c = columns_of(w, h, width);
    for (int64_t i = 0; to.data && i < c.count; i++) {
        const int64_t at = w->row * to.stride + c.start + column_of(&c, i);
        const vec result = sums[h * w->vectors + i] * factor;
        if (sizeof(stored) == 2 && to.dtype == EW_F32)
            reals_store((real *)to.data + at, result);
        else
            vec_store((stored *)to.data + at, result);
    }
}

static void finish_row(const walk *w)
{
    const ew_attention_job *job = &w->job;
    for (int64_t h = 0; h < w->heads && job->pass == EW_PASS_FORWARD; h++) {
        const real sum = w->sum[h];
        const real largest = sum == sum ? w->largest[h] : sum;
        const real factor = sum == 0 ? 0 : (real)job->dropout.scale / sum;
        store_head(w, job->out, h, job->value_width, w->other, factor);
        if (job->log_sums.data) {
            real *to =
                (real *)job->log_sums.data + w->row * job->log_sums.stride + 2 * (w->head + h);
            to[0] = largest;
            to[1] = sum == 0 ? 0 : sizeof(real) == 4 ? logf((float)sum) : (real)log(sum);
        }
        if (job->factors.data) {
            ((real *)job->shifts.data)[w->row * job->heads + w->head + h] = largest;
            ((real *)job->factors.data)[w->row * job->heads + w->head + h] = factor;
        }
    }
    for (int64_t h = 0; h < w->heads && job->pass != EW_PASS_FORWARD; h++) {
        if (job->pass == EW_PASS_DESTINATIONS)
            memcpy((real *)summary_of(w, w->row, h), w->summaries[h], sizeof w->summaries[h]);
        store_head(w, job->grad_other, h, job->value_width, w->other, 1);
        if (job->scoring != EW_SCORE_GAT)
            store_head(w, job->grad_own, h, job->key_width, w->own,
                       job->scoring == EW_SCORE_DOT ? (real)job->factor : 1);
        else if (job->grad_own.data)
            store_real(job->grad_own, w->row * job->grad_own.stride + w->head + h, w->sum[h]);
    }
}

/* Writes the walk's sums as those of a piece, or adds a piece's to them. */
static void exchange(walk *w, const attending *a, int64_t piece, bool writes)
{
    const bool forward = w->job.pass == EW_PASS_FORWARD;
    for (int64_t h = 0; h < w->heads; h++) {
        real *kept = (real *)a->partials + (piece * w->job.heads + w->head + h) * a->head_reals;
        if (writes) {
            kept[0] = w->largest[h];
            kept[1] = w->sum[h];
        } else if (forward) {
            raise_largest(w, h, kept[0]);
        }
        const real ratio = forward && !writes ? shrinking(kept[0], w->largest[h]) : 1;
        w->sum[h] += writes ? 0 : ratio * kept[1];
        for (int own = 0; own < (forward || w->job.scoring == EW_SCORE_GAT ? 1 : 2); own++) {
            const columns c = columns_of(w, h, own ? w->job.key_width : w->job.value_width);
            vec *sums = (own ? w->own : w->other) + h * w->vectors;
            for (int64_t i = 0; i < c.count; i++) {
                real *at = kept + 2 + own * (a->head_reals / 2 - 1) + column_of(&c, i);
                if (writes)
                    reals_store(at, sums[i]);
                else
                    sums[i] += ratio * reals_load(at);
            }
        }
    }
}

static void start_walks(walk *w, const attending *a)
{
    w->job = *a->job;
    w->ends = ends_of(a->job, a->job->pass);
    w->vectors = min64(max64(divide_up(a->head_reals / 2 - 1, LANES), 1),
                       a->tile_vectors ? min64(a->tile_vectors, ROOM) : ROOM);
    w->head = w->heads = 0;
    w->first_vector = a->head_reals;
}

/* Moves on to the next vectors or heads. False at the end. */
static bool next_walk(walk *w, const attending *a)
{
    w->first_vector += w->vectors;
    if (w->first_vector * LANES < a->head_reals / 2 - 1)
        return true;
    w->first_vector = 0;
    w->head += w->heads;
    w->heads = min64(min64(GROUP, ROOM / w->vectors), w->job.heads - w->head);
    for (int64_t h = 0; h < w->heads; h++)
        w->keys[h] = dropout_key(&w->job.dropout, w->head + h);
    return w->heads > 0;
}

static void walk_span(const void *shared, const span *s)
{
    static const edge_walker walkers[3][3] = {WALKER_ROW(GAT), WALKER_ROW(GATV2), WALKER_ROW(DOT)};
    const attending *a = shared;
    walk w;
    block b = {0};
    for (start_walks(&w, a); next_walk(&w, a);)
        for (int64_t i = s->first; i < s->last; i++) {
            const visit v = visit_of(s, i);
            if (v.end - v.begin > w.job.layout->piece_edges)
                continue;
            prefetch_stop(s, i, w.ends.own_keys, (int64_t)w.job.heads * w.job.key_width);
            prefetch_stop(s, i, w.job.pass == EW_PASS_SOURCES ? w.job.values : w.job.out,
                          (int64_t)w.job.heads * w.job.value_width);
            start_row(&w, v.row);
            if (w.ends.needs_edges)
                walkers[w.job.scoring][w.job.pass](&w, &b, s->columns, &v);
            if (s->piece < 0)
                finish_row(&w);
            else
                exchange(&w, a, s->piece, true);
        }
}

static void merge_pieces(const void *shared, int64_t begin, int64_t end)
{
    const attending *a = shared;
    const cpu_plan *plan = a->job->layout->plan;
    walk w;
    for (int64_t first = begin; first < end; first++) {
        const int64_t row = plan->pieces[first].row;
        if (first > 0 && plan->pieces[first - 1].row == row)
            continue;
        for (start_walks(&w, a); next_walk(&w, a);) {
            start_row(&w, row);
            for (int64_t piece = first; piece < plan->count && plan->pieces[piece].row == row;
                 piece++)
                exchange(&w, a, piece, false);
            finish_row(&w);
        }
    }
}

const attention_kernels TMPL_NAME(attention) = {walk_span, merge_pieces};
