#include "support/groups.h"

static void free_index(void *index)
{
    ew_index_free(index);
}

grouped groups_of(ew_context *context, const edge_set *edges, group_form form)
{
    static const int64_t ignored = -1;
    grouped g = {edges_by_id(edges), EW_GROUPS_INIT};
    const ew_dtype dtype = PICK(index_dtypes);
    if (form < RAW_OFFSETS) {
        g.groups.index =
            &array_of_indices(context, dtype, (arrangement)random_below(WRITABLE_ARRANGEMENTS),
                              edges->count, g.members.dst)
                 ->tensor;
        g.groups.ignore_index = &ignored;
    } else {
        const double *degrees = degrees_of(edges);
        double *offsets = test_memory(edges->num_dst + 1, sizeof *offsets);
        g.members.count = 0;
        for (int64_t group = 0; group < edges->num_dst; group++) {
            offsets[group + 1] = offsets[group] + degrees[group];
            while ((double)g.members.count < offsets[group + 1])
                g.members.dst[g.members.count++] = group;
        }
        g.groups.offsets = &array_of(context, dtype, edges->num_dst + 1, offsets)->tensor;
    }
    if (form == CHECKED_INDEX || form == CHECKED_OFFSETS) {
        ew_index *index = NULL;
        OK(ew_index_create(context, &g.groups, g.members.count, edges->num_dst, &index));
        defer(free_index, index);
        g.groups = (ew_groups){.checked = index};
    }
    return g;
}

int64_t random_width(void)
{
    static const int64_t widths[] = {0, 1, 1, 2, 5, 8, 8, 24, 33, 64, 264};
    return PICK(widths);
}

array *random_array(ew_context *context, ew_dtype dtype, int32_t ndim, const int64_t *shape)
{
    return array_new(context, dtype,
                     random_below(3) ? DENSE : (arrangement)random_below(WRITABLE_ARRANGEMENTS),
                     ndim, shape);
}

array *random_rows(ew_context *context, ew_dtype dtype, int64_t rows, int64_t width)
{
    return random_array(context, dtype, SHAPE(rows, width));
}
