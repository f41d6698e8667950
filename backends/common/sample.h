/* One hop of sampling, a node or an edge at a time. The draws of a node depend on the seed and its
 * id alone. Until `fetch_edge` runs, an edge's entry in edge_ids holds its rank in its row.
 *
 * With weights, a node's edges form chunks. Their sums are the leaves of a tree, in which entry n
 * is the sum of 2n and 2n + 1. Taking an edge out adds up its chunk and the path above it afresh,
 * so nothing cancels, and a branch whose sum is 0 is never entered. */
#ifndef EW_COMMON_SAMPLE_H
#define EW_COMMON_SAMPLE_H

#include "common/convert.h"
#include "common/layout.h"
#include "common/random.h"

#include <float.h>

enum {
    /* Scratch is 20 bytes a chunk, and a draw reads one. */
    CHUNK_EDGES = 16,
    /* Up to this fan-out, looking through a node's earlier draws beats a hash table. */
    SEARCHED_DRAWS = 32
};

/* The positions of the edges into a node of the frontier. */
typedef struct edge_run {
    int64_t begin, degree;
} edge_run;

PORTABLE_FUNCTION edge_run edges_into(const ew_hop_job *job, int64_t i)
{
    const int64_t *bounds = job->layout.offsets + job->frontier[i];
    const edge_run run = {bounds[0], bounds[1] - bounds[0]};
    return run;
}

/* The node of the frontier whose range of `offsets` holds `at`. */
PORTABLE_FUNCTION int64_t owner_of(const ew_hop_job *job, int64_t *offsets, int64_t at)
{
    ew_layout ranges = job->layout;
    ranges.offsets = offsets;
    return row_between(&ranges, at, 0, job->count - 1);
}

PORTABLE_FUNCTION uint64_t node_key(const ew_hop_job *job, int64_t i)
{
    return random_at(random_at(job->seed, 1), (uint64_t)job->frontier[i]);
}

/* ---- Weights ---- */

PORTABLE_FUNCTION double weight_at(const ew_hop_job *job, int64_t position)
{
    return load_element(job->weight.data, job->weight.dtype,
                        edge_id_at(&job->layout, position) * job->weight.stride);
}

PORTABLE_FUNCTION bool is_bad_weight(double weight)
{
    return !(weight >= 0 && weight <= DBL_MAX);
}

/* Of a positive weight: small enough that no sum overflows, and still positive. */
PORTABLE_FUNCTION double scaled_weight(double weight)
{
    return weight * 0x1p-40 + DBL_MIN;
}

PORTABLE_FUNCTION int64_t count_chunks(const ew_hop_job *job, int64_t i)
{
    return divide_up(edges_into(job, i).degree, CHUNK_EDGES);
}

/* Fills the leaf of a chunk of node i. Returns the position of its first bad weight, or -1. */
PORTABLE_FUNCTION int64_t weigh_chunk(const ew_hop_job *job, int64_t i, int64_t chunk)
{
    const edge_run run = edges_into(job, i);
    const int64_t first = (chunk - job->chunk_offsets[i]) * CHUNK_EDGES;
    int64_t bad = -1;
    uint32_t live = 0;
    double sum = 0;
    for (int n = 0; n < CHUNK_EDGES && first + n < run.degree; n++) {
        const double weight = weight_at(job, run.begin + first + n);
        bad = bad < 0 && is_bad_weight(weight) ? run.begin + first + n : bad;
        live |= weight > 0 ? 1U << n : 0;
        sum += weight > 0 ? scaled_weight(weight) : 0;
    }
    job->live[chunk] = live;
    job->trees[job->chunk_offsets[i + 1] + chunk] = sum;
    return bad;
}

PORTABLE_FUNCTION void report_weight(const ew_hop_job *job, int64_t chunk)
{
    const int64_t position = weigh_chunk(job, owner_of(job, job->chunk_offsets, chunk), chunk);
    job->report->bad_edge = edge_id_at(&job->layout, position);
    job->report->bad_weight = weight_at(job, position);
}

