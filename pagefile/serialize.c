/* Serializes the fields of the header and the index in file order, and validates each field. */
#include "pagefile/metadata.h"

#include <float.h>
#include <math.h>

#include "pagefile/directory.h"
#include "pagefile/version_1.h"

enum {
    CATEGORICAL = 1,
    NUMERIC_LEVELS = 2,
    TIMES = 4,
    MIN_COLUMN_BYTES = 13,
};

static bool require_bytes(struct pgb_serializer *io, uint64_t bytes)
{
    return pgb_require(io, !io->reading || bytes <= io->size - io->at);
}

/* Whether we are reading and at least `bytes` of input remain. Allocations are guarded by this
 * check, so that a corrupt count cannot claim more memory than the input justifies. */
static bool can_read(struct pgb_serializer *io, uint64_t bytes)
{
    return io->reading && require_bytes(io, bytes);
}

void pgb_visit(struct pgb_serializer *io, void *field, size_t bytes)
{
    if (!require_bytes(io, bytes) || bytes == 0)
        return;
    if (io->reading)
        memcpy(field, io->bytes + io->at, bytes);
    else if (io->bytes)
        memcpy(io->bytes + io->at, field, bytes);
    io->at += bytes;
}

static void visit_ascending(struct pgb_serializer *io, float *values, uint32_t first,
                            uint32_t count)
{
    if (first < count)
        pgb_visit(io, values + first, (count - first) * sizeof *values);
    for (uint32_t i = first; i < count && io->status == PGB_OK; i++)
        pgb_require(io, isfinite(values[i]) && (i == 0 || values[i] > values[i - 1]));
}

/* Visits a length-prefixed string and returns its length. When reading, points `*text` into the
 * input, where the string is not NUL-terminated. */
static uint32_t visit_text(struct pgb_serializer *io, char **text)
{
    uint32_t length = *text ? (uint32_t)strlen(*text) : 0;
    PGB_VISIT(io, length);
    if (!can_read(io, length)) {
        if (*text)
            pgb_visit(io, *text, length);
        return length;
    }
    *text = (char *)io->bytes + io->at;
    io->at += length;
    pgb_require(io, !memchr(*text, 0, length));
    return length;
}

static void visit_levels(struct pgb_serializer *io, struct pgb_levels *levels)
{
    uint32_t count = levels->count;
    PGB_VISIT(io, count);
    for (uint32_t level = 0; level < count && io->status == PGB_OK; level++) {
        char *text = io->reading ? NULL : levels->texts[level];
        const uint32_t length = visit_text(io, &text);
        if (can_read(io, 0))
            io->status = pgb_levels_add(levels, text, length, NULL);
        if (level > 0 && can_read(io, 0))
            pgb_require(io, pgb_compare_levels(levels->texts[level - 1], levels->texts[level],
                                               levels->numeric) < 0);
    }
}

/* Visits a string that is owned on the heap. NULL is stored as an empty string. */
static void visit_heap_text(struct pgb_serializer *io, char **kept)
{
    char *text = *kept;
    const uint32_t length = visit_text(io, &text);
    if (length > 0 && can_read(io, 0))
        io->status = pgb_set_text(kept, text, length, NULL);
}

static void visit_bool(struct pgb_serializer *io, bool *on)
{
    uint8_t byte = *on;
    PGB_VISIT(io, byte);
    pgb_require(io, byte <= 1);
    *on = byte;
}

static void visit_parse_options(struct pgb_serializer *io, struct pgb_columns *columns)
{
    struct pgb_libsvm_origin *libsvm = &columns->libsvm;
    visit_heap_text(io, &columns->missing);
    if (!io->is_version_1)
        visit_heap_text(io, &columns->date_format);
    visit_bool(io, &columns->loose_spelling);
    visit_bool(io, &columns->absent_is_zero);
    visit_bool(io, &libsvm->is_libsvm);
    if (!libsvm->is_libsvm)
        return;
    visit_bool(io, &libsvm->weighted);
    PGB_VISIT(io, libsvm->index_base);
    PGB_VISIT(io, libsvm->least_index);
    pgb_require(io, libsvm->index_base <= 1 && columns->table_width <= PGB_MAX_SPARSE_COLUMNS);
}

