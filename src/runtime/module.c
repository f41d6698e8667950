#include "runtime/module.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char own_folder[PATH_MAX + 32];

/* Resolved at load time: the loader's path may be relative to a directory that the program leaves.
 */
__attribute__((constructor)) static void find_own_folder(void)
{
    Dl_info info;
    char path[PATH_MAX];
    if (!dladdr(own_folder, &info) || !info.dli_fname || !realpath(info.dli_fname, path))
        return;
    const char *slash = strrchr(path, '/');
    snprintf(own_folder, sizeof own_folder, "%.*s/edgewise-1", (int)(slash - path), path);
}

/* Writes the n-th folder to search. An empty entry of the path does not mean ".". */
static bool search_folder(int n, char *folder, size_t size)
{
    const char *path = secure_getenv("EDGEWISE_BACKEND_PATH");
    while (path && *path) {
        const size_t length = strcspn(path, ":");
        if (length > 0 && n-- == 0) {
            snprintf(folder, size, "%.*s", (int)length, path);
            return true;
        }
        path += length + (path[length] == ':');
    }
    snprintf(folder, size, "%s", own_folder);
    return n == 0 && own_folder[0];
}

/* The length of the backend's name in NAME.so or NAME@RUNTIME, and 0 for any other file. */
static size_t name_length(const char *file)
{
    const size_t length = strlen(file);
    if (strchr(file, '@'))
        return strcspn(file, "@");
    return length > 3 && strcmp(file + length - 3, ".so") == 0 ? length - 3 : 0;
}

static int is_module(const struct dirent *entry)
{
    return name_length(entry->d_name) > 0;
}

void module_list(void (*found)(const char *name))
{
    char folder[sizeof own_folder];
    for (int n = 0; search_folder(n, folder, sizeof folder); n++) {
        struct dirent **entries = NULL;
        const int count = scandir(folder, &entries, is_module, alphasort);
        for (int i = 0; i < count; i++) {
            entries[i]->d_name[name_length(entries[i]->d_name)] = '\0';
            found(entries[i]->d_name);
            free(entries[i]);
        }
        free((void *)entries);
    }
}

/* The loader maps segments without comparing them with the file's size, and dies of SIGBUS on a
 * file that was cut short. */
static bool is_whole(const char *path)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return true; /* dlopen names the cause */
    struct stat status;
    ElfW(Ehdr) header;
    bool whole = fstat(file, &status) == 0 &&
                 pread(file, &header, sizeof header, 0) == sizeof header &&
                 memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    for (size_t i = 0; whole && i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        whole = pread(file, &segment, sizeof segment,
                      (off_t)(header.e_phoff + i * sizeof segment)) == sizeof segment &&
                segment.p_offset + segment.p_filesz <= (uint64_t)status.st_size;
    }
    close(file);
    return whole;
}

static const ew_backend *open_module(const char *path, char *reason, bool *broken)
{
    *broken = true;
    if (!is_whole(path)) {
        snprintf(reason, EW_REASON_BYTES, "%.400s is damaged or cut short; reinstall it", path);
        return NULL;
    }
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        const char *cause = dlerror();
        /* A missing vendor runtime is the normal state of a machine without that vendor's card. */
        *broken = strstr(cause, path) != NULL;
        snprintf(reason, EW_REASON_BYTES, "the module does not load: %s", cause);
        return NULL;
    }
    const ew_backend *(*entry)(void) = NULL;
    *(void **)&entry = dlsym(handle, "ew_backend_table");
    const ew_backend *table = entry ? entry() : NULL;
    if (!table) {
        snprintf(reason, EW_REASON_BYTES, "%.400s is not an Edgewise backend; reinstall it", path);
        return NULL;
    }
    if (table->abi != EW_BACKEND_ABI || table->size != sizeof *table) {
        snprintf(reason, EW_REASON_BYTES,
                 "%.300s has backend ABI %u (%u bytes), but the library needs ABI %d (%zu bytes); "
                 "install both from one build",
                 path, table->abi, table->size, EW_BACKEND_ABI, sizeof *table);
        return NULL;
    }
    *broken = false;
    return table;
}

static bool is_loaded(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle && dlclose(handle) == 0;
}

/* Of the files NAME@RUNTIME, the one whose runtime the process has, since a second runtime would
 * not know the first one's memory; else the newest that loads. False if there is no such file. */
static bool open_by_runtime(const char *folder, const char *name, const ew_backend **table,
                            char *reason, bool *broken)
{
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_module, versionsort);
    const size_t length = strlen(name);
    bool found = false;
    for (int only_loaded = 1; only_loaded >= 0 && !found; only_loaded--)
        for (int i = count - 1; i >= 0 && !*table && !*broken; i--) {
            const char *file = entries[i]->d_name;
            if (strncmp(file, name, length) != 0 || file[length] != '@' ||
                (only_loaded && !is_loaded(file + length + 1)))
                continue;
            char path[sizeof own_folder + NAME_MAX + 1];
            snprintf(path, sizeof path, "%s/%s", folder, file);
            *table = open_module(path, reason, broken);
            found = true;
        }
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    if (*table)
        reason[0] = '\0';
    return found;
}

const ew_backend *module_load(const char *name, char *reason, bool *broken)
{
    char folder[sizeof own_folder];
    char path[sizeof folder + 64];
    for (int n = 0; search_folder(n, folder, sizeof folder); n++) {
        const ew_backend *table = NULL;
        snprintf(path, sizeof path, "%s/%s.so", folder, name);
        if (access(path, F_OK) == 0)
            return open_module(path, reason, broken);
        if (open_by_runtime(folder, name, &table, reason, broken))
            return table;
    }
    snprintf(reason, EW_REASON_BYTES,
             "there is no %s.so in %.300s or EDGEWISE_BACKEND_PATH; build with -Dbackends=%s,cpu",
             name, own_folder, name);
    return NULL;
}
