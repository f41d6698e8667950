/* A holding is device memory that outlives calls and is shared between streams, such as a graph's.
 * It remembers who used it, and once retired it goes back only when their work has finished. */
#ifndef EW_RUNTIME_HOLDING_H
#define EW_RUNTIME_HOLDING_H

#include "runtime/capture.h"
#include "runtime/timeline.h"

typedef struct holding holding;

/* NULL when out of memory. */
holding *holding_create(device_record *device);

/* Takes over a block, and returns its memory. */
void *holding_adopt(holding *h, memory_block *block);

int64_t holding_bytes(const holding *h);

/* Says that the work queued so far has filled it; from now on it is read-only. */
ew_status holding_publish(holding *h, ew_exec *exec, bool capturing);

/* Orders the coming work of a timeline after the filling, and the release after that work and,
 * if it is `in` a capture, after every replay. The timeline that fills it calls this first. */
ew_status holding_use(holding *h, timeline *t, ew_exec *exec, capture *in);

/* Gives it up, without waiting. NULL is ignored. */
void holding_retire(holding *h);

/* Releases the retired holdings whose users have finished; waits for those on `wait_on`, if any. */
void holdings_collect(const device_record *wait_on);

#endif
