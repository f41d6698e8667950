#include "cpu/device/host.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FORKED_WITHOUT_EXEC = 0x40 /* the kernel's PF_FORKNOEXEC */ };

bool host_field(const char *path, const char *key, char *value, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (found) {
        const char *text = line + strlen(key);
        text += strspn(text, " \t:");
        snprintf(value, size, "%.*s", (int)strcspn(text, "\n"), text);
    }
    return found;
}

int64_t host_number(const char *path, const char *key, int64_t otherwise)
{
    char text[32];
    if (!host_field(path, key, text, sizeof text))
        return otherwise;
    char *end = NULL;
    const int64_t number = strtoll(text, &end, 10);
    return end == text ? otherwise : number;
}

bool host_was_forked(void)
{
    char stat[256];
    /* The flags are the seventh field after the program's name, which may hold any character. */
    const char *at =
        host_field("/proc/self/stat", "", stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    for (int field = 0; at && field < 7; field++)
        at = strchr(at + 1, ' ');
    return at && (strtoul(at, NULL, 10) & FORKED_WITHOUT_EXEC);
}

/* The names in one version of control groups. */
typedef struct version {
    const char *file_system, *limit, *anonymous, *shared;
} version;

static const version first = {"cgroup", "memory.limit_in_bytes", "total_rss ", "total_shmem "};
static const version second = {"cgroup2", "memory.max", "anon ", "shmem "};

static bool lists_memory(char *names)
{
    for (const char *name; (name = strsep(&names, ",\n"));)
        if (strcmp(name, "memory") == 0)
            return true;
    return false;
}

static int64_t group_number(const char *folder, const char *file, const char *key,
                            int64_t otherwise)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return host_number(path, key, otherwise);
}

/* Takes in a group and those above it, up to the first `top` bytes of its folder's path. */
static void climb(const version *v, char *folder, size_t top, memory_limits *limits)
{
    for (char *end = strchr(folder, '\0'); end && end >= folder + top; end = strrchr(folder, '/')) {
        *end = '\0';
        const int64_t total = group_number(folder, v->limit, "", INT64_MAX);
        /* The first version writes "no limit" as the last whole page below 2^63. */
        if (total > INT64_MAX / 2)
            continue;
        const int64_t left = total - group_number(folder, "memory.stat", v->anonymous, 0) -
                             group_number(folder, "memory.stat", v->shared, 0);
        limits->total = total < limits->total ? total : limits->total;
        limits->left = left < limits->left ? left : limits->left;
    }
}

static FILE *open_own(const char *root, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/%s", root, name);
    return fopen(path, "re");
}

/* A mount shows the groups below one of them, which in a container is often the process's own. */
static void visit_mounts(const char *root, const version *v, const char *group,
                         memory_limits *limits)
{
    FILE *mounts = open_own(root, "mountinfo");
    if (!mounts)
        return;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, mounts) > 0;) {
        char shown[1024], point[1024], kind[16], options[256], folder[PATH_MAX];
        const char *rest = strstr(line, " - ");
        if (!rest || sscanf(rest, " - %15s %*s %255s", kind, options) != 2 ||
            strcmp(kind, v->file_system) != 0 || (v == &first && !lists_memory(options)) ||
            sscanf(line, "%*s %*s %*s %1023s %1023s", shown, point) != 2)
            continue;
        const size_t above = strcmp(shown, "/") == 0 ? 0 : strlen(shown);
        if (strncmp(group, shown, above) != 0 || (group[above] && group[above] != '/'))
            continue;
        snprintf(folder, sizeof folder, "%s%s%s", root, point, group + above);
        climb(v, folder, strlen(root) + strlen(point), limits);
    }
    free(line);
    fclose(mounts);
}

memory_limits host_memory_limits(const char *root)
{
    memory_limits limits = {INT64_MAX, INT64_MAX};
    FILE *groups = open_own(root, "cgroup");
    if (!groups)
        return limits;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, groups) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && !*controllers)
            visit_mounts(root, &second, group, &limits);
        else if (group && lists_memory(controllers))
            visit_mounts(root, &first, group, &limits);
    }
    free(line);
    fclose(groups);
    return limits;
}
