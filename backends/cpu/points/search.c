/* Drives a search for neighbours, and farthest-point sampling. */
#include "cpu/device/variants.h"
#include "cpu/points/points.h"
#include "cpu/tuning.h"

#include <string.h>

DECLARE_REAL_VARIANTS(search_kernels, search);
DECLARE_REAL_VARIANTS(farthest_kernels, farthest);

static void report(const placing *p, ew_fault_kind kind)
{
    if (kind != EW_FAULT_NONE)
        p->given.check.fault->kind = kind;
}

static int64_t query_grain(const searching *s)
{
    return s->points.axes == SPACE ? QUERY_GRAIN : 2 * TILE_QUERIES;
}

static bool allocate_trails(ew_exec *exec, trails *t, int64_t rows)
{
    t->room = min64(rows * QUERY_SIGHTINGS, TRAIL_BYTES / sizeof *t->sightings);
    t->sightings = exec->scratch(exec, t->room, sizeof *t->sightings);
    t->of_range = t->sightings
                      ? exec->scratch(exec, divide_up(rows, QUERY_GRAIN), sizeof *t->of_range)
                      : NULL;
    return t->of_range != NULL;
}

static ew_status count_rows(ew_exec *exec, const search_kernels *kernels, row_search *r,
                            ew_making *making)
{
    searching *s = &r->s;
    const placing *p = &s->points;
    const int64_t rows = making->layout->num_rows;
    const int64_t room = making->is_padded ? making->layout->num_edges : -1;
    const size_t bytes = (size_t)(rows + 1) * sizeof *s->offsets;
    memset(s->offsets, 0, bytes);
    s->sources.coordinates = p->clouds[0].coordinates;
    if (!p->totals->flaw && p->axes == SPACE && p->given.radius > 0 &&
        (int64_t)p->totals->largest > s->small_system && order_by_bins(exec, s) != EW_OK)
        return EW_ERROR_MEMORY;
    if (r->seen && !allocate_trails(exec, r->seen, rows))
        return EW_ERROR_MEMORY;
    if (!p->totals->flaw)
        parallel_for(exec, rows, query_grain(s), kernels->count, r);
    add_up(s->offsets, rows + 1);
    settle_count(s, room, making->report);
    if (p->totals->flaw) {
        report(p, describe_search(s, room));
        memset(s->offsets, 0, bytes);
    }
    return making->counted(exec, making);
}

ew_status cpu_search(ew_exec *exec, const ew_search_job *job, ew_making *making)
{
    tally totals = {0};
    row_search r = {.s = searching_of(exec, job, making, SMALL_SYSTEM)};
    searching *s = &r.s;
    const ew_layout *layout = making->layout;
    const cpu_isa isa = isa_choose(exec, INT64_MAX);
    const search_kernels *kernels = search_variants[isa][s->points.is_double];
    trails seen = {0};
    r.seen = s->points.axes == SPACE && !s->is_nearest && layout->num_rows ? &seen : NULL;
    s->points.totals = &totals;
    ew_status status = place_points(exec, &s->points);
    status = status == EW_OK ? count_rows(exec, kernels, &r, making) : status;
    status = status == EW_OK && wants_tree(s, making) ? order_by_tree(exec, s) : status;
    if (status != EW_OK)
        return status;
    const int64_t edges = s->offsets[layout->num_rows];
    const int64_t width = s->points.given.cell.shape[1];
    const size_t padding = (size_t)(layout->num_edges - edges);
    s->columns = layout->columns;
    s->shifts = making->shifts;
    memset(s->columns + edges, -1, padding * sizeof *s->columns);
    memset(s->columns + layout->num_edges, 0, EW_COLUMN_PADDING * sizeof *s->columns);
    if (s->shifts)
        memset(s->shifts + edges * width, 0, padding * (size_t)width * sizeof *s->shifts);
    exec->kernel = (ew_kernel_note){.name = search_name(s), .variant = isa_name(isa)};
    if (edges == 0)
        return EW_OK;
    /* In whole cache lines, and one to spare for keys that are written ahead. */
    r.room = (divide_up(min64(making->known.longest, s->cap), KEYS_AHEAD) + 1) * KEYS_AHEAD;
    r.words = exec->scratch(exec, r.room * 2 * TILE_QUERIES * thread_count(exec), sizeof *r.words);
    if (!r.words)
        return EW_ERROR_MEMORY;
    parallel_for(exec, layout->num_rows, query_grain(s), kernels->fill, &r);
    if (totals.flaw)
        report(&s->points, describe_search(s, -1));
    return EW_OK;
}

