#include "runtime/capture.h"

#include <stdatomic.h>
#include <stdlib.h>

struct capture {
    capture *next; /* in its context's list */
    uint64_t id;
    atomic_int references;
    atomic_bool over;
};

capture *capture_retain(capture *c)
{
    if (c)
        atomic_fetch_add(&c->references, 1);
    return c;
}

void capture_drop(capture *c)
{
    if (c && atomic_fetch_sub(&c->references, 1) == 1)
        free(c);
}

bool capture_is_over(const capture *c)
{
    return !c || atomic_load(&c->over);
}

static void end(void *given)
{
    capture *c = given;
    atomic_store(&c->over, true);
    capture_drop(c);
}

capture *capture_find(capture **list, const ew_stream_ops *ops, ew_exec *exec, uint64_t id)
{
    for (capture **link = list; *link;) {
        capture *known = *link;
        if (capture_is_over(known)) {
            *link = known->next;
            capture_drop(known);
        } else if (known->id == id) {
            return known;
        } else {
            link = &known->next;
        }
    }
    capture *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    *c = (capture){.next = *list, .id = id, .references = 2};
    *list = c;
    if (!ops->watch_capture(exec, end, c))
        atomic_store(&c->references, 1);
    return c;
}

void captures_end(capture **list)
{
    while (*list) {
        capture *c = *list;
        *list = c->next;
        end(c);
    }
}
