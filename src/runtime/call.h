/* One call of an operation. Going through here is what keeps the runtime contract: call_begin sets
 * the device and the stream, operands are checked and brought to where the backend computes, and
 * call_end delivers the results, releases scratch and restores the thread. */
#ifndef EW_RUNTIME_CALL_H
#define EW_RUNTIME_CALL_H

#include "runtime/context.h"
#include "runtime/error.h"
#include "runtime/holding.h"
#include "runtime/tensor.h"

enum { CALL_MAX_OPERANDS = 4 * EW_MAX_PARTS + 4 };

/* A caller's tensor, and the stand-ins that the backend sees in its place. */
typedef struct operand {
    const char *name;
    const ew_tensor *given;
    int use;
    ew_tensor mirror; /* on the computing device; `data` is NULL if none was needed */
    ew_tensor packed; /* with contiguous rows; likewise */
} operand;

typedef struct call {
    ew_exec exec; /* first, so that a backend's callbacks find the call */
    ew_context *context;
    const ew_backend *backend; /* that computes */
    const char *name;
    device_visit gpu; /* the context's GPU and stream, if `on_gpu` */
    bool on_gpu;
    bool owes_wait; /* a queued transfer uses host memory */
    bool has_waited;
    bool unread_checks; /* immediate checks that no verdict has covered */
    bool reports_late;
    uint64_t capture;
    const int32_t *verdicts[EW_MAX_VERDICTS]; /* of the late checks that its results depend on */
    int32_t verdict_count;
    memory_block *own_verdicts;
    memory_block *scratch;
    int operand_count, operand_room;
    operand *operands; /* those below, unless the operation brings more room */
    operand usual_operands[CALL_MAX_OPERANDS];
} call;

/* call_end follows even if call_begin fails. It puts the operation's name before the message. */
ew_status call_begin(call *c, ew_context *context, const char *name);
ew_status call_end(call *c, ew_status status);

/* As call_begin, but it leaves a late fault to a later call. */
ew_status call_open(call *c, ew_context *context, const char *name);

#define RETURN_FRAMED(begin, context, name, body)             \
    do {                                                      \
        call c;                                               \
        const ew_status begun = begin(&c, context, name);     \
        return call_end(&c, begun == EW_OK ? (body) : begun); \
    } while (0)

/* The whole of a public function: `body` is an expression that uses the call `c`. */
#define RETURN_CALL(context, name, body) RETURN_FRAMED(call_begin, context, name, body)
#define RETURN_MEMORY_CALL(context, name, body) RETURN_FRAMED(call_open, context, name, body)

/* Makes the context's GPU current. call_begin does that unless the context is on the CPU. */
ew_status call_enter_gpu(call *c);

/* Under capture fails, saying that `what` would have to wait. */
ew_status call_may_wait(const call *c, const char *what);

/* Waits for the stream. */
ew_status call_wait(call *c);

/* ---- Memory ---- */

/* count * size bytes on the computing device until the call ends, or for as long as `keeper` if
 * that is not NULL. */
ew_status call_allocate(call *c, holding *keeper, int64_t count, size_t size, void *pointer_out);

/* The same as a block, which the caller releases. */
ew_status call_acquire(call *c, int64_t count, size_t size, memory_block **block);

/* holding_use for the call's stream and capture. NULL, for a caller's memory, is ignored. */
ew_status call_use(call *c, holding *h);

/* Releases the scratch taken since c->scratch was `mark`. */
void call_release_to(call *c, const memory_block *mark);

/* Retires a holding that this call has queued work on. */
void call_abandon(call *c, holding *h);

/* ---- Operands ---- */

enum {
    USE_READ = 1,
    USE_WRITE = 2,
    USE_HOST = 4,     /* it may be on the host, whatever the context's device */
    USE_OPTIONAL = 8, /* it may be NULL */
    USE_BUFFER = 16,  /* of a graph, which holds its verdict and must stay sound if that is bad */
};

/* Checks what holds for every tensor: that it is well formed and on the right device, and that an
 * output overlaps nothing. Declare every operand before binding any. */
ew_status call_declare(call *c, const char *name, const ew_tensor *tensor, int use);

/* Binds a declared tensor as a view on the computing device, with any strides. */
ew_status call_view(call *c, const ew_tensor *tensor, ew_tensor *view);

/* Binds a declared tensor, or NULL, as contiguous rows on the computing device. */
ew_status call_rows(call *c, const ew_tensor *tensor, ew_rows *rows);

/* Converts dense data on the computing device into a declared output, unless that is NULL. */
ew_status call_store(call *c, const ew_tensor *output, const void *data, ew_dtype dtype);

/* Copies between two views on the computing device. */
ew_status call_copy(call *c, ew_tensor to, ew_tensor from);

/* Moves stand-ins of outputs to the caller's tensors. For call_end. */
ew_status call_write_back(call *c);

/* ---- Checks of indices ---- */

/* Describes the check of a declared vector against `limit`, which messages call `limit_name`. */
ew_status call_check_job(call *c, const char *name, const ew_tensor *tensor, int64_t limit,
                         const char *limit_name, ew_check_job *job);

/* The same without a verdict. */
ew_status call_describe_check(call *c, const char *name, const ew_tensor *tensor, int64_t limit,
                              const char *limit_name, ew_check_job *job);

/* Only where a check reports, and under which names. One of a call that `waits` anyway is immediate
 * in every mode. */
ew_status call_open_check(call *c, const char *limit_name, bool waits, ew_check_job *job);

/* Runs the check of a declared vector of indices, narrowing them into `out`. */
ew_status call_check_indices(call *c, const char *name, const ew_tensor *tensor, int64_t limit,
                             const char *limit_name, const int64_t *ignored, int32_t *out);

/* Whether checks are deferred or late, so that a bad element has to be skipped. */
bool call_defers_checks(const call *c);

bool call_checks_late(const call *c);

/* Whether call_verdict leaves the host able to read what the checks wrote. */
bool call_sees_checks(const call *c);

/* Waits for the checks so far and reports their first fault; with deferred checks, does neither. */
ew_status call_verdict(call *c);

/* The same where the work sets the report's `done` before it ends, after its checks. */
ew_status call_early_verdict(call *c);

/* The context's report, made if need be. */
ew_status call_report(call *c, check_report **report);

/* Reads a fault that a device may be writing, and clears it. */
ew_fault fault_take(ew_fault *fault);

/* EW_OK if it is none. */
ew_status fault_to_error(const ew_fault *fault);

/* ---- late.c ---- */

/* Where a late check of the call reports a fault. */
ew_fault *call_late_fault(call *c);

/* Gives a late check a verdict, and makes the call's results depend on it. */
ew_status call_add_verdict(call *c, ew_check_job *job);

/* Makes them depend on a verdict that a graph or an index has kept. */
ew_status call_depend(call *c, const int32_t *verdict);

/* Spoils a view on the computing device if one of those verdicts is bad. */
ew_status call_spoil(call *c, const ew_tensor *out);

/* Joins the verdicts so far, if there are any, into one that lasts as long as `keeper`. */
ew_status call_keep_verdict(call *c, holding *keeper, int32_t **verdict);

/* Makes room for a few more, in a call that uses any number of graphs. */
ew_status call_join_verdicts(call *c);

#endif
