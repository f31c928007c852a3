/* Finds the Parquet module, in the build folder or where it is installed, and opens it. */
#include "input/parquet/load.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

/* Folders in which to look for the Parquet module. Relative ones start from the folder of the
 * program or shared library that contains this code. */
static const char *const places[] = {
    ".",                           /* in a wheel */
    "lib/input/parquet",           /* from the program, in a build folder */
    "input/parquet",               /* from the library, in a build folder */
    "pageboost",                   /* from the installed library */
    "../" PGB_LIBDIR "/pageboost", /* from the installed program */
    PGB_FULL_LIBDIR "/pageboost",  /* from a program that links the static library */
};

static bool find_own_folder(char folder[PATH_MAX])
{
    Dl_info symbol;
    struct link_map *object = NULL;
    if (!dladdr1(places, &symbol, (void **)&object, RTLD_DL_LINKMAP) ||
        !realpath(*object->l_name ? object->l_name : "/proc/self/exe", folder))
        return false;
    strrchr(folder, '/')[1] = '\0';
    return true;
}

static bool find_module(char *path, size_t capacity)
{
    char folder[PATH_MAX];
    const bool located = find_own_folder(folder);
    for (size_t i = 0; i < PGB_COUNT_OF(places); i++) {
        const bool absolute = places[i][0] == '/';
        if ((absolute || located) &&
            (size_t)snprintf(path, capacity, "%s%s/%s", absolute ? "" : folder, places[i],
                             PGB_PARQUET_MODULE) < capacity &&
            access(path, F_OK) == 0)
            return true;
    }
    return false;
}

pgb_status pgb_load_parquet_symbol(const char *symbol, const char *path, const void **address,
                                   pgb_error *error)
{
    char module[PATH_MAX];
    if (!find_module(module, sizeof module))
        return PGB_FAIL(
            error, PGB_ERROR_SYSTEM,
            "%s needs the Parquet module, and %s is not in %s/pageboost; run meson install", path,
            PGB_PARQUET_MODULE, PGB_FULL_LIBDIR);
    /* The module is never unloaded, because Arrow registers thread and process exit handlers. */
    void *handle = dlopen(module, RTLD_NOW | RTLD_LOCAL);
    *address = handle ? dlsym(handle, symbol) : NULL;
    if (!*address)
        return PGB_FAIL(error, PGB_ERROR_SYSTEM,
                        "cannot load the Parquet module: %s; build or install pageboost again",
                        dlerror());
    return PGB_OK;
}
