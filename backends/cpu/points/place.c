#include "cpu/points/points.h"
#include "cpu/tuning.h"

#include <string.h>

typedef struct cloud_step {
    const placing *points;
    int cloud;
} cloud_step;

static void lattice_range(const void *shared, int64_t begin, int64_t end)
{
    const placing *p = shared;
    for (int64_t system = begin; system < end; system++)
        raise_to(&p->totals->flaw, make_lattice(p, system));
}

static void point_range_step(const void *shared, int64_t begin, int64_t end)
{
    const placing p = *((const cloud_step *)shared)->points;
    const int cloud = ((const cloud_step *)shared)->cloud;
    point_range range = {0, (int32_t)point_count(&p, 0)};
    int64_t largest = p.clouds[cloud].ranges ? 0 : range.end;
    for (int64_t i = begin; i < end; i++) {
        raise_to(&p.totals->flaw, place_point(&p, cloud, i));
        if (!p.clouds[cloud].ranges)
            continue;
        if (i == begin || system_of(&p, cloud, i) != system_of(&p, cloud, i - 1))
            range = sources_of(&p, system_of(&p, cloud, i));
        p.clouds[cloud].ranges[i] = range;
        largest = max64(largest, range.end - range.begin);
    }
    raise_to(&p.totals->largest, (unsigned long long)largest);
}

void clear_last_leaf(const placing *p, void *coordinates, int64_t points, int64_t axes)
{
    const int64_t whole = placed_bytes(p, points & -LEAF, axes);
    memset((char *)coordinates + whole, 0, (size_t)(placed_bytes(p, points, axes) - whole));
}

ew_status place_points(ew_exec *exec, placing *p)
{
    if (!allocate_clouds(exec, p))
        return EW_ERROR_MEMORY;
    parallel_for(exec, lattice_count(p), DRAWING_GRAIN, lattice_range, p);
    for (int cloud = 0; cloud <= query_cloud(p); cloud++) {
        clear_last_leaf(p, p->clouds[cloud].coordinates, point_count(p, cloud), p->axes);
        parallel_for(exec, point_count(p, cloud), divide_up(STREAM_GRAIN, 4 * p->axes),
                     point_range_step, &(cloud_step){p, cloud});
    }
    return EW_OK;
}
