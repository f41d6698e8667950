/* Runs a plan on a caller's tensors. */
#include "expr/plan.h"
#include "graph/index.h"
#include "runtime/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct bound {
    ew_rows rows;
    memory_block *block; /* of scratch, while it is alive */
} bound;

typedef struct running {
    call *c;
    const plan *plan;
    const bindings *given;
    int64_t counts[DOMAINS];
    int32_t *lookups[DOMAINS];
    ew_layout layouts[DOMAINS];      /* those that have offsets are known */
    ew_tensor views[2 * MAX_ARRAYS]; /* all with a first axis of rows */
    operand operands[2 * MAX_ARRAYS];
    bound arrays[];
} running;

int64_t domain_rows(const plan *p, const int64_t *sizes, const ew_tensor *const *inputs,
                    int32_t domain, int32_t *teller)
{
    *teller = 0;
    if (domain < NODE)
        return domain == SHARED ? 1 : sizes[domain == SRC ? 0 : domain == DST ? 1 : 2];
    for (const tie *t = p->ties; t < p->ties + p->num_ties; t++)
        if (t->domain == domain && t->extent >= DOMAINS) {
            *teller = t->extent - DOMAINS;
            return inputs[*teller]->shape[0];
        }
    *teller = -1;
    return 0;
}

static const char *extent_name(const running *r, int32_t extent)
{
    static const char *const names[] = {"", "the graph's edges", "the graph's sources",
                                        "the graph's destinations"};
    int32_t input = extent - DOMAINS;
    if (extent >= NODE && extent < DOMAINS)
        domain_rows(r->plan, NULL, r->given->tensors, extent, &input);
    return extent < NODE ? names[extent] : input < 0 ? "a table" : r->given->names[input];
}

static ew_status count_rows(running *r)
{
    const plan *p = r->plan;
    const ew_graph *graph = r->given->graph;
    TRY(p->uses_graph ? graph_check(r->c, graph) : EW_OK);
    const int64_t sizes[] = {graph ? ew_graph_num_src(graph) : 0,
                             graph ? ew_graph_num_dst(graph) : 0,
                             graph ? ew_graph_num_edges(graph) : 0};
    for (int32_t d = 0, teller = 0; d < INDEXED + p->num_inputs; d++) {
        r->counts[d] = domain_rows(p, sizes, r->given->tensors, d, &teller);
        r->counts[d] = teller < 0 ? -1 : r->counts[d];
        if (r->counts[d] > INT32_MAX)
            return FAIL(EW_ERROR_UNSUPPORTED,
                        "%s: %" PRId64 " rows, but an expression takes at most %d",
                        extent_name(r, d), r->counts[d], INT32_MAX);
    }
    for (const tie *t = p->ties; t < p->ties + p->num_ties; t++) {
        const int64_t own = t->extent < DOMAINS ? r->counts[t->extent]
                                                : r->given->tensors[t->extent - DOMAINS]->shape[0];
        if (own != r->counts[t->domain])
            return FAIL(
                EW_ERROR_ARGUMENT, "%s has %" PRId64 " rows, but must match %s, with %" PRId64,
                extent_name(r, t->extent), own, extent_name(r, t->domain), r->counts[t->domain]);
    }
    return EW_OK;
}

static ew_status rows_of(const running *r, int32_t domain, int64_t *count)
{
    *count = r->counts[domain];
    if (*count >= 0)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "no input tells how many rows %s has",
                domain == NODE ? "node" : r->given->names[domain - INDEXED]);
}

static ew_status check_array(const running *r, int32_t i)
{
    const plan_array *a = &r->plan->arrays[i];
    const ew_tensor *t = r->given->tensors[i];
    int64_t shape[EW_MAX_DIMS + 1];
    TRY(rows_of(r, a->domain, shape));
    for (int32_t axis = 0; axis < a->shape.ndim; axis++)
        shape[axis + 1] = a->shape.at[axis];
    const int32_t skipped = a->domain == SHARED;
    TRY(tensor_expect_shape(r->given->names[i], t, a->shape.ndim + 1 - skipped, shape + skipped));
    if (t->dtype == a->dtype)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "%s is %s, but must be %s", r->given->names[i],
                ew_dtype_name(t->dtype), ew_dtype_name(a->dtype));
}

static ew_status declare_all(running *r)
{
    const plan *p = r->plan;
    r->c->operands = r->operands;
    r->c->operand_room = 2 * MAX_ARRAYS;
    for (int32_t i = 0; i < p->num_inputs + p->num_results; i++) {
        const ew_tensor *t = r->given->tensors[i];
        if (p->arrays[i].domain == MIXED)
            continue;
        TRY(check_array(r, i));
        ew_tensor *view = &r->views[i];
        *view = *t;
        for (int32_t axis = t->ndim; p->arrays[i].domain == SHARED && axis >= 0; axis--) {
            view->ndim = t->ndim + 1;
            view->shape[axis] = axis ? t->shape[axis - 1] : 1;
            view->strides[axis] = axis ? t->strides[axis - 1] : 1;
        }
        TRY(call_declare(r->c, r->given->names[i], view, i < p->num_inputs ? USE_READ : USE_WRITE));
    }
    return EW_OK;
}

