/* Packs a table: spools its rows, chooses the quantile cuts, and then bins the spool into pages.
 *
 * Packing stays within the host budget. For a dense table, the estimate assumes that every feature
 * uses max_bin bins, so too small a budget is refused at the first batch. Memory that depends on
 * the data is checked once it is known: the categories, a sparse table's cuts, the longest query
 * group, and scratch files that are in memory. */
#include "ingest/pack.h"

#include <malloc.h>

#include "base/number.h"
#include "input/libsvm/libsvm.h"
#include "pagefile/writer.h"

enum {
    /* An allowance for a feature's name, and for a reader's state for its column. */
    NAMED_FEATURE_BYTES = 256,
    /* The least memory to reserve for the steps after the last row. The reader uses it until then,
     * and needs this much to decompress zstd at its default level. */
    LEAST_FINISHING_BYTES = 11 << 18,
};

/* The memory that each thread needs. */
static uint64_t thread_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    return pgb_max(pgb_cuts_thread_bytes(schema, packing->sparse),
                   pgb_row_layout_thread_bytes(&schema->columns, packing->sparse));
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

/* The smallest possible page, which must hold one row and the longest query group. */
static uint64_t least_page_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t cell_bytes = schema->max_bin > PGB_BYTE_VALUES ? sizeof(uint32_t) : 1;
    const uint64_t widest_row_bytes =
        packing->sparse ? 0 : schema->columns.feature_count * cell_bytes + 16;
    return pgb_max(
        widest_row_bytes,
        pgb_max_page_bytes(packing->pagefile, pgb_max(packing->summary.most_group_rows, 1)));
}

/* The peak memory of the steps that follow the last row, not counting each thread's own. */
static uint64_t finishing_bytes(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t page_bytes =
        pgb_max(pgb_pack_page_bytes(packing->params, budget_bytes), least_page_bytes(packing));
    const uint64_t columns = packing->sparse ? schema->column_count : schema->columns.feature_count;
    const uint64_t writing_bytes = pgb_writer_bytes(page_bytes, columns) +
                                   pgb_binning_bytes(&schema->columns, packing->sparse);
    /* Writing the file's header needs no more memory than the schema does. */
    return pgb_max(pgb_max(pgb_cuts_shared_bytes(schema, packing->sparse), writing_bytes),
                   pgb_max(schema_bytes(packing), LEAST_FINISHING_BYTES));
}

/* The memory used by scratch files if the scratch folder is in memory: the spool, and also the
 * pages if they go to scratch, in which case `pagefile->file` is already open. */
static uint64_t scratch_memory_bytes(const struct pgb_packing *packing)
{
    const struct pgb_spool *spool = &packing->spool;
    const struct pgb_pagefile *pagefile = packing->pagefile;
    if (!spool->scratch_in_memory)
        return 0;
    return pgb_spool_scratch_bytes(spool) + pagefile->kept.stored_bytes +
           (pagefile->file.name ? pgb_max_page_bytes(pagefile, spool->rows) : 0);
}

/* The peak memory of packing with one thread. It counts a second copy of the schema where the
 * reader keeps its columns or there is training data to match; neither is larger than the schema.
 */
static uint64_t bytes_needed(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const bool sparse = packing->sparse;
    const uint64_t copies =
        sparse && !packing->like && !pgb_columns_have_gaps(&packing->pagefile->schema.columns) ? 1
                                                                                               : 2;
    return PGB_INPUT_BYTES + pgb_kept_writer_bytes(packing->pagefile->kept.column_count) +
           pgb_summary_bytes() + copies * schema_bytes(packing) +
           pgb_spool_bytes(&packing->pagefile->schema.columns, sparse) + thread_bytes(packing) +
           finishing_bytes(packing, budget_bytes) + scratch_memory_bytes(packing);
}

/* The budget that packing needs. A spool in memory takes half of what seemed spare before the first
 * row, so any need found since then counts twice. */
static uint64_t budget_needed(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const uint64_t unforeseen = packing->needed_bytes - packing->first_needed_bytes;
    const bool in_memory = packing->spools_in_memory && !packing->spool.scratch_in_memory;
    return bytes_needed(packing, budget_bytes) + (in_memory ? unforeseen : 0);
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
    /* Iterate to the smallest budget that works. The default page size grows with the budget, so
     * the need grows too, but more slowly. */
    uint64_t least = packing->budget_bytes;
    while (budget_needed(packing, least) > least)
        least = pgb_round_up(budget_needed(packing, least), 64 * PGB_KIB);
    const bool cuts_counted = !packing->sparse || (packing->like && !pgb_is_model(packing->like)) ||
                              packing->spool.rows > 0;
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s is too small to pack %u features; %s @{host_memory=%s}%s",
                    pgb_size_text(packing->budget_bytes).text,
                    packing->pagefile->schema.columns.feature_count,
                    cuts_counted ? "the smallest that works is" : "without their cuts, they need",
                    pgb_size_text(least).text,
                    packing->params->page_size > PGB_SCRATCH_PAGE_BYTES
                        ? ", or less with a smaller @{page_size}"
                        : "");
}

