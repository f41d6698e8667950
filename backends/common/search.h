/* Where a query finds its neighbours: in which images of its system, and in which bins.
 *
 * The sources are not copied into images. The query visits each image that it can reach, and takes
 * (source - query) + offset, so an edge and its reverse have the same length to the bit.
 *
 * A cell list has bins as wide as the radius, without bounds, and hashes them into as many buckets
 * as the system has points. So empty space costs nothing. Bins along the first axis get consecutive
 * buckets, and each of the 16 rows of bins around a query has a table of its own, so that no bucket
 * is visited twice. Every order keeps each system in its range. */
#ifndef EW_COMMON_SEARCH_H
#define EW_COMMON_SEARCH_H

#include "common/points.h"
#include "common/random.h"

enum {
    IMAGE_BITS = 10,
    NO_SHIFT = (FARTHEST_IMAGE << IMAGE_BITS | FARTHEST_IMAGE) << IMAGE_BITS | FARTHEST_IMAGE,
    TABLES_LOG2 = 4,
    /* Each row of bins may wrap around the end of its table. */
    BIN_RUNS = 2 << TABLES_LOG2,
    /* A tree takes over from the bins if some row has so many times the neighbours that it keeps.
     */
    CROWDING = 8,
    /* Boxes of level 0 bound a leaf, and those of each further level 32 of the one below. */
    BOX_LEVELS = 6,
    BOX_AXES = 2 * SPACE,
    SAMPLED_POINTS = 16,
};

/* The sources as they are searched. */
typedef struct arranged {
    void *coordinates;
    int32_t *ids;    /* by position; NULL in the given order */
    int64_t *starts; /* of the buckets, and the end; NULL without bins */
    /* Of a tree, each level's lower and upper corners, placed like points, and their least ids. */
    void *boxes[BOX_LEVELS];
    int32_t *least[BOX_LEVELS];
} arranged;

typedef struct searching {
    placing points;
    arranged sources;
    int64_t cap;
    int64_t enough; /* a row is counted no further */
    int64_t most_edges;
    bool skips_self;
    bool is_nearest;
    double bound; /* the largest squared length that is kept, as a real */
    double bins_per_unit;
    int64_t small_system;
    int64_t *offsets;
    int32_t *columns, *shifts;
} searching;

static inline searching searching_of(const ew_exec *exec, const ew_search_job *job,
                                     const ew_making *making, int64_t small_system)
{
    const placing p = placing_of(&job->points);
    const double radius = p.given.radius;
    const double square = radius * radius;
    const double below = p.is_double ? nextafter(square, -1)
                                     : nextafterf(square < FLT_MAX ? (float)square : FLT_MAX, -1);
    const int32_t forced = exec->tuning.small_system;
    const searching s = {p,
                         {NULL, NULL, NULL, {NULL}, {NULL}},
                         job->cap,
                         min64(job->cap, making->most_edges) * CROWDING + 2,
                         making->most_edges,
                         !job->loop && !query_cloud(&p),
                         job->cap < INT64_MAX,
                         radius < 0 ? HUGE_VAL : below,
                         1 / (1.001 * fmin(fmax(radius, 1e-150), 1e150)),
                         forced ? max64(forced, 0) : small_system,
                         making->layout->offsets,
                         NULL,
                         NULL};
    return s;
}

/* Once the rows have been counted. */
static inline bool wants_tree(const searching *s, const ew_making *making)
{
    const int64_t largest = making->report ? making->known.largest : point_count(&s->points, 0);
    const bool is_crowded = making->report && making->known.longest / CROWDING >= s->cap;
    return s->points.axes == SPACE && largest > max64(s->small_system, LEAF) &&
           (s->points.given.radius < 0 || is_crowded);
}

static inline const char *search_name(const searching *s)
{
    return s->sources.boxes[0] ? "search by tree"
           : s->sources.starts ? "search by bins"
                               : "search of all pairs";
}

