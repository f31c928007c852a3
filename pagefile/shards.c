/* Keeps a process's list of shards, and joins shards into one data set. Until pgb_join_lay_out, a
 * joined field's `bits` and `stored_bits` only say whether any shard gives that feature a bit
 * field, and a column. */
#include "pagefile/shards.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/digest.h"
#include "pagefile/features.h"
#include "pagefile/label_sums.h"

static pgb_status init_from_first_file(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                                       pgb_error *error)
{
    struct pgb_schema *schema = &whole->schema;
    const struct pgb_schema *first = &file->schema;
    whole->file.descriptor = -1;
    PGB_TRY(pgb_copy_text(&whole->file.name, file->file.name, error));
    PGB_TRY(pgb_columns_copy(&schema->columns, &first->columns, error));
    PGB_TRY(pgb_schema_allocate(schema, first->max_bin, error));
    memcpy(schema->fields, first->fields, first->columns.feature_count * sizeof *first->fields);
    memcpy(schema->stride, first->stride, sizeof first->stride);
    return pgb_schema_copy_cuts(schema, first, error);
}

static bool names_differ(const struct pgb_column *a, const struct pgb_column *b)
{
    return a->name && b->name && strcmp(a->name, b->name) != 0;
}

/* Fails if `file` cannot be joined to `whole`, because its columns, cuts or classes differ. */
static pgb_status check_joinable(const struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                                 pgb_error *error)
{
    static const char *const options[] = {
        [PGB_SECTION_LABELS] = "@{label_upper_bound}",
        [PGB_SECTION_WEIGHTS] = "@{weight}",
        [PGB_SECTION_OFFSETS] = "@{base_margin}",
        [PGB_SECTION_GROUPS] = "@{group}",
    };
    const struct pgb_columns *own = &file->schema.columns;
    const struct pgb_columns *first = &whole->schema.columns;
    const char *other = !pgb_same_labels(own, first)                 ? "@{label}"
                        : names_differ(&own->weight, &first->weight) ? "@{weight}"
                        : names_differ(&own->group, &first->group)
                            ? "@{group}"
                            : pgb_columns_differing_option(own, first);
    for (int section = PGB_SECTION_LABELS; !other && section < PGB_SECTION_COUNT; section++) {
        const uint64_t least = section == PGB_SECTION_LABELS ? sizeof(float) : 0;
        if (pgb_max(file->schema.stride[section], least) !=
            pgb_max(whole->schema.stride[section], least))
            other = options[section];
    }
    if (other)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s and %s differ in %s, and cannot be one data set; pack them with the same options",
            whole->file.name, file->file.name, other);
    if (!pgb_schema_same_cuts(&file->schema, &whole->schema))
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s has other features or cuts than %s; pack one part first, and the others @{like} it",
            file->file.name, whole->file.name);
    if (!pgb_same_levels(&own->label.levels, &first->label.levels))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has other classes than %s; pack a part that has every class first, and "
                        "the others @{like} it",
                        file->file.name, whole->file.name);
    if (file->first_group_id != 0 && file->first_group_id == whole->last_group_id)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s starts with the query that the file before it ends with; divide the "
                        "rows between two queries, or give different queries different ids",
                        file->file.name);
    if (file->rows > PGB_MAX_ROWS - whole->rows)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "with %s, the data set exceeds the limit of %" PRIu64 " rows",
                        file->file.name, PGB_MAX_ROWS);
    return PGB_OK;
}

/* Merges two sorted lists of distinct labels. An empty list means "too many", as does the result if
 * either input is empty or the union exceeds PGB_MAX_OUTPUTS. */
static pgb_status merge_distinct(struct pgb_label_summary *whole,
                                 const struct pgb_label_summary *part, bool is_first,
                                 pgb_error *error)
{
    const bool countable = part->distinct_count > 0 && (is_first || whole->distinct_count > 0);
    float *merged = NULL;
    uint32_t count = 0;
    PGB_TRY(PGB_NEW(merged, whole->distinct_count + part->distinct_count, error));
    for (uint32_t i = 0, j = 0;
         countable && (i < whole->distinct_count || j < part->distinct_count);) {
        const float one = i < whole->distinct_count ? whole->distinct[i] : INFINITY;
        const float other = j < part->distinct_count ? part->distinct[j] : INFINITY;
        merged[count++] = other < one ? other : one;
        i += one <= other;
        j += other <= one;
    }
    free(whole->distinct);
    whole->distinct = merged;
    whole->distinct_count = count <= PGB_MAX_OUTPUTS ? count : 0;
    return PGB_OK;
}

static void merge_label_summary(struct pgb_label_summary *whole,
                                const struct pgb_label_summary *part, bool is_first)
{
    if (is_first || part->least.label < whole->least.label)
        whole->least = part->least;
    if (is_first || part->greatest.label > whole->greatest.label)
        whole->greatest = part->greatest;
    if (whole->fraction.label == 0)
        whole->fraction = part->fraction;
    struct pgb_label_sums sums = {0};
    pgb_label_sums_add(&sums, whole);
    pgb_label_sums_add(&sums, part);
    pgb_label_sums_store(&sums, whole);
}

