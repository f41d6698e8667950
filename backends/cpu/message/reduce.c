/* Drives a reduction: chooses the kernels, and cuts the columns into heads and bands. */
#include "cpu/device/variants.h"
#include "cpu/kernels.h"
#include "cpu/tuning.h"

DECLARE_VARIANTS(spmm_kernels, spmm);
DECLARE_VARIANTS(spmm_kernels, products);
DECLARE_VARIANTS(message_kernels, message);

typedef struct reduction {
    const ew_reduce_job *job;
    bool weighted_rows;
    weighted_rows form;
    int64_t band_width; /* at most */
    int64_t head;
    void *ordered; /* room for one head's weights, or NULL if they serve as they are */
    int32_t *ids;  /* the sources, where x is by edge */
    band band;
    const message_kernels *general;
} reduction;

static void order_weights(const void *shared, int64_t begin, int64_t end)
{
    const reduction r = *(const reduction *)shared;
    const ew_layout layout = *r.job->layout;
    const int64_t *mean_offsets = r.job->message.mean_offsets;
    const bool doubles = r.job->message.dtype == EW_F64;
    if (r.form.weights.dtype == EW_F32 && r.form.weights.data && !mean_offsets && layout.edge_ids &&
        !layout.wide_edge_ids) {
        /* The gradient of every weighted SpMM comes here; a short loop keeps many misses in flight.
         */
        const float *weights = (const float *)r.form.weights.data + r.head;
        for (int64_t position = begin; position < end; position++)
            ((float *)r.ordered)[position] =
                weights[((const uint32_t *)layout.edge_ids)[position] * r.form.weights.stride];
        return;
    }
    for (int64_t position = begin; position < end; position++) {
        const double weight = weight_at(&layout, r.form.weights, mean_offsets, position, r.head);
        if (doubles)
            ((double *)r.ordered)[position] = weight;
        else
            ((float *)r.ordered)[position] = (float)weight;
    }
}

static void list_ids(const void *shared, int64_t begin, int64_t end)
{
    const reduction *r = shared;
    const ew_layout layout = *r->job->layout;
    for (int64_t position = begin; position < end; position++)
        r->ids[position] = position < layout.num_edges ? (int32_t)edge_id_at(&layout, position) : 0;
}

static ew_status prepare_weighted_rows(ew_exec *exec, reduction *r)
{
    const ew_layout *layout = r->job->layout;
    r->band.weights = r->form.weights.data;
    r->band.tile_vectors = exec->tuning.tile_vectors;
    if (r->form.heads > 1 || !weights_are_ready(r->job, &r->form)) {
        r->band.weights = r->ordered =
            exec->scratch(exec, layout->num_edges, (size_t)real_bytes(r->job->message.dtype));
        if (!r->ordered)
            return EW_ERROR_MEMORY;
    }
    if (r->form.x.site == EW_AT_COLUMN)
        return EW_OK;
    r->band.sources = r->ids =
        exec->scratch(exec, layout->num_edges + EW_COLUMN_PADDING, sizeof *r->ids);
    if (!r->ids)
        return EW_ERROR_MEMORY;
    parallel_for(exec, layout->num_edges + EW_COLUMN_PADDING, STREAM_GRAIN, list_ids, r);
    return EW_OK;
}

static ew_status prepare_partials(ew_exec *exec, reduction *r)
{
    const int64_t pieces = ((const cpu_plan *)r->job->layout->plan)->count;
    if (pieces == 0)
        return EW_OK;
    /* By the largest state, so that args change no bit; and in whole tiles of any variant. */
    const int64_t budget = exec->tuning.partial_bytes ? exec->tuning.partial_bytes : PARTIAL_BYTES;
    r->band_width = min64(r->band_width, max64(budget / (pieces * 16) / 128, 1) * 128);
    band *p = &r->band;
    p->partials =
        exec->scratch(exec, pieces * r->band_width, (size_t)real_bytes(p->message->dtype));
    if (p->partials && r->job->arg.data)
        p->partial_args = exec->scratch(exec, pieces * r->band_width, sizeof(int64_t));
    return p->partials && (p->partial_args || !r->job->arg.data) ? EW_OK : EW_ERROR_MEMORY;
}

static void merge_task(const void *shared, int64_t begin, int64_t end)
{
    const reduction *r = shared;
    const cpu_piece *pieces = ((const cpu_plan *)r->job->layout->plan)->pieces;
    for (int64_t piece = begin; piece < end; piece++)
        if (piece == 0 || pieces[piece - 1].row != pieces[piece].row)
            r->general->merge(&r->band, piece);
}

static ew_rows from_column(ew_rows rows, int64_t column)
{
    if (rows.data)
        rows.data = (char *)rows.data + column * dtype_bytes(rows.dtype);
    return rows;
}

/* A store that skips the cache spares reading the line first, if it writes the whole line. */
static bool should_stream(const ew_exec *exec, const band *p)
{
    const int64_t size = dtype_bytes(p->out.dtype);
    const bool whole_lines =
        ((uintptr_t)p->out.data | (uintptr_t)((p->out.stride | p->width) * size)) % 64 == 0;
    const bool large = p->layout->num_rows * p->width * size >=
                       max64(STREAMING_CACHES, thread_count(exec)) * exec->traits->cache_bytes;
    return whole_lines && !p->accumulate &&
           (exec->tuning.staging ? exec->tuning.staging == 2 : large);
}