/* Updates the estimate of the memory needed from the rows so far. If the budget is too small, fails
 * with a message that names one that works. */
static pgb_status check_budget(struct pgb_packing *packing, pgb_error *error)
{
    packing->needed_bytes =
        pgb_max(packing->needed_bytes, bytes_needed(packing, packing->budget_bytes));
    packing->finishing_bytes = finishing_bytes(packing, packing->budget_bytes);
    if (packing->spool.rows == 0)
        packing->first_needed_bytes = packing->needed_bytes;
    if (budget_needed(packing, packing->budget_bytes) > packing->budget_bytes)
        return refuse_budget(packing, error);
    return PGB_OK;
}

static const struct pgb_columns *like_columns(const struct pgb_packing *packing)
{
    return packing->like ? &packing->like->pagefile.schema.columns : NULL;
}

static bool chooses_cuts(const struct pgb_packing *packing)
{
    return !packing->like || pgb_is_model(packing->like);
}

/* Sets the reading rules that the page file records, such as the spellings of missing and the date
 * format. They come from the training data or initial model if there is one, and otherwise from the
 * parameters. */
static pgb_status set_reading_rules(const struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_columns *columns = &packing->pagefile->schema.columns;
    const struct pgb_params *params = packing->params;
    const struct pgb_columns asked = {.missing = params->text.missing,
                                      .date_format = params->text.date_format,
                                      .loose_spelling = columns->loose_spelling,
                                      .absent_is_zero = params->absent == PGB_ABSENT_ZERO};
    if (pgb_is_model(packing->like) && pgb_missing_option_differs(params, like_columns(packing)))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model to continue was trained with another @{missing}; leave it out, "
                        "and the model's own applies");
    struct pgb_columns rules = packing->like ? *like_columns(packing) : asked;
    /* For training data, record the date format and spelling used here, so that the model reads
     * later input the same way. */
    if (chooses_cuts(packing)) {
        rules.date_format = asked.date_format ? asked.date_format : rules.date_format;
        rules.loose_spelling = asked.loose_spelling || rules.loose_spelling;
    }
    return pgb_columns_copy_parse_options(columns, &rules, error);
}

static pgb_status begin_schema(struct pgb_packing *packing, const struct pgb_columns *columns,
                               pgb_error *error)
{
    const struct pgb_schema *like = packing->like ? &packing->like->pagefile.schema : NULL;
    struct pgb_schema *schema = &packing->pagefile->schema;
    PGB_TRY(pgb_columns_copy(&schema->columns, columns, error));
    PGB_TRY(set_reading_rules(packing, error));
    const bool has_max_bin = like && like->max_bin > 0;
    PGB_TRY(pgb_schema_allocate(
        schema, has_max_bin ? like->max_bin : pgb_pack_max_bin(packing->params), error));
    if (like)
        memcpy(schema->fields, like->fields, columns->feature_count * sizeof *schema->fields);
    packing->level_order.reader_adds_levels =
        packing->keeps_new_levels && !columns->libsvm.is_libsvm;
    PGB_TRY(pgb_level_order_begin(&packing->level_order, schema, like, error));
    return pgb_summary_open(&packing->summary, packing->pagefile, error);
}

pgb_status pgb_packing_begin(struct pgb_packing *packing, const struct pgb_columns *columns,
                             pgb_error *error)
{
    const struct pgb_params *params = packing->params;
    struct pgb_sentinels *sentinels = &packing->spool.sentinels;
    PGB_TRY(begin_schema(packing, columns, error));
    const struct pgb_columns *settled = &packing->pagefile->schema.columns;
    if (pgb_params_given(params, "index_base"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "index_base cannot take effect on rows in memory, whose features count "
                        "from 0; leave it out");
    if (pgb_params_given(params, "absent") &&
        settled->absent_is_zero != (params->absent == PGB_ABSENT_ZERO))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "absent cannot take effect, because the training data had a different "
                        "setting; leave it out");
    sentinels->features = settled->features;
    return pgb_missing_open(&sentinels->missing, params, like_columns(packing), error);
}

static unsigned affordable_threads(const struct pgb_packing *packing)
{
    const uint64_t spare =
        packing->budget_bytes - packing->needed_bytes - packing->spool.memory.capacity;
    return (unsigned)pgb_min(pgb_params_threads(packing->params),
                             1 + spare / thread_bytes(packing));
}

