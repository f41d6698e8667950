/* Numbers a sample's nodes in the order of their first appearance. That takes one thread, unless
 * the sample is disjoint: its ids come tree by tree, and threads take groves of whole trees. */
#include "common/labels.h"

#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <string.h>

enum { AHEAD = 32 };

typedef struct grove {
    int64_t begin, end;             /* of its ids */
    int64_t known_begin, known_end; /* among the known nodes by tree */
    ew_id_table table;
    int64_t found; /* new nodes, which at first lie from known + begin on */
    int64_t shift; /* and then so much earlier */
} grove;

typedef struct forest {
    const ew_relabel_job *job;
    grove *groves;
    int32_t *by_tree; /* the known labels; NULL for all in order */
} forest;

/* An entry's value is its label. */
static inline unsigned long long *find_label(const ew_relabel_job *job, const ew_id_table *table,
                                             uint32_t tag, int32_t tree)
{
    int64_t bucket = find_bucket(table, first_bucket(table, tag), tag);
    while (job->trees && table->entries[bucket] &&
           job->trees[(uint32_t)table->entries[bucket]] != tree)
        bucket = find_bucket(table, next_bucket(table, bucket), tag);
    return table->entries + bucket;
}

static void label_grove(const void *shared, int64_t number, int64_t unused)
{
    (void)unused;
    const forest *f = shared;
    const ew_relabel_job job = *f->job;
    const grove g = f->groves[number];
    memset(g.table.entries, 0, (size_t)g.table.size * sizeof *g.table.entries);
    for (int64_t at = g.known_begin; at < g.known_end; at++) {
        const int64_t label = f->by_tree ? f->by_tree[at] : at;
        const uint32_t tag = tag_of(job.nodes[label], tree_at(&job, label));
        *find_label(&job, &g.table, tag, tree_at(&job, label)) = entry_of(tag, (uint32_t)label);
    }
    int64_t total = job.known + g.begin;
    for (int64_t i = g.begin; i < g.end; i++) {
        if (g.table.size > NEAR_ENTRIES && i + AHEAD < g.end && job.ids[i + AHEAD] >= 0)
            __builtin_prefetch(
                g.table.entries +
                first_bucket(&g.table,
                             tag_of(job.ids[i + AHEAD], tree_at(&job, job.known + i + AHEAD))));
        const int32_t node = job.ids[i];
        if (node < 0)
            continue;
        const int32_t tree = tree_at(&job, job.known + i);
        const uint32_t tag = tag_of(node, tree);
        unsigned long long *entry = find_label(&job, &g.table, tag, tree);
        if (!job.grows) {
            job.ids[i] = *entry ? (int32_t)(uint32_t)*entry : -1;
            continue;
        }
        /* Whether a node is new cannot be predicted, so nothing branches on it. */
        const uint32_t is_new = *entry == 0;
        const uint32_t label = (uint32_t)*entry | ((uint32_t)total & -is_new);
        *entry = entry_of(tag, label);
        job.nodes[total] = node;
        if (job.trees)
            job.trees[total] = tree;
        job.ids[i] = (int32_t)label;
        total += is_new;
    }
    f->groves[number].found = total - job.known - g.begin;
}

static void shift_labels(const void *shared, int64_t number, int64_t unused)
{
    (void)unused;
    const forest *f = shared;
    const grove g = f->groves[number];
    const int32_t known = (int32_t)f->job->known;
    int32_t *ids = f->job->ids;
    for (int64_t i = g.begin; i < g.end; i++)
        ids[i] -= ids[i] >= known ? (int32_t)g.shift : 0;
}

/* The first id of a later tree than that of this one. */
static int64_t end_of_tree(const ew_relabel_job *job, int64_t i)
{
    const int32_t tree = tree_at(job, job->known + i);
    for (int64_t end = job->count; i < end;) {
        const int64_t middle = (i + end) / 2;
        if (tree_at(job, job->known + middle) > tree)
            end = middle;
        else
            i = middle + 1;
    }
    return i;
}

