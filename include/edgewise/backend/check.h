/* Checks of raw indices and offsets. */
#ifndef EDGEWISE_BACKEND_CHECK_H
#define EDGEWISE_BACKEND_CHECK_H

#include <edgewise/backend/exec.h>

EW_BEGIN_DECLS

typedef enum ew_fault_kind {
    EW_FAULT_NONE,
    EW_FAULT_INDEX,        /* outside [0, limit) */
    EW_FAULT_OFFSET_FIRST, /* not 0 */
    EW_FAULT_OFFSET_FALLS, /* below the one before, which is `limit` */
    EW_FAULT_OFFSET_OVER,  /* above `limit` */
    EW_FAULT_OFFSET_LAST,  /* short of `limit` */
    EW_FAULT_BATCH_FALLS,  /* below the one before, which is `limit` */
    EW_FAULT_NOT_FINITE,   /* a point or a cell */
    EW_FAULT_SINGULAR,     /* a cell */
    EW_FAULT_THIN,         /* a cell has too many images within reach */
    EW_FAULT_FAR,          /* a point is too many cells from the origin */
    EW_FAULT_WEIGHT,       /* negative or not finite */
    EW_FAULT_FULL,         /* a source, or the graph, has all edges */
    EW_FAULT_START,        /* a point is of another system */
    EW_FAULT_EDGES         /* there are `value`, or for -1 countless, and room for `limit` */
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

EW_END_DECLS

#endif
