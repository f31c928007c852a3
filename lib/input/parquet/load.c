/* Finds the module, in the build folder or where it was installed. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "input/parquet/module.h"
#include "input/parquet/places.h"

/* All but the last start from the folder of the program or shared library that holds this code. */
static const char *const places[] = {
    "lib/input/parquet",          "input/parquet", "pageboost", "../" PGB_LIBDIR "/pageboost",
    PGB_FULL_LIBDIR "/pageboost",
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

pgb_status pgb_parquet_load(const char *source, const struct pgb_parquet_module **module,
                            pgb_error *error)
{
    if (!PGB_HAS_PARQUET)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s is Parquet, and this build has no reader for it; build pageboost with "
                        "./dev build -Dparquet=enabled, or give the file to the Python package "
                        "with pyarrow installed",
                        source);
    char path[PATH_MAX];
    if (!find_module(path, sizeof path))
        return PGB_FAIL(
            error, PGB_ERROR_SYSTEM,
            "%s is Parquet, and its reader, %s, is not in %s/pageboost; run meson install", source,
            PGB_PARQUET_MODULE, PGB_FULL_LIBDIR);
    /* It is never unloaded: Arrow leaves work for the ends of threads and of the process. */
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *module = handle ? dlsym(handle, "pgb_parquet_module") : NULL;
    if (!*module)
        return PGB_FAIL(error, PGB_ERROR_SYSTEM,
                        "cannot load the Parquet reader: %s; build or install pageboost again",
                        dlerror());
    return PGB_OK;
}
