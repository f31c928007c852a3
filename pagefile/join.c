/* See join.h. Until it is laid out, a field of the whole has `bits` if any file packs it. */
#include "pagefile/join.h"

#include <inttypes.h>
#include <math.h>

#include "base/digest.h"

static pgb_status begin(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                        pgb_error *error)
{
    struct pgb_schema *schema = &whole->schema;
    const struct pgb_schema *first = &file->schema;
    whole->file.descriptor = -1;
    PGB_TRY(pgb_set_text(&whole->file.name, file->file.name, strlen(file->file.name), error));
    PGB_TRY(pgb_columns_copy(&schema->columns, &first->columns, error));
    PGB_TRY(pgb_schema_allocate(schema, first->max_bin, error));
    memcpy(schema->fields, first->fields, first->columns.feature_count * sizeof *first->fields);
    memcpy(schema->stride, first->stride, sizeof first->stride);
    memcpy(whole->digests, file->digests, sizeof file->digests);
    whole->labels.least = file->labels.least;
    whole->labels.greatest = file->labels.greatest;
    return pgb_schema_copy_cuts(schema, first, error);
}

static bool have_other_names(const struct pgb_column *a, const struct pgb_column *b)
{
    return a->name && b->name && strcmp(a->name, b->name) != 0;
}

pgb_status pgb_join_check(const struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                          pgb_error *error)
{
    static const char *const options[] = {
        [PGB_SECTION_LABELS] = "--label-upper-bound",
        [PGB_SECTION_WEIGHTS] = "--weight",
        [PGB_SECTION_OFFSETS] = "--base-margin",
        [PGB_SECTION_GROUPS] = "--group",
    };
    const struct pgb_columns *own = &file->schema.columns;
    const struct pgb_columns *first = &whole->schema.columns;
    const char *other = have_other_names(&own->label, &first->label)     ? "--label"
                        : have_other_names(&own->weight, &first->weight) ? "--weight"
                        : have_other_names(&own->group, &first->group)
                            ? "--group"
                            : pgb_columns_other_rule(own, first);
    for (int section = PGB_SECTION_LABELS; !other && section < PGB_SECTION_COUNT; section++) {
        const uint64_t least = section == PGB_SECTION_LABELS ? sizeof(float) : 0;
        if (pgb_max(file->schema.stride[section], least) !=
            pgb_max(whole->schema.stride[section], least))
            other = options[section];
    }
    if (other)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s and %s differ in %s, and cannot be one data set; pack them alike",
                        whole->file.name, file->file.name, other);
    if (!pgb_schema_same_cuts(&file->schema, &whole->schema))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has other features or cuts than %s; pack one part first, and the "
                        "others --like it",
                        file->file.name, whole->file.name);
    if (!pgb_same_levels(&own->label.levels, &first->label.levels))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has other classes than %s; pack a part that has every class first, "
                        "and the others --like it",
                        file->file.name, whole->file.name);
    if (file->first_group_id != 0 && file->first_group_id == whole->last_group_id)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s starts with the query that the file before it ends with; divide the "
                        "rows between two queries, or give different queries different ids",
                        file->file.name);
    if (file->rows > PGB_MAX_ROWS - whole->rows)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s passes the limit of %" PRIu64 " rows",
                        file->file.name, PGB_MAX_ROWS);
    return PGB_OK;
}

/* A file with too many to list has none, and then so has the whole. */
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

static void add_labels(struct pgb_label_summary *whole, const struct pgb_label_summary *part)
{
    if (part->least.label < whole->least.label)
        whole->least = part->least;
    if (part->greatest.label > whole->greatest.label)
        whole->greatest = part->greatest;
    if (whole->fraction.label == 0)
        whole->fraction = part->fraction;
    whole->weighted_sum += part->weighted_sum;
    whole->weight_sum += part->weight_sum;
    whole->group_weight_sum += part->group_weight_sum;
}

static void widen_layout(struct pgb_schema *whole, const struct pgb_schema *part)
{
    for (uint32_t feature = 0; feature < whole->columns.feature_count; feature++) {
        struct pgb_field *field = &whole->fields[feature];
        const uint32_t categories = whole->columns.features[feature].levels.count;
        field->bins =
            (uint16_t)pgb_max(pgb_max(field->bins, part->fields[feature].bins), categories);
        field->has_missing |= part->fields[feature].has_missing;
        field->bits |= part->fields[feature].bits;
    }
    whole->layout.row_entries =
        (uint32_t)pgb_max(whole->layout.row_entries, part->layout.row_entries);
    whole->stride[PGB_SECTION_LABELS] =
        (uint32_t)pgb_max(whole->stride[PGB_SECTION_LABELS], part->stride[PGB_SECTION_LABELS]);
}

