/* Packing: spool the rows, choose the cuts, then bin the spool into pages. */
#include "binning/pack.h"

#include "base/number.h"
#include "binning/cuts.h"
#include "binning/listing.h"
#include "binning/pages.h"
#include "binning/thresholds.h"
#include "input/libsvm/rules.h"

static const struct pgb_columns *like_columns(const struct pgb_packing *packing)
{
    return packing->like ? &packing->like->pagefile.schema.columns : NULL;
}

static bool chooses_cuts(const struct pgb_packing *packing)
{
    return !packing->like || pgb_is_model(packing->like);
}

/* A file has the rules of the one that it is like, whatever else its text needed. */
static pgb_status settle_rules(const struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_columns *columns = &packing->pagefile->schema.columns;
    const struct pgb_params *params = packing->params;
    const struct pgb_columns asked = {.missing = params->text.missing,
                                      .date_format = params->text.date_format,
                                      .loose_spelling = columns->loose_spelling,
                                      .absent_is_zero = params->absent == PGB_ABSENT_ZERO};
    if (pgb_is_model(packing->like) && pgb_is_new_missing(params, like_columns(packing)))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model to continue was trained with another --missing; leave it out, "
                        "and the model's own applies");
    struct pgb_columns rules = packing->like ? *like_columns(packing) : asked;
    /* The model that is trained on these rows must read them as they were read here. */
    if (chooses_cuts(packing)) {
        rules.date_format = asked.date_format ? asked.date_format : rules.date_format;
        rules.loose_spelling = asked.loose_spelling || rules.loose_spelling;
    }
    return pgb_columns_follow(columns, &rules, error);
}

static pgb_status begin_schema(struct pgb_packing *packing, const struct pgb_columns *columns,
                               pgb_error *error)
{
    const struct pgb_schema *like = packing->like ? &packing->like->pagefile.schema : NULL;
    struct pgb_schema *schema = &packing->pagefile->schema;
    PGB_TRY(pgb_columns_copy(&schema->columns, columns, error));
    PGB_TRY(settle_rules(packing, error));
    const bool has_max_bin = like && like->max_bin > 0;
    PGB_TRY(pgb_schema_allocate(
        schema, has_max_bin ? like->max_bin : pgb_pack_max_bin(packing->params), error));
    if (like)
        memcpy(schema->fields, like->fields, columns->feature_count * sizeof *schema->fields);
    packing->coding.reader_adds_levels = packing->keeps_new_levels && !columns->libsvm.is_libsvm;
    PGB_TRY(pgb_coding_begin(&packing->coding, schema, like, error));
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
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "absent cannot take effect, because the training data had the other; leave it out");
    sentinels->features = settled->features;
    return pgb_missing_open(&sentinels->missing, params, like_columns(packing), error);
}

static unsigned affordable_threads(const struct pgb_packing *packing)
{
    const uint64_t spare =
        packing->budget_bytes - packing->needed_bytes - packing->spool.hold.capacity;
    return (unsigned)pgb_min(pgb_params_threads(packing->params),
                             1 + spare / pgb_packing_thread_bytes(packing));
}