static void visit_column(struct pgb_serializer *io, struct pgb_column *column, uint32_t table_width)
{
    PGB_VISIT(io, column->position);
    pgb_require(io, column->position < table_width || column->position == PGB_NO_COLUMN);
    visit_heap_text(io, &column->name);

    uint8_t flags = (column->categorical ? CATEGORICAL : 0) |
                    (column->levels.numeric ? NUMERIC_LEVELS : 0) |
                    (column->holds_times ? TIMES : 0);
    PGB_VISIT(io, flags);
    column->categorical = flags & CATEGORICAL;
    column->levels.numeric = flags & NUMERIC_LEVELS;
    column->holds_times = flags & TIMES;
    visit_levels(io, &column->levels);
    pgb_require(io, flags <= (io->is_version_1 ? CATEGORICAL | NUMERIC_LEVELS : TIMES));
    pgb_require(io, column->categorical || column->levels.count == 0);
}

static void visit_other_columns(struct pgb_serializer *io, struct pgb_columns *columns)
{
    struct pgb_column *const singles[] = {&columns->label, &columns->weight, &columns->upper_label,
                                          &columns->group};
    for (size_t i = 0; i < PGB_COUNT_OF(singles); i++)
        visit_column(io, singles[i], columns->table_width);
    pgb_require(io, columns->label.position != PGB_NO_COLUMN);

    uint32_t margins = columns->base_margin_count;
    PGB_VISIT(io, margins);
    pgb_require(io, margins <= PGB_MAX_OUTPUTS);
    if (can_read(io, (uint64_t)margins * MIN_COLUMN_BYTES))
        io->status = pgb_columns_add_base_margins(columns, margins, NULL);
    for (uint32_t output = 0; output < columns->base_margin_count; output++)
        visit_column(io, &columns->base_margins[output], columns->table_width);
}

/* Labels that take more than a float, and are not bounds, are those of several targets. */
static void visit_extra_labels(struct pgb_serializer *io, struct pgb_columns *columns,
                               uint32_t label_bytes)
{
    if (io->is_version_1 || label_bytes <= sizeof(float) || pgb_columns_have_upper_label(columns))
        return;
    const uint32_t count = label_bytes / sizeof(float) - 1;
    pgb_require(io, count < PGB_MAX_OUTPUTS && !columns->label.categorical);
    if (can_read(io, (uint64_t)count * MIN_COLUMN_BYTES))
        io->status = pgb_columns_add_extra_labels(columns, count, NULL);
    for (uint32_t i = 0; i < columns->extra_label_count; i++) {
        struct pgb_column *label = &columns->extra_labels[i];
        visit_column(io, label, columns->table_width);
        pgb_require(io, label->position != PGB_NO_COLUMN && !label->categorical &&
                            !label->name == !columns->label.name);
    }
}

static void visit_feature(struct pgb_serializer *io, struct pgb_schema *schema, uint32_t feature)
{
    struct pgb_column *column = &schema->columns.features[feature];
    struct pgb_field *field = &schema->fields[feature];
    visit_column(io, column, schema->columns.table_width);
    pgb_require(io, column->position != PGB_NO_COLUMN);
    if (feature > 0 && pgb_columns_have_gaps(&schema->columns))
        pgb_require(io, column->position > column[-1].position);
    pgb_require(io, (column->name != NULL) == pgb_columns_are_named(&schema->columns));
    PGB_VISIT(io, field->bins);
    PGB_VISIT(io, field->has_missing);
    PGB_VISIT(io, field->bits);
    if (io->is_version_1)
        field->stored_bits = field->bits || !field->has_missing ? pgb_code_bits(*field) : 0;
    else
        PGB_VISIT(io, field->stored_bits);
    field->categorical = column->categorical;
    pgb_require(io, field->categorical || field->bins < schema->max_bin);
    pgb_require(io, column->levels.count == 0 || column->levels.count == field->bins);
    pgb_require(io, field->has_missing <= 1);
    pgb_require(io, field->bits == 0 || field->bits == pgb_packed_bits(*field));
    pgb_require(io, field->stored_bits == pgb_code_bits(*field) ||
                        (field->stored_bits == 0 && field->bits == 0));
}