typedef struct farthest_search {
    const ew_exec *exec; /* if all threads take each system together; else NULL */
    const ew_farthest_job *job;
    const farthest_kernels *kernels;
    placing points;
    char *squares;
    double *largest;
} farthest_search;

/* Each system's scratch is shifted clear of its neighbours'. */
static void take_farthest(const farthest_search *f, int64_t system)
{
    const placing *p = &f->points;
    const point_range range = sources_of(p, system);
    const int64_t first = range.begin & -LEAF;
    const int64_t length = divide_up(range.end - first, LEAF) * LEAF;
    const int64_t chunks = divide_up(length, FARTHEST_CHUNK);
    const int64_t count = count_of(f->job, system, range);
    spreading s = {p, range, start_of(f->job, system, range),
                   f->squares + placed_bytes(p, first + system * LEAF, 1),
                   f->largest + range.begin / FARTHEST_CHUNK + 2 * system};
    if (s.taken < 0 && count > 0) {
        raise_to(&p->totals->flaw, flaw_at(EW_FAULT_START, IN_START, system));
        return;
    }
    for (int64_t i = 0; i < length && count > 1; i++)
        place_value(p, s.squares, i,
                    first + i >= range.begin && first + i < range.end ? HUGE_VAL : -1);
    for (int64_t n = 0; n < count; n++) {
        f->job->out[system * f->job->count + n] = (int32_t)s.taken;
        if (n + 1 == count)
            return;
        place_value(p, s.squares, s.taken - first, -1);
        if (f->exec)
            parallel_for(f->exec, chunks, STREAM_GRAIN / FARTHEST_CHUNK / 2, f->kernels->update,
                         &s);
        else
            f->kernels->update(&s, 0, chunks);
        int64_t best = 0;
        for (int64_t chunk = 1; chunk < chunks; chunk++)
            best = s.largest[chunk] > s.largest[best] ? chunk : best;
        s.taken = f->kernels->find(&s, best);
    }
}

static void farthest_range(const void *shared, int64_t begin, int64_t end)
{
    for (int64_t system = begin; system < end; system++)
        take_farthest(shared, system);
}

ew_status cpu_farthest(ew_exec *exec, const ew_farthest_job *job)
{
    tally totals = {0};
    const int64_t systems = job->points.systems;
    farthest_search f = {.job = job, .points = placing_of(&job->points)};
    const int64_t count = point_count(&f.points, 0);
    const cpu_isa isa = isa_choose(exec, INT64_MAX);
    f.kernels = farthest_variants[isa][f.points.is_double];
    f.points.totals = &totals;
    f.squares = exec->scratch(exec, placed_bytes(&f.points, count + (systems + 1) * LEAF, 1), 1);
    f.largest = exec->scratch(exec, count / FARTHEST_CHUNK + 2 * systems + 2, sizeof *f.largest);
    if (!f.squares || !f.largest || place_points(exec, &f.points) != EW_OK)
        return EW_ERROR_MEMORY;
    memset(job->out, -1, (size_t)(systems * job->count) * sizeof *job->out);
    f.exec = systems < thread_count(exec) && count > systems * STREAM_GRAIN ? exec : NULL;
    if (!totals.flaw)
        parallel_for(exec, systems, f.exec ? systems : 1, farthest_range, &f);
    if (totals.flaw)
        report(&f.points, describe_flaw(&f.points, 0, 0));
    exec->kernel = (ew_kernel_note){.name = "farthest points", .variant = isa_name(isa)};
    return EW_OK;
}
