/* Finds a query's neighbours, with a source or a box in each lane. A run of sources gives a mask
 * of those within the bound, and only these meet a branch. */
#include "cpu/device/sorting.h"
#include "cpu/points/points.h"
#include "cpu/tuning.h"

/* Up to so many of the nearest are kept in order, and more in a heap. */
enum { MOST_ORDERED = 96 };

typedef enum mode { COUNTING, LISTING, CHOOSING } mode;

/* What a range of queries adds to the tally, and its place on its trail. */
typedef struct progress {
    int64_t edges, longest;
    sighting *noted;
    int64_t count; /* of those; past RANGE_SIGHTINGS, they all go into one spare place */
    const sighting *next;
    int64_t queries; /* that the trail has, or has left */
} progress;

enum { RANGE_SIGHTINGS = QUERY_GRAIN * QUERY_SIGHTINGS };

typedef struct row {
    const searching *s;
    int64_t query, count, length;
    point_range range;
    uint64_t *keys, *spare;
    real *squares;
    uint64_t last; /* an edge at the bound is kept if its key is below this */
    int64_t self;  /* the position that is skipped without a shift, or -1 */
    real bound;
    real at[SPACE], offset[SPACE];
    uint32_t image;
    progress *own;
} row;

ALWAYS_INLINE bool precedes(real square, uint64_t key, real other_square, uint64_t other_key)
{
    return square < other_square || (square == other_square && key < other_key);
}

ALWAYS_INLINE void put(const row *r, int64_t at, real square, uint64_t key)
{
    r->squares[at] = square;
    r->keys[at] = key;
}

/* The farthest is on top. */
static void sift_down(const row *r, int64_t at, int64_t count, real square, uint64_t key)
{
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && precedes(r->squares[child], r->keys[child],
                                               r->squares[child + 1], r->keys[child + 1]);
        if (precedes(r->squares[child], r->keys[child], square, key))
            break;
        put(r, at, r->squares[child], r->keys[child]);
    }
    put(r, at, square, key);
}

static void add_to_heap(row *r, real square, uint64_t key)
{
    if (r->count == r->length) {
        sift_down(r, 0, r->count, square, key);
    } else {
        put(r, r->count++, square, key);
        if (r->count < r->length)
            return;
        for (int64_t at = r->count / 2; at >= 0; at--)
            sift_down(r, at, r->count, r->squares[at], r->keys[at]);
    }
    r->bound = r->squares[0];
    r->last = r->keys[0];
}

ALWAYS_INLINE void offer(row *r, real square, uint64_t key)
{
    if (!precedes(square, key, r->bound, r->last))
        return;
    if (r->length > MOST_ORDERED) {
        add_to_heap(r, square, key);
        return;
    }
    real *restrict squares = r->squares;
    uint64_t *restrict keys = r->keys;
    int64_t at = r->count < r->length ? r->count++ : r->length - 1;
    for (; at > 0 && precedes(square, key, squares[at - 1], keys[at - 1]); at--) {
        squares[at] = squares[at - 1];
        keys[at] = keys[at - 1];
    }
    squares[at] = square;
    keys[at] = key;
    if (r->count == r->length) {
        r->bound = squares[r->length - 1];
        r->last = keys[r->length - 1];
    }
}

/* Of up to 64 positions from `first` on, those in a range. */
ALWAYS_INLINE uint64_t bits_within(int64_t first, int64_t begin, int64_t end)
{
    if (end <= first || begin >= first + 64)
        return 0;
    return UINT64_MAX << max64(begin - first, 0) & UINT64_MAX >> max64(first + 64 - end, 0);
}

/* The number of hits cannot be predicted, so a fixed number of keys is written at a time. */
ALWAYS_INLINE void list_hits(row *r, sighting seen)
{
    const int32_t *ids = r->s->sources.ids;
    const uint64_t last = UINT64_C(1) << (63 - __builtin_clzll(seen.hits));
    uint64_t *restrict keys = r->keys + r->count;
    r->count += __builtin_popcountll(seen.hits);
    for (uint64_t hits = seen.hits; hits; keys += KEYS_AHEAD) {
        UNROLLED
        for (int i = 0; i < KEYS_AHEAD; i++, hits &= hits - 1) {
            const int64_t at = seen.first + __builtin_ctzll(hits | last);
            keys[i] = edge_key(ids ? ids[at] : at, seen.image);
        }
    }
}

