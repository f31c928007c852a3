/* Converts a packed page chunk by chunk. A column keeps its runs, since only their codes change. */
#include "pagefile/recode.h"

#include "pagefile/categories.h"

static bool is_stored_alike(struct pgb_field a, struct pgb_field b)
{
    return a.stored_bits == b.stored_bits && a.bins == b.bins &&
           (!pgb_is_stored_sparse(a) || a.first_entry == b.first_entry);
}

static bool needs_recoding(const struct pgb_schema *from, const struct pgb_schema *to)
{
    bool same = from->columns.feature_count == to->columns.feature_count &&
                from->stride[PGB_SECTION_LABELS] == to->stride[PGB_SECTION_LABELS] &&
                !from->stored_entries == !to->stored_entries;
    for (uint32_t feature = 0; same && feature < to->columns.feature_count; feature++)
        same = is_stored_alike(from->fields[feature], to->fields[feature]);
    return !same || !pgb_same_categories(&from->columns, &to->columns);
}

pgb_status pgb_recoder_open(struct pgb_recoder *recoder, const struct pgb_schema *from,
                            const uint8_t *selected, const struct pgb_schema *to, pgb_error *error)
{
    if (!needs_recoding(from, to))
        return PGB_OK;
    const uint32_t features = from->columns.feature_count;
    recoder->to = to;
    PGB_TRY(pgb_map_row(&recoder->from, from, error));
    PGB_TRY(PGB_NEW(recoder->targets, features, error));
    recoder->held_bytes = features * (sizeof *recoder->targets + sizeof *recoder->from.features);
    recoder->growth_bits =
        8ULL * (to->stride[PGB_SECTION_LABELS] - from->stride[PGB_SECTION_LABELS]) +
        (to->stored_entries && !from->stored_entries ? 32 : 0);

    struct pgb_feature_target next = {.chunk = PGB_FIRST_COLUMN_CHUNK};
    for (uint32_t feature = 0; feature < features; feature++) {
        struct pgb_feature_target *target = &recoder->targets[feature];
        target->feature = PGB_NO_COLUMN;
        if (!pgb_has_feature(selected, feature))
            continue;
        *target = next;
        const uint32_t bits = to->fields[next.feature++].stored_bits;
        next.chunk += bits > 0;
        recoder->growth_bits += bits - from->fields[feature].stored_bits;
        const struct pgb_levels *own = &from->columns.features[feature].levels;
        const struct pgb_levels *joined = &to->columns.features[target->feature].levels;
        if (own->count == 0 || pgb_same_levels(own, joined))
            continue;
        PGB_TRY(pgb_match_levels(own, joined, &target->categories, error));
        recoder->held_bytes += own->count * sizeof *target->categories;
    }
    return PGB_OK;
}

void pgb_recoder_close(struct pgb_recoder *recoder)
{
    for (uint32_t feature = 0;
         recoder->targets && feature < recoder->from.schema->columns.feature_count; feature++)
        free(recoder->targets[feature].categories);
    free(recoder->targets);
    free(recoder->from.features);
    *recoder = (struct pgb_recoder){0};
}

uint64_t pgb_recoded_bytes(const struct pgb_recoder *recoder, uint32_t rows, uint32_t entries,
                           uint64_t decoded_bytes)
{
    const uint64_t padding = 2ULL * pgb_chunk_count(recoder->to) * PGB_CHUNK_ALIGNMENT;
    return pgb_min(decoded_bytes + rows * recoder->growth_bits / 8 + padding,
                   pgb_max_decoded_bytes(recoder->to, rows, entries));
}

static bool is_wanted(struct pgb_feature_target target, const uint8_t *mask)
{
    return target.feature != PGB_NO_COLUMN && pgb_has_feature(mask, target.feature);
}

