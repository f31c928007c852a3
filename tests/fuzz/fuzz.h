/* Fuzz targets for every reader. An input's first byte picks the options, and the rest is a file.
 * What a reader accepts is then used, because that is where a bad index would strike. */
#ifndef PGB_TESTS_FUZZ_H
#define PGB_TESTS_FUZZ_H

#include <stdio.h>

#include "base/error.h"

struct input {
    uint8_t choice;
    uint8_t *bytes; /* a copy, which may be changed */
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
#define ONE_FILE(path) (&(pgb_source){sizeof(pgb_source), &(const char *){path}, 1, NULL})

/* A finding that is no crash: the product has gone back on its word. */
#define INSIST(condition)                                                                          \
    ((condition) ? (void)0 : (fprintf(stderr, "%s: %s\n", #condition, error.message), abort()))

/* Whether a call succeeded. One that did not must blame the input or the budget. */
bool accepted(pgb_status status);

/* Settings are "name=value" separated by spaces. They are given the device and small budgets. */
pgb_params *params_of(const char *settings);
void write_file(const char *path, const void *bytes, size_t count);

/* Trains, and predicts the file that `data` was read from. */
void train_and_predict(const pgb_data *data, const char *path, const char *reading, uint8_t choice);

#endif