/* Completes the tree of node i, and returns how many of its edges can be drawn. */
PORTABLE_FUNCTION int64_t plant_tree(const ew_hop_job *job, int64_t i)
{
    const int64_t first = job->chunk_offsets[i];
    double *tree = job->trees + 2 * first;
    int64_t positive = 0;
    for (int64_t n = job->chunk_offsets[i + 1] - first - 1; n >= 0; n--) {
        if (n > 0)
            tree[n] = tree[2 * n] + tree[2 * n + 1];
        for (uint32_t live = job->live[first + n]; live; live &= live - 1)
            positive++;
    }
    return positive;
}

/* Returns the rank of the edge that `target`, below the tree's sum, falls on. */
PORTABLE_FUNCTION int64_t take_from_tree(const ew_hop_job *job, int64_t i, double target)
{
    const int64_t chunks = job->chunk_offsets[i + 1] - job->chunk_offsets[i];
    double *tree = job->trees + 2 * job->chunk_offsets[i];
    int64_t at = 1;
    while (at < chunks) {
        at *= 2;
        if (tree[at + 1] > 0 && target >= tree[at])
            target -= tree[at++];
    }
    uint32_t *live = job->live + job->chunk_offsets[i] + (at - chunks);
    const int64_t begin = edges_into(job, i).begin + (at - chunks) * CHUNK_EDGES;
    int taken = -1;
    double rest = 0;
    for (uint32_t n = 0, left = *live; left; n++, left >>= 1) {
        const double weight = left & 1 ? scaled_weight(weight_at(job, begin + n)) : 0;
        const bool hits = taken < 0 && (target < weight || left == 1);
        taken = hits ? (int)n : taken;
        rest += hits ? 0 : weight;
        target -= weight;
    }
    const int64_t rank = (at - chunks) * CHUNK_EDGES + taken;
    if (!job->replace) {
        *live &= ~(1U << (rank & (CHUNK_EDGES - 1)));
        for (tree[at] = rest; at > 1; at /= 2)
            tree[at / 2] = tree[at] + tree[at ^ 1];
    }
    return rank;
}

PORTABLE_FUNCTION void draw_weighted(const ew_hop_job *job, int64_t i, int64_t *ranks,
                                     int64_t count)
{
    const int64_t first = job->chunk_offsets[i];
    const uint64_t key = node_key(job, i);
    if (count == job->fanout) {
        for (int64_t n = 0; n < count; n++)
            ranks[n] =
                take_from_tree(job, i, random_unit(key, (uint64_t)n) * job->trees[2 * first + 1]);
        return;
    }
    for (int64_t rank = 0, n = 0; n < count; rank++)
        if (job->live[first + rank / CHUNK_EDGES] >> rank % CHUNK_EDGES & 1)
            ranks[n++] = rank;
}

/* ---- Draws ---- */

PORTABLE_FUNCTION int64_t count_edges(const ew_hop_job *job, int64_t i)
{
    const int64_t candidates = job->weight.data ? plant_tree(job, i) : edges_into(job, i).degree;
    if (job->fanout < 0 || candidates == 0)
        return candidates;
    return job->replace ? job->fanout : min64(job->fanout, candidates);
}

PORTABLE_FUNCTION bool needs_seen(const ew_hop_job *job)
{
    return job->fanout > SEARCHED_DRAWS && !job->replace && !job->weight.data;
}

/* Puts a rank into a table that is at most half full, and returns whether it was there. */
PORTABLE_FUNCTION bool was_seen(int64_t *table, int64_t size, int64_t rank)
{
    int64_t bucket = random_below(0, (uint64_t)rank, size);
    while (table[bucket] && table[bucket] != rank + 1)
        bucket = bucket + 1 < size ? bucket + 1 : 0;
    const bool seen = table[bucket] != 0;
    table[bucket] = rank + 1;
    return seen;
}

/* Robert Floyd's algorithm: each subset is as likely, at one draw for each member. */
PORTABLE_FUNCTION void draw_subset(const ew_hop_job *job, int64_t i, int64_t *ranks, int64_t degree)
{
    const uint64_t key = node_key(job, i);
    const int64_t count = job->fanout;
    int64_t *table = needs_seen(job) ? job->seen + 2 * job->offsets[i] : NULL;
    for (int64_t n = 0; n < count; n++) {
        const int64_t last = degree - count + n;
        const int64_t rank = random_below(key, (uint64_t)n, last + 1);
        bool seen = table && was_seen(table, 2 * count, rank);
        for (int64_t earlier = 0; !table && earlier < n; earlier++)
            seen |= ranks[earlier] == rank;
        if (table && seen)
            was_seen(table, 2 * count, last);
        ranks[n] = seen ? last : rank;
    }
}

