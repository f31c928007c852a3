/* Fuzz targets for every reader. An input's first byte selects the options, and the rest is a file.
 * Accepted input is then trained or predicted on, which is where a bad index would crash. */
#ifndef PGB_TESTS_FUZZ_H
#define PGB_TESTS_FUZZ_H

#include <stdio.h>

#include "base/error.h"

struct input {
    uint8_t choice;
    uint8_t *bytes; /* a private copy, which the target may modify */
    size_t count;
};

void fuzz_pagefile(struct input input);
void fuzz_model(struct input input);
void fuzz_checkpoint(struct input input);
void fuzz_csv(struct input input);
void fuzz_libsvm(struct input input);
void fuzz_npy(struct input input);

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

extern pgb_error error;

#define PICK(options, choice) ((options)[(choice) % PGB_COUNT_OF(options)])
#define ONE_FILE(path)                                                                             \
    (&(pgb_source){.size = sizeof(pgb_source), .paths = &(const char *){path}, .path_count = 1})

/* Aborts, so that the fuzzer reports a finding, if `condition` is false. */
#define INSIST(condition)                                                                          \
    ((condition) ? (void)0 : (fprintf(stderr, "%s: %s\n", #condition, error.message), abort()))

/* Returns whether a call succeeded. Aborts on a failure not due to the input or the budget. */
bool accepted(pgb_status status);

/* Creates parameters from "name=value" settings, and adds the device and small budgets. */
pgb_params *params_of(const char *settings);
void write_file(const char *path, const void *bytes, size_t count);

/* Trains on `data` with the job that `choice` selects, then predicts the file at `path`. */
void train_and_predict(const pgb_data *data, const char *path, const char *reading, uint8_t choice);

#endif
