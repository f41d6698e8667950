/* Groups as layouts: a group is a row, and the caller's rows are its edges. There are no columns.
 */
#ifndef EW_GRAPH_INDEX_H
#define EW_GRAPH_INDEX_H

#include "graph/graph.h"

/* Replaces a count of -1 with what offsets or an ew_index imply. */
ew_status groups_count(const ew_groups *groups, int64_t *count);

/* Declares and checks the groups of `rows` rows. `use` is 0 or USE_HOST. */
ew_status groups_check(call *c, const ew_groups *groups, int64_t rows, int64_t count, int use);

/* Both follow groups_check, and report bad values. The second gives -1 for a row in no group. */
ew_status groups_layout(call *c, const ew_groups *groups, int64_t rows, int64_t count,
                        ew_layout *layout);
ew_status groups_of_rows(call *c, const ew_groups *groups, int64_t rows, int64_t count,
                         int32_t **index);

#endif
