/* Packing: spool the rows, choose the cuts, then bin the spool into pages. */
#include "binning/pack.h"

#include <inttypes.h>

#include "base/number.h"
#include "binning/cuts.h"
#include "binning/encode.h"

/* The peak with one thread, supposing rows as wide as they can be. */
static uint64_t bytes_needed(const struct pgb_params *params, const struct pgb_columns *columns,
                             uint64_t budget_bytes)
{
    const uint64_t features = columns->feature_count;
    const uint64_t schema_bytes = features * (pgb_pack_max_bin(params) * sizeof(float) + 256);
    const uint64_t page_bytes = pgb_max(pgb_pack_page_bytes(params, budget_bytes), features + 16);
    const uint64_t writer_bytes = 3 * (page_bytes + (uint64_t)PGB_SECTION_COUNT * PGB_SECTOR_BYTES);
    return PGB_INPUT_BYTES + 2 * schema_bytes + pgb_spool_bytes(columns) + pgb_cuts_bytes(columns) +
           pgb_encode_bytes(columns) + writer_bytes;
}

static pgb_status refuse_budget(const struct pgb_packing *packing,
                                const struct pgb_columns *columns, pgb_error *error)
{
    /* The default page grows with the budget, so the need does too, but more slowly. */
    uint64_t least = packing->budget_bytes;
    while (bytes_needed(packing->params, columns, least) > least)
        least = pgb_round_up(bytes_needed(packing->params, columns, least), 64 * PGB_KIB);
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s is too small to pack %u features; the smallest that works "
                    "is --host-memory %s%s",
                    pgb_size_text(packing->budget_bytes).text, columns->feature_count,
                    pgb_size_text(least).text,
                    packing->params->page_size > PGB_SCRATCH_PAGE_BYTES
                        ? ", or less with a smaller --page-size"
                        : "");
}

pgb_status pgb_packing_begin(struct pgb_packing *packing, const struct pgb_columns *columns,
                             pgb_error *error)
{
    const struct pgb_params *params = packing->params;
    packing->budget_bytes = pgb_params_host_budget(params);
    const uint64_t needed = bytes_needed(params, columns, packing->budget_bytes);
    packing->needed_bytes = needed;
    if (needed > packing->budget_bytes)
        return refuse_budget(packing, columns, error);
    const uint64_t affordable = 1 + (packing->budget_bytes - needed) / pgb_cuts_bytes(columns);
    const unsigned threads = (unsigned)pgb_min(pgb_params_threads(params), affordable);
    PGB_TRY(pgb_pool_create(threads, &packing->pool, error));

    struct pgb_schema *schema = &packing->pagefile->schema;
    PGB_TRY(pgb_columns_copy(&schema->columns, columns, error));
    const uint32_t max_bin = packing->like ? packing->like->max_bin : pgb_pack_max_bin(params);
    PGB_TRY(pgb_schema_allocate(schema, max_bin, error));
    packing->pagefile->labels.least.label = INFINITY;
    packing->pagefile->labels.greatest.label = -INFINITY;
    const uint64_t spare = packing->budget_bytes - needed - (threads - 1) * pgb_cuts_bytes(columns);
    return pgb_spool_open(&packing->spool, columns, packing->outruns_disk ? spare / 2 : 0,
                          params->text.scratch, packing->pool, error);
}

/* Only the file's own name is kept: a page file travels, and its maker's folders should not. */
static void testify(struct pgb_witness *witness, const struct pgb_batch *batch, uint64_t first_row,
                    size_t row)
{
    const char *slash = strrchr(batch->source, '/');
    witness->label = batch->labels[row];
    if (batch->lines)
        snprintf(witness->origin, sizeof witness->origin, "%.255s, line %" PRIu64 ", column %u",
                 slash ? slash + 1 : batch->source, batch->lines[row], batch->label_position + 1);
    else
        snprintf(witness->origin, sizeof witness->origin, "row %" PRIu64, first_row + row);
}

