/* A fake libcuda that reports CUDA version VERSION and fails to initialize with error CODE.
 * test_doctor.py compiles it and defines both macros. */
#include <string.h>

#ifndef VERSION
#define VERSION 0
#define CODE 0
#endif

int cuDriverGetVersion(int *version);
int cuInit(unsigned flags);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags,
                        int *found);

int cuDriverGetVersion(int *version)
{
    *version = VERSION;
    return 0;
}

int cuInit(unsigned flags)
{
    return CODE;
}

static int not_supported(void)
{
    return 801;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags,
                        int *found)
{
    *function = strcmp(name, "cuDriverGetVersion") == 0 ? (void *)cuDriverGetVersion
                : strcmp(name, "cuGetProcAddress") == 0 ? (void *)cuGetProcAddress_v2
                : strcmp(name, "cuInit") == 0           ? (void *)cuInit
                                                        : (void *)not_supported;
    if (found)
        *found = 0;
    return 0;
}
