/* Packs a table: takes its rows, chooses the quantile cuts, and then bins the rows into pages. */
#include "ingest/pack.h"

#include <malloc.h>

#include "base/number.h"
#include "input/libsvm/libsvm.h"

enum {
    SUMMED_ROWS = 1 << 12
};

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

pgb_status pgb_packing_add(struct pgb_packing *packing, const struct pgb_batch *batch,
                           pgb_error *error)
{
    struct pgb_schema *schema = &packing->pagefile->schema;
    struct pgb_spool *spool = &packing->spool;
    const uint64_t first_row = spool->rows;
    if (batch->rows == 0)
        return PGB_OK;
    if (batch->rows > PGB_MAX_ROWS - first_row)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s passes the limit of %" PRIu64 " rows",
                        batch->source, PGB_MAX_ROWS);
    if (first_row == 0)
        PGB_TRY(pgb_packing_open_storage(packing, batch, error));
    PGB_TRY(pgb_summary_add(&packing->summary, batch, first_row, spool->pool, error));
    PGB_TRY(pgb_spool_append(spool, batch, error));
    if (packing->sparse) {
        PGB_TRY(pgb_check_sparse_values(&packing->level_order, schema, &spool->sentinels, batch,
                                        first_row, error));
    } else {
        PGB_TRY(pgb_dense_add(&packing->dense, batch, error));
        PGB_TRY(pgb_check_dense_values(&packing->level_order, schema, &packing->dense, batch,
                                       first_row, error));
    }
    const double fraction = spool->rows <= packing->expected_rows
                                ? (double)spool->rows / (double)packing->expected_rows
                                : batch->fraction_read;
    pgb_report_packing(packing->params,
                       (pgb_pack_progress){.step = "reading",
                                           .rows = spool->rows,
                                           .fraction = fraction > 0 ? fraction : -1});
    return packing->budget.scratch_in_memory ? pgb_packing_check_budget(packing, error) : PGB_OK;
}

