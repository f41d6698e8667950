/* Between the drivers of searches and their templates. */
#ifndef EW_CPU_POINTS_H
#define EW_CPU_POINTS_H

#include "common/search.h"
#include "cpu/cpu.h"

enum {
    TILE_QUERIES = 4, /* that share the loads of wide points */
    KEYS_AHEAD = 8,
    FARTHEST_CHUNK = 1024,
};

/* Of the 64 sources from a position on, those that one image has within a query's radius. */
typedef struct sighting {
    uint64_t hits; /* 0 ends a query's sightings */
    int32_t first;
    uint32_t image;
} sighting;

/* The sightings of the first so many of a range of queries. */
typedef struct trail {
    const sighting *start;
    int64_t queries;
} trail;

/* What counting has seen, as far as there is room, which spares filling a second search. */
typedef struct trails {
    trail *of_range;
    sighting *sightings;
    int64_t room, used;
} trails;

typedef struct row_search {
    searching s;
    trails *seen;    /* or NULL */
    int64_t room;    /* for the edges of a row */
    uint64_t *words; /* [threads][2 * TILE_QUERIES][room] */
} row_search;

/* Each on a range of the queries, which for wide points starts at a multiple of TILE_QUERIES. */
typedef struct search_kernels {
    range_body count; /* writes each row's length after its offset */
    range_body fill;
} search_kernels;

/* One system's step: its points' squared distances from those taken, and -1 for one that is taken
 * or of another system. They and the chunks start at the leaf of its first point. */
typedef struct spreading {
    const placing *points;
    point_range range;
    int64_t taken;
    void *squares;
    double *largest; /* of each chunk */
} spreading;

typedef struct farthest_kernels {
    range_body update; /* on chunks */
    int64_t (*find)(const spreading *s, int64_t chunk);
} farthest_kernels;

/* Checks and places all points, and leaves any flaw in the tally. */
ew_status place_points(ew_exec *exec, placing *p);

/* Zeroes the last leaf of so many points, which vectors read past their end. */
void clear_last_leaf(const placing *p, void *coordinates, int64_t points, int64_t axes);

/* Gives the sources that order. */
ew_status order_by_bins(ew_exec *exec, searching *s);
ew_status order_by_tree(ew_exec *exec, searching *s);

#endif