PORTABLE_FUNCTION int64_t id_at(const arranged *a, int64_t position)
{
    return a->ids ? a->ids[position] : position;
}

/* The edges of a query that keeps the nearest at any distance. */
PORTABLE_FUNCTION int64_t count_nearest(const searching *s, int64_t query)
{
    const int cloud = query_cloud(&s->points);
    const point_range range = range_of(&s->points, cloud, query);
    const lattice *l = lattice_of(&s->points, cloud, query);
    const bool repeats = l && l->reach[0] + l->reach[1] + l->reach[2] > 0;
    return repeats && range.end > range.begin
               ? s->cap
               : min64(s->cap, range.end - range.begin - s->skips_self);
}

/* The edges of a row in which so many points, perhaps the query too, are within the radius. */
PORTABLE_FUNCTION int64_t edges_among(const searching *s, int64_t found)
{
    return max64(found - s->skips_self, 0);
}

/* ---- Edges as keys, which order them by source and then by shift ---- */

PORTABLE_FUNCTION uint64_t edge_key(int64_t source, uint32_t image)
{
    return (uint64_t)source << 32 | image;
}

/* Where a query's edges go. */
typedef struct row_writer {
    int32_t *columns, *shifts;
    const int32_t *wraps; /* of the sources */
    int32_t own[SPACE];
    int width;
} row_writer;

PORTABLE_FUNCTION row_writer writer_of(const searching *s, int64_t query)
{
    const placing *p = &s->points;
    const int64_t first = s->offsets[query];
    row_writer w = {
        s->columns + first, s->shifts, p->clouds[0].wraps, {0}, (int)p->given.cell.shape[1]};
    if (w.width) {
        w.shifts += first * w.width;
        for (int a = 0; a < SPACE; a++)
            w.own[a] = p->clouds[query_cloud(p)].wraps[query * SPACE + a] - FARTHEST_IMAGE;
    }
    return w;
}

PORTABLE_FUNCTION void store_edge(const row_writer *w, int64_t n, uint64_t key)
{
    const int64_t source = (int64_t)(key >> 32);
    w->columns[n] = (int32_t)source;
    for (int a = 0; a < SPACE; a++)
        if (a < w->width)
            w->shifts[n * w->width + a] =
                (int32_t)(key >> (SPACE - 1 - a) * IMAGE_BITS & ((1 << IMAGE_BITS) - 1)) +
                w->own[a] - w->wraps[source * SPACE + a];
}

PORTABLE_FUNCTION unsigned long long flaw_of_thin(const searching *s, int64_t query)
{
    return flaw_at(EW_FAULT_THIN, IN_CELL, system_of(&s->points, query_cloud(&s->points), query));
}

/* Follows the running sums of the rows. Completes the tally, and fills any report. */
PORTABLE_FUNCTION void settle_count(const searching *s, int64_t room, ew_row_counts *report)
{
    tally *t = s->points.totals;
    const int64_t edges = s->offsets[point_count(&s->points, query_cloud(&s->points))];
    t->edges = (unsigned long long)max64(edges, (int64_t)t->edges);
    if (!t->flaw && room >= 0 && (int64_t)t->edges > room)
        t->flaw = flaw_at(EW_FAULT_EDGES, 0, 0);
    if (report) {
        report->edges = (int64_t)t->edges;
        report->longest = t->flaw ? 0 : (int64_t)t->longest;
        report->largest = t->flaw ? 0 : (int64_t)t->largest;
    }
}

PORTABLE_FUNCTION ew_fault_kind describe_search(const searching *s, int64_t room)
{
    const int64_t edges = (int64_t)s->points.totals->edges;
    return describe_flaw(&s->points, edges > s->most_edges ? -1 : edges, room);
}

/* ---- Images ---- */

/* They come in the order of their codes. For the nearest they come in shells, each twice as thick
 * as the last, which the bound cuts short as it falls. */