static ew_status check_indices(running *r)
{
    bool has_checked = false;
    for (const stage *s = r->plan->stages; s < r->plan->stages + r->plan->num_stages; s++)
        for (int32_t i = -1; i < s->program.num_lookups; i++) {
            const int32_t d = i >= 0 ? s->lookups[i] : s->kind == STAGE_DEGREE ? s->rows : s->by;
            int64_t limit = 0;
            if (d < INDEXED || r->lookups[d])
                continue;
            TRY(rows_of(r, d, &limit));
            TRY(call_allocate(r->c, NULL, r->counts[EDGE], sizeof(int32_t),
                              (void *)&r->lookups[d]));
            TRY(call_check_indices(r->c, r->given->names[d - INDEXED], &r->views[d - INDEXED],
                                   limit, "the rows of its table", NULL, r->lookups[d]));
            has_checked = true;
        }
    return has_checked ? call_verdict(r->c) : EW_OK;
}

/* The edges grouped by an index, which has been checked. */
static ew_status sort_by_index(running *r, int32_t d, ew_layout *layout)
{
    call *c = r->c;
    const int64_t edges = r->counts[EDGE];
    graph_listing listing;
    ew_pairs pairs;
    TRY(listing_open(c, &listing, false,
                     &(ew_layout){.num_rows = r->counts[d],
                                  .num_edges = edges,
                                  .may_pad = call_defers_checks(c)}));
    TRY(allocate_pairs(c, edges, r->counts[d], &pairs));
    TRY(c->backend->device->zero(&c->exec, pairs.columns, (size_t)edges * sizeof *pairs.columns));
    TRY(vector_copy(c, pairs.rows, EW_I32, r->lookups[d], EW_I32, edges));
    TRY(listing_finish(c, &listing, &pairs, ORDER_UNKNOWN));
    *layout = listing.layout;
    return EW_OK;
}

static ew_status layout_by(running *r, int32_t d, ew_layout *layout)
{
    if (!r->layouts[d].offsets && d >= INDEXED)
        TRY(sort_by_index(r, d, &r->layouts[d]));
    if (!r->layouts[d].offsets)
        TRY(graph_layout(r->c, r->given->graph, d == SRC ? BY_SOURCE : BY_DESTINATION,
                         &r->layouts[d]));
    *layout = r->layouts[d];
    return EW_OK;
}

static ew_status list_ends(running *r)
{
    ew_layout layout;
    TRY(layout_by(r, DST, &layout));
    TRY(call_allocate(r->c, NULL, 2 * layout.num_edges, sizeof(int32_t), (void *)&r->lookups[SRC]));
    r->lookups[DST] = r->lookups[SRC] + layout.num_edges;
    return r->c->backend->graph->expand(&r->c->exec, &layout, r->lookups[DST], r->lookups[SRC]);
}

static ew_status run_pass(running *r, const stage *s, int64_t count)
{
    call *c = r->c;
    ew_program_job job = {.program = &s->program, .layout = {.num_rows = 1, .num_edges = count}};
    for (int32_t i = 0; i < s->program.num_lookups; i++) {
        TRY(r->lookups[s->lookups[i]] ? EW_OK : list_ends(r));
        job.lookups[i] = r->lookups[s->lookups[i]];
    }
    for (int32_t i = 0; i < s->num_arrays; i++) {
        job.ports[i] = r->arrays[s->arrays[i]].rows;
        job.stored_widths[i] = s->stores >> i & 1 ? r->plan->arrays[s->arrays[i]].width : 0;
    }
    /* A sum of all edges takes them by destination, where neighbours read the same rows. */
    if (s->by > EDGE || (s->by == SHARED && s->program.num_lookups))
        TRY(layout_by(r, s->by == SHARED ? DST : s->by, &job.layout));
    if (s->by == SHARED) {
        job.layout.offsets = NULL;
        job.layout.columns = NULL;
        job.layout.num_rows = 1;
    }
    const memory_block *mark = c->scratch;
    ew_status status = EW_OK;
    if (job.layout.num_rows == 0) {
        for (int32_t i = 0; i < s->num_arrays; i++)
            TRY(rows_fill(c, job.ports[i], count, job.stored_widths[i], 0));
    } else if ((count || s->by != MIXED) && !run_if_tuned(c, &job, &status)) {
        status = c->backend->run(&c->exec, &job);
    }
    call_release_to(c, mark);
    return status;
}

