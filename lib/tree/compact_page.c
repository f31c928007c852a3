/* Lays out the compact rows of each tree, and has the device fill them. */
#include "tree/compact_page.h"

enum {
    MIN_ROWS = 1024
};

/* Returns the bits that the `count` widest packed features take. */
static uint64_t widest_bits(const struct pgb_schema *schema, uint32_t count)
{
    uint64_t total = 0;
    for (uint8_t bits = 8; bits > 0; bits /= 2) {
        for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
            const bool is_taken = count > 0 && schema->fields[feature].bits == bits;
            total += is_taken ? bits : 0;
            count -= is_taken;
        }
    }
    return total;
}

/* Pads a long row to a multiple of 16 bytes, which a GPU loads at once. */
static uint32_t compact_bytes(uint64_t bits)
{
    const uint32_t bytes = pgb_packed_bytes(bits);
    return bytes > 48 ? (uint32_t)pgb_round_up(bytes, 16) : bytes;
}

/* The choice goes by the schema alone, because all processes need histograms of one length. */
void pgb_compact_page_init(struct pgb_compact_page *page, const struct pgb_stream *data,
                           uint32_t tree_features, uint64_t rows)
{
    const struct pgb_schema *schema = data->schema;
    struct pgb_layout compact = schema->layout;
    compact.packed_bytes = compact_bytes(widest_bits(schema, tree_features));
    *page = (struct pgb_compact_page){
        .backend = data->backend, .schema = schema, .max_layout = data->layout};
    page->max_layout.packed_bytes = schema->layout.packed_bytes; /* without a GPU's padding */
    if (4 * pgb_row_stride(compact) > 3 * pgb_row_stride(schema->layout))
        return;
    page->max_copies = tree_features;
    page->max_layout.packed_bytes = compact.packed_bytes;
    page->capacity = pgb_min(rows, MIN_ROWS);
    page->job.from = data->layout;
}

void pgb_compact_page_declare_buffers(struct pgb_compact_page *page, struct pgb_plan *plan)
{
    if (!pgb_compact_page_is_used(page))
        return;
    const char *label = "compact page";
    const uint32_t bytes = page->max_layout.packed_bytes;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, page->bins,
                   page->capacity * pgb_row_stride(page->max_layout));
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, page->job.copies, page->max_copies);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, page->job.first_copies, bytes + 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, page->copies, page->max_copies);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, page->first_copies, bytes + 1);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, page->fields, page->schema->columns.feature_count);
}

/* Places the features in `mask` widest first, as in a whole row. Returns how many are packed. The
 * other packed features are put at bit 0, where a search that finds no split can safely look. */
static uint32_t place_fields(struct pgb_compact_page *page, const uint8_t *mask)
{
    const struct pgb_schema *schema = page->schema;
    memcpy(page->fields, schema->fields, schema->columns.feature_count * sizeof *page->fields);
    uint32_t count = 0;
    uint32_t next_bit = 0;
    for (uint8_t bits = 8; bits > 0; bits /= 2) {
        for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
            if (schema->fields[feature].bits != bits)
                continue;
            page->fields[feature].first_bit = 0;
            if (!pgb_has_feature(mask, feature))
                continue;
            page->fields[feature].first_bit = next_bit;
            page->copies[count++] =
                (struct pgb_field_copy){schema->fields[feature].first_bit, next_bit, bits};
            next_bit += bits;
        }
        if (bits == 8)
            page->job.byte_fields = count;
    }
    page->job.to = page->job.from;
    page->job.to.packed_bytes = compact_bytes(next_bit);
    return count;
}

void pgb_compact_page_begin_tree(struct pgb_compact_page *page, const uint8_t *mask, uint64_t rows)
{
    const uint32_t count = place_fields(page, mask);
    const uint32_t bytes = page->job.to.packed_bytes;
    for (uint32_t byte = 0, copy = 0; byte <= bytes; byte++) {
        while (copy < count && page->copies[copy].to_bit < 8 * byte)
            copy++;
        page->first_copies[byte] = copy;
    }
    pgb_device_send(page->backend, (void *)page->job.copies, page->copies,
                    count * sizeof *page->copies);
    pgb_device_send(page->backend, (void *)page->job.first_copies, page->first_copies,
                    (bytes + 1) * sizeof *page->first_copies);
    page->holds_all_rows = pgb_compact_page_can_hold(page, rows);
    page->filled_rows = 0;
}

void pgb_compact_page_substitute(struct pgb_compact_page *page, uint64_t position,
                                 struct pgb_rows *rows)
{
    const size_t stride = pgb_row_stride(page->job.to);
    uint8_t *bins = page->bins + (page->holds_all_rows ? position * stride : 0);
    if (position >= page->filled_rows)
        page->backend->ops.compact_rows(page->backend, &page->job, rows->plane[PGB_BINS],
                                        rows->count, bins);
    if (page->holds_all_rows)
        page->filled_rows = pgb_max(page->filled_rows, position + rows->count);
    rows->plane[PGB_BINS] = bins;
    rows->stride[PGB_BINS] = (uint32_t)stride;
}