ALWAYS_INLINE void note(progress *own, sighting seen, bool counts)
{
    own->noted[min64(own->count, RANGE_SIGHTINGS)] = seen;
    own->count += counts;
}

ALWAYS_INLINE void take(row *r, mode how, int64_t first, uint64_t hits, const real *squares)
{
    const int32_t *ids = r->s->sources.ids;
    const uint64_t self = (uint64_t)(r->self - first);
    const uint32_t image = r->image;
    if (how == COUNTING)
        r->count += __builtin_popcountll(hits);
    hits &= ~((uint64_t)((self < 64) & (image == NO_SHIFT)) << (self & 63));
    if (how == COUNTING)
        note(r->own, (sighting){hits, (int32_t)first, image}, hits != 0);
    if (how == LISTING && hits)
        list_hits(r, (sighting){hits, (int32_t)first, image});
    for (; how == CHOOSING && hits; hits &= hits - 1) {
        const int at = __builtin_ctzll(hits);
        offer(r, squares[at], edge_key(ids ? ids[first + at] : first + at, image));
    }
}

ALWAYS_INLINE vec difference(const row *r, const real *coordinates, int64_t x)
{
    return (reals_load(coordinates + x * LEAF) - r->at[x]) + r->offset[x];
}

ALWAYS_INLINE void scan(row *r, mode how, int64_t begin, int64_t end)
{
    const real *coordinates = r->s->sources.coordinates;
    for (int64_t first = begin & -LANES; first < end; first += 64) {
        real squares[64];
        uint64_t hits = 0;
        const int64_t count = min64(end - first, 64);
        for (int64_t i = 0; i < count; i += LANES) {
            const real *own = coordinates + placed_at(first + i, SPACE);
            const vec d[] = {difference(r, own, 0), difference(r, own, 1), difference(r, own, 2)};
            const vec square = vec_fma(d[2], d[2], vec_fma(d[1], d[1], d[0] * d[0]));
            hits |= (uint64_t)ivec_lanes(MASK(square <= r->bound)) << i;
            if (how == CHOOSING)
                reals_store(squares + i, square);
        }
        take(r, how, first, hits & bits_within(first, begin, end), squares);
        if (how == COUNTING && r->count >= r->s->enough)
            return;
    }
}

ALWAYS_INLINE void scan_bins(row *r, mode how, const double *at, const double *offset)
{
    const searching *s = r->s;
    const int64_t size = s->sources.starts ? table_size(s, r->range) : 0;
    if (!size) {
        scan(r, how, r->range.begin, r->range.end);
        return;
    }
    const bin_block b = bins_near(s, at, offset);
    point_range runs[BIN_RUNS];
    int count = 0;
    for (int z = 0; z <= b.high[2] - b.low[2]; z++)
        for (int y = 0; y <= b.high[1] - b.low[1]; y++) {
            bin_row(s, r->range, size, &b, y, z, runs + count);
            count += 1 + (runs[count + 1].end > runs[count + 1].begin);
        }
    for (int i = 0; i < count; i++)
        scan(r, how, runs[i].begin, runs[i].end);
}

/* Takes a parent's boxes from the nearest on. Rounding keeps the order of differences, so no point
 * is nearer than its box. */
