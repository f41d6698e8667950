// The GPU backend's tuning values, from sweeps on an H100.
#ifndef EW_GPU_TUNING_H
#define EW_GPU_TUNING_H

#include <cstdint>

namespace gpu::tuning {

// Streaming kernels: threads in a block, and blocks for each multiprocessor.
constexpr unsigned stride_threads = 256;
constexpr int stride_blocks = 32;
// Elements that a thread of a long loop takes: enough to hide the start of its block.
constexpr int run_rounds = 4;

// Up to this many pairs are sorted by counting, in one launch instead of about eight. Half as many
// where the keys are bytes, which a radix sort takes in one pass.
constexpr int64_t ranked_pairs = 1 << 14;
// A graph is built in one launch up to so many edges and rows. Each block of it reads every edge,
// so their product is bounded too, at about the time of the launches that it saves.
constexpr int64_t small_edges = 1 << 16;
constexpr int64_t small_rows = 1 << 17;
constexpr int64_t small_product = int64_t{1} << 31;
// Above this many edges, a launch that shortens the searches for their rows pays.
constexpr int64_t marking_edges = 1 << 19;

// Small blocks retire evenly when their pieces differ in length.
constexpr unsigned reduce_threads = 128;
// Row loads that a lane has in flight. Eight cost more in occupancy than they gain.
constexpr int loads_in_flight = 4;
// Partial results that one lane group merges; a longer row takes a tree of such merges.
constexpr int merge_fan_in_log2 = 4;
// Scratch for partial results; wider rows take several launches.
constexpr int64_t partial_bytes = int64_t{256} << 20;
// Keeps a launch under 2^32 threads, which is AMD's limit.
constexpr int64_t launch_blocks = 1 << 22;

// Pieces are about sqrt(edges) / 6 long: short enough that the longest is no tail, and long enough
// that merging is rare. They hold at most so many rows of mean degree, because teams are shaped
// for those rows. However, their number is bounded.
constexpr int piece_degrees = 16;
constexpr int shortest_piece_log2 = 5;
constexpr int most_pieces_log2 = 17;
// From this mean degree on, a graph's pieces are sorted by length.
constexpr int sorting_degree = 3;

// A schedule sorts pieces by length within windows: short enough to keep a community's rows in the
// cache, and long enough that a warp's teams get equal work. Dense graphs take the long one, and so
// does the end of every schedule, which has to finish evenly.
constexpr int window = 8192;
constexpr int long_window = 32768;
constexpr int dense_degree = 256;
// From this mean degree on, pieces of split rows are also ordered by the part of the sources that
// they read, in so many bits.
constexpr int range_degree = 64;
constexpr int range_bits = 4;

// A graph gets panels from this mean degree on, and from so many edges for each multiprocessor.
constexpr int panel_degree = 64;
constexpr int64_t panel_edges = 4096;
// A panel has at least so many pieces, if the graph has. Starting one costs as much as so many
// edges, and merging it twice that.
constexpr int64_t panel_pieces = 1024;
constexpr int piece_cost = 8;
constexpr unsigned panel_threads = 1024;

// A layout gets strips from so many edges on. From this mean degree on, whole warps on pieces
// stream as well once there are more edges than the last number.
constexpr int64_t strip_edges = 200'000;
constexpr int64_t strip_degree = 128;
constexpr int64_t dense_strip_edges = 1 << 22;
// The threads of a strip, the edges that each loads at once, and as many blocks for a
// multiprocessor as leave them the registers for that.
constexpr int strip_threads = 256;
constexpr int strip_loads = 8;
constexpr int strip_blocks = 5;

// A column tile is this wide, or half as wide if only then the gathered rows stay in the L2 cache,
// or twice for graphs of low degree whose rows fit anyway.
constexpr int tile_bytes = 256;
constexpr int high_degree = 32;
// A sum takes such half tiles from this mean degree on. At 16 they save a third on uniform edges,
// and at 13 they cost a tenth where hubs and communities keep rows in the cache anyway.
constexpr int narrowing_degree = 15;
// Dot products take several passes from this mean degree on, each over as many columns as fill the
// cache so many times: popular rows stay in it anyway.
constexpr int pass_degree = 64;
constexpr int pass_caches = 3;
// From so many vectors in a row on, a lane that finds both gradients of a sum takes two.
constexpr int deep_vectors = 16;
// The cache that an edge needs, for its weight and product to be read and written in any order.
constexpr int scattered_bytes = 18;
// Heads that one team takes in turn: their results fill a sector.
constexpr int tile_heads = 8;
// A lane walks at most one edge for so many bytes of the whole job, or it would finish last.
constexpr int64_t job_bytes_per_step = 1'650'000;
// Threads for each multiprocessor below which a job is bound by latency and should spread out.
constexpr int64_t filling_threads = 4800;
// The same for rows of at most a sector, the least that a gather moves.
constexpr int64_t narrow_filling_threads = 2048;
constexpr int sector_bytes = 32;
// Longer pieces than this may get more slots than the others, in rows of at least so many bytes.
constexpr int short_edges = 32;
constexpr int apart_bytes = 28;
// Up to this many edges, a sum of any width finds weights that are out of order by itself.
constexpr int64_t loose_edges = 1 << 17;
// Rows are copied to aligned ones if each is gathered so often, and so many elements in all.
constexpr int padding_degree = 8;
// So often is enough, with twice the elements, for rows that a warp would take an element at a
// time and in several tiles; and for attention.
constexpr int least_padding_degree = 2;
constexpr int64_t padding_elements = 1 << 22;
// From this mean degree on, loading indices once and sharing them by shuffle pays.
constexpr int staging_degree = 4;
// Below it, a team takes up to so many tiles in turn.
constexpr int most_turns = 16;
// Rows of bf16 are summed on tensor cores from this mean degree on, in tiles of so many elements.
constexpr int pair_degree = 64;
constexpr int pair_width = 128;
constexpr int pair_blocks = 9;

// Programs. A thread's vectors shrink until what it holds through a piece takes so many bytes.
constexpr int lasting_bytes = 512;
// It has so many registers of loads in flight, for as many edges as keep its code this short.
constexpr int loading_words = 56;
constexpr int unrolled_steps = 320;
// Where that leaves few loads in flight, a team of so many lanes or more stages its edges.
constexpr int staging_lanes = 8;
// It then takes as many edges at a time as need, with what it holds, no more registers than this.
constexpr int staging_words = 150;
// A thread that would hold more than the first of these holds the second, and reads the rest of a
// shared matrix at each use. Each thread would spill a copy of its own, which no cache holds.
constexpr int spilling_words = 200;
constexpr int held_words = 120;
// It prefetches at most so many parts of rows. Hundreds take the compiler a minute.
constexpr unsigned most_prefetches = 24;
// Loads that are the same in all lanes go through shared memory, from so many up to so many bytes.
constexpr int fewest_narrow_loads = 4;
constexpr int narrow_bytes = 176;
// A staging team takes up to so many pieces in turn, while there are so many teams for each
// multiprocessor. They lie a window apart, since long ones come first.
constexpr int piece_turns = 8;
constexpr int64_t turning_teams = 96;
constexpr int turn_window_log2 = 11;
// From so many steps and words of state on, and where it sums, arithmetic counts for more than a
// tile's bytes, and a team takes a whole warp if it can.
constexpr int heavy_steps = 48;
// Threads for each multiprocessor in a sum of all rows: each leaves a partial result, and a few
// waves of them end evenly.
constexpr int64_t summing_threads = 3072;
// Scratch for the interpreter's registers, where a program has many.
constexpr int64_t spilled_bytes = int64_t{64} << 20;

// Up to so many points, testing all takes no longer than ordering them and finding the bins.
constexpr int64_t small_system = 1024;
// Shorter rows than this cannot make the counting of too many edges slow.
constexpr int64_t tallied_edges = 1024;
// Points for each thread of farthest-point sampling: more lanes lengthen each step's reduction.
constexpr int64_t farthest_points = 4;

// A weight gradient's segments are cut until there are about this many threads for each
// multiprocessor: each cut costs a partial matrix. Those of a streaming product are cut until they
// fill the device so many times: each cut loads the weight again.
constexpr int64_t gradient_threads = 1024;
constexpr int streaming_waves = 6;
// No cut is shorter than this, or twice this for a weight gradient on tensor cores.
constexpr int shortest_stretch_log2 = 8;

} // namespace gpu::tuning

#endif