static void visit_features(struct pgb_serializer *io, struct pgb_schema *schema)
{
    const uint32_t features = schema->columns.feature_count;
    uint64_t stored_cuts = 0;
    uint32_t sparse_features = 0;
    for (uint32_t feature = 0; feature < features && io->status == PGB_OK; feature++) {
        visit_feature(io, schema, feature);
        const struct pgb_field field = schema->fields[feature];
        stored_cuts += field.categorical || field.bins == 0 ? 0 : field.bins - 1;
        sparse_features += field.bits == 0 && field.bins > 0;
    }
    pgb_require(io, schema->layout.row_entries <= sparse_features);

    if (can_read(io, stored_cuts * sizeof(float)))
        io->status = pgb_schema_allocate_cuts(schema, NULL);
    for (uint32_t feature = 0; feature < features && io->status == PGB_OK; feature++)
        if (!schema->fields[feature].categorical)
            visit_ascending(io, pgb_schema_cuts(schema, feature), 1, schema->fields[feature].bins);
}

void pgb_visit_header(struct pgb_serializer *io, struct pgb_pagefile *pagefile)
{
    struct pgb_schema *schema = &pagefile->schema;
    uint32_t features = schema->columns.feature_count;
    uint32_t max_bin = schema->max_bin;
    uint32_t label_bytes = schema->stride[PGB_SECTION_LABELS];
    PGB_VISIT(io, features);
    PGB_VISIT(io, max_bin);
    PGB_VISIT(io, label_bytes);
    PGB_VISIT(io, schema->layout.row_entries);
    pgb_require(io, features >= 1 && features <= PGB_MAX_COLUMNS && max_bin <= PGB_MAX_BINS + 1);
    if (can_read(io, (uint64_t)features * MIN_COLUMN_BYTES))
        io->status = pgb_columns_create(&schema->columns, features, NULL);
    if (can_read(io, 0))
        io->status = pgb_schema_allocate(schema, max_bin, NULL);

    PGB_VISIT(io, schema->columns.table_width);
    visit_parse_options(io, &schema->columns);
    visit_other_columns(io, &schema->columns);
    visit_extra_labels(io, &schema->columns, label_bytes);
    visit_features(io, schema);
    if (can_read(io, 0))
        pgb_schema_place_fields(schema, label_bytes == 1);
    pgb_require(io, schema->wide_columns <= schema->layout.row_entries);
    pgb_require(io, label_bytes == schema->stride[PGB_SECTION_LABELS]);
}

static void visit_label_example(struct pgb_serializer *io, struct pgb_label_example *example)
{
    uint32_t length = (uint32_t)strlen(example->origin);
    PGB_VISIT(io, example->label);
    PGB_VISIT(io, length);
    if (pgb_require(io, isfinite(example->label) && length < sizeof example->origin))
        pgb_visit(io, example->origin, length);
}

static void visit_labels(struct pgb_serializer *io, struct pgb_label_summary *labels,
                         uint32_t texts)
{
    visit_label_example(io, &labels->least);
    visit_label_example(io, &labels->greatest);
    visit_label_example(io, &labels->fraction);
    pgb_require(io, texts == 0 || (labels->least.label >= 0 && labels->fraction.label == 0 &&
                                   labels->greatest.label < (float)texts));
    PGB_VISIT(io, labels->weighted_sum);
    PGB_VISIT(io, labels->weight_sum);
    PGB_VISIT(io, labels->group_weight_sum);
    pgb_require(io, pgb_is_exact_term(labels->weighted_sum) &&
                        pgb_is_exact_term(labels->weight_sum) &&
                        pgb_is_exact_term(labels->group_weight_sum));

    PGB_VISIT(io, labels->distinct_count);
    const uint32_t count = labels->distinct_count;
    if (!pgb_require(io, count <= PGB_MAX_OUTPUTS) || count == 0)
        return;
    if (io->reading)
        io->status = PGB_NEW(labels->distinct, count, NULL);
    visit_ascending(io, labels->distinct, 0, count);
    if (io->status == PGB_OK)
        pgb_require(io, labels->distinct[0] == labels->least.label &&
                            labels->distinct[count - 1] == labels->greatest.label);
}

