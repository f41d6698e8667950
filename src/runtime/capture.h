/* A stream capture that a context has queued work in. Its replays may use a holding long after the
 * call, on any stream, so the holding waits until the capture is over. */
#ifndef EW_RUNTIME_CAPTURE_H
#define EW_RUNTIME_CAPTURE_H

#include <edgewise/backend.h>

typedef struct capture capture;

/* The capture in progress, from a context's list, to which it is added if need be. NULL when out of
 * memory. */
capture *capture_find(capture **list, const ew_stream_ops *ops, ew_exec *exec, uint64_t id);

/* Ends all of a list, whose context is being freed. */
void captures_end(capture **list);

/* These three take NULL, for work outside any capture. */
capture *capture_retain(capture *c);
void capture_drop(capture *c);
bool capture_is_over(const capture *c);

#endif
