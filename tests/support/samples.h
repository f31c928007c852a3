/* A test table with every kind of feature and row array, and helpers to pack it. */
#ifndef PGB_TESTS_SUPPORT_SAMPLES_H
#define PGB_TESTS_SUPPORT_SAMPLES_H

#include "support.h"

enum {
    MARGINS = 3,
    SPARSE_FEATURES = 40,
};

/* Feature indices of the test table. Features from FIRST_SPARSE on are mostly missing. */
enum {
    FINE,
    FLAG,
    NEVER,
    FEW_KINDS,
    MANY_KINDS,
    RARE_KINDS,
    GAPPY,
    FIRST_SPARSE,
    FEATURES = FIRST_SPARSE + SPARSE_FEATURES,
};

#define KINDS "categorical=3,4,5"

enum form {
    DENSE,
    SPARSE,
    DENSE_THEN_BOTH,
    SPARSE_THEN_BOTH,
};

/* One table in both dense and CSR form, with every optional per-row array. */
struct sample {
    struct table table;
    uint64_t *row_starts;
    uint32_t *indices;
    float *cells;
    float *upper_labels;
    float *base_margins;
    uint64_t *groups;
    bool plain; /* batches omit the upper labels, base margins and groups */
};

void compress_rows(struct sample *sample);
struct sample make_sample(uint64_t seed, size_t rows, uint32_t most_group_rows);
void free_sample(struct sample *sample);
pgb_row_batch batch_of(const struct sample *sample, size_t first, size_t rows, bool sparse);

pgb_packer *create_packer(const char *settings, size_t features, bool weighted, const char *path);
pgb_data *finish_packing(pgb_packer *packer, const char *path);
pgb_data *pack_sample(const struct sample *sample, enum form form, const char *settings,
                      const char *path);

#endif