/* Checks the budget, and starts the threads and the spool. It is called for the first batch,
 * because the memory needed depends on whether the rows are sparse. */
static pgb_status open_spool(struct pgb_packing *packing, bool sparse, pgb_error *error)
{
    packing->sparse = sparse;
    packing->spools_in_memory &= !sparse;
    packing->budget_bytes = pgb_params_host_budget(packing->params);
    PGB_TRY(check_budget(packing, error));
    PGB_TRY(pgb_pool_create(affordable_threads(packing), &packing->pool, error));
    const uint64_t spare = packing->budget_bytes - packing->needed_bytes -
                           (pgb_pool_size(packing->pool) - 1) * thread_bytes(packing);
    return pgb_spool_open(&packing->spool, &packing->pagefile->schema.columns, sparse,
                          packing->spools_in_memory ? spare / 2 : 0, packing->params, packing->pool,
                          error);
}

pgb_status pgb_packing_add(struct pgb_packing *packing, const struct pgb_batch *batch,
                           pgb_error *error)
{
    const uint64_t first_row = packing->spool.rows;
    if (batch->rows == 0)
        return PGB_OK;
    if (batch->rows > PGB_MAX_ROWS - first_row)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s passes the limit of %" PRIu64 " rows",
                        batch->source, PGB_MAX_ROWS);
    if (first_row == 0)
        PGB_TRY(open_spool(packing,
                           batch->row_starts && !packing->pagefile->schema.columns.absent_is_zero,
                           error));
    PGB_TRY(pgb_summary_add(&packing->summary, batch, first_row, error));
    PGB_TRY(pgb_spool_append(&packing->spool, batch, error));
    for (size_t row = 0; pgb_spool_width(&packing->spool, PGB_SECTION_WEIGHTS) && row < batch->rows;
         row++)
        packing->spool.has_zero_weights |= batch->weights[row] == 0;
    pgb_report_packing(
        packing->params,
        (pgb_pack_progress){.step = "reading",
                            .rows = packing->spool.rows,
                            .fraction = batch->fraction_read > 0 ? batch->fraction_read : -1});
    if (packing->spool.scratch_in_memory)
        PGB_TRY(check_budget(packing, error));
    return pgb_check_category_values(&packing->level_order, &packing->pagefile->schema,
                                     &packing->spool.sentinels, batch, first_row, error);
}

static pgb_status sink_begin(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct pgb_packing *packing = context;
    if (!columns->libsvm.is_libsvm)
        PGB_TRY(pgb_check_no_libsvm_options(packing->params, like_columns(packing), error));
    return begin_schema(packing, columns, error);
}

static pgb_status sink_take(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    struct pgb_packing *packing = context;
    if (!packing->noted_zeros)
        packing->noted_zeros = pgb_note_zeros(&packing->params->log, like_columns(packing), batch);
    return pgb_packing_add(packing, batch, error);
}

static pgb_status sink_begin_kept(void *context, const struct pgb_column *columns, uint32_t count,
                                  pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_kept_writer_open(&packing->kept, &packing->pagefile->kept, columns, count,
                                packing->params->text.scratch, error);
}

static pgb_status sink_keep(void *context, uint32_t column, const char *text, size_t length,
                            pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_kept_writer_add(&packing->kept, column, text, length, error);
}

static pgb_status sink_fill_in(void *context, uint32_t feature, const float *values,
                               pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_spool_fill_in(&packing->spool, feature, values, error);
}

static pgb_status sink_end(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_sort_all_levels(&packing->level_order, &packing->pagefile->schema, columns, error);
}

/* The memory that the file reader may use. It includes what is reserved for the steps after the
 * last row. */
static uint64_t spare_bytes(void *context)
{
    const struct pgb_packing *packing = context;
    if (packing->spool.rows == 0)
        return pgb_params_host_budget(packing->params);
    return packing->budget_bytes - packing->needed_bytes + packing->finishing_bytes -
           packing->spool.memory.capacity;
}

struct pgb_sink pgb_packing_sink(struct pgb_packing *packing)
{
    return (struct pgb_sink){.begin = sink_begin,
                             .take = sink_take,
                             .begin_kept = sink_begin_kept,
                             .keep = sink_keep,
                             .fill_in = sink_fill_in,
                             .end = sink_end,
                             .spare_bytes = spare_bytes,
                             .takes_arrays = true,
                             .context = packing};
}