static void visit_remainders(struct pgb_serializer *io, struct pgb_remainders *remainders)
{
    PGB_VISIT(io, remainders->count);
    pgb_require(io, remainders->count <= PGB_MOST_EXACT_PARTS);
    for (uint8_t i = 0; i < remainders->count && io->status == PGB_OK; i++) {
        PGB_VISIT(io, remainders->values[i]);
        pgb_require(io, pgb_is_exact_term(remainders->values[i]));
    }
}

/* Whether the remainders are too small to change the sum that they belong to. */
static bool are_remainders_of(double sum, const struct pgb_remainders *remainders)
{
    bool are = true;
    for (uint8_t i = 0; i < remainders->count; i++) {
        are &= sum + remainders->values[i] / 2 == sum;
        sum = remainders->values[i];
    }
    return are;
}

static void visit_all_remainders(struct pgb_serializer *io, struct pgb_label_summary *labels)
{
    const double sums[] = {labels->weighted_sum, labels->weight_sum, labels->group_weight_sum};
    for (size_t i = 0; i < PGB_COUNT_OF(sums); i++) {
        visit_remainders(io, &labels->remainders[i]);
        pgb_require(io, io->status == PGB_OK && are_remainders_of(sums[i], &labels->remainders[i]));
    }
}

static void visit_place(struct pgb_serializer *io, struct pgb_shard_place *place)
{
    PGB_VISIT(io, place->count);
    if (place->count == 0)
        return;
    PGB_VISIT(io, place->index);
    PGB_VISIT(io, place->first_row);
    PGB_VISIT(io, place->set_id);
    pgb_require(io, place->index < place->count && place->first_row <= PGB_MAX_ROWS);
}

static void visit_page_fields(struct pgb_serializer *io, const struct pgb_schema *schema,
                              struct pgb_page *page)
{
    PGB_VISIT(io, page->rows);
    PGB_VISIT(io, page->entries);
    PGB_VISIT(io, page->blocks);
    PGB_VISIT(io, page->stored_bytes);
    PGB_VISIT(io, page->decoded_bytes);
    PGB_VISIT(io, page->checksum);
    const uint64_t directory_bytes = pgb_directory_bytes(schema, page->blocks);
    pgb_require(io,
                page->rows >= 1 && page->entries <= (uint64_t)page->rows * schema->stored_entries);
    pgb_require(io, pgb_page_bytes(schema, page->rows, page->entries) <= PGB_MAX_PAGE_BYTES);
    pgb_require(io,
                page->decoded_bytes <= pgb_max_decoded_bytes(schema, page->rows, page->entries));
    pgb_require(io,
                page->blocks >= 1 && page->blocks <= pgb_max_blocks(schema, page->decoded_bytes));
    pgb_require(io, page->stored_bytes > directory_bytes &&
                        page->stored_bytes <= directory_bytes + page->decoded_bytes);
}

static void visit_row_lengths(struct pgb_serializer *io, struct pgb_pagefile *pagefile)
{
    PGB_VISIT(io, pagefile->row_lengths);
    for (uint32_t i = 0; i < PGB_LENGTH_CLASSES; i++)
        pgb_require(io, pagefile->row_lengths.rows[i] <= PGB_MAX_ROWS);
}

static void visit_page(struct pgb_serializer *io, struct pgb_pagefile *pagefile, size_t number)
{
    struct pgb_page page = io->reading ? (struct pgb_page){0} : pagefile->pages[number];
    if (io->is_version_1)
        pgb_visit_version_1_page(io, pagefile, number, &page);
    else
        visit_page_fields(io, &pagefile->schema, &page);
    if (can_read(io, 0))
        io->status = pgb_pagefile_add_page(pagefile, page, NULL);
    pgb_require(io, pagefile->rows <= PGB_MAX_ROWS);
}