/* Rows that follow each other without a gap, so that their matrices can be rows themselves. */
static ew_status packed(running *r, int32_t array, int64_t count, int64_t length, ew_rows *rows)
{
    const ew_rows given = r->arrays[array].rows;
    const int64_t width = r->plan->arrays[array].width;
    *rows = given;
    if (count > 1 && given.stride != width && (width != length || given.stride < width)) {
        TRY(rows_allocate(r->c, given.dtype, count, width, rows));
        TRY(rows_copy(r->c, *rows, given, count, width));
    }
    rows->stride = count > 1 && width == length ? rows->stride : length;
    return EW_OK;
}

static ew_status run_product(running *r, const stage *s, int64_t count)
{
    call *c = r->c;
    const bool is_outer = s->kind == STAGE_OUTER;
    const ew_rows result = r->arrays[s->arrays[0]].rows;
    const int32_t by_width = s->arrays[is_outer ? 2 : 0];
    const int64_t matrices = r->plan->arrays[by_width].width / s->width;
    ew_matmul_job job = {.segments = 1,
                         .batches = 1,
                         .count = count * matrices,
                         .depth = s->depth,
                         .width = s->width,
                         .allow_tf32 = r->given->allow_tf32};
    job.weight =
        (ew_matrices){r->arrays[s->arrays[is_outer ? 0 : 2]].rows, .transposed = s->is_flipped};
    job.weight.rows.stride = s->is_flipped ? s->depth : s->width;
    TRY(packed(r, s->arrays[1], count, s->depth, &job.x.rows));
    TRY(packed(r, by_width, count, s->width, &job.y.rows));
    if (is_outer)
        return c->backend->weight_gradient(&c->exec, &job);
    TRY(count ? c->backend->matmul(&c->exec, &job) : EW_OK);
    const ew_rows whole = {job.y.rows.data, matrices * s->width, result.dtype};
    return whole.data == result.data ? EW_OK : rows_copy(c, result, whole, count, whole.stride);
}

static ew_status run_stage(running *r, const stage *s)
{
    const plan *p = r->plan;
    int64_t count = 0;
    ew_layout layout;
    for (int32_t i = 0; i < s->num_arrays; i++) {
        const plan_array *a = &p->arrays[s->arrays[i]];
        bound *b = &r->arrays[s->arrays[i]];
        if (b->rows.dtype)
            continue;
        if (s->arrays[i] < p->num_inputs + p->num_results) {
            TRY(call_rows(r->c, &r->views[s->arrays[i]], &b->rows));
            continue;
        }
        TRY(rows_of(r, a->domain, &count));
        TRY(call_acquire(r->c, count, (size_t)a->width * ew_dtype_size(a->dtype), &b->block));
        b->rows = (ew_rows){b->block->memory, a->width, a->dtype};
    }
    TRY(rows_of(r, s->rows, &count));
    if (s->kind != STAGE_DEGREE)
        return s->kind == STAGE_PASS ? run_pass(r, s, count) : run_product(r, s, count);
    TRY(layout_by(r, s->rows, &layout));
    return r->c->backend->graph->degrees(&r->c->exec, &layout, r->arrays[s->arrays[0]].rows.data);
}

static void release(bound *b)
{
    if (b->block)
        block_release(b->block, BLOCK_QUEUED);
    b->block = NULL;
}

static ew_status run_all(running *r)
{
    const plan *p = r->plan;
    for (int32_t i = 0; i < p->num_inputs + p->num_results; i++)
        TRY(p->arrays[i].domain == MIXED ? EW_OK
                                         : tensor_check(r->given->names[i], r->given->tensors[i]));
    TRY(count_rows(r));
    TRY(declare_all(r));
    TRY(check_indices(r));
    for (int32_t i = 0; i < p->num_stages; i++) {
        const stage *s = &p->stages[i];
        TRY(run_stage(r, s));
        for (int32_t k = 0; k < s->num_arrays; k++)
            if (p->arrays[s->arrays[k]].last_stage == i)
                release(&r->arrays[s->arrays[k]]);
    }
    return call_write_back(r->c);
}

ew_status plan_run(call *c, const plan *p, const bindings *given)
{
    const size_t bytes = (size_t)p->num_arrays * sizeof(bound);
    running *r = malloc(sizeof *r + bytes);
    if (!r)
        return error_host_memory();
    memset(r, 0, offsetof(running, views));
    memset(r->arrays, 0, bytes);
    r->c = c;
    r->plan = p;
    r->given = given;
    const ew_status status = run_all(r);
    for (int32_t i = 0; i < p->num_arrays; i++)
        release(&r->arrays[i]);
    c->operand_count = 0;
    free(r);
    return status;
}