/* The sums go row by row, so they do not depend on where batches end. */
static void summarize_labels(const struct pgb_packing *packing, const struct pgb_batch *batch)
{
    struct pgb_label_summary *summary = &packing->pagefile->labels;
    const bool weighted = pgb_columns_have_weight(&packing->pagefile->schema.columns);
    size_t least = 0; /* rows counted from 1, or 0 if this batch sets no record */
    size_t greatest = 0;
    for (size_t row = 0; row < batch->rows; row++) {
        const float label = batch->labels[row];
        const double weight = weighted ? (double)batch->weights[row] : 1;
        if (label < summary->least.label) {
            summary->least.label = label;
            least = row + 1;
        }
        if (label > summary->greatest.label) {
            summary->greatest.label = label;
            greatest = row + 1;
        }
        if (summary->fraction.label == 0 && label != truncf(label))
            testify(&summary->fraction, batch, packing->spool.rows, row);
        summary->weighted_sum += weight * (double)label;
        summary->weight_sum += weight;
    }
    if (least > 0)
        testify(&summary->least, batch, packing->spool.rows, least - 1);
    if (greatest > 0)
        testify(&summary->greatest, batch, packing->spool.rows, greatest - 1);
}

pgb_status pgb_packing_add(struct pgb_packing *packing, const struct pgb_batch *batch,
                           pgb_error *error)
{
    if (batch->rows > PGB_MAX_ROWS - packing->spool.rows)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s passes the limit of %" PRIu64 " rows",
                        batch->source, PGB_MAX_ROWS);
    summarize_labels(packing, batch);
    return pgb_spool_append(&packing->spool, batch, error);
}

static pgb_status begin(void *packing, const struct pgb_columns *columns, pgb_error *error)
{
    return pgb_packing_begin(packing, columns, error);
}

static pgb_status take(void *packing, const struct pgb_batch *batch, pgb_error *error)
{
    return pgb_packing_add(packing, batch, error);
}

struct pgb_sink pgb_packing_sink(struct pgb_packing *packing)
{
    return (struct pgb_sink){.begin = begin, .take = take, .context = packing};
}

static void list_constant_features(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    char list[256];
    size_t used = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint64_t present = packing->spool.present[feature];
        if (schema->fields[feature].bins > 1 || (present > 0 && present < packing->spool.rows))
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
    const size_t features = schema->columns.feature_count;
    if (packing->like) {
        memcpy(schema->fields, packing->like->fields, features * sizeof *schema->fields);
        memcpy(schema->cuts, packing->like->cuts, features * schema->max_bin * sizeof(float));
    } else {
        PGB_TRY(pgb_choose_cuts(schema, &packing->spool, packing->pool, error));
        list_constant_features(packing);
    }
    for (size_t feature = 0; feature < features; feature++)
        schema->fields[feature].has_missing |=
            packing->spool.present[feature] < packing->spool.rows;
    const struct pgb_label_summary *labels = &packing->pagefile->labels;
    pgb_schema_lay_out(schema, labels->least.label >= 0 && labels->greatest.label <= UINT8_MAX &&
                                   labels->fraction.label == 0);
    return PGB_OK;
}

pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error)
{
    if (packing->pagefile->labels.weight_sum == 0)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "every weight is 0, so no row counts; check the column that --weight names");
    PGB_TRY(pgb_spool_seal(&packing->spool, error));
    PGB_TRY(complete_schema(packing, error));
    struct pgb_writer writer = {0};
    pgb_status status =
        pgb_writer_open(&writer, packing->pagefile, file, packing->pool, packing->spool.rows,
                        pgb_pack_page_bytes(packing->params, packing->budget_bytes), error);
    if (status == PGB_OK)
        status = pgb_encode_spool(&packing->spool, &writer, error);
    pgb_writer_close(&writer);
    return status;
}

void pgb_packing_close(struct pgb_packing *packing)
{
    pgb_spool_close(&packing->spool);
    pgb_pool_free(packing->pool);
    packing->pool = NULL;
}