/* Whether the draws of such a node depend on each other, so that `draw_node` makes them. */
PORTABLE_FUNCTION bool is_drawn_whole(const ew_hop_job *job, int64_t degree)
{
    return job->weight.data || (!job->replace && job->fanout >= 0 && degree > job->fanout);
}

PORTABLE_FUNCTION void draw_node(const ew_hop_job *job, int64_t i)
{
    const int64_t degree = edges_into(job, i).degree;
    int64_t *ranks = job->drawn.edge_ids + job->offsets[i];
    if (job->weight.data)
        draw_weighted(job, i, ranks, job->offsets[i + 1] - job->offsets[i]);
    else if (is_drawn_whole(job, degree))
        draw_subset(job, i, ranks, degree);
}

/* The position in the graph of edge e of the hop, which belongs to node i. */
PORTABLE_FUNCTION int64_t position_of(const ew_hop_job *job, int64_t i, int64_t e)
{
    const edge_run run = edges_into(job, i);
    const int64_t n = e - job->offsets[i];
    if (is_drawn_whole(job, run.degree))
        return run.begin + job->drawn.edge_ids[e];
    if (job->replace && job->fanout >= 0)
        return run.begin + random_below(node_key(job, i), (uint64_t)n, run.degree);
    return run.begin + n;
}

PORTABLE_FUNCTION void fetch_edge(const ew_hop_job *job, int64_t e, int64_t position)
{
    job->drawn.sources[e] = job->layout.columns[position];
    job->drawn.edge_ids[e] = edge_id_at(&job->layout, position);
}

/* `kept` counts the edges with a source, up to and with this one. */
PORTABLE_FUNCTION void keep_edge(const ew_hop_job *job, int64_t e, int64_t kept)
{
    if (job->drawn.sources[e] < 0)
        return;
    job->kept.sources[kept - 1] = job->drawn.sources[e];
    job->kept.destinations[kept - 1] = job->drawn.destinations[e];
    job->kept.edge_ids[kept - 1] = job->drawn.edge_ids[e];
}

/* ---- Labels ---- */

/* Open addressing. An entry is 0, or has its node + 1 in the upper half. */
typedef struct node_table {
    unsigned long long *entries;
    int64_t size;
    int shift; /* of the hash; 0 if each node of the graph has an entry of its own */
} node_table;

PORTABLE_FUNCTION node_table table_for(const ew_relabel_job *job)
{
    node_table table = {NULL, 2, 31};
    for (; table.size < 2 * (job->known + (job->grows ? job->count : 0)); table.size *= 2)
        table.shift--;
    if (table.size >= job->num_nodes) {
        table.size = job->num_nodes;
        table.shift = 0;
    }
    return table;
}

PORTABLE_FUNCTION int64_t first_bucket(const node_table *table, int32_t node)
{
    return table->shift ? (uint32_t)node * UINT32_C(0x9e3779b9) >> table->shift : (uint32_t)node;
}

PORTABLE_FUNCTION int64_t next_bucket(const node_table *table, int64_t bucket)
{
    return (bucket + 1) & (table->size - 1);
}

PORTABLE_FUNCTION unsigned long long entry_of(int32_t node, uint32_t value)
{
    return ((unsigned long long)node + 1) << 32 | value;
}

PORTABLE_FUNCTION bool is_taken_by_another(unsigned long long entry, int32_t node)
{
    return entry && entry >> 32 != (unsigned long long)node + 1;
}

/* The node's entry, or the free one where it belongs. */
PORTABLE_FUNCTION unsigned long long *find_entry(const node_table *table, int32_t node)
{
    int64_t bucket = first_bucket(table, node);
    while (table->shift && is_taken_by_another(table->entries[bucket], node))
        bucket = next_bucket(table, bucket);
    return table->entries + bucket;
}

#endif
