/* The edgewise command: its arguments. */
#include "cli/cli.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: edgewise COMMAND [OPTIONS]\n"
    "\n"
    "  info [--json]          the backends and devices, and which one is selected\n"
    "  graph FILE [--json]    a graph's size, value sum and degrees\n"
    "  spmm FILE              multiply a graph, with its values as weights, by features\n"
    "      --features X.npy   one row for each source (column of the matrix)\n"
    "      --width N          or N seeded random features (default 64)\n"
    "      --reduce R         sum (default), mean, max or min\n"
    "      --device D         auto (default), cpu, cuda, cuda:1, hip, ...\n"
    "      --out Y.npy        save the result\n"
    "  selftest [--device D]  check every operation on a device against the CPU\n"
    "  --help, --version\n"
    "\n"
    "FILE is a Matrix Market file or an edge list, gzipped or not. With an edge list, graph and\n"
    "spmm take:\n"
    "      --columns S,T[,W]  the source's, the target's and any weight's, by name or number from "
    "1\n"
    "      --first-id N       the id that is node 0 (default 0)\n"
    "      --nodes N          how many there are (default: up to the largest id)\n"
    "Exit status: 0, or 1 for bad input or a failed selftest, or 2 for bad usage.\n";

typedef struct command {
    const char *name;
    int (*run)(const options *o);
    const char *accepted; /* the letters of its options */
    bool takes_file;
} command;

static const command commands[] = {
    {"info", command_info, "j", false},
    {"graph", command_graph, "jnci", true},
    {"spmm", command_spmm, "fwrdonci", true},
    {"selftest", command_selftest, "d", false},
};

static const struct option long_options[] = {
    {"json", no_argument, NULL, 'j'},
    {"nodes", required_argument, NULL, 'n'},
    {"columns", required_argument, NULL, 'c'},
    {"first-id", required_argument, NULL, 'i'},
    {"features", required_argument, NULL, 'f'},
    {"width", required_argument, NULL, 'w'},
    {"reduce", required_argument, NULL, 'r'},
    {"device", required_argument, NULL, 'd'},
    {"out", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

static int parse_count(const char *name, const char *text, int64_t *count)
{
    char *end = NULL;
    *count = strtoll(text, &end, 10);
    if (end == text || *end || *count < 0 || *count > INT32_MAX)
        return complain(EXIT_BAD_USAGE, "--%s is '%s', but must be a number from 0 to %d", name,
                        text, INT32_MAX);
    return 0;
}

static int parse_reduce(const char *text, ew_reduce *reduce)
{
    for (int i = EW_REDUCE_SUM; i <= EW_REDUCE_MIN; i++)
        if (strcmp(text, reduce_names[i]) == 0) {
            *reduce = (ew_reduce)i;
            return 0;
        }
    return complain(EXIT_BAD_USAGE, "--reduce is '%s', but must be sum, mean, max or min", text);
}

static int apply_option(const struct option *option, const char *value, options *o)
{
    switch (option->val) {
    case 'j':
        o->json = true;
        return 0;
    case 'n':
        return parse_count(option->name, value, &o->nodes);
    case 'i':
        return parse_count(option->name, value, &o->first_id);
    case 'c':
        o->columns = value;
        return 0;
    case 'w':
        return parse_count(option->name, value, &o->width);
    case 'r':
        return parse_reduce(value, &o->reduce);
    default:
        *(option->val == 'f' ? &o->features : option->val == 'd' ? &o->device : &o->out) = value;
        return 0;
    }
}

static int run_command(const command *c, int argc, char **argv)
{
    options o = {.width = -1, .nodes = -1};
    int index = 0;
    for (int letter; (letter = getopt_long(argc, argv, ":h", long_options, &index)) != -1;) {
        if (letter == 'h')
            return fputs(usage, stdout) < 0;
        if (letter == ':')
            return complain(EXIT_BAD_USAGE, "%s needs a value", argv[optind - 1]);
        if (letter == '?')
            return complain(EXIT_BAD_USAGE, "unknown option '%s'", argv[optind - (optind > 1)]);
        if (!strchr(c->accepted, letter))
            return complain(EXIT_BAD_USAGE, "%s has no option --%s", c->name,
                            long_options[index].name);
        OR_RETURN(apply_option(&long_options[index], optarg, &o));
    }
    if (c->takes_file && optind == argc)
        return complain(EXIT_BAD_USAGE, "%s needs a graph file", c->name);
    o.file = c->takes_file ? argv[optind++] : NULL;
    if (optind < argc)
        return complain(EXIT_BAD_USAGE, "unexpected argument '%s'", argv[optind]);
    if (o.features && o.width >= 0)
        return complain(EXIT_BAD_USAGE, "give --features or --width, not both");
    return c->run(&o);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        fputs(usage, stderr);
        return EXIT_BAD_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0)
        return fputs(usage, stdout) < 0;
    if (strcmp(argv[1], "--version") == 0)
        return printf("edgewise %s\n", ew_version()) < 0;
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return run_command(&commands[i], argc - 1, argv + 1);
    return complain(EXIT_BAD_USAGE, "unknown command '%s'", argv[1]);
}

int main(int argc, char **argv)
{
    /* A limit on file size then fails the write, which removes its temporary file. */
    signal(SIGXFSZ, SIG_IGN);
    const int status = dispatch(argc, argv);
    if (fflush(stdout) != 0)
        return complain(EXIT_BAD_INPUT, "standard output cannot be written: %s", strerror(errno));
    return status;
}
