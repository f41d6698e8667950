/* Finding and loading backend modules: NAME.so in a folder of EDGEWISE_BACKEND_PATH or, if that is
 * unset or lacks it, in edgewise-ABI beside the library. */
#ifndef EW_RUNTIME_MODULE_H
#define EW_RUNTIME_MODULE_H

#include <edgewise/backend.h>

/* Calls `found` with the name of every module in those folders. */
void module_list(void (*found)(const char *name));

/* Returns the module's table. Otherwise writes EW_REASON_BYTES of reason at most, and sets *broken
 * if the module is there but at fault. A module is never unloaded. */
const ew_backend *module_load(const char *name, char *reason, bool *broken);

#endif