static void visit_kept(struct pgb_serializer *io, struct pgb_kept *kept, uint32_t table_width)
{
    uint32_t columns = kept->column_count;
    PGB_VISIT(io, columns);
    if (columns == 0)
        return;
    if (can_read(io, (uint64_t)columns * MIN_COLUMN_BYTES))
        io->status = PGB_NEW(kept->columns, columns, NULL);
    if (io->status != PGB_OK)
        return;
    kept->column_count = columns;
    for (uint32_t column = 0; column < columns; column++) {
        visit_column(io, &kept->columns[column], table_width);
        visit_heap_text(io, &kept->columns[column].arrow_format);
    }

    uint64_t blocks = kept->block_count;
    PGB_VISIT(io, blocks);
    if (pgb_require(io, blocks <= PGB_MAX_ROWS) && can_read(io, blocks * sizeof *kept->blocks))
        io->status =
            pgb_grow(&kept->blocks, &kept->block_capacity, blocks, sizeof *kept->blocks, NULL);
    pgb_visit(io, kept->blocks, blocks * sizeof *kept->blocks);
    if (io->status == PGB_OK)
        kept->block_count = blocks;
}

/* Checks that each kept column's blocks have a cell for every row, and adds up their size. */
static void check_kept(struct pgb_serializer *io, struct pgb_kept *kept, uint64_t rows)
{
    uint64_t *cells = NULL;
    io->status = PGB_NEW(cells, kept->column_count, NULL);
    for (size_t i = 0; i < kept->block_count && io->status == PGB_OK; i++) {
        const struct pgb_kept_block block = kept->blocks[i];
        if (pgb_require(io, block.column < kept->column_count && block.rows >= 1 &&
                                pgb_block_is_possible(block.block, PGB_KEPT_BLOCK_BYTES)))
            cells[block.column] += block.rows;
        kept->stored_bytes += block.block.stored_bytes;
    }
    for (uint32_t column = 0; column < kept->column_count && io->status == PGB_OK; column++)
        pgb_require(io, cells[column] == rows);
    free(cells);
}

/* Whether `sum` is a possible total of `count` weights. Training scales weights by this total. */
static bool is_possible_weight_sum(const struct pgb_pagefile *pagefile, double sum, uint64_t count)
{
    if (!pagefile->schema.stride[PGB_SECTION_WEIGHTS])
        return sum == (double)count;
    return (sum >= FLT_TRUE_MIN && sum <= 0x1p128 * (double)count) ||
           (sum == 0 && pagefile->place.count > 1);
}

void pgb_visit_index(struct pgb_serializer *io, struct pgb_pagefile *pagefile)
{
    const struct pgb_schema *schema = &pagefile->schema;
    visit_labels(io, &pagefile->labels, schema->columns.label.levels.count);
    uint64_t pages = pagefile->page_count;
    PGB_VISIT(io, pagefile->digests);
    PGB_VISIT(io, pagefile->groups);
    if (!io->is_version_1) {
        PGB_VISIT(io, pagefile->first_group_id);
        PGB_VISIT(io, pagefile->last_group_id);
        visit_all_remainders(io, &pagefile->labels);
        visit_place(io, &pagefile->place);
        if (schema->stored_entries > 0)
            visit_row_lengths(io, pagefile);
        visit_kept(io, &pagefile->kept, schema->columns.table_width);
    }
    PGB_VISIT(io, pages);
    pgb_require(io, pages >= 1 || pagefile->place.count > 1);
    for (size_t page = 0; page < pages && io->status == PGB_OK; page++)
        visit_page(io, pagefile, page);
    if (pagefile->kept.column_count > 0 && can_read(io, 0))
        check_kept(io, &pagefile->kept, pagefile->rows);

    const double group_weight = pagefile->labels.group_weight_sum;
    pgb_require(io, is_possible_weight_sum(pagefile, pagefile->labels.weight_sum, pagefile->rows));
    if (schema->stride[PGB_SECTION_GROUPS])
        pgb_require(io, pagefile->groups >= pages && pagefile->groups <= pagefile->rows &&
                            is_possible_weight_sum(pagefile, group_weight, pagefile->groups));
    else
        pgb_require(io, pagefile->groups == 0 && group_weight == 0);
}

void pgb_visit_all(struct pgb_serializer *io, struct pgb_pagefile *pagefile)
{
    visit_heap_text(io, &pagefile->file.name);
    PGB_VISIT(io, pagefile->version);
    visit_bool(io, &pagefile->is_from_folder);
    visit_bool(io, &pagefile->has_rare_features);
    io->is_version_1 = pagefile->version == 1;
    pgb_visit_header(io, pagefile);
    pgb_visit_index(io, pagefile);
}
