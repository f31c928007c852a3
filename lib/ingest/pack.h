/* Packing: makes a page file from batches of rows, within the host budget. */
#ifndef PGB_INGEST_PACK_H
#define PGB_INGEST_PACK_H
#include "base/output.h"
#include "ingest/steps.h"
#include "ingest/text_counts.h"
#include "input/groups.h"
#include "input/head.h"
#include "pagefile/shards.h"

/* How packing divides the host budget. budget.c works it out. */
struct pgb_pack_budget {
    uint64_t total_bytes;
    uint64_t first_needed_bytes; /* `needed_bytes` as estimated before the first row */
    uint64_t needed_bytes;       /* the peak memory with one thread; rises as rows show more */
    uint64_t finishing_bytes; /* the part of `needed_bytes` that is used only after the last row */
    uint64_t reader_bytes;    /* left to a file reader, before any is taken for speed or rows */
    uint64_t extra_bytes;     /* taken for speed: larger blocks, and a GPU's context */
    uint64_t value_bytes;     /* set aside for a dense table's values */
    uint64_t gpu_bytes;       /* the GPU's budget */
    bool scratch_in_memory;   /* the scratch folder is a tmpfs, so its files count too */
};

/* A feature with more categories than fit. */
struct pgb_overflow {
    uint32_t feature;
    struct pgb_text_file texts; /* of its cells that have PGB_OVERFLOW_CODE */
    uint64_t cells;
    uint64_t *counts; /* after the last row: how many other cells have each code as read */
};

/* The state of packing one table. It accepts batches of any size, and needs no row count. */
struct pgb_packing {
    const struct pgb_params *params;
    const struct pgb_data
        *like; /* the training data or initial model whose columns and cuts to use, or NULL */
    bool keeps_new_levels;         /* categories that `like` lacks are added, not read as missing */
    struct pgb_pagefile *pagefile; /* receives the schema, label statistics and page index */
    /* The processes that pack the table together, each its own rows into a shard; or NULL. */
    struct pgb_team *comm;

    /* What the owner knows of the rows before the first. */
    bool is_from_memory;    /* a caller gives them, so no reader needs part of the budget */
    bool is_in_place;       /* their values stay valid until packing has finished */
    bool is_on_gpu;         /* their values are in the memory of `gpu`, which the owner opens */
    uint64_t expected_rows; /* 0 if unknown */
    pgb_reread_fn *reread;  /* NULL unless they come from files that can be read again */
    void *reread_context;

    /* Set when the first batch with rows arrives. */
    bool sparse;
    bool is_spelling_loose; /* the reader's rule, which may differ from the one that is stored */
    bool noted_zeros;
    struct pgb_pack_budget budget;
    struct pgb_backend *cpu;
    struct pgb_backend *gpu; /* NULL if the table is binned on the CPU */
    struct pgb_spool spool;
    struct pgb_dense dense;
    struct pgb_kept_writer kept;

    struct pgb_summary summary;
    struct pgb_level_order level_order;
    struct pgb_overflow *overflows;
    size_t overflow_count;
    size_t overflow_capacity;
};

/* Starts packing rows that a caller gives from memory. */
pgb_status pgb_packing_begin(struct pgb_packing *packing, const struct pgb_columns *columns,
                             pgb_error *error);

/* Adds a batch of rows. `batch->lines` is NULL for rows given from memory. */
pgb_status pgb_packing_add(struct pgb_packing *packing, const struct pgb_batch *batch,
                           pgb_error *error);

/* Returns a sink through which a file reader adds its rows, in place of pgb_packing_begin and
 * pgb_packing_add. */
struct pgb_sink pgb_packing_sink(struct pgb_packing *packing);

/* Chooses the quantile cuts, and writes the pages to `file`. Without a team there must be at least
 * one row. With one, the call is collective. */
pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error);
void pgb_packing_close(struct pgb_packing *packing);

/* ---- team.c: every call but the first two is collective ---- */

/* Returns the memory that packing takes in addition because there is a team. */
uint64_t pgb_packing_team_bytes(const struct pgb_packing *packing);

/* Starts packing in a process without rows, with the columns of another's packer. */
pgb_status pgb_packing_begin_like_head(struct pgb_packing *packing, struct pgb_head *head,
                                       pgb_error *error);

/* For rows from memory, after the last: checks that all processes have the same columns, and starts
 * packing in those that have no rows. */
pgb_status pgb_packing_share_columns(struct pgb_packing *packing, pgb_error *error);

/* For rows from memory, once the columns are shared: refuses an id that two queries have. */
static inline pgb_status pgb_packing_check_query_ids(const struct pgb_packing *packing,
                                                     struct pgb_group_ids *ids, pgb_error *error)
{
    const bool has_ids = pgb_columns_have_group(&packing->pagefile->schema.columns);
    return pgb_group_ids_finish(ids, has_ids ? packing->comm : NULL, packing->params, error);
}