pgb_status pgb_join_describe(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                             pgb_error *error)
{
    const bool is_first = whole->join.files++ == 0;
    PGB_TRY(is_first ? begin(whole, file, error) : pgb_join_check(whole, file, error));
    PGB_TRY(pgb_merge_categories(&whole->schema.columns, &file->schema.columns, error));
    PGB_TRY(merge_distinct(&whole->labels, &file->labels, is_first, error));
    add_labels(&whole->labels, &file->labels);
    widen_layout(&whole->schema, &file->schema);
    for (int section = 0; !is_first && section < PGB_SECTION_COUNT; section++)
        whole->digests[section] = pgb_fold_number(whole->digests[section], file->digests[section]);
    whole->is_from_folder |= file->is_from_folder;
    whole->last_group_id = file->last_group_id;
    whole->rows += file->rows;
    whole->groups += file->groups;
    return PGB_OK;
}

/* A feature that one file packs is packed, unless the others have given it too many codes. */
pgb_status pgb_join_lay_out(struct pgb_pagefile *whole, pgb_error *error)
{
    struct pgb_schema *schema = &whole->schema;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        if (field->bits == 0)
            continue;
        field->bits = pgb_packed_bits(*field);
        schema->layout.row_entries += field->bits == 0;
    }
    /* Categorical features may have gained bins, and with them cuts. */
    const struct pgb_schema first = *schema;
    schema->cuts = NULL;
    pgb_status status = PGB_NEW(schema->first_cuts, schema->columns.feature_count, error);
    if (status == PGB_OK)
        status = pgb_schema_copy_cuts(schema, &first, error);
    free(first.cuts);
    free(first.first_cuts);
    PGB_TRY(status);
    pgb_schema_place(schema, schema->stride[PGB_SECTION_LABELS] == 1);
    whole->join.rows_elsewhere = whole->rows;
    whole->most_page_rows = 1;
    return PGB_OK;
}

static pgb_status take_page(struct pgb_pagefile *whole, const struct pgb_piece *piece,
                            const struct pgb_page *page, pgb_error *error)
{
    const struct pgb_pagefile *file = piece->file;
    if (pgb_image_offset(&whole->schema, page->rows, PGB_SECTION_COUNT) > UINT32_MAX)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the other files have much longer rows than %s, whose pages would pass 4G "
                        "among them; pack it with a smaller --page-size",
                        file->file.name);
    PGB_TRY(pgb_grow(&whole->pages, &whole->page_capacity, whole->page_count + 1,
                     sizeof *whole->pages, error));
    whole->pages[whole->page_count++] =
        (struct pgb_page){.first_row = pgb_pagefile_own_rows(whole), .rows = page->rows};
    whole->join.rows_elsewhere -= page->rows;
    whole->most_page_rows = (uint32_t)pgb_max(whole->most_page_rows, page->rows);
    whole->block_count += page->blocks;
    for (uint32_t block = 0; block < page->blocks; block++)
        whole->pages_bytes +=
            pgb_round_up(file->blocks[page->first_block + block].stored_bytes, PGB_SECTOR_BYTES);
    if (piece->recoder.to)
        whole->join.landing_bytes =
            pgb_max(whole->join.landing_bytes,
                    pgb_image_offset(&file->schema, page->rows, PGB_SECTION_COUNT));
    return PGB_OK;
}

pgb_status pgb_join_take(struct pgb_pagefile *whole, const struct pgb_pagefile *file,
                         uint64_t first_number, uint64_t first_page, uint64_t end_page,
                         pgb_error *error)
{
    struct pgb_join *join = &whole->join;
    PGB_TRY(pgb_grow(&join->pieces, &join->piece_capacity, join->piece_count + 1,
                     sizeof *join->pieces, error));
    struct pgb_piece *piece = &join->pieces[join->piece_count++];
    *piece = (struct pgb_piece){
        .file = file,
        .first_file_page = first_page,
        .first_page = whole->page_count,
        .first_row = pgb_pagefile_own_rows(whole),
        .rows_skipped =
            first_number + file->pages[first_page].first_row - pgb_pagefile_own_rows(whole),
    };
    PGB_TRY(pgb_recoder_open(&piece->recoder, &file->schema, &whole->schema, error));
    join->held_bytes += sizeof *piece + pgb_recoder_held_bytes(&piece->recoder);
    whole->most_compressed_bytes =
        pgb_max(whole->most_compressed_bytes, file->most_compressed_bytes);
    for (uint64_t page = first_page; page < end_page; page++)
        PGB_TRY(take_page(whole, piece, &file->pages[page], error));
    return PGB_OK;
}
