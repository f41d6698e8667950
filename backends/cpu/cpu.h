/* What the files of the CPU backend share. */
#ifndef EW_CPU_CPU_H
#define EW_CPU_CPU_H

#include "common/layout.h"

/* ---- parallel.c: all threading ---- */

int32_t thread_count(const ew_exec *exec);

/* Inside a body of parallel_for: a number below that count, which no other thread of it has. */
int32_t thread_number(void);

/* Calls `body` on consecutive ranges of `grain` items that cover [0, count), in any order and on
 * any threads. Serial for one range, and in a forked child. */
typedef void (*range_body)(const void *shared, int64_t begin, int64_t end);
void parallel_for(const ew_exec *exec, int64_t count, int64_t grain, range_body body,
                  const void *shared);

/* Makes a number that threads share at least so large. */
static inline void raise_to(unsigned long long *shared, unsigned long long value)
{
    unsigned long long known = __atomic_load_n(shared, __ATOMIC_RELAXED);
    while (known < value && !__atomic_compare_exchange_n(shared, &known, value, true,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* Replaces each value with the sum of those up to and with it, and returns the last. */
static inline int64_t add_up(int64_t *values, int64_t count)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < count; i++)
        values[i] = sum += values[i];
    return sum;
}

/* ---- isa.c ---- */

/* From the narrowest vectors to the widest. The baseline is SSE2 or, on AArch64, NEON. */
typedef enum cpu_isa { ISA_SCALAR, ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_COUNT } cpu_isa;

extern const char isa_targets[];
const char *isa_name(cpu_isa isa);
void isa_probe(ew_device_traits *traits);

/* The widest instruction set allowed whose vector a row of `row_bytes` fills. */
cpu_isa isa_choose(const ew_exec *exec, int64_t row_bytes);

/* ---- plan.c: rows too long for one thread ---- */

typedef struct cpu_piece {
    int64_t row;
    int64_t bounds[2]; /* positions */
} cpu_piece;

typedef struct cpu_stop {
    int64_t row;
    int64_t begin; /* its first position in the layout */
} cpu_stop;

enum { STOPS_AHEAD = 4 };

/* The rows without pieces in a better order, and their columns in that order, so that prefetching
 * can run on into the next row. Zeros follow the stops and the columns. */
typedef struct cpu_schedule {
    int64_t count;
    cpu_stop *stops; /* NULL if there is no such order */
    int64_t *offsets;
    int32_t *columns;
} cpu_schedule;

/* The pieces of every row longer than piece_edges, in order. */
typedef struct cpu_plan {
    cpu_schedule schedule;
    int64_t count;
    cpu_piece pieces[];
} cpu_plan;

int64_t cpu_plan_bytes(ew_exec *exec, ew_layout *layout);
ew_status cpu_make_plan(ew_exec *exec, const ew_layout *layout);

/* ---- The table's entries ---- */

extern const ew_device_ops cpu_device_ops;
extern const ew_graph_ops cpu_graph_ops;

ew_status cpu_check_indices(ew_exec *exec, const ew_check_job *job, int32_t *out);
ew_status cpu_check_offsets(ew_exec *exec, const ew_check_job *job, int64_t *out);
ew_status cpu_sort_pairs(ew_exec *exec, const ew_pairs *pairs, void *edge_ids, bool wide);
ew_status cpu_copy(ew_exec *exec, const ew_tensor *to, const ew_tensor *from);
ew_status cpu_vote(ew_exec *exec, const ew_vote_job *job);
int64_t cpu_schedule_bytes(ew_exec *exec, const ew_layout *layout);
ew_status cpu_make_schedule(ew_exec *exec, ew_layout *layout, const int32_t *labels,
                            int64_t num_labels, void *room);
ew_status cpu_compact(ew_exec *exec, const ew_compact_job *job);
ew_status cpu_reduce(ew_exec *exec, const ew_reduce_job *job);
ew_status cpu_reduce_any(ew_exec *exec, const ew_reduce_job *job); /* no scratch for each edge */
ew_status cpu_logsumexp(ew_exec *exec, const ew_reduce_job *job);  /* cpu_reduce hands over */
ew_status cpu_map(ew_exec *exec, const ew_map_job *job);
ew_status cpu_run(ew_exec *exec, const ew_program_job *job);
ew_status cpu_gather(ew_exec *exec, const ew_gather_job *job);
ew_status cpu_matmul(ew_exec *exec, const ew_matmul_job *job);
ew_status cpu_weight_gradient(ew_exec *exec, const ew_matmul_job *job);
ew_status cpu_triples(ew_exec *exec, const ew_triple_job *job);
ew_status cpu_distances(ew_exec *exec, const ew_distance_job *job);
ew_status cpu_rank(ew_exec *exec, const ew_rank_job *job);
ew_status cpu_attention(ew_exec *exec, const ew_attention_job *job);
ew_status cpu_hop(ew_exec *exec, ew_hop_job *job, ew_hop_step step);
ew_status cpu_relabel(ew_exec *exec, const ew_relabel_job *job);
ew_status cpu_negatives(ew_exec *exec, const ew_negative_job *job);
ew_status cpu_walk(ew_exec *exec, const ew_walk_job *job);
ew_status cpu_search(ew_exec *exec, const ew_search_job *job, ew_making *making);
ew_status cpu_farthest(ew_exec *exec, const ew_farthest_job *job);
ew_status cpu_spgemm(ew_exec *exec, const ew_layout *a, const ew_layout *b, ew_making *making);
ew_status cpu_spgemm_values(ew_exec *exec, const ew_spgemm_job *job);

#endif