static void descend(row *r, int level, int64_t parent)
{
    const arranged *tree = &r->s->sources;
    const real *corners = (const real *)tree->boxes[level] + parent * LEAF * BOX_AXES;
    const int32_t *least = tree->least[level] + parent * LEAF;
    uint32_t open = (uint32_t)bits_within(parent * LEAF, r->range.begin >> box_log2(level),
                                          ((r->range.end - 1) >> box_log2(level)) + 1);
    real gaps[LEAF]; /* negated */
    for (int i = 0; i < LEAF; i += LANES) {
        vec square = vec_all(0);
        for (int x = 0; x < SPACE; x++) {
            const vec d = vec_max(vec_max(difference(r, corners + i, x), vec_all(0)),
                                  -difference(r, corners + i + (int64_t)SPACE * LEAF, x));
            square = vec_fma(d, d, square);
        }
        reals_store(gaps + i, -square);
    }
    for (uint32_t shut = ~open; shut; shut &= shut - 1)
        gaps[__builtin_ctz(shut)] = -INFINITY;
    while (open) {
        vec nearest = reals_load(gaps);
        for (int i = LANES; i < LEAF; i += LANES)
            nearest = vec_max(nearest, reals_load(gaps + i));
        const real gap = vec_largest(nearest);
        uint32_t tied = 0;
        for (int i = 0; i < LEAF; i += LANES)
            tied |= ivec_lanes(MASK(reals_load(gaps + i) == gap)) << i;
        tied &= open;
        int child = __builtin_ctz(tied);
        for (; (tied &= tied - 1);)
            child = least[__builtin_ctz(tied)] < least[child] ? __builtin_ctz(tied) : child;
        if (!precedes(-gap, edge_key(least[child], 0), r->bound, r->last))
            return;
        open &= ~(1U << child);
        gaps[child] = -INFINITY;
        const int64_t box = parent * LEAF + child;
        if (level > 0)
            descend(r, level - 1, box);
        else
            scan(r, CHOOSING, max64(box * LEAF, r->range.begin),
                 min64((box + 1) * LEAF, r->range.end));
    }
}

ALWAYS_INLINE row open_row(const row_search *search, mode how, int64_t item, int place,
                           progress *own)
{
    const searching *s = &search->s;
    const int64_t query = query_cloud(&s->points) ? item : id_at(&s->sources, item);
    row r = {s,
             query,
             .range = range_of(&s->points, query_cloud(&s->points), query),
             .bound = (real)s->bound,
             .last = UINT64_MAX,
             .self = s->skips_self ? item : -1,
             .image = NO_SHIFT,
             .own = own};
    if (how == COUNTING)
        return r;
    r.length = s->offsets[query + 1] - s->offsets[query];
    r.range.end = r.length ? r.range.end : r.range.begin;
    r.keys = search->words + ((int64_t)thread_number() * TILE_QUERIES + place) * 2 * search->room;
    r.spare = r.keys + search->room;
    r.squares = (real *)r.spare;
    return r;
}

static void close_count(const searching *s, int64_t query, int64_t edges, progress *own)
{
    s->offsets[query + 1] = min64(edges, s->cap);
    own->edges += min64(edges, s->cap);
    own->longest = max64(own->longest, edges);
}

/* As `store_edge` with three axes, which take one vector. */
static void store_shifted(const row_writer *given, const uint64_t *keys, int64_t count)
{
    typedef uint32_t axes __attribute__((vector_size(16)));
    const row_writer w = *given;
    const axes own = {(uint32_t)w.own[0], (uint32_t)w.own[1], (uint32_t)w.own[2]};
    for (int64_t i = 0; i < count; i++) {
        const uint32_t image = (uint32_t)keys[i];
        const int32_t *wraps = w.wraps + (keys[i] >> 32) * SPACE;
        const axes codes = (axes){image, image, image, image} >> (axes){2 * IMAGE_BITS, IMAGE_BITS};
        const axes shift = (codes & ((1 << IMAGE_BITS) - 1)) + own -
                           (axes){(uint32_t)wraps[0], (uint32_t)wraps[1], (uint32_t)wraps[2]};
        w.columns[i] = (int32_t)(keys[i] >> 32);
        memcpy(w.shifts + i * SPACE, &shift, SPACE * sizeof *w.shifts);
    }
}

