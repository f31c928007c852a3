/* The fields of the header and the index, in their order, with what each must satisfy. */
#include "pagefile/parts.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    CATEGORICAL = 1,
    NUMERIC_LEVELS = 2,
    TIMES = 4,
    LEAST_COLUMN_BYTES = 13,
};

static bool has_left(struct pgb_walk *walk, uint64_t bytes)
{
    return pgb_require(walk, !walk->reading || bytes <= walk->size - walk->at);
}

/* Whether to make room for something that takes at least `bytes` of what is left to read. */
static bool is_to_read(struct pgb_walk *walk, uint64_t bytes)
{
    return walk->reading && has_left(walk, bytes);
}

static void visit(struct pgb_walk *walk, void *field, size_t bytes)
{
    if (!has_left(walk, bytes) || bytes == 0)
        return;
    if (walk->reading)
        memcpy(field, walk->bytes + walk->at, bytes);
    else if (walk->bytes)
        memcpy(walk->bytes + walk->at, field, bytes);
    walk->at += bytes;
}

#define VISIT(walk, field) visit(walk, &(field), sizeof(field))

static void visit_ascending(struct pgb_walk *walk, float *values, uint32_t first, uint32_t count)
{
    if (first < count)
        visit(walk, values + first, (count - first) * sizeof *values);
    for (uint32_t i = first; i < count && walk->status == PGB_OK; i++)
        pgb_require(walk, isfinite(values[i]) && (i == 0 || values[i] > values[i - 1]));
}

/* Returns the length. On reading, it points `text` at the bytes, which are not terminated. */
static uint32_t visit_text(struct pgb_walk *walk, char **text)
{
    uint32_t length = *text ? (uint32_t)strlen(*text) : 0;
    VISIT(walk, length);
    if (!is_to_read(walk, length)) {
        if (*text)
            visit(walk, *text, length);
        return length;
    }
    *text = (char *)walk->bytes + walk->at;
    walk->at += length;
    pgb_require(walk, !memchr(*text, 0, length));
    return length;
}

static void visit_levels(struct pgb_walk *walk, struct pgb_levels *levels)
{
    uint32_t count = levels->count;
    VISIT(walk, count);
    for (uint32_t level = 0; level < count && walk->status == PGB_OK; level++) {
        char *text = walk->reading ? NULL : levels->texts[level];
        const uint32_t length = visit_text(walk, &text);
        if (is_to_read(walk, 0))
            walk->status = pgb_levels_add(levels, text, length, NULL);
        if (level > 0 && is_to_read(walk, 0))
            pgb_require(walk, pgb_compare_levels(levels->texts[level - 1], levels->texts[level],
                                                 levels->numeric) < 0);
    }
}

/* NULL is stored as an empty text. */
static void visit_heap_text(struct pgb_walk *walk, char **kept)
{
    char *text = *kept;
    const uint32_t length = visit_text(walk, &text);
    if (length > 0 && is_to_read(walk, 0))
        walk->status = pgb_set_text(kept, text, length, NULL);
}

static void visit_switch(struct pgb_walk *walk, bool *on)
{
    uint8_t byte = *on;
    VISIT(walk, byte);
    pgb_require(walk, byte <= 1);
    *on = byte;
}

static void visit_rules(struct pgb_walk *walk, struct pgb_columns *columns)
{
    struct pgb_libsvm_origin *libsvm = &columns->libsvm;
    visit_heap_text(walk, &columns->missing);
    if (!walk->is_version_1)
        visit_heap_text(walk, &columns->date_format);
    visit_switch(walk, &columns->loose_spelling);
    visit_switch(walk, &columns->absent_is_zero);
    visit_switch(walk, &libsvm->is_libsvm);
    if (!libsvm->is_libsvm)
        return;
    visit_switch(walk, &libsvm->weighted);
    VISIT(walk, libsvm->index_base);
    VISIT(walk, libsvm->least_index);
    pgb_require(walk, libsvm->index_base <= 1 && columns->table_width <= PGB_MAX_SPARSE_COLUMNS);
}

static void visit_column(struct pgb_walk *walk, struct pgb_column *column, uint32_t table_width)
{
    VISIT(walk, column->position);
    pgb_require(walk, column->position < table_width || column->position == PGB_NO_COLUMN);
    visit_heap_text(walk, &column->name);

    uint8_t flags = (column->categorical ? CATEGORICAL : 0) |
                    (column->levels.numeric ? NUMERIC_LEVELS : 0) |
                    (column->holds_times ? TIMES : 0);
    VISIT(walk, flags);
    column->categorical = flags & CATEGORICAL;
    column->levels.numeric = flags & NUMERIC_LEVELS;
    column->holds_times = flags & TIMES;
    visit_levels(walk, &column->levels);
    pgb_require(walk, flags <= (walk->is_version_1 ? CATEGORICAL | NUMERIC_LEVELS : TIMES));
    pgb_require(walk, column->categorical || column->levels.count == 0);
}

