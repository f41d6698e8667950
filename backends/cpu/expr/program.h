/* Between the driver of programs and their interpreter. */
#ifndef EW_CPU_PROGRAM_H
#define EW_CPU_PROGRAM_H

#include "cpu/kernels.h"

/* Some of a program's lanes: whole groups, or a part of one. */
typedef struct window {
    int32_t first_group, groups;
    int32_t first_column, columns;
} window;

enum { MOST_TILE_EDGES = 256, SPARE_REALS = 16 };

/* Steps run on a tile of edges at a time. */
typedef struct interpretation {
    const ew_program_job *job;
    window window;
    int32_t tile_edges;
    int64_t word_reals;     /* of a word of state; a multiple of every vector */
    int64_t register_reals; /* likewise */
    int64_t room_bytes;     /* for each thread */
    char *room;
    char *partials; /* [pieces][state_words][word_reals] */
} interpretation;

/* A row of edge t is at data + index[t] * stride. */
typedef struct cpu_register {
    const void *data;
    int64_t stride;
    const int32_t *index;
} cpu_register;

/* Beside the program's own: for operands that are spread over more lanes. */
enum { SPARE_REGISTERS = 3 };

typedef struct program_kernels {
    span_body walk;
    /* Finishes a row from so many consecutive pieces. */
    void (*merge)(const interpretation *p, int64_t row, int64_t degree, int64_t piece,
                  int64_t count);
} program_kernels;

#endif
