/* Contexts for runtimes that keep none. A call takes one out of the list, so no two share it. */
#include "hosts/hosts.h"
#include "runtime/lock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct kept {
    struct kept *next;
    venue where;
    ew_context *context;
} kept;

static kept *idle; /* under LOCK_SHARED */

static kept *take(const venue *where)
{
    lock(LOCK_SHARED);
    kept **link = &idle;
    while (*link && where &&
           ((*link)->where.stream != where->stream || (*link)->where.device != where->device ||
            strcmp((*link)->where.backend, where->backend) != 0))
        link = &(*link)->next;
    kept *found = *link;
    if (found)
        *link = found->next;
    unlock(LOCK_SHARED);
    return found;
}

static void put_back(kept *k)
{
    lock(LOCK_SHARED);
    k->next = idle;
    idle = k;
    unlock(LOCK_SHARED);
}

static ew_status create(const venue *where, kept **made)
{
    char name[32];
    ew_context_args args = EW_CONTEXT_ARGS_INIT;
    ew_context *context = NULL;
    snprintf(name, sizeof name, "%s:%d", where->backend, where->device);
    args.device = name;
    args.stream = where->stream;
    TRY(ew_context_create(&args, &context));
    *made = malloc(sizeof **made);
    if (!*made) {
        ew_context_free(context);
        return error_host_memory();
    }
    **made = (kept){NULL, *where, context};
    return EW_OK;
}

static ew_status run_on(ew_context *context, const venue *where, const ew_operator *op,
                        const ew_request *request)
{
    TRY(ew_context_set_threads(context, where->threads));
    TRY(ew_context_set_check(context, (ew_check)where->check));
    return ew_operator_run(context, op, request, NULL);
}

ew_status host_run(const venue *where, const ew_operator *op, const ew_request *request)
{
    kept *k = take(where);
    TRY(k ? EW_OK : create(where, &k));
    const ew_status status = run_on(k->context, where, op, request);
    put_back(k);
    return status;
}

ew_status ew_runtimes_take_fault(void)
{
    kept *asked = NULL;
    ew_status status = EW_OK;
    for (kept *k = take(NULL); k; k = take(NULL)) {
        const ew_status own = ew_take_deferred_fault(k->context);
        status = own == EW_OK ? status : own;
        k->next = asked;
        asked = k;
    }
    while (asked) {
        kept *next = asked->next;
        put_back(asked);
        asked = next;
    }
    return status;
}