typedef struct image_walk {
    const lattice *cell;
    double cells[SPACE]; /* the query's place along each vector */
    int low[SPACE], high[SPACE], at[SPACE];
    int done, shell; /* images this far out have been visited, and are being visited */
    bool goes_on;    /* some lie beyond the shell */
    bool gave_up;
    uint32_t image;
    double offset[SPACE];
} image_walk;

PORTABLE_FUNCTION void open_shell(image_walk *w, int shell, double bound)
{
    const double distance = w->cell && bound > 0 ? sqrt(bound) * 1.001 : 0;
    w->done = w->shell;
    w->shell = shell;
    w->goes_on = false;
    for (int a = 0; a < SPACE; a++) {
        const bool repeats = w->cell && w->cell->reach[a] > 0;
        const double span = repeats ? distance * w->cell->reach[a] + 0.501 : 0;
        const double low = ceil(w->cells[a] - span);
        const double high = floor(w->cells[a] + span);
        w->goes_on |= low < -shell || high > shell;
        w->at[a] = w->low[a] = low < -shell ? -shell : low > 0 ? 0 : (int)low;
        w->high[a] = high > shell ? shell : high < 0 ? 0 : (int)high;
    }
    w->at[SPACE - 1]--;
}

PORTABLE_FUNCTION image_walk walk_images(const searching *s, int64_t query, const double *at,
                                         bool in_shells)
{
    image_walk w = {lattice_of(&s->points, query_cloud(&s->points), query),
                    {0},
                    {0},
                    {0},
                    {0},
                    -1,
                    -1,
                    false,
                    false,
                    NO_SHIFT,
                    {0}};
    for (int a = 0; a < SPACE && w.cell; a++)
        w.cells[a] = dot3(at, w.cell->duals[a]);
    open_shell(&w, in_shells ? 0 : FARTHEST_IMAGE, s->bound);
    return w;
}

PORTABLE_FUNCTION bool step_in_shell(image_walk *w)
{
    int *at = w->at;
    for (;;) {
        if (++at[2] > w->high[2]) {
            at[2] = w->low[2];
            if (++at[1] > w->high[1]) {
                at[1] = w->low[1];
                if (++at[0] > w->high[0])
                    return false;
            }
        }
        bool is_new = false;
        for (int a = 0; a < SPACE; a++)
            is_new |= at[a] > w->done || at[a] < -w->done;
        if (is_new)
            return true;
    }
}

PORTABLE_FUNCTION bool next_image(image_walk *w, double bound)
{
    while (!step_in_shell(w)) {
        int images = 1;
        for (int a = 0; a < SPACE; a++)
            images *= w->high[a] - w->low[a] + 1;
        w->gave_up = w->goes_on && (w->shell == FARTHEST_IMAGE || images > MOST_IMAGES / 16);
        if (!w->goes_on || w->gave_up)
            return false;
        open_shell(w, 2 * w->shell + 1, bound);
    }
    if (!w->cell)
        return true;
    const double shift[SPACE] = {(double)w->at[0], (double)w->at[1], (double)w->at[2]};
    w->image = 0;
    for (int x = 0; x < SPACE; x++) {
        const double column[SPACE] = {w->cell->vectors[0][x], w->cell->vectors[1][x],
                                      w->cell->vectors[2][x]};
        w->offset[x] = dot3(shift, column);
        w->image = w->image << IMAGE_BITS | (uint32_t)(w->at[x] + FARTHEST_IMAGE);
    }
    return true;
}

/* ---- Bins ---- */

/* Beyond the limits, rounding could spread a query over more than four bins. */
PORTABLE_FUNCTION int64_t bin_of(const searching *s, double coordinate)
{
    const double scaled = coordinate * s->bins_per_unit;
    const double kept = scaled < -0x1p49 ? -0x1p49 : scaled > 0x1p49 ? 0x1p49 : scaled;
    return (int64_t)kept - ((double)(int64_t)kept > kept);
}

