/* Tables of ids: the nodes of a sample, and its excluded edges. */
#ifndef EW_COMMON_LABELS_H
#define EW_COMMON_LABELS_H

#include "common/portable.h"

/* For so many ids below a limit. */
PORTABLE_FUNCTION ew_id_table table_for(int64_t count, int64_t limit)
{
    ew_id_table table = {NULL, 2, 31};
    for (; table.size < 2 * count; table.size *= 2)
        table.shift--;
    if (table.size >= limit) {
        table.size = limit;
        table.shift = 0;
    }
    return table;
}

PORTABLE_FUNCTION ew_id_table labels_for(const ew_relabel_job *job)
{
    return table_for(job->known + (job->grows ? job->count : 0),
                     job->trees ? INT64_MAX : job->num_nodes);
}

/* Within one tree, no two ids share a tag. */
PORTABLE_FUNCTION uint32_t tag_of(int64_t id, int32_t tree)
{
    return (((uint32_t)id + (uint32_t)tree * UINT32_C(0x2545f491)) & INT32_MAX) + 1;
}

PORTABLE_FUNCTION int64_t first_bucket(const ew_id_table *table, uint32_t tag)
{
    return table->shift ? tag * UINT32_C(0x9e3779b9) >> table->shift : tag - 1;
}

PORTABLE_FUNCTION int64_t next_bucket(const ew_id_table *table, int64_t bucket)
{
    return (bucket + 1) & (table->size - 1);
}

PORTABLE_FUNCTION unsigned long long entry_of(uint32_t tag, uint32_t value)
{
    return (unsigned long long)tag << 32 | value;
}

PORTABLE_FUNCTION bool is_taken_by_another(unsigned long long entry, uint32_t tag)
{
    return entry && entry >> 32 != tag;
}

/* From a bucket on, the first that has the tag or is free. */
PORTABLE_FUNCTION int64_t find_bucket(const ew_id_table *table, int64_t bucket, uint32_t tag)
{
    while (table->shift && is_taken_by_another(table->entries[bucket], tag))
        bucket = next_bucket(table, bucket);
    return bucket;
}

PORTABLE_FUNCTION unsigned long long *find_entry(const ew_id_table *table, uint32_t tag)
{
    return table->entries + find_bucket(table, first_bucket(table, tag), tag);
}

/* An ordinal counts through the known nodes and then the ids. */
PORTABLE_FUNCTION int32_t tree_at(const ew_relabel_job *job, int64_t ordinal)
{
    return !job->trees
               ? 0
               : job->trees[ordinal < job->known ? ordinal : job->parents[ordinal - job->known]];
}

#endif
