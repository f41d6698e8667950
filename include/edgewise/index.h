/* Ways to put the rows of a tensor into groups. */
#ifndef EDGEWISE_INDEX_H
#define EDGEWISE_INDEX_H

#include <edgewise/context.h>
#include <edgewise/tensor.h>

EW_BEGIN_DECLS

/* An index or a list of offsets that has been checked and sorted once. Like a graph, it is
 * immutable, outlives its context, and may be shared between threads and streams. */
typedef struct ew_index ew_index;

/* Exactly one of the first three is given. A raw one is checked in each call, which on a GPU waits
 * once and fails with EW_ERROR_INDEX, unless ew_check says otherwise. */
typedef struct ew_groups {
    const ew_tensor *index;   /* [rows], i32 or i64: each row's group, in any order */
    const ew_tensor *offsets; /* [groups + 1], i32 or i64, rising from 0 to rows */
    const ew_index *checked;
    const int64_t *ignore_index; /* if not NULL, rows with this value in `index` are in no group */
} ew_groups;

#define EW_GROUPS_INIT {NULL, NULL, NULL, NULL}

/* Makes an ew_index from a raw index or raw offsets, on the host or on the context's device. */
EW_API EW_MUST_USE ew_status ew_index_create(ew_context *context, const ew_groups *raw,
                                             int64_t num_rows, int64_t num_groups,
                                             ew_index **index);
EW_API void ew_index_free(ew_index *index);

/* -1 for NULL. */
EW_API int64_t ew_index_num_rows(const ew_index *index);
EW_API int64_t ew_index_num_groups(const ew_index *index);

/* A stable sort of the rows by group. The outputs are integer vectors, and any may be NULL:
 * sorted[p] is the group of row permutation[p], and group g has positions offsets[g] to
 * offsets[g + 1]. Rows in no group come last, with -1 in `sorted`. */
EW_API EW_MUST_USE ew_status ew_index_sort(ew_context *context, const ew_index *index,
                                           const ew_tensor *sorted, const ew_tensor *permutation,
                                           const ew_tensor *offsets);

EW_END_DECLS

#endif