static void visit_other_columns(struct pgb_walk *walk, struct pgb_columns *columns)
{
    struct pgb_column *const singles[] = {&columns->label, &columns->weight, &columns->upper_label,
                                          &columns->group};
    for (size_t i = 0; i < PGB_COUNT_OF(singles); i++)
        visit_column(walk, singles[i], columns->table_width);
    pgb_require(walk, columns->label.position != PGB_NO_COLUMN);

    uint32_t margins = columns->base_margin_count;
    VISIT(walk, margins);
    pgb_require(walk, margins <= PGB_MAX_OUTPUTS);
    if (is_to_read(walk, (uint64_t)margins * LEAST_COLUMN_BYTES))
        walk->status = pgb_columns_add_base_margins(columns, margins, NULL);
    for (uint32_t output = 0; output < columns->base_margin_count; output++)
        visit_column(walk, &columns->base_margins[output], columns->table_width);
}

static void visit_feature(struct pgb_walk *walk, struct pgb_schema *schema, uint32_t feature)
{
    struct pgb_column *column = &schema->columns.features[feature];
    struct pgb_field *field = &schema->fields[feature];
    visit_column(walk, column, schema->columns.table_width);
    pgb_require(walk, column->position != PGB_NO_COLUMN);
    if (feature > 0 && pgb_columns_have_gaps(&schema->columns))
        pgb_require(walk, column->position > column[-1].position);
    pgb_require(walk, (column->name != NULL) == pgb_columns_are_named(&schema->columns));
    VISIT(walk, field->bins);
    VISIT(walk, field->has_missing);
    VISIT(walk, field->bits);
    field->categorical = column->categorical;
    pgb_require(walk, field->categorical || field->bins < schema->max_bin);
    pgb_require(walk, column->levels.count == 0 || column->levels.count == field->bins);
    pgb_require(walk, field->has_missing <= 1);
    pgb_require(walk, field->bits == 0 || field->bits == pgb_packed_bits(*field));
}

static void visit_features(struct pgb_walk *walk, struct pgb_schema *schema)
{
    const uint32_t features = schema->columns.feature_count;
    uint64_t stored_cuts = 0;
    uint32_t listed = 0;
    for (uint32_t feature = 0; feature < features && walk->status == PGB_OK; feature++) {
        visit_feature(walk, schema, feature);
        const struct pgb_field field = schema->fields[feature];
        stored_cuts += field.categorical || field.bins == 0 ? 0 : field.bins - 1;
        listed += field.bits == 0 && field.bins > 0;
    }
    pgb_require(walk, schema->layout.row_entries <= listed);

    if (is_to_read(walk, stored_cuts * sizeof(float)))
        walk->status = pgb_schema_allocate_cuts(schema, NULL);
    for (uint32_t feature = 0; feature < features && walk->status == PGB_OK; feature++)
        if (!schema->fields[feature].categorical)
            visit_ascending(walk, pgb_schema_cuts(schema, feature), 1,
                            schema->fields[feature].bins);
}

void pgb_visit_header(struct pgb_walk *walk, struct pgb_pagefile *pagefile)
{
    struct pgb_schema *schema = &pagefile->schema;
    uint32_t features = schema->columns.feature_count;
    uint32_t max_bin = schema->max_bin;
    uint32_t label_bytes = schema->stride[PGB_SECTION_LABELS];
    VISIT(walk, features);
    VISIT(walk, max_bin);
    VISIT(walk, label_bytes);
    VISIT(walk, schema->layout.row_entries);
    pgb_require(walk, features >= 1 && features <= PGB_MAX_COLUMNS && max_bin <= PGB_MAX_BINS + 1);
    if (is_to_read(walk, (uint64_t)features * LEAST_COLUMN_BYTES))
        walk->status = pgb_columns_create(&schema->columns, features, NULL);
    if (is_to_read(walk, 0))
        walk->status = pgb_schema_allocate(schema, max_bin, NULL);

    VISIT(walk, schema->columns.table_width);
    visit_rules(walk, &schema->columns);
    visit_other_columns(walk, &schema->columns);
    visit_features(walk, schema);
    if (is_to_read(walk, 0))
        pgb_schema_place(schema, label_bytes == 1);
    pgb_require(walk, label_bytes == schema->stride[PGB_SECTION_LABELS]);
}