static void note_constant_features(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    char list[256];
    size_t used = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint64_t present = packing->spool.present[feature];
        /* An index that a LIBSVM file never uses is not one of the user's columns. */
        if (schema->fields[feature].bins > 1 || (present > 0 && present < packing->spool.rows) ||
            (present == 0 && schema->columns.libsvm.is_libsvm))
            continue;
        const struct pgb_column *column = &schema->columns.features[feature];
        if (++count <= 6)
            used += (size_t)snprintf(list + used, sizeof list - used, ", %.36s",
                                     column->name ? column->name
                                                  : pgb_double_text(column->position).text);
    }
    if (count > 0)
        pgb_note(&packing->params->log, "columns that never vary, and cannot be split on: %s%s",
                 list + 2, count > 6 ? " and more" : "");
}

static pgb_status complete_schema(struct pgb_packing *packing, struct pgb_pool *pool,
                                  pgb_error *error)
{
    struct pgb_schema *schema = &packing->pagefile->schema;
    struct pgb_spool *spool = &packing->spool;
    if (chooses_cuts(packing)) {
        PGB_TRY(pgb_choose_cuts(schema, spool, packing->params->text.scratch, pool, error));
        note_constant_features(packing);
    }
    if (pgb_is_model(packing->like))
        PGB_TRY(pgb_add_thresholds(schema, &packing->like->pagefile.schema, error));
    else if (packing->like)
        PGB_TRY(pgb_schema_copy_cuts(schema, &packing->like->pagefile.schema, error));
    for (uint32_t feature = 0; feature < spool->features; feature++)
        schema->fields[feature].has_missing |= spool->present[feature] < spool->rows;
    PGB_TRY(pgb_choose_sparse_features(packing->pagefile, spool, pool, error));
    const struct pgb_label_summary *labels = &packing->pagefile->labels;
    pgb_schema_place_fields(schema, labels->least.label >= 0 &&
                                        labels->greatest.label <= UINT8_MAX &&
                                        labels->fraction.label == 0);
    return PGB_OK;
}

/* Completes the schema with a new thread pool, because the cuts and categories may leave memory for
 * fewer threads than at the start. */
static pgb_status complete_schema_in_budget(struct pgb_packing *packing, pgb_error *error)
{
    if (chooses_cuts(packing))
        pgb_bound_bins(&packing->pagefile->schema, &packing->spool);
    PGB_TRY(check_budget(packing, error));
    struct pgb_pool *pool = NULL;
    pgb_status status = pgb_pool_create(affordable_threads(packing), &pool, error);
    if (status == PGB_OK)
        status = complete_schema(packing, pool, error);
    pgb_pool_free(pool);
    return status;
}

/* Chooses the rows per page: what the page size allows, but at least the longest query group. */
static pgb_status choose_page_rows(struct pgb_packing *packing, uint32_t *rows, pgb_error *error)
{
    const uint64_t group_rows = packing->summary.most_group_rows;
    const uint64_t page_bytes = pgb_pack_page_bytes(packing->params, packing->budget_bytes);
    *rows = pgb_max(pgb_page_rows(packing->pagefile, packing->spool.rows, page_bytes), group_rows);
    if (pgb_max_page_bytes(packing->pagefile, group_rows) > PGB_MAX_PAGE_BYTES)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "a query group of %" PRIu64 " rows does not fit in the largest page, %s; "
                        "divide it, or leave some features out",
                        group_rows, pgb_size_text(PGB_MAX_PAGE_BYTES).text);
    return check_budget(packing, error);
}

pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error)
{
    struct pgb_spool *spool = &packing->spool;
    uint32_t page_rows = 0;
    PGB_TRY(pgb_spool_finish(spool, error));
    /* A page file's categories must be sorted, and those of a model from XGBoost may not be. */
    if (pgb_is_model(packing->like) && !packing->level_order.ranks)
        PGB_TRY(pgb_sort_feature_levels(&packing->level_order, &packing->pagefile->schema,
                                        like_columns(packing), error));
    PGB_TRY(pgb_summary_finish(&packing->summary, spool, pgb_label_ranks(&packing->level_order),
                               error));
    PGB_TRY(complete_schema_in_budget(packing, error));
    PGB_TRY(choose_page_rows(packing, &page_rows, error));
    PGB_TRY(pgb_write_pages(packing->pagefile, spool, &packing->level_order, &packing->kept,
                            page_rows, file, error));
    pgb_report_packing(packing->params, (pgb_pack_progress){.step = "binning",
                                                            .rows = spool->rows,
                                                            .fraction = 1,
                                                            .is_finished = true});
    return PGB_OK;
}

void pgb_packing_close(struct pgb_packing *packing)
{
    pgb_spool_close(&packing->spool);
    pgb_kept_writer_close(&packing->kept);
    pgb_summary_close(&packing->summary);
    pgb_level_order_close(&packing->level_order);
    pgb_pool_free(packing->pool);
    /* Otherwise malloc would keep the freed memory, outside the budget of the training to come. */
    if (packing->pool)
        malloc_trim(0);
    packing->pool = NULL;
}