static bool is_near(const ew_exec *exec, const band *p)
{
    if (exec->tuning.staging)
        return exec->tuning.staging == 1;
    const double row_bytes = (double)(p->width * dtype_bytes(p->message->dtype));
    return !p->sources && (double)p->layout->num_columns * row_bytes <=
                              (double)(NEAR_CACHES * exec->traits->cache_bytes);
}

static void run_band(ew_exec *exec, reduction *r, int64_t column, int64_t width)
{
    band *p = &r->band;
    const ew_dtype dtype = p->message->dtype;
    const int64_t pieces = ((const cpu_plan *)p->layout->plan)->count;
    p->first_column = column;
    p->width = width;
    p->out = from_column(r->job->out, column);
    p->arg = from_column(r->job->arg, column);
    cpu_isa isa = isa_choose(exec, INT64_MAX);
    r->general = message_variants[isa][dtype];
    if (r->weighted_rows) {
        isa = isa_choose(exec, width * real_bytes(dtype));
        p->x = from_column(r->form.x.rows, column);
        p->winners = from_column(p->message->winners.rows, column);
        p->stream = should_stream(exec, p);
        p->is_near = is_near(exec, p);
    }
    const bool scheduled =
        !p->sources && follows_schedule(exec, p->layout, gathered_bytes_of(p->message, width),
                                        SCHEDULED_REDUCE_BYTES);
    for_each_span(exec, p->layout, width * p->message->fold * dtype_bytes(dtype), scheduled,
                  p->products        ? products_variants[isa][dtype]->reduce
                  : r->weighted_rows ? spmm_variants[isa][dtype]->reduce
                                     : r->general->reduce,
                  p);
    parallel_for(exec, pieces, max64(1, STREAM_GRAIN / width), merge_task, r);
    if (column == 0)
        exec->kernel = (ew_kernel_note){p->products        ? "spmm_products"
                                        : r->weighted_rows ? "spmm"
                                                           : "reduce",
                                        isa_name(isa),
                                        {"hub_pieces", "streaming", "scheduled"},
                                        {(int32_t)pieces, p->stream, scheduled}};
}

/* The kernels of weighted rows also add, subtract and divide by the weights. */
static bool takes_weighted_rows(reduction *r)
{
    ew_reduce_job product = *r->job;
    ew_message *m = &product.message;
    const bool joins =
        (m->formula == EW_A_PLUS_B || m->formula == EW_A_MINUS_B || m->formula == EW_A_OVER_B) &&
        m->b.site == EW_AT_EDGE && m->b.repeat >= m->a.repeat && !m->winners.rows.data &&
        !m->mean_offsets;
    r->band.joining = joins ? m->formula : EW_A_TIMES_B;
    m->formula = joins ? EW_A_TIMES_B : m->formula;
    return as_weighted_rows(&product, &r->form) && product.out.dtype == m->dtype;
}

static bool takes_products(const ew_exec *exec, const reduction *r)
{
    const ew_reduce_job *job = r->job;
    const int64_t bytes = job->width * real_bytes(job->message.dtype);
    const cpu_isa isa = isa_choose(exec, bytes);
    return job->products && r->weighted_rows && r->band_width == job->width &&
           !job->layout->wide_edge_ids && isa != ISA_SCALAR && bytes >= FEWEST_PRODUCT_BYTES &&
           bytes <= PRODUCT_VECTORS * (INT64_C(8) << isa);
}

static ew_status reduce(ew_exec *exec, const ew_reduce_job *job, bool specialise)
{
    reduction r = {.job = job,
                   .band = {.layout = job->layout,
                            .message = &job->message,
                            .reduce = job->reduce,
                            .accumulate = job->accumulate}};
    r.weighted_rows = specialise && takes_weighted_rows(&r);
    const int64_t heads = r.weighted_rows ? r.form.heads : 1;
    const int64_t head_width = job->width / heads;
    r.band_width = head_width;
    if (prepare_partials(exec, &r) != EW_OK)
        return EW_ERROR_MEMORY;
    if (takes_products(exec, &r)) {
        r.band.products = job->products;
        job->products->is_done = true;
        clear_padding(exec, job->layout, job->products->out, 1);
    } else if (r.weighted_rows && prepare_weighted_rows(exec, &r) != EW_OK) {
        return EW_ERROR_MEMORY;
    }
    for (; r.head < heads; r.head++) {
        if (r.ordered)
            parallel_for(exec, job->layout->num_edges, STREAM_GRAIN, order_weights, &r);
        for (int64_t done = 0; done < head_width; done += r.band_width)
            run_band(exec, &r, r.head * head_width + done, min64(r.band_width, head_width - done));
    }
    return EW_OK;
}

ew_status cpu_reduce(ew_exec *exec, const ew_reduce_job *job)
{
    return job->reduce == EW_REDUCE_LOGSUMEXP ? cpu_logsumexp(exec, job) : reduce(exec, job, true);
}

ew_status cpu_reduce_any(ew_exec *exec, const ew_reduce_job *job)
{
    return reduce(exec, job, false);
}
