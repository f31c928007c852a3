/* A small job that uses every kernel, with the plain CPU as the reference. */
#ifndef PGB_DOCTOR_SELFTEST_H
#define PGB_DOCTOR_SELFTEST_H

#include "params/params.h"

/* `device` is PGB_DEVICE_CPU or a GPU's number. It streams its pages, and the reference does not. A
 * different model, metric or prediction is PGB_ERROR_DEVICE. */
pgb_status pgb_self_test(int device, const char *scratch, pgb_error *error);

#endif
