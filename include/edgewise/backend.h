/* The contract between the core and a backend. Programs that use Edgewise do not need it.
 *
 * Unlike the other headers, this one changes between releases, together with EW_BACKEND_ABI.
 *
 * The core checks every argument, makes the device current, and turns tensors into the plain forms
 * below. A backend queues its work on exec->stream, takes memory from exec->scratch alone, and
 * never waits unless a slot says so. */
#ifndef EDGEWISE_BACKEND_H
#define EDGEWISE_BACKEND_H

#include <edgewise/edgewise.h>

EW_BEGIN_DECLS

#define EW_BACKEND_ABI 2
#define EW_REASON_BYTES 512

/* Choices that backends make from the input, forced for tests and benchmarks. 0 leaves one free. */
typedef struct ew_tuning {
    int32_t piece_edges;   /* longer rows are split; a power of two, read when a graph is built */
    int32_t wide_edge_ids; /* 1 sorts and keeps edge ids as graphs past 2^32 edges do */
    int32_t vector_bytes;  /* the widest vector load */
    int32_t tile_vectors;  /* vectors of a row that one pass over its edges covers */
    int32_t edge_slots;    /* GPU: edges side by side in a piece; -n for n in long ones alone */
    int32_t staging;       /* 1 never, 2 always: shuffle indices (GPU), prefetch and stream (CPU) */
    int32_t launch_blocks; /* GPU: the most blocks in one launch */
    int32_t partial_bytes; /* the most scratch for partial results */
    int32_t row_order;     /* GPU: 1 as numbered, 2 by length; read when a graph is built */
    int32_t pass_bytes;    /* GPU: bytes of each dot product that one launch covers */
    int32_t matmul_tile;   /* GPU: the shape of a matmul's tiles, counted from 1 */
    int32_t tensor_cores;  /* GPU: 1 never */
    int32_t tile_rows;   /* pairs, triples or entities in a tile; for pairs, read with the types */
    int32_t pair_end;    /* 1 pairs types with destinations, 2 with sources */
    int32_t schedule;    /* 1 never, 2 always: a prepared graph's rows go by community */
    int32_t padding;     /* GPU: 1 never, 2 always: gather from a copy with aligned rows */
    int32_t panels;      /* GPU: how many a schedule is cut into, or -1 for none */
    int32_t strip_items; /* GPU: rows and edges in a strip, or -1; read when a graph is built */
} ew_tuning;

EW_API void ew_context_set_tuning(ew_context *context, const ew_tuning *tuning);

/* What the probe found out about a device. */
typedef struct ew_device_traits {
    char model[256];
    char target[64];
    char reason[EW_REASON_BYTES]; /* why kernels cannot run and what cures that, or "" */
    bool reachable;               /* allocations and copies work, even if kernels do not */
    int32_t lanes;                /* GPU: lanes in a warp. CPU: bytes in a vector */
    int32_t processors;
    int32_t image; /* NVIDIA: the architecture that the loaded code was compiled for, such as 80 */
    int64_t cache_bytes; /* of the second level: shared on a GPU, of one core on a CPU */
    int64_t memory_bytes;
    void *handle; /* the backend's own */
} ew_device_traits;

/* The kernel that a call chose. Strings are static, and unused keys NULL. */
typedef struct ew_kernel_note {
    const char *name;
    const char *variant;
    const char *keys[4];
    int32_t values[4];
} ew_kernel_note;