/* What the rows cost depends on whether they are sparse, so this waits for the first. */
static pgb_status open_spool(struct pgb_packing *packing, bool sparse, pgb_error *error)
{
    packing->sparse = sparse;
    packing->outruns_disk &= !sparse;
    packing->budget_bytes = pgb_params_host_budget(packing->params);
    PGB_TRY(pgb_packing_check_budget(packing, error));
    PGB_TRY(pgb_pool_create(affordable_threads(packing), &packing->pool, error));
    const uint64_t spare = packing->budget_bytes - packing->needed_bytes -
                           (pgb_pool_size(packing->pool) - 1) * pgb_packing_thread_bytes(packing);
    return pgb_spool_open(&packing->spool, &packing->pagefile->schema.columns, sparse,
                          packing->outruns_disk ? spare / 2 : 0, packing->params, packing->pool,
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
    if (packing->spool.scratch_in_memory)
        PGB_TRY(pgb_packing_check_budget(packing, error));
    return pgb_coding_admit(&packing->coding, &packing->pagefile->schema, &packing->spool.sentinels,
                            batch, first_row, error);
}

static pgb_status begin(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct pgb_packing *packing = context;
    if (!columns->libsvm.is_libsvm)
        PGB_TRY(pgb_check_no_new_rule(packing->params, like_columns(packing), error));
    return begin_schema(packing, columns, error);
}

static pgb_status take(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    struct pgb_packing *packing = context;
    if (!packing->noted_zeros)
        packing->noted_zeros = pgb_note_zeros(&packing->params->log, like_columns(packing), batch);
    return pgb_packing_add(packing, batch, error);
}

static pgb_status fill_in(void *context, uint32_t feature, const float *values, pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_spool_fill_in(&packing->spool, feature, values, error);
}

static pgb_status end(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_coding_sort(&packing->coding, &packing->pagefile->schema, columns, error);
}

static uint64_t spare_bytes(void *context)
{
    const struct pgb_packing *packing = context;
    if (packing->spool.rows == 0)
        return pgb_params_host_budget(packing->params);
    return packing->budget_bytes - packing->needed_bytes + packing->later_bytes -
           packing->spool.hold.capacity;
}

struct pgb_sink pgb_packing_sink(struct pgb_packing *packing)
{
    return (struct pgb_sink){.begin = begin,
                             .take = take,
                             .fill_in = fill_in,
                             .end = end,
                             .spare_bytes = spare_bytes,
                             .context = packing};
}

static void list_constant_features(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    char list[256];
    size_t used = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint64_t present = packing->spool.present[feature];
        /* LIBSVM text does not have the columns that it leaves unused. */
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
        list_constant_features(packing);
    }
    if (pgb_is_model(packing->like))
        PGB_TRY(pgb_add_thresholds(schema, &packing->like->pagefile.schema, error));
    else if (packing->like)
        PGB_TRY(pgb_schema_copy_cuts(schema, &packing->like->pagefile.schema, error));
    for (uint32_t feature = 0; feature < spool->features; feature++)
        schema->fields[feature].has_missing |= spool->present[feature] < spool->rows;
    PGB_TRY(pgb_choose_listing(schema, spool, pool, error));
    const struct pgb_label_summary *labels = &packing->pagefile->labels;
    pgb_schema_place(schema, labels->least.label >= 0 && labels->greatest.label <= UINT8_MAX &&
                                 labels->fraction.label == 0);
    return PGB_OK;
}

/* The cuts and the levels may have left room for fewer threads than at first. */
static pgb_status complete_schema_in_budget(struct pgb_packing *packing, pgb_error *error)
{
    if (chooses_cuts(packing))
        pgb_bound_bins(&packing->pagefile->schema, &packing->spool);
    PGB_TRY(pgb_packing_check_budget(packing, error));
    struct pgb_pool *pool = NULL;
    pgb_status status = pgb_pool_create(affordable_threads(packing), &pool, error);
    if (status == PGB_OK)
        status = complete_schema(packing, pool, error);
    pgb_pool_free(pool);
    return status;
}

/* A page must have room for the longest query group. */
static pgb_status choose_page_rows(struct pgb_packing *packing, uint32_t *rows, pgb_error *error)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t group_rows = packing->summary.most_group_rows;
    const uint64_t page_bytes = pgb_pack_page_bytes(packing->params, packing->budget_bytes);
    *rows = pgb_max(pgb_schema_page_rows(schema, packing->spool.rows, page_bytes), group_rows);
    if (group_rows * pgb_schema_row_bytes(schema) > PGB_MAX_PAGE_BYTES)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "a query group of %" PRIu64 " rows does not fit in the largest page, %s; "
                        "divide it, or leave some features out",
                        group_rows, pgb_size_text(PGB_MAX_PAGE_BYTES).text);
    return pgb_packing_check_budget(packing, error);
}

pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error)
{
    struct pgb_spool *spool = &packing->spool;
    uint32_t page_rows = 0;
    PGB_TRY(pgb_spool_seal(spool, error));
    /* XGBoost's models need not list their categories in order, as a page file must. */
    if (pgb_is_model(packing->like) && !packing->coding.ranks)
        PGB_TRY(pgb_coding_sort_features(&packing->coding, &packing->pagefile->schema,
                                         like_columns(packing), error));
    PGB_TRY(pgb_summary_finish(&packing->summary, spool, pgb_label_ranks(&packing->coding), error));
    PGB_TRY(complete_schema_in_budget(packing, error));
    PGB_TRY(choose_page_rows(packing, &page_rows, error));
    return pgb_write_pages(packing->pagefile, spool, &packing->coding, page_rows, file, error);
}

void pgb_packing_close(struct pgb_packing *packing)
{
    pgb_spool_close(&packing->spool);
    pgb_summary_close(&packing->summary);
    pgb_coding_close(&packing->coding);
    pgb_pool_free(packing->pool);
    packing->pool = NULL;
}