/* The buckets in each table of a system, or 0 if it has one bucket in all. */
PORTABLE_FUNCTION int64_t table_size(const searching *s, point_range range)
{
    int64_t size = (range.end - range.begin) >> TABLES_LOG2;
    if (range.end - range.begin <= s->small_system)
        return 0;
    for (int shift = 1; shift < 32; shift *= 2)
        size |= size >> shift;
    return size - (size >> 1);
}

PORTABLE_FUNCTION int64_t table_start(point_range range, int64_t size, const int64_t *bin)
{
    return range.begin + ((bin[1] + 4 * bin[2]) & ((1 << TABLES_LOG2) - 1)) * size;
}

PORTABLE_FUNCTION int64_t place_in_table(int64_t size, const int64_t *bin)
{
    const uint64_t row =
        random_at((uint64_t)bin[1] * UINT64_C(0xd1342543de82ef95), (uint64_t)bin[2]);
    return (int64_t)((row + (uint64_t)bin[0]) & (uint64_t)(size - 1));
}

PORTABLE_FUNCTION int64_t bucket_of(const searching *s, int64_t source)
{
    const placing *p = &s->points;
    const point_range range = range_of(p, 0, source);
    const int64_t size = table_size(s, range);
    int64_t bin[SPACE];
    for (int64_t x = 0; x < SPACE; x++)
        bin[x] = bin_of(
            s, placed_value(p, p->clouds[0].coordinates, placed_at(source, SPACE) + x * LEAF));
    return size ? table_start(range, size, bin) + place_in_table(size, bin) : range.begin;
}

PORTABLE_FUNCTION void arrange_source(const searching *s, int64_t position)
{
    const placing *p = &s->points;
    const int64_t from = placed_at(s->sources.ids[position], SPACE);
    for (int64_t x = 0; x < SPACE; x++)
        place_value(p, s->sources.coordinates, placed_at(position, SPACE) + x * LEAF,
                    placed_value(p, p->clouds[0].coordinates, from + x * LEAF));
}

/* The bins in which an image may have neighbours. */
typedef struct bin_block {
    int64_t low[SPACE], high[SPACE];
} bin_block;

PORTABLE_FUNCTION bin_block bins_near(const searching *s, const double *at, const double *offset)
{
    const double width = 1 / s->bins_per_unit;
    bin_block b;
    for (int x = 0; x < SPACE; x++) {
        const double rounding = fabs(offset[x]) * (s->points.is_double ? 0x1p-50 : 0x1p-21);
        const double reach = 0.9995 * width + (rounding < width / 4 ? rounding : width / 4);
        b.low[x] = bin_of(s, at[x] - (offset[x] + reach));
        b.high[x] = min64(bin_of(s, at[x] - (offset[x] - reach)), b.low[x] + 3);
    }
    return b;
}

/* The positions in the row of bins so far into the block, before and after its table's end. */
PORTABLE_FUNCTION void bin_row(const searching *s, point_range range, int64_t size,
                               const bin_block *b, int y, int z, point_range *runs)
{
    const int64_t bin[SPACE] = {b->low[0], b->low[1] + y, b->low[2] + z};
    const int64_t *starts = s->sources.starts + table_start(range, size, bin);
    const int64_t first = place_in_table(size, bin);
    const int64_t end = first + min64(b->high[0] - b->low[0] + 1, size);
    runs[0].begin = (int32_t)starts[first];
    runs[0].end = (int32_t)starts[min64(end, size)];
    runs[1].begin = end > size ? (int32_t)starts[0] : 0;
    runs[1].end = end > size ? (int32_t)starts[end - size] : 0;
}

/* ---- Trees ---- */

/* A k-d tree lies in the order of its points: each aligned run of a power of two, as far as it is
 * of one system, is cut in the middle along the axis on which a sample of it spreads most. */
PORTABLE_FUNCTION int64_t sampled_position(int64_t begin, int64_t end, int n)
{
    return begin + (end - begin) * (2 * n + 1) / ((int64_t)2 * SAMPLED_POINTS);
}

