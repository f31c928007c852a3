/* Filling a public struct that starts with its size, for a caller built against any release. */
#ifndef PGB_BASE_SIZED_H
#define PGB_BASE_SIZED_H

#include <string.h>

#include "base/common.h"

#define PGB_FILL_SIZED(target, whole)                                                              \
    do {                                                                                           \
        (whole).size = pgb_min((target)->size, sizeof(whole));                                     \
        memcpy(target, &(whole), (whole).size);                                                    \
    } while (0)

#endif
