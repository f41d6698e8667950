/* What the subcommands share. The command uses the public API alone. */
#ifndef EW_CLI_CLI_H
#define EW_CLI_CLI_H

#include <edgewise/edgewise.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

typedef struct options {
    const char *file;
    const char *device;
    const char *features;
    const char *out;
    const char *columns;
    int64_t first_id;
    int64_t width; /* -1 if not given */
    int64_t nodes; /* likewise */
    ew_reduce reduce;
    bool json;
} options;

extern const char *const reduce_names[4];

/* Each returns the exit status. */
int command_info(const options *o);
int command_graph(const options *o);
int command_spmm(const options *o);
int command_selftest(const options *o);

/* Prints a message on standard error and returns `exit_status`. */
int complain(int exit_status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns from the caller with the library's message and EXIT_BAD_INPUT if a call fails. `subject`
 * is the file concerned, or NULL if the message names it. */
#define OR_EXIT(subject, call)               \
    do {                                     \
        if ((call) != EW_OK)                 \
            return library_failure(subject); \
    } while (0)

/* Likewise for a function that has complained already and returns an exit status. */
#define OR_RETURN(call)            \
    do {                           \
        const int exited = (call); \
        if (exited != 0)           \
            return exited;         \
    } while (0)

int library_failure(const char *subject);

int open_context(const char *device, ew_context **context);

/* Reads o->file, with progress on a terminal if that takes long. */
int read_edges(const options *o, ew_edges **edges);

/* Refuses a job that needs more than the context's device has. */
int require_memory(ew_context *context, const char *file, double bytes);

double seconds_now(void);
void print_json_string(const char *text);

#endif