void pgb_select_source_chunks(const struct pgb_recoder *recoder, const uint8_t *mask,
                              struct pgb_page_chunk *chunks)
{
    const struct pgb_schema *from = recoder->from.schema;
    struct pgb_page_chunk *column = chunks + PGB_FIRST_COLUMN_CHUNK;
    for (uint32_t chunk = 0; chunk < PGB_FIRST_COLUMN_CHUNK; chunk++)
        chunks[chunk].is_loaded = chunk != PGB_SPARSE_CHUNK;
    for (uint32_t feature = 0; feature < from->columns.feature_count; feature++) {
        const bool wanted = is_wanted(recoder->targets[feature], mask);
        if (from->fields[feature].stored_bits)
            column++->is_loaded = wanted;
        else if (wanted && from->fields[feature].bins > 0)
            chunks[PGB_SPARSE_CHUNK].is_loaded = from->stored_entries > 0;
    }
}

/* One page's conversion. */
struct job {
    const struct pgb_recoder *recoder;
    uint32_t rows;
    const uint8_t *from;
    uint8_t *to;
};

static uint32_t new_code(const struct pgb_recoder *recoder, uint32_t feature, uint32_t code)
{
    const struct pgb_feature_target target = recoder->targets[feature];
    if (code >= recoder->from.schema->fields[feature].bins)
        return recoder->to->fields[target.feature].bins;
    return target.categories ? target.categories[code] : code;
}

/* Converts a feature's column. If the source has none, `source` is NULL, and the column is filled
 * with the code for missing, which recode_sparse_rows then overwrites where there is a value. */
static void recode_column(const struct job *job, uint32_t feature,
                          const struct pgb_page_chunk *source)
{
    const struct pgb_feature_target target = job->recoder->targets[feature];
    const struct pgb_field old = job->recoder->from.schema->fields[feature];
    const struct pgb_field field = job->recoder->to->fields[target.feature];
    const struct pgb_page_chunk chunk = pgb_page_chunks(job->to)[target.chunk];
    const uint32_t group_bytes = pgb_run_group_bytes(job->rows, chunk.count);
    const bool same = is_stored_alike(old, field) && !target.categories;
    if (source)
        memcpy(job->to + chunk.offset, job->from + source->offset,
               same ? chunk.bytes : group_bytes);
    const uint32_t total = chunk.count ? chunk.count : job->rows;
    for (uint32_t first = 0; !same && first < total; first += PGB_TILE_CODES) {
        const uint32_t count = (uint32_t)pgb_min(PGB_TILE_CODES, total - first);
        struct pgb_code_tile tile;
        if (source)
            pgb_read_codes(job->from + source->offset + group_bytes, old.stored_bits, first, count,
                           &tile);
        for (uint32_t i = 0; i < count; i++)
            tile.codes[i] =
                source ? (uint16_t)new_code(job->recoder, feature, tile.codes[i]) : field.bins;
        pgb_write_codes(job->to + chunk.offset + group_bytes, field.stored_bits, first, count,
                        &tile);
    }
}

static void overwrite_code(uint8_t *column, uint32_t bits, uint32_t row, uint32_t code)
{
    const uint64_t bit = (uint64_t)row * bits;
    uint32_t word = 0;
    memcpy(&word, column + bit / 8, sizeof word);
    word = (word & ~(((1U << bits) - 1) << bit % 8)) | code << bit % 8;
    memcpy(column + bit / 8, &word, sizeof word);
}

/* Moves a source entry to its column, and returns PGB_NO_ENTRY, or else returns the new entry. */
static uint32_t recode_entry(const struct job *job, uint32_t row, uint32_t entry)
{
    const struct pgb_recoder *recoder = job->recoder;
    const uint32_t feature = pgb_feature_of_entry(&recoder->from, entry);
    const struct pgb_field old = recoder->from.schema->fields[feature];
    const struct pgb_feature_target target = recoder->targets[feature];
    if (target.feature == PGB_NO_COLUMN || !pgb_is_stored_sparse(old))
        return PGB_NO_ENTRY;
    const struct pgb_field field = recoder->to->fields[target.feature];
    const uint32_t code = new_code(recoder, feature, entry - old.first_entry);
    if (!field.stored_bits)
        return field.first_entry + code;
    overwrite_code(job->to + pgb_page_chunks(job->to)[target.chunk].offset, field.stored_bits, row,
                   code);
    return PGB_NO_ENTRY;
}

