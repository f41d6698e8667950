/* A plan: the launches that compute some terms, and the arrays between them. It knows no counts. */
#ifndef EW_EXPR_PLAN_H
#define EW_EXPR_PLAN_H

#include "expr/lower.h"
#include "graph/graph.h"

typedef struct plan_array {
    int32_t domain;
    ew_dtype dtype;
    row_shape shape;
    int32_t width;
    int32_t last_stage; /* that uses it */
    keeping reason;
} plan_array;

typedef enum stage_kind { STAGE_PASS, STAGE_MATMUL, STAGE_OUTER, STAGE_DEGREE } stage_kind;

typedef struct stage {
    stage_kind kind;
    int32_t rows; /* the domain that it goes through */
    int32_t by;   /* that which groups those rows; SHARED for one group, MIXED for none */
    int32_t num_arrays;
    int32_t arrays[EW_MAX_PORTS];    /* a pass's ports; else the result, and then the operands */
    int32_t lookups[EW_MAX_LOOKUPS]; /* domains */
    ew_program program;
    uint64_t stores;      /* a bit for each port that gets a row for each of its own */
    int32_t depth, width; /* of a product */
    bool is_flipped;      /* its weight is stored transposed */
} stage;

typedef struct plan {
    int32_t num_inputs, num_results, num_arrays, num_stages, num_ties;
    plan_array *arrays; /* the inputs, the results, and then scratch */
    stage *stages;
    tie ties[MAX_TIES];
    bool uses_graph;
} plan;

/* ---- cuts.c ---- */

/* The terms that a goal computes, from the top down. */
typedef struct region {
    int32_t count;
    uint32_t stamp;
    uint32_t stamps[MAX_TERMS];
    term_id at[MAX_TERMS];
} region;

typedef struct cutter {
    terms *g;
    bool has_cut;
    uint8_t kept[MAX_TERMS]; /* a keeping */
    region region;
    lowering lowering;
} cutter;

/* Keeps what must be kept, and what is cheaper to read than to compute again. */
void cuts_begin(cutter *c, terms *g, const term_list *roots);
void keep(cutter *c, term_id t, keeping reason);

/* Chooses the goal's lanes, and keeps what stands in their way. Leaves it lowered. */
void cuts_settle(cutter *c, goal *target);

/* ---- plan.c ---- */

/* The terms have been normalised. Padding must be kept out of what does not follow a layout. */
ew_status plan_create(terms *g, const term_list *roots, bool may_pad, plan *made);
ew_status plan_shapes(terms *g, const term_list *roots, plan *made); /* without stages */
void plan_clear(plan *p);                                            /* after a failure too */

/* ---- explain.c ---- */

ew_status plan_explain(const plan *p, const char *const *names, char **text);

/* ---- run.c ---- */

typedef struct bindings {
    const ew_graph *graph;
    const char *const *names; /* of the inputs and then the results */
    const ew_tensor *const *tensors;
    bool allow_tf32;
} bindings;

ew_status plan_run(call *c, const plan *p, const bindings *given);

/* The domain's rows as far as the graph's sizes or an input tells them; else -1 for `teller`. */
int64_t domain_rows(const plan *p, const int64_t *sizes, const ew_tensor *const *inputs,
                    int32_t domain, int32_t *teller);

/* ---- tuned.c ---- */

/* Runs a job with the kernels of SpMM or SDDMM if it is one of those, and says so. */
bool run_if_tuned(call *c, const ew_program_job *job, ew_status *status);

#endif
