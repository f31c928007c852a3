/* Lays out the chunks of a packed page, and chooses those that hold a set of features. */
#include "pagefile/chunks.h"

_Static_assert(PGB_SPARSE_CHUNK == PGB_SECTION_COUNT - PGB_SECTION_LABELS,
               "the first chunks are the sections after the bins");

static uint64_t padded(uint64_t bytes)
{
    return pgb_round_up(bytes, PGB_CHUNK_ALIGNMENT);
}

uint64_t pgb_section_offset(const struct pgb_schema *schema, uint64_t rows, int section)
{
    uint64_t offset = pgb_chunk_table_bytes(schema);
    for (int before = PGB_SECTION_LABELS; before < section; before++)
        offset += padded(rows * schema->stride[before]);
    return offset;
}

uint64_t pgb_column_bytes(uint32_t rows, uint32_t runs, uint32_t bits)
{
    return pgb_run_group_bytes(rows, runs) +
           padded(pgb_divide_up((uint64_t)(runs ? runs : rows) * bits, 8));
}

uint64_t pgb_max_decoded_bytes(const struct pgb_schema *schema, uint64_t rows, uint64_t entries)
{
    const uint64_t sparse_words = schema->stored_entries ? rows + 1 + entries : 0;
    return rows * pgb_section_bytes(schema) + sparse_words * sizeof(uint32_t) +
           rows * schema->column_bits / 8 + (uint64_t)pgb_chunk_count(schema) * PGB_CHUNK_ALIGNMENT;
}

/* Gives `chunk` the next `bytes` of the page, and returns the new end. */
static uint64_t place_chunk(struct pgb_page_chunk *chunk, uint64_t end, uint64_t bytes)
{
    chunk->offset = (uint32_t)end;
    chunk->bytes = (uint32_t)padded(bytes);
    return end + padded(bytes);
}

uint64_t pgb_lay_out_chunks(const struct pgb_schema *schema, uint32_t rows,
                            struct pgb_page_chunk *chunks)
{
    uint64_t end = pgb_chunk_table_bytes(schema);
    bool possible = true;
    struct pgb_page_chunk *chunk = chunks;
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++, chunk++) {
        possible &= chunk->count == 0;
        end = place_chunk(chunk, end, (uint64_t)rows * schema->stride[section]);
    }
    possible &= chunk->count <= (uint64_t)rows * schema->stored_entries;
    const uint64_t sparse_words = schema->stored_entries ? (uint64_t)rows + 1 + chunk->count : 0;
    end = place_chunk(chunk++, end, sparse_words * sizeof(uint32_t));
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint32_t bits = schema->fields[feature].stored_bits;
        if (bits == 0)
            continue;
        const uint64_t bytes = pgb_column_bytes(rows, chunk->count, bits);
        possible &= chunk->count == 0 || bytes < pgb_column_bytes(rows, 0, bits);
        end = place_chunk(chunk++, end, bytes);
    }
    return possible ? end : 0;
}

bool pgb_needs_sparse_rows(const struct pgb_schema *schema, const uint8_t *mask)
{
    for (uint32_t feature = 0; schema->stored_entries && feature < schema->columns.feature_count;
         feature++)
        if (pgb_is_stored_sparse(schema->fields[feature]) && pgb_has_feature(mask, feature))
            return true;
    return false;
}

void pgb_select_chunks(const struct pgb_schema *schema, const uint8_t *mask,
                       struct pgb_page_chunk *chunks)
{
    struct pgb_page_chunk *chunk = chunks;
    while (chunk < chunks + PGB_SPARSE_CHUNK)
        chunk++->is_loaded = true;
    chunk++->is_loaded = pgb_needs_sparse_rows(schema, mask);
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->fields[feature].stored_bits)
            chunk++->is_loaded = pgb_has_feature(mask, feature);
}

/* Appends the columns in `mask` that are `bits` wide in a row, and returns the new count. */
static uint32_t list_width(const struct pgb_schema *schema, const uint8_t *mask, uint8_t bits,
                           struct pgb_page_column *columns, uint32_t count)
{
    uint32_t chunk = PGB_FIRST_COLUMN_CHUNK;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        if (field.stored_bits && field.bits == bits && pgb_has_feature(mask, feature))
            columns[count++] =
                (struct pgb_page_column){chunk, field.first_bit, field.bins, field.stored_bits};
        chunk += field.stored_bits > 0;
    }
    return count;
}

struct pgb_column_list pgb_list_columns(const struct pgb_schema *schema, const uint8_t *mask,
                                        struct pgb_page_column *columns)
{
    struct pgb_column_list list = {.columns = columns,
                                   .has_sparse_rows = pgb_needs_sparse_rows(schema, mask)};
    for (uint8_t bits = 8; bits > 0; bits /= 2)
        list.field_count = list_width(schema, mask, bits, columns, list.field_count);
    list.count = list_width(schema, mask, 0, columns, list.field_count);
    return list;
}