/* A shard's digests number its rows by their place in the table that it was packed from. Where that
 * is also their place here, the digests add up to those of one file with all the rows. */
static void merge_digests(struct pgb_pagefile *whole, const struct pgb_pagefile *file)
{
    const bool adds_up = whole->rows == 0 || whole->rows == file->place.first_row;
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        whole->digests[section] =
            adds_up ? whole->digests[section] + file->digests[section]
                    : pgb_hash_number(whole->digests[section], file->digests[section]);
}

static void merge_layout(struct pgb_schema *whole, const struct pgb_schema *part)
{
    for (uint32_t feature = 0; feature < whole->columns.feature_count; feature++) {
        struct pgb_field *field = &whole->fields[feature];
        const uint32_t categories = whole->columns.features[feature].levels.count;
        field->bins =
            (uint16_t)pgb_max(pgb_max(field->bins, part->fields[feature].bins), categories);
        field->has_missing |= part->fields[feature].has_missing;
        field->bits |= part->fields[feature].bits;
        field->stored_bits |= part->fields[feature].stored_bits;
    }
    whole->layout.row_entries =
        (uint32_t)pgb_max(whole->layout.row_entries, part->layout.row_entries);
    whole->stride[PGB_SECTION_LABELS] =
        (uint32_t)pgb_max(whole->stride[PGB_SECTION_LABELS], part->stride[PGB_SECTION_LABELS]);
}

pgb_status pgb_join_add_metadata(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                                 pgb_error *error)
{
    const bool is_first = whole->join.files++ == 0;
    PGB_TRY(is_first ? init_from_first_file(whole, file, error)
                     : check_joinable(whole, file, error));
    PGB_TRY(pgb_merge_categories(&whole->schema.columns, &file->schema.columns, error));
    merge_layout(&whole->schema, &file->schema);
    if (file->rows == 0)
        return PGB_OK;
    PGB_TRY(merge_distinct(&whole->labels, &file->labels, whole->rows == 0, error));
    merge_label_summary(&whole->labels, &file->labels, whole->rows == 0);
    merge_digests(whole, file);
    whole->has_rare_features |= file->has_rare_features;
    whole->is_from_folder |= file->is_from_folder;
    whole->last_group_id = file->last_group_id;
    pgb_add_row_lengths(&whole->row_lengths, &file->row_lengths);
    whole->rows += file->rows;
    whole->groups += file->groups;
    return PGB_OK;
}

/* A feature stays a bit field if it is one in any shard and its merged bins still fit in a byte. It
 * is stored as a column if it is one in any shard. */
static void choose_widths(struct pgb_schema *schema)
{
    uint32_t sparse_features = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        if (field->stored_bits)
            field->stored_bits = pgb_code_bits(*field);
        if (field->bits) {
            field->bits = pgb_packed_bits(*field);
            schema->layout.row_entries += field->bits == 0;
        }
        sparse_features += field->bits == 0 && field->bins > 0;
    }
    schema->layout.row_entries = (uint32_t)pgb_min(schema->layout.row_entries, sparse_features);
}

pgb_status pgb_join_lay_out(struct pgb_pagefile *whole, pgb_error *error)
{
    struct pgb_schema *schema = &whole->schema;
    if (whole->join.features) {
        /* The digests are of all the features, so add which of them are kept. */
        whole->digests[PGB_SECTION_BINS] = pgb_hash_bytes(
            whole->digests[PGB_SECTION_BINS], whole->join.features, pgb_feature_mask_bytes(schema));
        whole->join.dropped_features = pgb_schema_select_features(schema, whole->join.features);
    }
    choose_widths(schema);
    /* Reallocate the cuts, because categorical features may have gained bins. */
    const struct pgb_schema first = *schema;
    schema->cuts = NULL;
    pgb_status status = PGB_NEW(schema->first_cuts, schema->columns.feature_count, error);
    if (status == PGB_OK)
        status = pgb_schema_copy_cuts(schema, &first, error);
    free(first.cuts);
    free(first.first_cuts);
    PGB_TRY(status);
    pgb_schema_place_fields(schema, schema->stride[PGB_SECTION_LABELS] == 1);
    whole->join.rows_elsewhere = whole->rows;
    whole->max_page_rows = 1;
    return PGB_OK;
}

static pgb_status append_page(struct pgb_pagefile *whole, const struct pgb_shard_range *range,
                              const struct pgb_page *page, pgb_error *error)
{
    const struct pgb_pagefile *file = range->file;
    if (pgb_page_bytes(&whole->schema, page->rows, page->entries) > PGB_MAX_WIDENED_PAGE_BYTES)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the pages of %s would exceed 3G when converted to the other files' wider "
                        "rows; pack it with a smaller @{page_size}",
                        file->file.name);
    if (!range->recoder.to)
        return pgb_pagefile_add_page(whole, *page, error);
    whole->join.recode_bytes = pgb_max(whole->join.recode_bytes,
                                       pgb_page_buffer_bytes(&file->schema, page->decoded_bytes));
    struct pgb_page recoded = *page;
    recoded.decoded_bytes = (uint32_t)pgb_recoded_bytes(&range->recoder, page->rows, page->entries,
                                                        page->decoded_bytes);
    return pgb_pagefile_add_page(whole, recoded, error);
}