static void close_row(row *r, mode how)
{
    const searching *s = r->s;
    const uint64_t *keys = r->keys;
    if (how == COUNTING) {
        close_count(s, r->query, edges_among(s, r->count), r->own);
        return;
    }
    if (how == LISTING)
        keys =
            sort_row(r->keys, r->spare, r->count, (uint32_t)r->range.begin, (uint32_t)r->range.end);
    for (int64_t at = r->count - 1; how == CHOOSING && r->length > MOST_ORDERED && at > 0; at--) {
        const real square = r->squares[at];
        const uint64_t key = r->keys[at];
        put(r, at, r->squares[0], r->keys[0]);
        sift_down(r, 0, at, square, key);
    }
    const row_writer writer = writer_of(s, r->query);
    const int64_t count = r->count;
    if (writer.width == SPACE)
        store_shifted(&writer, keys, count);
    else
        for (int64_t i = 0; i < count; i++)
            store_edge(&writer, i, keys[i]);
    for (int64_t i = count; i < r->length; i++)
        store_edge(&writer, i, edge_key(r->range.begin, NO_SHIFT));
}

/* Rows are taken in the order of the search, and so lie anywhere. */
ALWAYS_INLINE void prefetch_rows(const searching *s, mode how, int64_t item)
{
    const int32_t *ids = s->sources.ids;
    if (!ids || item + 4 >= point_count(&s->points, 0))
        return;
    __builtin_prefetch(s->offsets + ids[item + 4] + 1);
    if (how == COUNTING)
        return;
    const int64_t width = s->points.given.cell.shape[1];
    const int64_t *next = s->offsets + ids[item + 1];
    for (int64_t at = next[0]; at < min64(next[1], next[0] + 256); at += 16) {
        __builtin_prefetch(s->columns + at, 1);
        for (int64_t a = 0; a < width; a++)
            __builtin_prefetch(s->shifts + at * width + a * 16, 1);
    }
}

ALWAYS_INLINE void search_space(const row_search *search, mode how, int64_t item, progress *own)
{
    const searching *s = &search->s;
    const int cloud = query_cloud(&s->points);
    if (!cloud)
        prefetch_rows(s, how, item);
    row r = open_row(search, how, item, 0, own);
    if (how == LISTING && own->queries-- > 0) {
        for (; own->next->hits; own->next++)
            list_hits(&r, *own->next);
        own->next++;
        close_row(&r, how);
        return;
    }
    const real *coordinates = cloud ? s->points.clouds[1].coordinates : s->sources.coordinates;
    double at[SPACE];
    for (int64_t x = 0; x < SPACE; x++)
        at[x] = r.at[x] = coordinates[placed_at(item, SPACE) + x * LEAF];
    const bool is_due =
        r.range.end > r.range.begin && !__atomic_load_n(&s->points.totals->flaw, __ATOMIC_RELAXED);
    image_walk w = walk_images(s, r.query, at, how == CHOOSING);
    while (is_due && (how != COUNTING || r.count < s->enough) && next_image(&w, r.bound)) {
        r.image = w.image;
        for (int x = 0; x < SPACE; x++)
            r.offset[x] = (real)w.offset[x];
        if (how == CHOOSING && s->sources.boxes[0])
            descend(&r, top_level(r.range),
                    (int64_t)r.range.begin >> box_log2(top_level(r.range) + 1));
        else
            scan_bins(&r, how, at, w.offset);
    }
    if (w.gave_up)
        raise_to(&s->points.totals->flaw, flaw_of_thin(s, r.query));
    close_row(&r, how);
    if (how == COUNTING) {
        note(own, (sighting){0}, true);
        own->queries += own->count <= RANGE_SIGHTINGS;
    }
}

/* The squared distances of a tile of queries from two vectors of sources. */
ALWAYS_INLINE void measure(const real *queries, const real *sources, int64_t axes,
                           real (*squares)[2 * LANES])
{
    vec totals[TILE_QUERIES][2] = {{vec_all(0)}};
    for (int64_t x = 0; x < axes * LEAF; x += LEAF) {
        const vec own[] = {reals_load(sources + x), reals_load(sources + x + LANES)};
        UNROLLED
        for (int q = 0; q < TILE_QUERIES; q++) {
            const vec d[] = {own[0] - queries[x + q], own[1] - queries[x + q]};
            totals[q][0] = vec_fma(d[0], d[0], totals[q][0]);
            totals[q][1] = vec_fma(d[1], d[1], totals[q][1]);
        }
    }
    memcpy(squares, totals, sizeof totals);
}