/* One call's view of its context. */
typedef struct ew_exec ew_exec;
struct ew_exec {
    const ew_device_traits *traits;
    int32_t device;
    int32_t threads;
    void *stream;
    void *owner; /* the driver's context that the stream belongs to; NULL for the device's usual one
                  */
    ew_tuning tuning;
    ew_kernel_note kernel;
    /* Memory for count * size bytes until the call ends. On NULL, return EW_ERROR_MEMORY. */
    void *(*scratch)(ew_exec *exec, int64_t count, size_t size);
    /* Likewise, but all zero, and a kernel that uses them leaves them all zero. */
    uint32_t *(*counters)(ew_exec *exec, int64_t count);
    /* Sets the thread's error message and returns `status`. */
    ew_status (*fail)(ew_status status, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
};

/* ---- Checks ---- */

typedef enum ew_fault_kind {
    EW_FAULT_NONE,
    EW_FAULT_INDEX,        /* outside [0, limit) */
    EW_FAULT_OFFSET_FIRST, /* not 0 */
    EW_FAULT_OFFSET_FALLS, /* below the one before, which is `limit` */
    EW_FAULT_OFFSET_OVER,  /* above `limit` */
    EW_FAULT_OFFSET_LAST   /* short of `limit` */
} ew_fault_kind;

/* The words of a fault's message, by value, because a captured launch outlives its call. */
typedef struct ew_fault_names {
    char operation[32];
    char argument[16];
    char column[8]; /* what follows the position between the brackets */
    char limit[32];
} ew_fault_names;

typedef struct ew_fault {
    int64_t kind;
    int64_t position;
    int64_t value;
    int64_t limit;
    ew_fault_names names;
} ew_fault;

/* A vector of raw indices or offsets to check. The bad element with the lowest position goes into
 * *fault, which is mapped memory, unless that holds a fault already. */
typedef struct ew_check_job {
    const void *data;
    int64_t count;
    int64_t stride;
    int64_t limit;
    int64_t ignored;
    const int32_t *ends; /* if not NULL, an index is padding wherever this is negative */
    bool has_ignored;
    bool wide; /* i64, not i32 */
    ew_fault_names names;
    ew_fault *fault;
    int32_t *verdict; /* if not NULL, becomes 1 if there is a bad element, and else 0 */
} ew_check_job;

#define EW_MAX_VERDICTS 8
#define EW_SPOILED_INTEGER (-2) /* unlike -1, no operation takes it for padding */

/* If any verdict is not 0, fills `out`, which has elements, with NaN or EW_SPOILED_INTEGER. */
typedef struct ew_spoil_job {
    const int32_t *verdicts[EW_MAX_VERDICTS];
    int32_t count;
    ew_tensor out;
} ew_spoil_job;

/* ---- Graphs ---- */

#define EW_COLUMN_PADDING 64

/* The edges of a graph grouped by one end, the row. Within a row, edge ids rise. Positions from
 * offsets[num_rows] to num_edges are padding, with column -1. */
typedef struct ew_layout {
    int64_t num_rows;
    int64_t num_columns;
    int64_t num_edges;
    int64_t *offsets;
    int32_t *columns; /* followed by EW_COLUMN_PADDING zeros, for prefetchers; NULL in an index */
    void *edge_ids;   /* of each position: uint32_t, or int64_t if wide; NULL for the identity */
    bool wide_edge_ids;
    bool may_pad;        /* false if there is known to be no padding */
    bool plan_is_sorted; /* this and the rest belong to the backend */
    bool plan_is_scheduled;
    int32_t piece_edges;
    int32_t panels;
    int32_t strip_items;
    void *plan;
} ew_layout;

/* Edges as pairs, on their way into a layout. */
typedef struct ew_pairs {
    int32_t *rows;
    int32_t *columns;
    int64_t count;
    int64_t num_rows;
} ew_pairs;

/* Keeps the pairs that are no padding (a negative column) and either no loop or no repeat of the
 * one before. There is one pair at least. */
typedef struct ew_compact_job {
    ew_pairs from, to;
    bool drop_loops;
    int64_t *ids;     /* of each pair of `from`, or NULL for the identity */
    int64_t *new_ids; /* by those ids: the position in `to` of the pair or of its twin, or -1 */
    int64_t *kept;    /* mapped memory */
} ew_compact_job;

/* Gives each row the commonest label among some of its columns. There are labels. */
typedef struct ew_vote_job {
    ew_layout layout;
    const int32_t *column_labels; /* NULL if each column is its own */
    int32_t *row_labels;
    int64_t num_labels;
    uint64_t round;
} ew_vote_job;

/* ---- Operations ---- */

/* A matrix whose rows are contiguous; `data` is NULL if the operand is absent. */
typedef struct ew_rows {
    void *data;
    int64_t stride; /* in elements */
    ew_dtype dtype;
} ew_rows;

/* Whose row of an operand an edge reads: that of its column, of its row, or of its id. */
typedef enum ew_place { EW_AT_COLUMN, EW_AT_ROW, EW_AT_EDGE } ew_place;

/* An operand of a message, whose column j reads element map[j], or without a map j / repeat. Its
 * dtype is the message's, or f32 beside halves. */
typedef struct ew_term {
    ew_rows rows;
    ew_place place;
    int64_t repeat;
    const int64_t *map;
} ew_term;

/* Those that do not name c are multiplied by it, if it is present. */
typedef enum ew_formula {
    EW_A,
    EW_A_PLUS_B,
    EW_A_MINUS_B,
    EW_A_TIMES_B,
    EW_A_OVER_B,
    EW_QUOTIENT_SLOPE,    /* -a / b / b */
    EW_EXP_SHIFTED,       /* exp(a - b), and 0 where b is -inf */
    EW_INVERSE,           /* 1 / a, and 0 where a is 0 */
    EW_INVERSE_ROOTS,     /* 1 / sqrt(a) / sqrt(b), and 0 where either is 0 */
    EW_SHIFTED_TWICE,     /* a - b - c, and -inf where b is -inf */
    EW_LOG_SOFTMAX_SLOPE, /* a - b exp(c) */
} ew_formula;

/* A row of values for each edge. Every operation and gradient is a reduction or a map of one, and
 * backends recognise the common forms. */
typedef struct ew_message {
    ew_formula formula;
    ew_dtype dtype;
    ew_term a, b, c;
    ew_term winners; /* if present, edge ids: a column that names another edge is exactly 0 */
    const int64_t *mean_offsets; /* if not NULL, divides by the degree of the node at mean_place */
    ew_place mean_place;
    bool negate;
    /* Result j sums `fold` columns, which may be 0: members[j * fold + k], or else j * fold + k. */
    int64_t fold;
    const int64_t *members;
} ew_message;

/* Reduces the messages of each row. The layout has rows, and the width is not 0. Outputs have the
 * message's dtype, or f32 beside halves. */
typedef struct ew_reduce_job {
    const ew_layout *layout;
    ew_message message; /* for logsumexp, EW_A alone with a whole term at EW_AT_EDGE */
    int64_t width;
    ew_rows out;
    ew_rows arg;
    ew_reduce reduce;
    bool accumulate;
    /* If present, logsumexp comes in two parts: the maximum in `out`, and here the inverse or the
     * log of the sum of exp(message - maximum). The inverse of 0 is 0. */
    ew_rows factor;
    bool log_factor;
} ew_reduce_job;

/* Writes each edge's message by edge id, and 0 for padding. There are edges and columns. */
typedef struct ew_map_job {
    const ew_layout *layout;
    ew_message message;
    int64_t width;
    ew_rows out;
} ew_map_job;

/* out[i] = x[index[i]], or 0 where that is -1, in any dtype. There are rows and columns. */
typedef struct ew_gather_job {
    const void *index;
    bool wide; /* i64, not i32 */
    int64_t count;
    int64_t width;
    ew_rows x;
    ew_rows out;
    const ew_tensor *strided; /* x with its strides, where its rows are not contiguous */
} ew_gather_job;

/* Position p is row ids[p], or row p without ids. Batches start batch_stride elements apart. */
typedef struct ew_listed_rows {
    ew_rows rows;
    int64_t batch_stride;
    const void *ids; /* uint32_t, or int64_t if wide */
    bool wide_ids;
} ew_listed_rows;

/* A [depth, width] matrix for each segment and batch. */
typedef struct ew_matrices {
    ew_rows rows; /* of the first matrix, or its columns if it is transposed */
    int64_t segment_stride, batch_stride;
    bool transposed;
} ew_matrices;

/* For each batch and each position p of segment s, y[p] = x[p] weight[s] + bias[s]; or, as a weight
 * gradient, weight[s] = the sum over p of the outer products of x[p] and y[p]. Inputs have one
 * dtype, and the output that one or f32 beside halves. The output has elements, and depth and width
 * are below 2^31. An element of y depends on its own row and column alone, wherever they stand. */
typedef struct ew_matmul_job {
    const int64_t *offsets; /* [segments + 1] positions, or NULL for one segment of them all */
    int64_t segments, batches;
    int64_t count; /* of positions, which may go on after the last offset */
    int64_t depth, width;
    ew_listed_rows x, y;
    ew_matrices weight;
    ew_rows bias;
    bool accumulate, relu, allow_tf32;
    bool clears_rest; /* y is 0 after the last offset, and not left alone */
} ew_matmul_job;

/* One of a triple's three factors: row ids[i] of a table for triple i, or row i without ids. Block
 * b is in parts[b], or in a table of one part starts at element b * width. */
typedef struct ew_factor {
    ew_rows parts[EW_MAX_PARTS];
    int32_t part_count; /* 0 if the factor is 1 */
    const int32_t *ids; /* -1 makes the result 0 */
} ew_factor;

/* A term's block of each factor. */
typedef struct ew_packed_term {
    uint8_t blocks[3];
    int8_t sign;
} ew_packed_term;

/* Without `fold`, out[i] is the score of triple i. With it, out[i] is the slope of that score in
 * the first factor, which is not read: `fold` blocks, times scale[i] if that is present. Tensors
 * have `dtype`, except that beside halves a fold's output is f32, and its factors may be. */
typedef struct ew_triple_job {
    ew_factor factors[3];
    ew_packed_term terms[EW_MAX_TERMS];
    int32_t term_count;
    int32_t fold;
    ew_dtype dtype;
    int64_t count;
    int64_t width; /* of a block */
    ew_rows scale;
    ew_rows out;
} ew_triple_job;

/* Adds to the ranks of `count` queries the rivals among one tile of entities. Scores are f32 or
 * f64, and those of the tile are overwritten. */
typedef struct ew_rank_job {
    ew_rows scores; /* [count, entities] */
    ew_rows truths; /* [count, 1]: the scores of the answers */
    int64_t count, first_entity, entities;
    const int32_t *anchors, *relations, *answers; /* a query with a -1 has no rivals */
    /* Known triples by anchor, then relation, then answer, which is the column; or no `offsets`. */
    ew_layout known;
    const int32_t *known_relations; /* by position */
    int64_t *optimistic, *pessimistic;
} ew_rank_job;

typedef enum ew_scoring { EW_SCORE_GAT, EW_SCORE_GATV2, EW_SCORE_DOT } ew_scoring;

/* The backward passes come in this order, and only the last has a layout by source. */
typedef enum ew_pass { EW_PASS_FORWARD, EW_PASS_DESTINATIONS, EW_PASS_SOURCES } ew_pass;

typedef struct ew_dropout {
    uint64_t seed;
    const int64_t *offset; /* added to it, unless NULL */
    uint64_t threshold;    /* a draw of 32 bits below this drops its edge */
    double scale;          /* of the others */
} ew_dropout;

/* One pass of attention.h. There are rows and heads. GAT's keys and queries are its scores, of
 * width 1, and GATv2's keys are its values. "Reals" have the dtype of sums, and dense rows. */
typedef struct ew_attention_job {
    const ew_layout *layout;
    ew_scoring scoring;
    ew_pass pass;
    ew_dtype dtype;
    int32_t heads, key_width, value_width;
    double factor; /* the negative slope, or the scale */
    ew_dropout dropout;
    ew_rows values, keys, queries, att, bias;
    ew_rows out, log_sums; /* written forward, and read by destination */
    /* Reals, all or none, written forward: a weight is exp(score - shift) times its row's factor.
     */
    ew_rows scores, shifts, factors;
    ew_rows grad_out, grad_weights;
    ew_rows corrections; /* reals, with grad_weights: each row's sum of those times the weights */
    ew_rows summaries;   /* four reals a head, which the two backward passes share */
    /* Each may be absent. The gradient of the row's query or key; that of its value or, by
     * destination, its part of att's in reals; and by destination that of the bias. */
    ew_rows grad_own, grad_other, grad_bias;
} ew_attention_job;

/* What the steps of sampling tell the host. It is mapped memory. */
typedef struct ew_sample_report {
    int64_t total;
    int64_t bad_edge; /* the first with a negative or non-finite weight; else left alone */
    double bad_weight;
} ew_sample_report;

typedef struct ew_sampled_edges {
    int32_t *sources, *destinations;
    int64_t *edge_ids;
    int64_t count;
} ew_sampled_edges;

/* The core reads the total of one step, and allocates for the next. */
typedef enum ew_hop_step {
    EW_HOP_CHUNKS, /* with weights: fills chunk_offsets, and reports the chunks */
    EW_HOP_COUNT,  /* fills the trees and `offsets`, and reports the edges */
    EW_HOP_DRAW,   /* fills `drawn`, with the graph's own ids as sources */
    EW_HOP_PRUNE   /* copies those whose source is not -1 into `kept`, and reports them */
} ew_hop_step;

/* Draws edges into the nodes of a frontier, which is not empty. See common/sample.h. */
typedef struct ew_hop_job {
    ew_layout layout;
    const int32_t *frontier;
    int64_t count, first_label;
    int64_t fanout; /* positive, or -1 */
    bool replace;
    uint64_t seed;
    ew_rows weight;
    int64_t chunks;
    int64_t *chunk_offsets, *offsets; /* [count + 1] */
    double *trees;                    /* [2 * chunks] */
    uint32_t *live;                   /* [chunks]: a bit for each edge that can be drawn */
    int64_t *seen;                    /* the backend's own */
    ew_sampled_edges drawn, kept;
    ew_sample_report *report;
} ew_hop_job;

/* Replaces each id, unless it is -1, with its position in `nodes`. One that is not among the known
 * ones becomes -1 or, if the list grows, is added in the order of first appearance. Reports the new
 * length, beyond which `nodes` has room for one more. There are ids. */
typedef struct ew_relabel_job {
    int32_t *nodes;
    int64_t known;
    int32_t *ids;
    int64_t count;
    int64_t num_nodes; /* of the graph */
    bool grows;
    ew_sample_report *report;
} ew_relabel_job;

/* ---- The table ---- */

/* A block of `height` runs of `bytes`, between the host and the device. */
typedef struct ew_transfer {
    void *to;
    const void *from;
    size_t to_pitch;
    size_t from_pitch;
    size_t bytes;
    size_t height;
    bool to_device;
} ew_transfer;

/* Devices and their memory. All of these are safe while a stream is being captured. */
typedef struct ew_device_ops {
    /* Returns the number of devices. If none, writes why, and sets *broken if there seems to be
     * hardware that the user would expect to work. */
    int32_t (*count)(char *reason, bool *broken);
    /* Fills zeroed traits by running a kernel, on that device alone. Waits. */
    void (*probe)(int32_t device, ew_device_traits *traits);
    /* NULL when out of memory. Mapped memory is host memory that kernels can write. */
    void *(*allocate)(size_t bytes, bool mapped);
    void (*release)(void *memory, bool mapped); /* after all work on the device; may wait */
    int64_t (*available)(void);
    ew_status (*zero)(ew_exec *exec, void *memory, size_t bytes);
} ew_device_ops;

/* Only for backends whose work is asynchronous; the CPU has none. */
typedef struct ew_stream_ops {
    /* What exec->owner is to be for a stream that the caller has just given. */
    void *(*owner_of)(const ew_exec *exec);
    /* Makes the device current, and `leave` restores the thread exactly. */
    ew_status (*enter)(ew_exec *exec, void **saved);
    void (*leave)(ew_exec *exec, void *saved);
    /* Gives a number that identifies the capture in progress, or 0. */
    ew_status (*capture_id)(ew_exec *exec, uint64_t *id);
    /* Has `ended` called, on any thread, once nothing can replay the capture in progress any more.
     * False if the runtime cannot tell. */
    bool (*watch_capture)(ew_exec *exec, void (*ended)(void *user), void *user);
    ew_status (*synchronize)(ew_exec *exec);
    /* The host's side must stay valid until the stream has been synchronized. */
    ew_status (*transfer)(ew_exec *exec, const ew_transfer *transfer);
    /* Whether a stream handle names another stream on each thread. */
    bool (*is_per_thread)(void *stream);
    /* An event may be used after its stream has been destroyed, and while that one captures. */
    ew_status (*event_create)(ew_exec *exec, void **event);
    void (*event_destroy)(void *event);
    ew_status (*event_record)(ew_exec *exec, void *event);
    ew_status (*event_precede)(ew_exec *exec, void *event); /* later work on the stream waits */
    bool (*event_done)(void *event, bool wait);             /* false too if the device has failed */
    /* Pins host memory for every device, or for 0 bytes unpins it. */
    ew_status (*pin)(ew_exec *exec, void *memory, size_t bytes);
    /* Where kernels find a byte of the host's memory, or NULL if it is not pinned. */
    void *(*device_address)(void *host);
    ew_status (*spoil)(ew_exec *exec, const ew_spoil_job *job);
} ew_stream_ops;

/* The steps from which the core builds and exports layouts. Counts may be 0. */
typedef struct ew_graph_ops {
    /* Narrows indices into `out`, with -1 for bad and ignored ones. */
    ew_status (*check_indices)(ew_exec *exec, const ew_check_job *job, int32_t *out);
    /* Copies offsets that rise from 0 to the limit into `out`; writes zeros if they do not. */
    ew_status (*check_offsets)(ew_exec *exec, const ew_check_job *job, int64_t *out);
    /* Turns each pair with a -1 into (num_rows, -1). Sets *unsorted, which is mapped memory or
     * NULL, to 1 if the rows then fall anywhere. */
    ew_status (*mark_padding)(ew_exec *exec, const ew_pairs *pairs, int32_t *unsorted);
    /* Sorts by row, stably and in place, and writes where each pair was. */
    ew_status (*sort_pairs)(ew_exec *exec, const ew_pairs *pairs, void *edge_ids, bool wide);
    /* offsets[r] = the first position of a row >= r, for r up to num_rows. */
    ew_status (*find_offsets)(ew_exec *exec, const ew_pairs *pairs, int64_t *offsets);
    /* Writes the row and, unless NULL, the column of each edge, by edge id; -1 for padding. */
    ew_status (*expand)(ew_exec *exec, const ew_layout *layout, int32_t *rows, int32_t *columns);
    ew_status (*edge_ids)(ew_exec *exec, const ew_layout *layout, int64_t *out);
    ew_status (*degrees)(ew_exec *exec, const ew_layout *layout, int64_t *out);
    /* Sets piece_edges from the sizes alone and returns the plan's size; `plan` then fills it. */
    int64_t (*plan_bytes)(ew_exec *exec, ew_layout *layout);
    ew_status (*plan)(ew_exec *exec, const ew_layout *layout);
    ew_status (*compact)(ew_exec *exec, const ew_compact_job *job);
    /* out[i] = first + i * step. */
    ew_status (*ramp)(ew_exec *exec, int64_t *out, int64_t count, int64_t first, int64_t step);
    ew_status (*vote)(ew_exec *exec, const ew_vote_job *job);
    /* The size of a second plan, which takes rows of one label together; 0 if none could pay.
     * `schedule` makes it in `room` and gives it to the layout, unless it finds that it does not.
     * No result may depend on the plan in any bit. There are rows, columns and edges. */
    int64_t (*schedule_bytes)(ew_exec *exec, const ew_layout *layout);
    ew_status (*schedule)(ew_exec *exec, ew_layout *layout, const int32_t *labels,
                          int64_t num_labels, void *room);
} ew_graph_ops;

typedef struct ew_backend {
    uint32_t abi;  /* EW_BACKEND_ABI */
    uint32_t size; /* sizeof(ew_backend) */
    int32_t device_type;
    const char *targets;
    const ew_device_ops *device;
    const ew_stream_ops *stream;
    const ew_graph_ops *graph;
    /* Two tensors of one shape on the device, with at least one axis and one element. */
    ew_status (*copy)(ew_exec *exec, const ew_tensor *to, const ew_tensor *from);
    ew_status (*reduce)(ew_exec *exec, const ew_reduce_job *job);
    ew_status (*map)(ew_exec *exec, const ew_map_job *job);
    ew_status (*gather)(ew_exec *exec, const ew_gather_job *job);
    ew_status (*matmul)(ew_exec *exec, const ew_matmul_job *job);
    ew_status (*weight_gradient)(ew_exec *exec, const ew_matmul_job *job);
    ew_status (*triples)(ew_exec *exec, const ew_triple_job *job);
    ew_status (*rank)(ew_exec *exec, const ew_rank_job *job);
    ew_status (*attention)(ew_exec *exec, const ew_attention_job *job);
    ew_status (*hop)(ew_exec *exec, const ew_hop_job *job, ew_hop_step step);
    ew_status (*relabel)(ew_exec *exec, const ew_relabel_job *job);
} ew_backend;

/* The one symbol that a module exports. */
EW_API const ew_backend *ew_backend_table(void);

EW_END_DECLS

#endif
