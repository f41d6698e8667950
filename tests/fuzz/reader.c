/* A libFuzzer target for each reader. Whatever a reader accepts has to be usable. */
#include <edgewise/edgewise.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void try_npy(const char *path)
{
    ew_tensor t;
    if (ew_npy_read(path, &t) == EW_OK)
        require(ew_npy_write("/dev/null", &t) == EW_OK);
    ew_npy_free(&t);
}

static void try_graph(const char *path)
{
    ew_edges *e = NULL;
    if (ew_edges_read(path, NULL, &e) != EW_OK)
        return;
    require(e->weights.shape[0] == (e->weighted ? e->num_edges : 0));
    for (int64_t i = 0; i < e->num_edges; i++) {
        const int32_t src = ((const int32_t *)e->src.data)[i];
        const int32_t dst = ((const int32_t *)e->dst.data)[i];
        require(src >= 0 && src < e->num_src && dst >= 0 && dst < e->num_dst);
    }
    ew_edges_free(e);
}

/* The format's first bytes are given, so that the time goes into what follows them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int file;
    static char path[32];
    if (!file) {
        file = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        ew_set_log_level(EW_LOG_OFF);
    }
    const char *start = FUZZ_NPY ? "\x93NUMPY" : FUZZ_MATRIX_MARKET ? "%%MatrixMarket matrix " : "";
    const size_t length = strlen(start);
    require(ftruncate(file, 0) == 0 && pwrite(file, start, length, 0) == (ssize_t)length &&
            (size == 0 || pwrite(file, data, size, (off_t)length) == (ssize_t)size));
    (FUZZ_NPY ? try_npy : try_graph)(path);
    return 0;
}
