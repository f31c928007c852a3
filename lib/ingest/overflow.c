/* Keeps the commonest categories of a feature that has more than PGB_MAX_BINS.
 *
 * A reader gives codes to the first categories that it meets, and the text of each cell of a later
 * one waits on scratch. After the last row all are counted exactly, so the choice does not depend
 * on the order of the rows or on the memory. The scans that follow see the new codes. */
#include "ingest/pack.h"
#include "input/categories.h"

/* Added to the count of a category of the training data or initial model, which must be kept.
 * It exceeds any number of rows, and does not overflow if every process adds it. */
#define KNOWN_BONUS (UINT64_C(1) << 44)
#define MOST_TABLE_BYTES (256 * PGB_MIB)

static pgb_status find_overflow(struct pgb_packing *packing, uint32_t feature,
                                struct pgb_overflow **found, pgb_error *error)
{
    size_t i = 0;
    while (i < packing->overflow_count && packing->overflows[i].feature != feature)
        i++;
    if (i == packing->overflow_count) {
        PGB_TRY(pgb_grow(&packing->overflows, &packing->overflow_capacity, i + 1,
                         sizeof *packing->overflows, error));
        packing->overflows[packing->overflow_count++] = (struct pgb_overflow){.feature = feature};
    }
    *found = &packing->overflows[i];
    return PGB_OK;
}

pgb_status pgb_overflow_add(struct pgb_packing *packing, uint32_t feature, struct pgb_text text,
                            pgb_error *error)
{
    struct pgb_overflow *overflow = NULL;
    PGB_TRY(find_overflow(packing, feature, &overflow, error));
    overflow->cells++;
    return pgb_text_file_add(&overflow->texts, packing->params, text, 1, error);
}

/* The reader gave the first codes to these categories. */
static uint32_t known_levels(const struct pgb_packing *packing, uint32_t feature)
{
    return packing->like ? packing->like->pagefile.schema.columns.features[feature].levels.count
                         : 0;
}

static bool has_too_many(const struct pgb_packing *packing, uint32_t feature)
{
    const uint32_t *read_counts = packing->level_order.read_counts;
    return packing->pagefile->schema.columns.features[feature].levels.count > PGB_MAX_BINS ||
           (read_counts && read_counts[feature] > PGB_MAX_BINS);
}

/* `overflows` has room for a flag for each feature, which is set if it does in any process. */
static pgb_status list_overflows(struct pgb_packing *packing, uint64_t *overflows, pgb_error *error)
{
    const struct pgb_columns *columns = &packing->pagefile->schema.columns;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        overflows[feature] = has_too_many(packing, feature);
    for (size_t i = 0; i < packing->overflow_count; i++)
        overflows[packing->overflows[i].feature] = true;
    PGB_TRY(pgb_allreduce_max(packing->comm, overflows, columns->feature_count, error));
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        if (!overflows[feature])
            continue;
        if (packing->is_from_memory || known_levels(packing, feature) > PGB_MAX_BINS)
            return PGB_FAIL(
                error, PGB_ERROR_DATA,
                "column '%s' has more than %d categories; merge the rare ones, or leave "
                "it out with @{drop}",
                pgb_column_title(&columns->features[feature]).text, PGB_MAX_BINS);
        PGB_TRY(find_overflow(packing, feature, &(struct pgb_overflow *){NULL}, error));
    }
    return PGB_OK;
}

pgb_status pgb_overflow_finish(struct pgb_packing *packing, pgb_error *error)
{
    uint64_t *overflows = NULL;
    if (!pgb_features_have_levels(&packing->pagefile->schema.columns))
        return PGB_OK;
    PGB_TRY(PGB_NEW(overflows, packing->spool.features, error));
    const pgb_status status = list_overflows(packing, overflows, error);
    free(overflows);
    return status;
}

static pgb_status count_block(void *context, struct pgb_value_block block, uint64_t first_row,
                              pgb_error *error)
{
    const struct pgb_packing *packing = context;
    const struct pgb_dense *dense = &packing->dense;
    PGB_TRY(pgb_dense_fetch(dense, &block, error));
    for (size_t i = 0; i < packing->overflow_count; i++) {
        const uint32_t feature = packing->overflows[i].feature;
        const float *values = pgb_block_column(block, feature - dense->scan->first_feature);
        const float *tag_values = dense->tag_values[feature];
        const float read_count = (float)packing->level_order.read_counts[feature];
        for (size_t row = 0; row < block.rows; row++) {
            const bool has_tag = tag_values && isnan(values[row]);
            const float code = has_tag ? tag_values[pgb_nan_payload(values[row])] : values[row];
            if (code >= 0 && code < read_count)
                packing->overflows[i].counts[(uint32_t)code]++;
        }
    }
    return PGB_OK;
}

