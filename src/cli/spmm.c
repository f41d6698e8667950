/* edgewise spmm */
#include "cli/cli.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { DEFAULT_WIDTH = 64, MOST_RUNS = 10 };

typedef struct job {
    ew_context *host;
    ew_context *context;
    ew_edges *edges;
    ew_graph *graph;
    ew_tensor loaded;            /* from the features file */
    ew_tensor generated, result; /* on the host */
    ew_tensor x, weights, out;   /* on the device */
} job;

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* Uniform in [-1, 1), and the same on every machine. */
static void fill_random(float *values, int64_t count)
{
    uint64_t state = 1;
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        values[i] = (float)(state >> 40) * 0x1p-23F - 1;
    }
}

static double row_bytes(const ew_tensor *t)
{
    double bytes = (double)ew_dtype_size(t->dtype);
    for (int32_t axis = 1; axis < t->ndim; axis++)
        bytes *= (double)t->shape[axis];
    return bytes;
}

/* The options that would make an edge list's nodes fit the features. */
static int refuse_rows(const options *o, const ew_edges *e, int64_t rows)
{
    int64_t smallest = INT32_MAX;
    int64_t largest = -1;
    for (int64_t i = 0; i < 2 * e->num_edges; i++) {
        const int64_t id = ((const int32_t *)(i % 2 ? e->dst : e->src).data)[i / 2] + o->first_id;
        smallest = id < smallest ? id : smallest;
        largest = id > largest ? id : largest;
    }
    char ids[80] = "";
    char from_0[64] = "";
    char from_1[80] = "";
    if (e->is_edge_list && e->num_edges > 0)
        snprintf(ids, sizeof ids, "; its ids are %" PRId64 " to %" PRId64, smallest, largest);
    if (e->is_edge_list && largest < rows)
        snprintf(from_0, sizeof from_0, ". If ids count from 0, give --nodes %" PRId64, rows);
    if (e->is_edge_list && smallest >= 1 && largest >= 1 && largest <= rows)
        snprintf(from_1, sizeof from_1, ". If ids count from 1, give --first-id 1 --nodes %" PRId64,
                 rows);
    return complain(EXIT_BAD_INPUT,
                    "%s: has %" PRId64 " rows, but %s has %" PRId64 " sources (columns)%s%s%s",
                    o->features, rows, o->file, e->num_src, ids, from_0, from_1);
}

static int check_fit(const options *o, const job *j, const ew_tensor *features)
{
    const ew_edges *e = j->edges;
    if (features->ndim == 0 || features->shape[0] != e->num_src)
        return refuse_rows(o, e, features->ndim ? features->shape[0] : 0);
    const double rows = (double)(e->num_src + e->num_dst) * row_bytes(features);
    const double graph = 32.0 * (double)(e->num_edges + e->num_dst);
    if (ew_context_device(j->context).type == EW_DEVICE_CPU)
        return require_memory(j->host, o->file, 2 * rows + graph);
    OR_RETURN(require_memory(j->host, o->file, rows));
    return require_memory(j->context, o->file, rows + graph);
}

static int upload(const options *o, const job *j, const ew_tensor *from, ew_dtype dtype,
                  ew_tensor *to)
{
    OR_EXIT(o->file, ew_allocate_tensor(j->context, dtype, from->ndim, from->shape, to));
    OR_EXIT(o->file, ew_copy(j->context, to, from));
    return 0;
}

static int load_features(const options *o, job *j)
{
    if (o->features) {
        OR_EXIT(NULL, ew_npy_read(o->features, &j->loaded));
        OR_RETURN(check_fit(o, j, &j->loaded));
        const bool integers = j->loaded.dtype == EW_I32 || j->loaded.dtype == EW_I64;
        return upload(o, j, &j->loaded, integers ? EW_F64 : j->loaded.dtype, &j->x);
    }
    const ew_tensor wanted = ew_matrix(NULL, ew_cpu(), EW_F32, j->edges->num_src,
                                       o->width < 0 ? DEFAULT_WIDTH : o->width);
    OR_RETURN(check_fit(o, j, &wanted));
    OR_EXIT(o->file, ew_allocate_tensor(j->host, EW_F32, 2, wanted.shape, &j->generated));
    fill_random(j->generated.data, wanted.shape[0] * wanted.shape[1]);
    return upload(o, j, &j->generated, EW_F32, &j->x);
}