PORTABLE_FUNCTION int widest_axis(const double *low, const double *high)
{
    const int wider = high[1] - low[1] > high[0] - low[0];
    return high[2] - low[2] > (wider ? high[1] - low[1] : high[0] - low[0]) ? 2 : wider;
}

PORTABLE_FUNCTION int box_log2(int level)
{
    return LEAF_LOG2 * (level + 1);
}

PORTABLE_FUNCTION int64_t box_count(const searching *s, int level)
{
    return ((point_count(&s->points, 0) - 1) >> box_log2(level)) + 1;
}

/* The lowest level at which a range lies among the boxes of one parent. */
PORTABLE_FUNCTION int top_level(point_range range)
{
    int level = 0;
    while ((int64_t)(range.begin ^ (range.end - 1)) >> box_log2(level + 1))
        level++;
    return level;
}

/* One coordinate of a corner, or after those its least id. Follows the level below. */
PORTABLE_FUNCTION void make_box(const searching *s, int level, int64_t box, int64_t x)
{
    const placing *p = &s->points;
    const arranged *a = &s->sources;
    const int64_t count =
        min64(LEAF, (level ? box_count(s, level - 1) : point_count(p, 0)) - box * LEAF);
    if (x == BOX_AXES) {
        const int32_t *ids = level ? a->least[level - 1] : a->ids;
        int64_t least = INT32_MAX;
        for (int64_t i = 0; i < count; i++)
            least = min64(least, ids[box * LEAF + i]);
        a->least[level][box] = (int32_t)least;
        return;
    }
    const void *below = level ? a->boxes[level - 1] : a->coordinates;
    const int64_t first = (level ? box * BOX_AXES + x : box * SPACE + x % SPACE) * LEAF;
    double corner = placed_value(p, below, first);
    for (int64_t i = 1; i < count; i++) {
        const double value = placed_value(p, below, first + i);
        corner = (x < SPACE ? value < corner : value > corner) ? value : corner;
    }
    place_value(p, a->boxes[level], placed_at(box, BOX_AXES) + x * LEAF, corner);
}

/* ---- Memory. Each is false if there is none. ---- */

static inline bool allocate_clouds(ew_exec *exec, placing *p)
{
    const int64_t lattices = lattice_count(p);
    bool good = true;
    if (p->given.cell.ndim)
        good = (p->lattices = (lattice *)exec->scratch(exec, lattices, sizeof(lattice))) != NULL;
    for (int cloud = 0; good && cloud <= query_cloud(p); cloud++) {
        const int64_t count = point_count(p, cloud);
        placed *own = &p->clouds[cloud];
        own->coordinates = exec->scratch(exec, placed_bytes(p, count, p->axes), 1);
        good = own->coordinates != NULL;
        if (good && p->lattices)
            good = (own->wraps = (int32_t *)exec->scratch(exec, count * SPACE, 4)) != NULL;
        if (good && p->given.clouds[cloud].batch.ndim)
            good = (own->ranges = (point_range *)exec->scratch(exec, count, 8)) != NULL;
    }
    return good;
}

static inline bool allocate_order(ew_exec *exec, searching *s)
{
    const int64_t count = point_count(&s->points, 0);
    arranged *a = &s->sources;
    if (a->ids)
        return true;
    a->ids = (int32_t *)exec->scratch(exec, count, sizeof *a->ids);
    a->coordinates = a->ids ? exec->scratch(exec, placed_bytes(&s->points, count, SPACE), 1) : NULL;
    return a->coordinates != NULL;
}

static inline bool allocate_boxes(ew_exec *exec, searching *s, int level)
{
    const int64_t count = box_count(s, level);
    arranged *a = &s->sources;
    a->boxes[level] = exec->scratch(exec, placed_bytes(&s->points, count, BOX_AXES), 1);
    a->least[level] = a->boxes[level] ? (int32_t *)exec->scratch(exec, count, 4) : NULL;
    return a->least[level] != NULL;
}

#endif