static void visit_witness(struct pgb_walk *walk, struct pgb_witness *witness)
{
    uint32_t length = (uint32_t)strlen(witness->origin);
    VISIT(walk, witness->label);
    VISIT(walk, length);
    if (pgb_require(walk, isfinite(witness->label) && length < sizeof witness->origin))
        visit(walk, witness->origin, length);
}

static void visit_labels(struct pgb_walk *walk, struct pgb_label_summary *labels, uint32_t texts)
{
    visit_witness(walk, &labels->least);
    visit_witness(walk, &labels->greatest);
    visit_witness(walk, &labels->fraction);
    pgb_require(walk, texts == 0 || (labels->least.label >= 0 && labels->fraction.label == 0 &&
                                     labels->greatest.label < (float)texts));
    VISIT(walk, labels->weighted_sum);
    VISIT(walk, labels->weight_sum);
    VISIT(walk, labels->group_weight_sum);
    pgb_require(walk, isfinite(labels->weighted_sum / labels->weight_sum));

    VISIT(walk, labels->distinct_count);
    const uint32_t count = labels->distinct_count;
    if (!pgb_require(walk, count <= PGB_MAX_OUTPUTS) || count == 0)
        return;
    if (walk->reading)
        walk->status = PGB_NEW(labels->distinct, count, NULL);
    visit_ascending(walk, labels->distinct, 0, count);
    if (walk->status == PGB_OK)
        pgb_require(walk, labels->distinct[0] == labels->least.label &&
                              labels->distinct[count - 1] == labels->greatest.label);
}

static void visit_page(struct pgb_walk *walk, struct pgb_pagefile *pagefile, size_t number)
{
    uint32_t rows = walk->reading ? 0 : pagefile->pages[number].rows;
    VISIT(walk, rows);
    const uint64_t bytes = (uint64_t)rows * pgb_schema_row_bytes(&pagefile->schema);
    if (pgb_require(walk, rows >= 1 && bytes <= PGB_MAX_PAGE_BYTES) && walk->reading)
        walk->status = pgb_pagefile_add_page(pagefile, rows, NULL);
    if (!pgb_require(walk, pagefile->rows <= PGB_MAX_ROWS))
        return;
    const struct pgb_page *page = &pagefile->pages[number];
    for (uint32_t i = 0; i < page->blocks; i++) {
        struct pgb_block *block = &pagefile->blocks[page->first_block + i];
        VISIT(walk, block->stored_bytes);
        VISIT(walk, block->checksum);
        pgb_require(walk, block->stored_bytes >= 1 && block->stored_bytes <= block->raw_bytes);
        if (walk->reading)
            pgb_pagefile_place_block(pagefile, block);
    }
}

/* Training scales weights by their sum, and so trusts it to bound each of them. */
static bool can_be_weight_of(const struct pgb_schema *schema, double sum, uint64_t count)
{
    if (!schema->stride[PGB_SECTION_WEIGHTS])
        return sum == (double)count;
    return sum >= FLT_TRUE_MIN && sum <= 0x1p128 * (double)count;
}

void pgb_visit_index(struct pgb_walk *walk, struct pgb_pagefile *pagefile)
{
    const struct pgb_schema *schema = &pagefile->schema;
    visit_labels(walk, &pagefile->labels, schema->columns.label.levels.count);
    uint64_t pages = pagefile->page_count;
    VISIT(walk, pagefile->digests);
    VISIT(walk, pagefile->groups);
    if (!walk->is_version_1) {
        VISIT(walk, pagefile->first_group_id);
        VISIT(walk, pagefile->last_group_id);
    }
    VISIT(walk, pages);
    pgb_require(walk, pages >= 1);
    for (size_t page = 0; page < pages && walk->status == PGB_OK; page++)
        visit_page(walk, pagefile, page);

    const double group_weight = pagefile->labels.group_weight_sum;
    pgb_require(walk, can_be_weight_of(schema, pagefile->labels.weight_sum, pagefile->rows));
    if (schema->stride[PGB_SECTION_GROUPS])
        pgb_require(walk, pagefile->groups >= pages && pagefile->groups <= pagefile->rows &&
                              can_be_weight_of(schema, group_weight, pagefile->groups));
    else
        pgb_require(walk, pagefile->groups == 0 && group_weight == 0);
}

void pgb_visit_all(struct pgb_walk *walk, struct pgb_pagefile *pagefile)
{
    visit_heap_text(walk, &pagefile->file.name);
    pgb_visit_header(walk, pagefile);
    pgb_visit_index(walk, pagefile);
}