/* Checks that the processes' options and rows fit together, and sets the shard's place and
 * `spool.table_rows`. Opens the storage of a process without rows. */
pgb_status pgb_packing_join_team(struct pgb_packing *packing, pgb_error *error);

/* For rows from memory: gives the label every class that any process has named. */
pgb_status pgb_packing_merge_classes(struct pgb_packing *packing, pgb_error *error);

/* Sets `spool.table_present`, and gives categorical features the most bins of any process. */
pgb_status pgb_packing_merge_counts(struct pgb_packing *packing, pgb_error *error);

/* ---- budget.c ---- */

/* Checks the budgets, and opens the back ends, the spool and the dense values with their shares.
 * This waits for the first batch, because the memory needed depends on whether it is sparse. */
pgb_status pgb_packing_open_storage(struct pgb_packing *packing, const struct pgb_batch *first,
                                    pgb_error *error);

/* Updates the estimate of the memory needed from the rows so far. If the budget is too small, fails
 * with a message that names one that works. */
pgb_status pgb_packing_check_budget(struct pgb_packing *packing, pgb_error *error);

/* Returns the memory that a file reader may use. */
uint64_t pgb_packing_reader_bytes(const struct pgb_packing *packing);

/* Frees host memory for a file reader, by moving buffered rows to scratch. If the files are read
 * again instead of buffered, it takes from the memory for sketches. */
pgb_status pgb_packing_make_room(struct pgb_packing *packing, pgb_error *error);

/* These run a step that follows the last row, in the memory that is free by then. */
pgb_status pgb_packing_trim_categories(struct pgb_packing *packing, pgb_error *error);
pgb_status pgb_packing_choose_cuts(struct pgb_packing *packing, pgb_error *error);
pgb_status pgb_packing_write_pages(struct pgb_packing *packing, const struct pgb_file *file,
                                   pgb_error *error);

/* ---- overflow.c ---- */

/* Records the text of a cell that has PGB_OVERFLOW_CODE. */
pgb_status pgb_overflow_add(struct pgb_packing *packing, uint32_t feature, struct pgb_text text,
                            pgb_error *error);

/* After the last row: adds to `overflows` any other feature that has too many categories. */
pgb_status pgb_overflow_finish(struct pgb_packing *packing, pgb_error *error);

/* Leaves each of `overflows` its commonest categories, and makes its other cells missing. Besides
 * `memory_bytes`, it takes as much as a second copy of the schema's categories would. */
pgb_status pgb_keep_commonest(struct pgb_packing *packing, uint64_t memory_bytes, pgb_error *error);
void pgb_overflow_close(struct pgb_packing *packing);

/* ---- page_output.c ---- */

/* Opens `path` for a page file. Refuses a pipe or a device, because the writer must seek. */
pgb_status pgb_open_page_output(struct pgb_output *output, const char *path, pgb_error *error);

/* Commits a page file. With a team it is collective, and either every process's shard appears, or
 * none does. */
pgb_status pgb_commit_page_output(struct pgb_output *output, struct pgb_team *comm,
                                  pgb_error *error);

/* Moves a committed output's file to `pagefile`, to be read. It stays open, because its path may
 * name another file by then. */
void pgb_adopt_page_output(struct pgb_pagefile *pagefile, struct pgb_output *output);

/* ---- options.c ---- */

/* Fails with the message that `option` contradicts how `pagefile` was packed. */
pgb_status pgb_refuse_option(const char *option, const struct pgb_pagefile *pagefile,
                             pgb_error *error);

/* Refuses any option that contradicts how `pagefile` was packed. */
pgb_status pgb_check_options(const struct pgb_params *params, const struct pgb_pagefile *pagefile,
                             pgb_error *error);

/* Refuses options that cannot take effect when packing a table to match `like`, or, if `like` is
 * NULL, on its own. */
pgb_status pgb_check_like(const struct pgb_params *params, const struct pgb_data *like,
                          pgb_error *error);

/* Whether the `missing` option is given, and differs from the one that `columns` were read with. */
bool pgb_missing_option_differs(const struct pgb_params *params, const struct pgb_columns *columns);

/* Refuses unseen_categories=error for a page file to validate or predict, because that option acts
 * only while a table is read. */
pgb_status pgb_check_unseen_option(const struct pgb_params *params, const char *path,
                                   pgb_error *error);

/* The page size for input that is packed to scratch for one run. It is fixed, because pages that
 * grew with the budget would make the smallest workable budget depend on the budget given. */
#define PGB_SCRATCH_PAGE_BYTES (4 * PGB_MIB)

/* These return max_bin and the page size for a new page file: the parameter, or its default. */
uint32_t pgb_pack_max_bin(const struct pgb_params *params);
uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes);

#endif