static pgb_status count_codes(struct pgb_packing *packing, pgb_error *error)
{
    uint32_t first = UINT32_MAX;
    uint32_t last = 0;
    for (size_t i = 0; i < packing->overflow_count; i++) {
        struct pgb_overflow *overflow = &packing->overflows[i];
        first = (uint32_t)pgb_min(first, overflow->feature);
        last = (uint32_t)pgb_max(last, overflow->feature);
        PGB_TRY(
            PGB_NEW(overflow->counts, packing->level_order.read_counts[overflow->feature], error));
    }
    const struct pgb_scan scan = {"counting categories", first, last - first + 1, count_block,
                                  packing};
    return pgb_dense_scan(&packing->dense, &scan, error);
}

enum {
    BUFFERED_CODES = 4096
};

/* The choice of one feature's categories. */
struct choice {
    struct pgb_packing *packing;
    struct pgb_overflow *overflow;
    struct pgb_column *column; /* in the schema, with the categories that had codes */
    struct pgb_commonest commonest;
    struct pgb_levels chosen;
    struct pgb_dictionary dictionary; /* of `chosen` */
    uint64_t chosen_cells;
    struct pgb_renumbering *renumbering;
    uint16_t buffer[BUFFERED_CODES];
};

static const char *text_of_code(const struct choice *choice, uint32_t read_code)
{
    const uint32_t *ranks =
        pgb_feature_ranks(&choice->packing->level_order, choice->overflow->feature);
    return choice->column->levels.texts[ranks[read_code]];
}

/* Appends the categories that have codes to the overflow's texts, and counts them all. */
static pgb_status count_categories(struct choice *choice, uint64_t memory_bytes, pgb_error *error)
{
    const struct pgb_packing *packing = choice->packing;
    struct pgb_overflow *overflow = choice->overflow;
    const uint32_t known = known_levels(packing, overflow->feature);
    uint64_t level_bytes = 0;
    for (uint32_t code = 0; code < choice->renumbering->read_count; code++) {
        const struct pgb_text text = {text_of_code(choice, code),
                                      strlen(text_of_code(choice, code))};
        level_bytes += text.length + PGB_LEVEL_BYTES;
        PGB_TRY(pgb_text_file_add(&overflow->texts, packing->params, text,
                                  overflow->counts[code] + (code < known ? KNOWN_BONUS : 0),
                                  error));
    }
    choice->commonest = (struct pgb_commonest){
        .params = packing->params,
        .most_items = PGB_MAX_BINS,
        .is_loose = choice->dictionary.loose,
        .is_numeric = choice->column->levels.numeric,
        .table_bytes = pgb_min(memory_bytes / 3, MOST_TABLE_BYTES),
        .most_item_bytes = level_bytes + memory_bytes / 3,
    };
    return pgb_is_single_rank(packing->comm)
               ? pgb_find_commonest(&choice->commonest, &overflow->texts, error)
               : pgb_find_commonest_of_all(&choice->commonest, packing->comm, &overflow->texts,
                                           error);
}

static int compare_items(const void *a, const void *b, void *is_numeric)
{
    return pgb_compare_levels(((const struct pgb_counted_text *)a)->text,
                              ((const struct pgb_counted_text *)b)->text, *(bool *)is_numeric);
}

/* Moves the commonest categories to `chosen`, in a page file's order. If not all fit, those that
 * occur once go too, since ids teach nothing. One stays, to show that the column holds text. */
static pgb_status choose_levels(struct choice *choice, pgb_error *error)
{
    struct pgb_commonest *commonest = &choice->commonest;
    struct pgb_counted_text *items = commonest->items;
    uint32_t count = commonest->item_count;
    while (commonest->distinct_texts > PGB_MAX_BINS && count > 1 && items[count - 1].count == 1)
        count--;
    qsort_r(items, count, sizeof *items, compare_items, &commonest->is_numeric);
    choice->chosen.numeric = commonest->is_numeric;
    for (uint32_t i = 0; i < count; i++) {
        PGB_TRY(pgb_levels_add(&choice->chosen, items[i].text, strlen(items[i].text), error));
        choice->chosen_cells += items[i].count % KNOWN_BONUS;
        free(items[i].text);
        items[i].text = NULL;
    }
    return pgb_dictionary_update(&choice->dictionary, &choice->chosen, error);
}

static uint16_t new_code(const struct choice *choice, struct pgb_text text)
{
    struct pgb_short_text buffer;
    const uint32_t level = pgb_dictionary_find(&choice->dictionary, &choice->chosen,
                                               pgb_counted_form(&choice->commonest, text, &buffer));
    return level == PGB_NO_LEVEL ? PGB_MISSING_CODE : (uint16_t)level;
}

/* Stores the new code of the next overflowing cell. The texts after the last are no cells. */
static pgb_status store_code(void *context, struct pgb_text text, uint64_t count, pgb_error *error)
{
    struct choice *choice = context;
    struct pgb_renumbering *renumbering = choice->renumbering;
    if (renumbering->overflow_count == choice->overflow->cells)
        return PGB_OK;
    const size_t buffered = renumbering->overflow_count++ % BUFFERED_CODES + 1;
    choice->buffer[buffered - 1] = new_code(choice, text);
    if (buffered < BUFFERED_CODES && renumbering->overflow_count < choice->overflow->cells)
        return PGB_OK;
    return pgb_file_write(&renumbering->overflow, choice->buffer, buffered * sizeof(uint16_t),
                          (renumbering->overflow_count - buffered) * sizeof(uint16_t), error);
}

