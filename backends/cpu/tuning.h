/* The CPU backend's tuning values. */
#ifndef EW_CPU_TUNING_H
#define EW_CPU_TUNING_H

enum {
    /* Elements in one task of a streaming loop: tens of microseconds, far above a task's cost. */
    STREAM_GRAIN = 1 << 15,
    /* Nodes in one task of sampling or voting, which at some ten draws each take as long. */
    DRAWING_GRAIN = 256,
    /* A disjoint sample is numbered in groves of so many ids or a little more, whose tables then
     * have no more entries than are near enough to need no prefetching. */
    GROVE_IDS = 1 << 10,
    NEAR_ENTRIES = 1 << 13,
    /* As long as drawing: points that are placed or ordered, and queries. */
    POINT_GRAIN = 1 << 12,
    QUERY_GRAIN = 128,
    /* Counting keeps so many sightings for a query, on average and in all. One with 50 neighbours
     * has about ten, and those that find no room are searched again. */
    QUERY_SIGHTINGS = 16,
    TRAIL_BYTES = 256 << 20,
    /* Rows that share a pass over all others, for the slopes of their distances. */
    SLOPE_GRAIN = 16,
    /* Up to so many points, testing all takes no longer than finding the bins or boxes. */
    SMALL_SYSTEM = 256,
    /* Columns of a sparse product that a thread has a byte or a real for. */
    COLUMN_WINDOW = 1 << 22,
    /* A shorter row never unbalances threads enough to pay for partial results. */
    SHORTEST_PIECE = 1 << 11,
    /* Pieces grow with the graph so that there are about this many at most; enough for any host. */
    MOST_PIECES = 1 << 10,
    /* Scratch for partial results; wider rows take several passes. */
    PARTIAL_BYTES = 64 << 20,
    /* Bytes to gather that are worth another thread, and another task for a thread, which has to
     * search for its rows; and tasks to a thread at most. */
    SHARE_BYTES = 64 << 10,
    TASK_BYTES = 256 << 10,
    TASKS_PER_THREAD = 64,
    /* Up to this many bytes for each thread, each takes one task: moving a part of it to another
     * core's cache costs more than waiting for it. */
    SHORT_SHARE_BYTES = 1536 << 10,
    /* An output of this many second-level caches, or of one for each thread if that is more, is
     * gone from them before anyone reads it. */
    STREAMING_CACHES = 4,
    /* Starting and storing a row costs about as much as this many edges. */
    ROW_COST = 4,
    /* A schedule is kept if a cache of so many rows has at most this share of the misses that it
     * has without it. That is tried on so many stretches of up to so many edges. */
    MODEL_ROWS = 1 << 12,
    MODEL_PERCENT = 90,
    MODEL_STRETCHES = 16,
    MODEL_EDGES = 1 << 16,
    /* It scatters what is read and written by row, so a call follows it only if gathered rows are
     * this long, and together more than a core can count on of the last-level cache. SDDMM and
     * attention read at both ends of an edge, scatter more, and break even later. */
    SCHEDULED_ROW_BYTES = 128,
    SCHEDULED_REDUCE_BYTES = 16 << 20,
    SCHEDULED_PAIR_BYTES = 32 << 20,
    /* Gathered rows are near if they fit so many second-level caches. Sums do not prefetch them. */
    NEAR_CACHES = 4,
    /* A map of edge data goes in the order of edge ids if its rows have no more columns. */
    NARROW_COLUMNS = 16,
    /* A register of the interpreter: a few of them stay in the first-level cache. */
    TILE_BYTES = 8 << 10,
    /* Radix of the sort: 2,048 write positions still fit the first-level TLB and cache well. */
    SORT_DIGIT_BITS = 11,
    /* From rows this wide on, one pass finds both gradients of a sum sooner than two. */
    FEWEST_PRODUCT_BYTES = 384,
    /* A matmul's task: six rows this deep stay in the first-level cache, and a packed
     * block of weights in the second, for as many rows as make packing it cheap. */
    BLOCK_DEPTH = 256,
    BLOCK_COLUMNS = 256,
    BLOCK_ROWS_LOG2 = 9,
    SHORTEST_BLOCK_LOG2 = 6,
    /* A weight gradient has about this many tasks, of this many rows at least. */
    GRADIENT_TASKS = 128,
    SHORTEST_STRETCH = 1 << 11,
};

#endif
