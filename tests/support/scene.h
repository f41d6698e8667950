/* The table of operations that the contract and fault suites run, and a scene for each: a graph
 * and tensors with values that add up exactly, so that every device must give the CPU's result. */
#ifndef TESTS_SCENE_H
#define TESTS_SCENE_H

#include "support/cases.h"

enum { SOURCES = 13, DESTINATIONS = 9, EDGES = 90, TYPES = 4, MOST_OPERANDS = 9 };

typedef enum operand_kind {
    INPUT = 1,
    INDICES, /* below `limit` */
    OFFSETS, /* from 0 to `limit` */
    OUTPUT,
} operand_kind;

enum {
    OPTIONAL = 1,  /* NULL is legal */
    ANY_DTYPE = 2, /* both integers and floats are */
    SETS_SIZE = 4, /* its length is the limit of the indices or offsets */
    OWN_CALL = 8,  /* it goes to another call than the operand before it, cyclically */
};

typedef struct operand_spec {
    const char *name; /* as in error messages */
    operand_kind kind;
    ew_dtype dtype;
    int64_t shape[3]; /* ends at a 0 */
    int64_t limit;
    arrangement how;
    int flags;
} operand_spec;

enum {
    ROUNDS = 1, /* its f64 results may differ between devices in the last digits */
    WAITS = 2,  /* it reads a size back */
    TYPED = 4,  /* its graph has TYPES edge types */
    GROWS = 8,  /* the terms that it rounds are as large as its largest result */
};

enum { ROUTE_NODES = 120, ROUTE_EDGES = 2400 };

/* A larger graph, and the choices that send it down a route that else only large ones take. */
typedef struct route {
    ew_tuning tuning;
    bool prepared;
    const char *gpu_kernel; /* words that ew_context_last_kernel then has */
    const char *cpu_kernel;
} route;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that rows read best
typedef struct operation {
    const char *name;
    /* Asserts nothing, since threads call it. `t` follows `operands`. */
    ew_status (*run)(ew_context *context, const ew_graph *graph, const ew_tensor *const *t);
    bool uses_graph;
    operand_spec operands[MOST_OPERANDS];
    int traits;
    const route *route; /* or NULL for the usual graph */
} operation;

/* The rows of operations.c, and of the files whose names end in that. */
extern const operation operations[], typed_operations[], attention_operations[], expr_operations[],
    sample_operations[], making_operations[], route_operations[];
extern const int plain_operation_count, typed_operation_count, attention_operation_count,
    expr_operation_count, sample_operation_count, making_operation_count, route_operation_count;
const operation *operation_at(int i);
int operation_count(void);
const char *operation_name(int i);

#define EACH_OPERATION(test) {&(test), operation_count, operation_name}

/* The routes follow the operations. */
int operation_and_route_count(void);

#define EACH_OPERATION_AND_ROUTE(test) {&(test), operation_and_route_count, operation_name}

#define SKIP_IF_IT_WAITS() SKIP_IF(operation_at(_i)->traits &WAITS, "it reads a size back")

typedef struct scene {
    const operation *op;
    ew_context *context;
    ew_graph *graph;
    int count;
    array *arrays[MOST_OPERANDS];
    const ew_tensor *tensors[MOST_OPERANDS];
} scene;

/* The edges follow from the operation, and `seed` decides the inputs. */
edge_set scene_edges(const operation *op);

/* Gives a context the choices of the operation's route, before it builds the graph. */
void scene_tune(const operation *op, ew_context *context);

/* Prepares a graph of those edges or replaces it with a typed one, as need be. Asserts nothing. */
ew_status scene_complete(const operation *op, ew_context *context, ew_graph **graph);
ew_graph *scene_graph(const operation *op, ew_context *context);
scene *scene_new(const operation *op, ew_context *context, int seed);
ew_status scene_run(const scene *s);

/* The same on the CPU, with the outputs computed and fetched. */
const scene *scene_solved(const operation *op, int seed);

/* Compares the outputs, and poisons them again. */
void scene_verify(const scene *s, const scene *solved);

#endif