ALWAYS_INLINE void search_wide(const row_search *search, mode how, int64_t first, int count,
                               progress *own)
{
    const placing *p = &search->s.points;
    const real *queries = p->clouds[query_cloud(p)].coordinates;
    row rows[TILE_QUERIES];
    for (int q = 0; q < count; q++)
        rows[q] = open_row(search, how, first + q, q, own);
    int64_t at = 0;
    for (int leader = 0; leader < count; leader++) {
        const point_range range = rows[leader].range;
        for (at = max64(at, range.begin & -(2 * LANES)); at < range.end; at += (int64_t)2 * LANES) {
            real squares[TILE_QUERIES][2 * LANES];
            measure(queries + placed_at(first, p->axes),
                    (const real *)p->clouds[0].coordinates + placed_at(at, p->axes), p->axes,
                    squares);
            for (int q = 0; q < count; q++) {
                row *r = &rows[q];
                const uint64_t hits =
                    ivec_lanes(MASK(reals_load(squares[q]) <= r->bound)) |
                    (uint64_t)ivec_lanes(MASK(reals_load(squares[q] + LANES) <= r->bound)) << LANES;
                take(r, how, at, hits & bits_within(at, r->range.begin, r->range.end), squares[q]);
            }
        }
    }
    for (int q = 0; q < count; q++)
        close_row(&rows[q], how);
}

static trail keep_trail(trails *seen, const progress *own)
{
    const int64_t count = min64(own->count, RANGE_SIGHTINGS);
    const int64_t at = __atomic_fetch_add(&seen->used, count, __ATOMIC_RELAXED);
    if (at + count > seen->room)
        return (trail){NULL, 0};
    memcpy(seen->sightings + at, own->noted, (size_t)count * sizeof *own->noted);
    return (trail){seen->sightings + at, own->queries};
}

ALWAYS_INLINE void search_range(const row_search *search, mode how, int64_t begin, int64_t end)
{
    const searching *s = &search->s;
    tally *totals = s->points.totals;
    const int64_t step = s->points.axes == SPACE ? 1 : TILE_QUERIES;
    const int64_t before = (int64_t)__atomic_load_n(&totals->edges, __ATOMIC_RELAXED);
    trail *kept = search->seen ? search->seen->of_range + begin / QUERY_GRAIN : NULL;
    sighting noted[RANGE_SIGHTINGS + 1];
    progress own = {.noted = noted};
    if (how == LISTING && kept)
        own = (progress){.next = kept->start, .queries = kept->queries};
    for (int64_t item = begin; item < end && before + own.edges <= s->most_edges; item += step)
        if (how == COUNTING && s->points.given.radius < 0)
            for (int64_t query = item; query < min64(item + step, end); query++)
                close_count(s, query, count_nearest(s, query), &own);
        else if (step == 1)
            search_space(search, how, item, &own);
        else
            search_wide(search, how, item, (int)min64(step, end - item), &own);
    if (how == COUNTING) {
        __atomic_fetch_add(&totals->edges, (unsigned long long)own.edges, __ATOMIC_RELAXED);
        raise_to(&totals->longest, (unsigned long long)own.longest);
    }
    if (how == COUNTING && kept)
        *kept = keep_trail(search->seen, &own);
}

static void count(const void *shared, int64_t begin, int64_t end)
{
    search_range(shared, COUNTING, begin, end);
}

static void fill(const void *shared, int64_t begin, int64_t end)
{
    if (((const row_search *)shared)->s.is_nearest)
        search_range(shared, CHOOSING, begin, end);
    else
        search_range(shared, LISTING, begin, end);
}

const search_kernels TMPL_NAME(search) = {count, fill};
