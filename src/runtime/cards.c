#include "runtime/cards.h"

#include <edgewise/tensor.h>

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct maker {
    int32_t device_type;
    const char *name, *pci_vendor, *visible_devices;
} maker;

static const maker makers[] = {{EW_DEVICE_CUDA, "NVIDIA", "pci:v000010DE", "CUDA_VISIBLE_DEVICES"},
                               {EW_DEVICE_HIP, "AMD", "pci:v00001002", "HIP_VISIBLE_DEVICES"}};

static bool is_card_of(const maker *m, const char *path)
{
    char alias[128] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool is_own = fgets(alias, sizeof alias, file) &&
                        strncmp(alias, m->pci_vendor, strlen(m->pci_vendor)) == 0;
    fclose(file);
    /* The classes of display controllers and of accelerators. */
    return is_own && (strstr(alias, "bc03") || strstr(alias, "bc12"));
}

static bool has_card(const maker *m)
{
    const char *visible = getenv(m->visible_devices);
    glob_t devices;
    if ((visible && (!*visible || *visible == '-')) ||
        glob("/sys/bus/pci/devices/*/modalias", GLOB_NOSORT, NULL, &devices) != 0)
        return false;
    bool found = false;
    for (size_t i = 0; i < devices.gl_pathc && !found; i++)
        found = is_card_of(m, devices.gl_pathv[i]);
    globfree(&devices);
    return found;
}

const char *card_maker(int32_t device_type)
{
    for (size_t i = 0; i < sizeof makers / sizeof *makers; i++)
        if (makers[i].device_type == device_type && has_card(&makers[i]))
            return makers[i].name;
    return NULL;
}