static pgb_status fill_renumbering(struct choice *choice, pgb_error *error)
{
    const struct pgb_params *params = choice->packing->params;
    struct pgb_renumbering *renumbering = choice->renumbering;
    const float *tag_values = choice->packing->dense.tag_values[renumbering->feature];
    PGB_TRY(PGB_NEW(renumbering->codes, renumbering->read_count + PGB_NAN_PAYLOADS, error));
    for (uint32_t code = 0; code < renumbering->read_count; code++)
        renumbering->codes[code] = new_code(choice, pgb_text_of(text_of_code(choice, code)));
    for (uint32_t tag = 0; tag < PGB_NAN_PAYLOADS; tag++)
        renumbering->codes[renumbering->read_count + tag] =
            tag_values && !isnan(tag_values[tag]) ? renumbering->codes[(uint32_t)tag_values[tag]]
                                                  : PGB_MISSING_CODE;
    PGB_TRY(pgb_file_open_scratch(&renumbering->overflow, params->text.scratch, error));
    return pgb_text_file_read(&choice->overflow->texts, params, store_code, choice, error);
}

/* Gives the schema the chosen categories. The renumbering replaces the feature's ranks and tags. */
static void apply_choice(struct choice *choice)
{
    struct pgb_packing *packing = choice->packing;
    const uint32_t feature = choice->overflow->feature;
    const uint64_t cells = packing->spool.table_present[feature];
    if (choice->commonest.distinct_texts > choice->chosen.count)
        pgb_warn(&packing->params->log,
                 "column '%s' has %" PRIu64 " categories, over the limit of %d, so only the %u "
                 "commonest %s kept, and %" PRIu64 " of its %" PRIu64 " values are taken as "
                 "missing; if it holds ids or free text, leave it out with @{drop}",
                 pgb_column_title(choice->column).text, choice->commonest.distinct_texts,
                 PGB_MAX_BINS, choice->chosen.count, choice->chosen.count == 1 ? "is" : "are",
                 cells - choice->chosen_cells, cells);
    packing->spool.table_present[feature] = choice->chosen_cells;
    packing->pagefile->schema.fields[feature].bins = (uint16_t)choice->chosen.count;
    pgb_levels_close(&choice->column->levels);
    choice->column->levels = choice->chosen;
    choice->chosen = (struct pgb_levels){0};
    free(packing->level_order.ranks[feature]);
    packing->level_order.ranks[feature] = NULL;
    free(packing->dense.tag_values[feature]);
    packing->dense.tag_values[feature] = NULL;
}

static pgb_status trim_feature(struct pgb_packing *packing, struct pgb_overflow *overflow,
                               uint64_t memory_bytes, pgb_error *error)
{
    struct pgb_columns *columns = &packing->pagefile->schema.columns;
    struct choice choice = {
        .packing = packing,
        .overflow = overflow,
        .column = &columns->features[overflow->feature],
        .dictionary.loose = packing->is_spelling_loose,
        .renumbering = &packing->dense.renumberings[packing->dense.renumbering_count++],
    };
    choice.renumbering->feature = overflow->feature;
    choice.renumbering->read_count = packing->level_order.read_counts[overflow->feature];
    pgb_status status = count_categories(&choice, memory_bytes, error);
    if (status == PGB_OK)
        status = choose_levels(&choice, error);
    if (status == PGB_OK)
        status = fill_renumbering(&choice, error);
    if (status == PGB_OK)
        apply_choice(&choice);
    pgb_commonest_close(&choice.commonest);
    pgb_levels_close(&choice.chosen);
    pgb_dictionary_close(&choice.dictionary);
    return status;
}

static int compare_features(const void *one, const void *other)
{
    const uint32_t a = ((const struct pgb_overflow *)one)->feature;
    const uint32_t b = ((const struct pgb_overflow *)other)->feature;
    return (a > b) - (a < b);
}

pgb_status pgb_keep_commonest(struct pgb_packing *packing, uint64_t memory_bytes, pgb_error *error)
{
    /* So that the warnings come in the order of the columns. */
    qsort(packing->overflows, packing->overflow_count, sizeof *packing->overflows,
          compare_features);
    PGB_TRY(count_codes(packing, error));
    PGB_TRY(PGB_NEW(packing->dense.renumberings, packing->overflow_count, error));
    for (size_t i = 0; i < packing->overflow_count; i++)
        PGB_TRY(trim_feature(packing, &packing->overflows[i], memory_bytes, error));
    pgb_overflow_close(packing);
    return PGB_OK;
}

void pgb_overflow_close(struct pgb_packing *packing)
{
    for (size_t i = 0; i < packing->overflow_count; i++) {
        pgb_text_file_close(&packing->overflows[i].texts);
        free(packing->overflows[i].counts);
    }
    free(packing->overflows);
    packing->overflows = NULL;
    packing->overflow_count = packing->overflow_capacity = 0;
}