static void recode_sparse_rows(const struct job *job)
{
    const struct pgb_page_chunk source = pgb_page_chunks(job->from)[PGB_SPARSE_CHUNK];
    const uint32_t *old_offsets = (const uint32_t *)(job->from + source.offset);
    const uint32_t *old_entries = old_offsets + job->rows + 1;
    const uint32_t room = job->recoder->to->stored_entries;
    struct pgb_page_chunk *chunk = (struct pgb_page_chunk *)job->to + PGB_SPARSE_CHUNK;
    uint32_t *offsets = (uint32_t *)(job->to + chunk->offset);
    if (room > 0)
        memset(offsets, 0, (job->rows + 1ULL) * sizeof *offsets);
    chunk->count = 0;
    for (uint32_t row = 0; source.is_loaded && row < job->rows; row++) {
        const uint32_t limit = chunk->count + room;
        for (uint32_t i = old_offsets[row]; i < old_offsets[row + 1]; i++) {
            const uint32_t entry = recode_entry(job, row, old_entries[i]);
            if (entry != PGB_NO_ENTRY && chunk->count < limit)
                offsets[job->rows + 1 + chunk->count++] = entry;
        }
        if (room > 0)
            offsets[row + 1] = chunk->count;
    }
}

static void recode_sections(const struct job *job)
{
    const struct pgb_schema *from = job->recoder->from.schema;
    const struct pgb_schema *to = job->recoder->to;
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++) {
        const uint8_t *source = job->from + pgb_section_offset(from, job->rows, section);
        void *target = job->to + pgb_section_offset(to, job->rows, section);
        if (to->stride[section] == from->stride[section])
            memcpy(target, source, (size_t)job->rows * to->stride[section]);
        else /* widen labels from bytes to floats */
            for (size_t row = 0; row < job->rows; row++)
                ((float *)target)[row] = source[row];
    }
}

static void lay_out_target(const struct job *job, const uint8_t *mask)
{
    const struct pgb_recoder *recoder = job->recoder;
    const struct pgb_schema *from = recoder->from.schema;
    const struct pgb_page_chunk *source = pgb_page_chunks(job->from) + PGB_SPARSE_CHUNK;
    struct pgb_page_chunk *chunks = (struct pgb_page_chunk *)job->to;
    memset(chunks, 0, pgb_chunk_table_bytes(recoder->to));
    chunks[PGB_SPARSE_CHUNK].count =
        (uint32_t)pgb_min(source->count, (uint64_t)job->rows * recoder->to->stored_entries);
    for (uint32_t feature = 0; feature < from->columns.feature_count; feature++) {
        source += from->fields[feature].stored_bits > 0;
        if (from->fields[feature].stored_bits && recoder->targets[feature].feature != PGB_NO_COLUMN)
            chunks[recoder->targets[feature].chunk].count = source->count;
    }
    pgb_lay_out_chunks(recoder->to, job->rows, chunks);
    pgb_select_chunks(recoder->to, mask, chunks);
}

void pgb_recode(const struct pgb_recoder *recoder, const uint8_t *mask, uint32_t rows,
                const uint8_t *from, uint8_t *to)
{
    const struct job job = {recoder, rows, from, to};
    const struct pgb_schema *schema = recoder->from.schema;
    lay_out_target(&job, mask);
    recode_sections(&job);
    const struct pgb_page_chunk *column = pgb_page_chunks(from) + PGB_FIRST_COLUMN_CHUNK;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_feature_target target = recoder->targets[feature];
        const struct pgb_page_chunk *source = schema->fields[feature].stored_bits ? column++ : NULL;
        if (is_wanted(target, mask) && recoder->to->fields[target.feature].stored_bits)
            recode_column(&job, feature, source);
    }
    recode_sparse_rows(&job);
}