pgb_status pgb_join_add_pages(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                              uint64_t first_number, uint64_t first_page, uint64_t end_page,
                              pgb_error *error)
{
    struct pgb_join *join = &whole->join;
    PGB_TRY(pgb_grow(&join->ranges, &join->range_capacity, join->range_count + 1,
                     sizeof *join->ranges, error));
    struct pgb_shard_range *range = &join->ranges[join->range_count++];
    *range = (struct pgb_shard_range){
        .file = file,
        .first_file_page = first_page,
        .first_page = whole->page_count,
        .first_row = pgb_pagefile_own_rows(whole),
        .rows_skipped =
            first_number + file->pages[first_page].first_row - pgb_pagefile_own_rows(whole),
    };
    PGB_TRY(
        pgb_recoder_open(&range->recoder, &file->schema, join->features, &whole->schema, error));
    join->held_bytes += sizeof *range + range->recoder.held_bytes;
    whole->max_directory_bytes = pgb_max(whole->max_directory_bytes, file->max_directory_bytes);
    for (uint64_t page = first_page; page < end_page; page++)
        PGB_TRY(append_page(whole, range, &file->pages[page], error));
    return PGB_OK;
}

pgb_status pgb_require_table(const struct pgb_data *data, pgb_error *error)
{
    const struct pgb_pagefile *file = &(data->base ? data->base : data)->pagefile;
    const uint64_t missing = pgb_missing_shards(file);
    PGB_TRY(pgb_require_rows(data, error));
    if (missing > 0 && file->is_in_folder)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%" PRIu64 " of the shards that were packed together with %s %s missing; "
                        "run on the hosts that have them, or to use only some, name those files",
                        missing, file->file.name, missing == 1 ? "is" : "are");
    if (data->pagefile.labels.weight_sum == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is a shard without rows that have weight; give the table's other "
                        "shards too",
                        file->file.name);
    return PGB_OK;
}

static void keep_only_pages(struct pgb_pagefile *file)
{
    struct pgb_pagefile kept = {.file = {.name = file->file.name, .descriptor = -1},
                                .place = file->place,
                                .rows = file->rows,
                                .pages = file->pages,
                                .page_count = file->page_count};
    close(file->file.descriptor);
    file->file.name = NULL;
    file->pages = NULL;
    pgb_pagefile_close(file);
    *file = kept;
}

static bool can_share_schema(const struct pgb_pagefile *file, const struct pgb_pagefile *owner)
{
    return check_joinable(owner, file, NULL) == PGB_OK &&
           pgb_same_categories(&file->schema.columns, &owner->schema.columns);
}

static void share_schema(struct pgb_schema *schema, const struct pgb_schema *owner)
{
    const size_t field_bytes = schema->columns.feature_count * sizeof *schema->fields;
    struct pgb_schema own = *schema;
    schema->columns = owner->columns;
    schema->cuts = owner->cuts;
    schema->first_cuts = owner->first_cuts;
    schema->held_bytes = field_bytes;
    own.fields = NULL;
    pgb_schema_close(&own);
}

pgb_status pgb_shards_add(struct pgb_shards *shards, struct pgb_shard *shard, pgb_error *error)
{
    PGB_TRY(pgb_grow(&shards->items, &shards->capacity, shards->count + 1, sizeof *shards->items,
                     error));
    struct pgb_shard *added = &shards->items[shards->count++];
    struct pgb_pagefile *file = &added->file;
    *added = *shard;
    shard->file = (struct pgb_pagefile){0};
    /* Hash the cuts too, because equal bins under different cuts are different data. */
    added->content =
        pgb_hash_bytes(pgb_schema_digest(&file->schema, 0), file->digests, sizeof file->digests);
    if (file->rows == 0)
        added->content = pgb_hash_bytes(added->content, &file->place, sizeof file->place);
    if (shards->pages_only)
        keep_only_pages(file);
    else if (!shards->borrowed && added != shards->items &&
             can_share_schema(file, &shards->items->file))
        share_schema(&file->schema, &shards->items->file.schema);
    return PGB_OK;
}

void pgb_shards_close(struct pgb_shards *shards)
{
    for (size_t i = shards->borrowed ? 0 : shards->count; i-- > 0;) {
        struct pgb_schema *schema = &shards->items[i].file.schema;
        if (i > 0 && schema->cuts == shards->items->file.schema.cuts)
            *schema = (struct pgb_schema){.fields = schema->fields};
        pgb_pagefile_close(&shards->items[i].file);
    }
    free(shards->items);
    *shards = (struct pgb_shards){0};
}