/* Returns their number, or 0 if there is no memory. */
static int64_t cut_groves(ew_exec *exec, forest *f)
{
    const ew_relabel_job *job = f->job;
    const int64_t trees = tree_at(job, job->known + job->count - 1) + 1;
    int64_t *starts = exec->scratch(exec, trees + 3, sizeof *starts);
    f->by_tree = starts ? exec->scratch(exec, job->known, sizeof *f->by_tree) : NULL;
    f->groves = f->by_tree
                    ? exec->scratch(exec, divide_up(job->count, GROVE_IDS), sizeof *f->groves)
                    : NULL;
    if (!f->groves)
        return 0;
    memset(starts, 0, (size_t)(trees + 3) * sizeof *starts);
    for (int64_t label = 0; label < job->known; label++)
        starts[min64(job->trees[label], trees) + 2]++;
    add_up(starts, trees + 3);
    for (int64_t label = 0; label < job->known; label++)
        f->by_tree[starts[min64(job->trees[label], trees) + 1]++] = (int32_t)label;
    int64_t count = 0;
    for (int64_t begin = 0; begin < job->count; begin = f->groves[count++].end) {
        grove *g = &f->groves[count];
        *g = (grove){.begin = begin,
                     .end = end_of_tree(job, min64(begin + GROVE_IDS, job->count) - 1)};
        g->known_begin = starts[tree_at(job, job->known + begin)];
        g->known_end = starts[tree_at(job, job->known + g->end - 1) + 1];
        g->table = table_for(g->known_end - g->known_begin + g->end - begin, INT64_MAX);
    }
    return count;
}

/* With a word for each node of the graph: its label and 1, or 0. */
static ew_status label_directly(ew_exec *exec, const ew_relabel_job job)
{
    uint32_t *restrict words = exec->scratch(exec, job.num_nodes, sizeof *words);
    if (!words)
        return EW_ERROR_MEMORY;
    memset(words, 0, (size_t)job.num_nodes * sizeof *words);
    uint32_t total = 0;
    for (; total < job.known; total++)
        words[job.nodes[total]] = total + 1;
    for (int64_t i = 0; i < job.count; i++) {
        const int32_t node = job.ids[i];
        __builtin_prefetch(words + max64(job.ids[min64(i + AHEAD, job.count - 1)], 0));
        if (node < 0)
            continue;
        const uint32_t is_new = words[node] == 0;
        job.nodes[total] = node;
        total += is_new;
        words[node] |= total & -is_new;
        job.ids[i] = (int32_t)(words[node] - 1);
    }
    job.report->total = total;
    return EW_OK;
}

ew_status cpu_relabel(ew_exec *exec, const ew_relabel_job *job)
{
    grove all = {.end = job->count, .known_end = job->known, .table = labels_for(job)};
    if (job->grows && !job->trees && job->num_nodes <= 2 * all.table.size)
        return label_directly(exec, *job);
    forest f = {job, &all, NULL};
    const int64_t count = job->trees ? cut_groves(exec, &f) : 1;
    int64_t size = 0;
    for (int64_t n = 0; n < count; n++)
        size += f.groves[n].table.size;
    unsigned long long *entries = count ? exec->scratch(exec, size, sizeof *entries) : NULL;
    if (!entries)
        return EW_ERROR_MEMORY;
    for (int64_t n = 0; n < count; entries += f.groves[n++].table.size)
        f.groves[n].table.entries = entries;
    parallel_for(exec, count, 1, label_grove, &f);
    int64_t total = job->known + f.groves[0].found;
    for (grove *g = f.groves + 1; job->trees && g < f.groves + count; total += g++->found) {
        const size_t bytes = (size_t)g->found * sizeof *job->nodes;
        g->shift = job->known + g->begin - total;
        memmove(job->nodes + total, job->nodes + total + g->shift, bytes);
        memmove(job->trees + total, job->trees + total + g->shift, bytes);
    }
    if (count > 1)
        parallel_for(exec, count, 1, shift_labels, &f);
    job->report->total = total;
    return EW_OK;
}
