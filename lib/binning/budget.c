/* The host memory that packing takes. Dense rows are supposed to be as wide as they can be, so a
 * budget is refused at the first batch. What only the rows can tell is checked once they have:
 * the levels, a sparse table's cuts, the longest query group, and scratch that is in memory. */
#include "base/number.h"
#include "binning/cuts.h"
#include "binning/encode.h"
#include "binning/listing.h"
#include "binning/pack.h"

enum {
    /* A name, and what a reader holds for a column. */
    NAMED_FEATURE_BYTES = 256,
    /* The reader borrows the later steps' room, and zstd at its default level takes this much. */
    LEAST_LATER_BYTES = 11 << 18,
};

uint64_t pgb_packing_thread_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    return pgb_max(pgb_cuts_thread_bytes(schema, packing->sparse),
                   pgb_listing_thread_bytes(&schema->columns, packing->sparse));
}

static uint64_t schema_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t features = schema->columns.feature_count;
    if (packing->sparse)
        return pgb_schema_bytes(schema);
    return features * NAMED_FEATURE_BYTES +
           pgb_max(features * schema->max_bin * sizeof(float), pgb_schema_bytes(schema));
}

/* A page has at least a row, and at least a group. */
static uint64_t least_page_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t cell_bytes = schema->max_bin > PGB_BYTE_VALUES ? sizeof(uint32_t) : 1;
    const uint64_t supposed = packing->sparse ? 0 : schema->columns.feature_count * cell_bytes + 16;
    return pgb_max(supposed,
                   pgb_max(packing->summary.most_group_rows, 1) * pgb_schema_row_bytes(schema));
}

/* The most that is taken, beside a thread's own, by any step after the last row. */
static uint64_t later_bytes(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t page_bytes =
        pgb_max(pgb_pack_page_bytes(packing->params, budget_bytes), least_page_bytes(packing));
    const uint64_t writing_bytes =
        3 * (page_bytes + (uint64_t)PGB_SECTION_COUNT * PGB_SECTOR_BYTES) +
        pgb_encode_bytes(&schema->columns, packing->sparse);
    /* The header is no larger than the schema. */
    return pgb_max(pgb_max(pgb_cuts_shared_bytes(schema, packing->sparse), writing_bytes),
                   pgb_max(schema_bytes(packing), LEAST_LATER_BYTES));
}

/* The spool, and the pages too if they go to scratch, which is when the page file is open. */
static uint64_t scratch_memory_bytes(const struct pgb_packing *packing)
{
    const struct pgb_spool *spool = &packing->spool;
    const struct pgb_pagefile *pagefile = packing->pagefile;
    if (!spool->scratch_in_memory)
        return 0;
    return pgb_spool_scratch_bytes(spool) +
           (pagefile->file.name ? spool->rows * pgb_schema_row_bytes(&pagefile->schema) : 0);
}

/* The peak with one thread. Neither the reader's copy of the schema nor `like` is larger than it.
 */
static uint64_t bytes_needed(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const bool sparse = packing->sparse;
    const uint64_t copies =
        sparse && !packing->like && !pgb_columns_have_gaps(&packing->pagefile->schema.columns) ? 1
                                                                                               : 2;
    return PGB_INPUT_BYTES + pgb_summary_bytes() + copies * schema_bytes(packing) +
           pgb_spool_bytes(&packing->pagefile->schema.columns, sparse) +
           pgb_packing_thread_bytes(packing) + later_bytes(packing, budget_bytes) +
           scratch_memory_bytes(packing);
}

/* The spool may hold half of what seemed spare, so what was not foreseen counts twice. */
static uint64_t budget_needed(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const uint64_t unforeseen = packing->needed_bytes - packing->foreseen_bytes;
    const bool holds = packing->outruns_disk && !packing->spool.scratch_in_memory;
    return bytes_needed(packing, budget_bytes) + (holds ? unforeseen : 0);
}

static pgb_status refuse_budget(const struct pgb_packing *packing, pgb_error *error)
{
    if (scratch_memory_bytes(packing) > 0)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "a host budget of %s is too small, because the scratch folder %s is in "
                        "memory, and the first %" PRIu64 " rows take %s there; " PGB_SCRATCH_REMEDY,
                        pgb_size_text(packing->budget_bytes).text,
                        pgb_scratch_folder(packing->params->text.scratch), packing->spool.rows,
                        pgb_size_text(scratch_memory_bytes(packing)).text);
    /* The default page grows with the budget, so the need does too, but more slowly. */
    uint64_t least = packing->budget_bytes;
    while (budget_needed(packing, least) > least)
        least = pgb_round_up(budget_needed(packing, least), 64 * PGB_KIB);
    const bool cuts_counted = !packing->sparse || (packing->like && !pgb_is_model(packing->like)) ||
                              packing->spool.rows > 0;
    return PGB_FAIL(
        error, PGB_ERROR_MEMORY,
        "a host budget of %s is too small to pack %u features; %s --host-memory %s%s",
        pgb_size_text(packing->budget_bytes).text, packing->pagefile->schema.columns.feature_count,
        cuts_counted ? "the smallest that works is" : "their cuts aside, they need",
        pgb_size_text(least).text,
        packing->params->page_size > PGB_SCRATCH_PAGE_BYTES ? ", or less with a smaller --page-size"
                                                            : "");
}

pgb_status pgb_packing_check_budget(struct pgb_packing *packing, pgb_error *error)
{
    packing->needed_bytes =
        pgb_max(packing->needed_bytes, bytes_needed(packing, packing->budget_bytes));
    packing->later_bytes = later_bytes(packing, packing->budget_bytes);
    if (packing->spool.rows == 0)
        packing->foreseen_bytes = packing->needed_bytes;
    if (budget_needed(packing, packing->budget_bytes) > packing->budget_bytes)
        return refuse_budget(packing, error);
    return PGB_OK;
}