static int load_weights(const options *o, job *j)
{
    const ew_dtype dtype = j->x.dtype == EW_F64 ? EW_F64 : EW_F32;
    const double *values = j->edges->weights.data;
    for (int64_t i = 0; dtype == EW_F32 && i < j->edges->num_edges; i++)
        if (isfinite(values[i]) && fabs(values[i]) > FLT_MAX)
            return complain(EXIT_BAD_INPUT,
                            "%s: the value %g is beyond f32; give --features in f64", o->file,
                            values[i]);
    return upload(o, j, &j->edges->weights, dtype, &j->weights);
}

/* The first run loads kernels and fills caches, so quick jobs run again and the best time counts.
 */
static int multiply(const options *o, job *j, double *best, int *runs)
{
    int64_t shape[EW_MAX_DIMS];
    memcpy(shape, j->x.shape, sizeof shape);
    shape[0] = j->edges->num_dst;
    OR_EXIT(o->file, ew_allocate_tensor(j->context, j->x.dtype, j->x.ndim, shape, &j->out));
    OR_EXIT(o->file, ew_synchronize(j->context));
    ew_spmm_args args = EW_SPMM_ARGS_INIT;
    args.x = &j->x;
    args.edge_data = j->edges->weighted ? &j->weights : NULL;
    args.out = &j->out;
    args.reduce = o->reduce;
    for (const double deadline = seconds_now() + 0.5;
         *runs == 0 || (*runs < MOST_RUNS && seconds_now() < deadline); ++*runs) {
        const double start = seconds_now();
        OR_EXIT(o->file, ew_spmm(j->context, j->graph, &args));
        OR_EXIT(o->file, ew_synchronize(j->context));
        *best = fmin(*best, seconds_now() - start);
    }
    return 0;
}

static int save(const options *o, job *j)
{
    OR_EXIT(o->out,
            ew_allocate_tensor(j->host, j->out.dtype, j->out.ndim, j->out.shape, &j->result));
    OR_EXIT(o->out, ew_copy(j->context, &j->result, &j->out));
    OR_EXIT(NULL, ew_npy_write(o->out, &j->result));
    return 0;
}

static void report(const options *o, const job *j, double seconds, int runs)
{
    const ew_device_info *device = NULL;
    const bool described = ew_device_describe(ew_context_device(j->context), &device) == EW_OK;
    printf("graph   %" PRId64 " x %" PRId64 ", %" PRId64 " edges\n", j->edges->num_dst,
           j->edges->num_src, j->edges->num_edges);
    printf("result  %s, %s, %" PRId64, reduce_names[o->reduce], ew_dtype_name(j->out.dtype),
           j->out.shape[0]);
    for (int32_t axis = 1; axis < j->out.ndim; axis++)
        printf(" x %" PRId64, j->out.shape[axis]);
    printf("%s%s\n", o->out ? ", saved as " : "", o->out ? o->out : "");
    printf("device  %s (%s)%s\n", ew_context_device_name(j->context),
           described ? device->model : "",
           described && !device->usable ? ", computed on the CPU" : "");
    printf("kernel  %s\ntime    %.3f ms (best of %d)\n", ew_context_last_kernel(j->context),
           seconds * 1e3, runs);
}

static int run(const options *o, job *j)
{
    if (is_same_file(o->out, o->file) || is_same_file(o->out, o->features))
        return complain(EXIT_BAD_USAGE, "%s: --out would overwrite an input", o->out);
    OR_RETURN(open_context(o->device, &j->context));
    OR_RETURN(open_context("cpu", &j->host));
    OR_RETURN(read_edges(o, &j->edges));
    OR_RETURN(load_features(o, j));
    if (j->edges->weighted)
        OR_RETURN(load_weights(o, j));
    OR_EXIT(o->file, ew_graph_from_edges(j->context, j->edges, &j->graph));
    double seconds = INFINITY;
    int runs = 0;
    OR_RETURN(multiply(o, j, &seconds, &runs));
    if (o->out)
        OR_RETURN(save(o, j));
    report(o, j, seconds, runs);
    return 0;
}

int command_spmm(const options *o)
{
    job j = {0};
    const int status = run(o, &j);
    ew_free(j.context, j.x.data);
    ew_free(j.context, j.weights.data);
    ew_free(j.context, j.out.data);
    ew_free(j.host, j.generated.data);
    ew_free(j.host, j.result.data);
    ew_npy_free(&j.loaded);
    ew_graph_free(j.graph);
    ew_edges_free(j.edges);
    ew_context_free(j.context);
    ew_context_free(j.host);
    return status;
}