static pgb_status sink_begin(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct pgb_packing *packing = context;
    if (!columns->libsvm.is_libsvm)
        PGB_TRY(pgb_check_no_libsvm_options(packing->params, like_columns(packing), error));
    packing->is_spelling_loose = columns->loose_spelling;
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

static pgb_status sink_overflow(void *context, uint32_t feature, struct pgb_text text,
                                pgb_error *error)
{
    return pgb_overflow_add(context, feature, text, error);
}

static pgb_status sink_fill_in(void *context, uint32_t feature, const float *values,
                               pgb_error *error)
{
    struct pgb_packing *packing = context;
    return packing->spool.rows > 0 ? pgb_dense_fill_in(&packing->dense, feature, values, error)
                                   : PGB_OK;
}

static pgb_status sink_end(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_sort_all_levels(&packing->level_order, &packing->pagefile->schema, columns, error);
}

static uint64_t spare_bytes(void *context)
{
    return pgb_packing_reader_bytes(context);
}

static pgb_status make_room(void *context, pgb_error *error)
{
    return pgb_packing_make_room(context, error);
}

struct pgb_sink pgb_packing_sink(struct pgb_packing *packing)
{
    return (struct pgb_sink){.begin = sink_begin,
                             .take = sink_take,
                             .begin_kept = sink_begin_kept,
                             .keep = sink_keep,
                             .overflow = sink_overflow,
                             .fill_in = sink_fill_in,
                             .end = sink_end,
                             .spare_bytes = spare_bytes,
                             .make_room = make_room,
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
        const uint64_t present = packing->spool.table_present[feature];
        /* An index that a LIBSVM file never uses is not one of the user's columns. */
        if (schema->fields[feature].bins > 1 ||
            (present > 0 && present < packing->spool.table_rows) ||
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

static pgb_status complete_schema(struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_schema *schema = &packing->pagefile->schema;
    struct pgb_spool *spool = &packing->spool;
    if (chooses_cuts(packing))
        pgb_bound_bins(schema, spool);
    PGB_TRY(pgb_packing_check_budget(packing, error));
    if (chooses_cuts(packing)) {
        PGB_TRY(pgb_schema_allocate_cuts(schema, error));
        PGB_TRY(pgb_packing_choose_cuts(packing, error));
        pgb_schema_trim_cuts(schema);
        note_constant_features(packing);
    }
    if (pgb_is_model(packing->like))
        PGB_TRY(pgb_add_thresholds(schema, &packing->like->pagefile.schema, error));
    else if (packing->like)
        PGB_TRY(pgb_schema_copy_cuts(schema, &packing->like->pagefile.schema, error));
    for (uint32_t feature = 0; feature < spool->features; feature++)
        schema->fields[feature].has_missing |= spool->table_present[feature] < spool->table_rows;
    PGB_TRY(pgb_choose_sparse_features(packing->pagefile, spool, &packing->dense, error));
    const struct pgb_label_summary *labels = &packing->pagefile->labels;
    uint64_t needs_floats = labels->least.label < 0 || labels->greatest.label > UINT8_MAX ||
                            labels->fraction.label != 0;
    PGB_TRY(pgb_allreduce_max(packing->comm, &needs_floats, 1, error));
    pgb_schema_place_fields(schema, !needs_floats);
    return PGB_OK;
}

/* Refuses a last row whose label is the sum of the others. That label is beyond all the others, so
 * for most tables in one process there is no need to add them up. */
static pgb_status check_last_row(const struct pgb_packing *packing, pgb_error *error)
{
    const struct pgb_spool *spool = &packing->spool;
    if (packing->pagefile->schema.columns.label.categorical ||
        spool->widths[PGB_SPOOLED_LABELS] > 1 ||
        (!packing->comm && packing->summary.last_extreme_row + 1 < spool->rows))
        return PGB_OK;
    struct pgb_totals totals = {0};
    float labels[SUMMED_ROWS];
    for (uint64_t first = 0; first < spool->rows; first += SUMMED_ROWS) {
        const struct pgb_batch batch = {.rows = pgb_min(SUMMED_ROWS, spool->rows - first),
                                        .labels = labels,
                                        .source = "the data"};
        PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_LABELS, first, batch.rows, labels, error));
        pgb_totals_add(&totals, &batch);
    }
    return pgb_totals_check_all(&totals, packing->comm, error);
}

static pgb_status require_weight(const struct pgb_packing *packing, pgb_error *error)
{
    uint64_t has_weight = packing->pagefile->labels.weight_sum > 0;
    PGB_TRY(pgb_allreduce_max(packing->comm, &has_weight, 1, error));
    if (has_weight)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "every weight is 0, so no row counts; check the column that @{weight} names");
}

/* Ends the reading, and counts the whole table's rows and values. */
static pgb_status count_table(struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_spool *spool = &packing->spool;
    if (packing->comm)
        PGB_TRY(pgb_packing_join_team(packing, error));
    else
        spool->table_rows = spool->rows;
    if (packing->is_from_memory)
        PGB_TRY(check_last_row(packing, error));
    PGB_TRY(pgb_spool_finish(spool, error));
    if (!packing->sparse)
        PGB_TRY(pgb_dense_finish(&packing->dense, spool->present, error));
    if (!pgb_is_single_rank(packing->comm))
        return pgb_packing_merge_counts(packing, error);
    spool->table_present = spool->present;
    return PGB_OK;
}

pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error)
{
    struct pgb_spool *spool = &packing->spool;
    /* The next steps spend the reader's share of the budget, which malloc may still hold. */
    if (!packing->is_from_memory)
        malloc_trim(0);
    PGB_TRY(count_table(packing, error));
    /* A page file's categories must be sorted, and those of a model from XGBoost may not be. */
    if (pgb_is_model(packing->like) && !packing->level_order.ranks)
        PGB_TRY(pgb_sort_feature_levels(&packing->level_order, &packing->pagefile->schema,
                                        like_columns(packing), error));
    if (packing->is_from_memory && !pgb_is_single_rank(packing->comm))
        PGB_TRY(pgb_packing_merge_classes(packing, error));
    PGB_TRY(pgb_packing_trim_categories(packing, error));
    PGB_TRY(pgb_summary_finish(&packing->summary, spool, pgb_label_ranks(&packing->level_order),
                               error));
    PGB_TRY(require_weight(packing, error));
    PGB_TRY(complete_schema(packing, error));
    PGB_TRY(pgb_packing_write_pages(packing, file, error));
    pgb_report_packing(packing->params, (pgb_pack_progress){.step = "binning",
                                                            .rows = spool->rows,
                                                            .fraction = 1,
                                                            .is_finished = true});
    return PGB_OK;
}

void pgb_packing_close(struct pgb_packing *packing)
{
    pgb_dense_close(&packing->dense);
    pgb_spool_close(&packing->spool);
    pgb_kept_writer_close(&packing->kept);
    pgb_summary_close(&packing->summary);
    pgb_level_order_close(&packing->level_order);
    pgb_overflow_close(packing);
    pgb_device_close(packing->gpu);
    pgb_device_close(packing->cpu);
    /* Otherwise malloc would keep the freed memory, outside the budget of the training to come. */
    if (packing->cpu)
        malloc_trim(0);
    packing->cpu = packing->gpu = NULL;
}
