/* Makes a view's packed pages from those of its base, chunk by chunk. */
#include "pagefile/view.h"

pgb_status pgb_row_array_open(struct pgb_row_array *array, uint32_t stride, const char *scratch,
                              uint64_t memory_bytes, pgb_error *error)
{
    *array = (struct pgb_row_array){.stride = stride};
    PGB_TRY(pgb_file_open_scratch(&array->file, scratch, error));
    return pgb_file_keep_in_memory(&array->file, memory_bytes, error);
}

pgb_status pgb_row_array_append(struct pgb_row_array *array, const void *elements, size_t rows,
                                pgb_error *error)
{
    const uint64_t first_row = array->rows;
    array->digest += pgb_digest_rows(elements, array->stride, first_row, rows);
    array->rows += rows;
    return pgb_file_write(&array->file, elements, rows * array->stride, first_row * array->stride,
                          error);
}

pgb_status pgb_row_array_read(const struct pgb_row_array *array, uint64_t first_row, size_t rows,
                              void *elements, pgb_error *error)
{
    return pgb_file_read(&array->file, elements, rows * array->stride, first_row * array->stride,
                         error);
}

void pgb_row_array_close(struct pgb_row_array *array)
{
    pgb_file_close(&array->file);
    *array = (struct pgb_row_array){0};
}

/* A column gains no runs by losing rows, but is stored plain if its runs save under a quarter. */
pgb_status pgb_view_add_page(struct pgb_pagefile *file, uint64_t base_page, uint32_t rows,
                             uint32_t entries, pgb_error *error)
{
    const struct pgb_schema *schema = &file->schema;
    struct pgb_page page = file->view->base->pages[base_page];
    const uint64_t most_bytes = page.decoded_bytes + page.decoded_bytes / 3 +
                                (uint64_t)rows * pgb_section_bytes(schema) +
                                (uint64_t)PGB_FIRST_COLUMN_CHUNK * PGB_CHUNK_ALIGNMENT;
    page.rows = rows;
    page.entries = entries;
    page.decoded_bytes =
        (uint32_t)pgb_min(most_bytes, pgb_max_decoded_bytes(schema, rows, entries));
    file->view->base_pages[file->page_count] = base_page;
    return pgb_pagefile_add_page(file, page, error);
}

/* One page's selection. The three arrays lie in the workspace. */
struct job {
    const struct pgb_view *view;
    const struct pgb_page *source;
    const uint8_t *from;
    uint8_t *to;
    uint32_t rows;
    uint32_t *selected; /* the numbers of the rows in the base's page */
    void *values;       /* one array or column of the base's page, decoded */
    uint8_t *plain;     /* a column of the selected rows, before it is run-length encoded */
};

static uint64_t array_bytes(const struct pgb_pagefile *file)
{
    /* The extra rows are for reading and writing codes 16 bytes at a time. */
    return pgb_round_up((file->view->base->max_page_rows + 16ULL) * sizeof(uint32_t),
                        PGB_SECTOR_BYTES);
}

uint64_t pgb_view_workspace_bytes(const struct pgb_pagefile *file)
{
    /* The last array may have to hold all of each row's new labels. */
    return (2 + (file->view->labels ? pgb_label_count(&file->schema.columns) : 1)) *
           array_bytes(file);
}

static pgb_status select_rows(const struct job *job, pgb_error *error)
{
    uint8_t *parts = memset(job->values, 0, job->source->rows);
    if (job->view->parts)
        PGB_TRY(pgb_row_array_read(job->view->parts, job->source->first_row, job->source->rows,
                                   parts, error));
    for (uint32_t row = 0, count = 0; row < job->source->rows; row++) {
        job->selected[count] = row;
        count += job->view->has_part[parts[row]];
    }
    return PGB_OK;
}

/* Numbers the rows of each query group again, because a group may have lost some. */
static void select_members(const struct job *job, const struct pgb_group_member *from,
                           struct pgb_group_member *to)
{
    for (uint32_t first = 0, end = 0; first < job->rows; first = end) {
        const struct pgb_group_member member = from[job->selected[first]];
        const uint32_t group_end = job->selected[first] - member.place + member.group_rows;
        while (end < job->rows && job->selected[end] < group_end)
            end++;
        for (uint32_t row = first; row < end; row++)
            to[row] = (struct pgb_group_member){(uint16_t)(row - first), (uint16_t)(end - first)};
    }
}

static inline void gather(const struct job *job, const uint8_t *from, size_t stride, uint8_t *to)
{
    for (size_t row = 0; row < job->rows; row++)
        memcpy(to + row * stride, from + job->selected[row] * stride, stride);
}

static pgb_status select_section(const struct job *job, int section, uint32_t stride, void *to,
                                 pgb_error *error)
{
    const struct pgb_view *view = job->view;
    const struct pgb_row_array *replaced = section == PGB_SECTION_LABELS    ? view->labels
                                           : section == PGB_SECTION_WEIGHTS ? view->weights
                                                                            : NULL;
    const void *from =
        job->from + pgb_section_offset(&view->base->schema, job->source->rows, section);
    if (replaced) {
        PGB_TRY(pgb_row_array_read(replaced, job->source->first_row, job->source->rows, job->values,
                                   error));
        from = job->values;
    }
    if (section == PGB_SECTION_GROUPS)
        select_members(job, from, to);
    else if (stride == 1) /* a constant stride makes each copy one instruction */
        gather(job, from, 1, to);
    else if (stride == sizeof(float))
        gather(job, from, sizeof(float), to);
    else
        gather(job, from, stride, to);
    return PGB_OK;
}

/* Returns the size of the chunk. */
static uint64_t select_sparse_rows(const struct job *job, struct pgb_page_chunk *chunk)
{
    const uint32_t *old_offsets =
        (const uint32_t *)(job->from + pgb_page_chunks(job->from)[PGB_SPARSE_CHUNK].offset);
    const uint32_t *old_entries = old_offsets + job->source->rows + 1;
    uint32_t *offsets = (uint32_t *)(job->to + chunk->offset);
    uint32_t *entries = offsets + job->rows + 1;
    offsets[0] = 0;
    for (uint32_t row = 0; row < job->rows; row++) {
        const uint32_t *old = old_offsets + job->selected[row];
        memcpy(entries + offsets[row], old_entries + old[0], (old[1] - old[0]) * sizeof *entries);
        offsets[row + 1] = offsets[row] + old[1] - old[0];
    }
    chunk->count = offsets[job->rows];
    return (job->rows + 1ULL + chunk->count) * sizeof *entries;
}

static void write_selected_codes(const struct job *job, struct pgb_page_column column,
                                 uint8_t *plain)
{
    const struct pgb_unpacking source = {.page = job->from, .page_rows = job->source->rows};
    struct pgb_code_tile tile;
    uint16_t *codes = job->values;
    for (uint32_t first = 0; first < source.page_rows; first += PGB_TILE_CODES) {
        const uint32_t count = (uint32_t)pgb_min(PGB_TILE_CODES, source.page_rows - first);
        memcpy(codes + first, pgb_read_column(&source, column, first, count, &tile),
               count * sizeof *codes);
    }
    for (uint32_t first = 0; first < job->rows; first += PGB_TILE_CODES) {
        const uint32_t count = (uint32_t)pgb_min(PGB_TILE_CODES, job->rows - first);
        for (uint32_t i = 0; i < count; i++)
            tile.codes[i] = codes[job->selected[first + i]];
        pgb_write_codes(plain, column.stored_bits, first, count, &tile);
    }
}

/* Returns the size of the chunk. Only a column that has runs in the base is tried with runs. */
static uint64_t select_column(const struct job *job, struct pgb_page_column column,
                              struct pgb_page_chunk *chunk)
{
    const struct pgb_page_chunk source = pgb_page_chunks(job->from)[column.chunk];
    uint8_t *to = job->to + chunk->offset;
    if (job->rows == job->source->rows) {
        chunk->count = source.count;
        memcpy(to, job->from + source.offset, source.bytes);
        return source.bytes;
    }
    write_selected_codes(job, column, source.count ? job->plain : to);
    if (source.count)
        chunk->count = pgb_count_runs(job->plain, job->rows, column.stored_bits);
    const uint64_t bytes = pgb_column_bytes(job->rows, chunk->count, column.stored_bits);
    if (chunk->count)
        pgb_encode_runs(job->plain, job->rows, column.stored_bits, memset(to, 0, bytes));
    else if (source.count)
        memcpy(to, job->plain, bytes);
    return bytes;
}

/* Ends `chunk` after `bytes` and its padding, and returns where the next one starts. */
static uint32_t end_chunk(struct pgb_page_chunk *chunk, uint64_t bytes)
{
    chunk->bytes = (uint32_t)pgb_round_up(bytes, PGB_CHUNK_ALIGNMENT);
    return chunk->offset + chunk->bytes;
}

/* A chunk that `mask` does not need takes no room, because its size is known only once it is made.
 */
pgb_status pgb_make_view_page(const struct pgb_pagefile *file, uint64_t page, const uint8_t *mask,
                              const uint8_t *from, uint8_t *to, void *workspace, pgb_error *error)
{
    const struct pgb_schema *schema = &file->schema;
    const struct job job = {
        .view = file->view,
        .source = &file->view->base->pages[file->view->base_pages[page]],
        .from = from,
        .to = to,
        .rows = file->pages[page].rows,
        .selected = workspace,
        .plain = (uint8_t *)workspace + array_bytes(file),
        .values = (uint8_t *)workspace + 2 * array_bytes(file),
    };
    PGB_TRY(select_rows(&job, error));
    struct pgb_page_chunk *const chunks = memset(to, 0, pgb_chunk_table_bytes(schema));
    pgb_select_chunks(schema, mask, chunks);

    struct pgb_page_chunk *chunk = chunks;
    uint32_t end = pgb_chunk_table_bytes(schema);
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++, chunk++) {
        chunk->offset = end;
        if (schema->stride[section])
            PGB_TRY(select_section(&job, section, schema->stride[section], to + end, error));
        end = end_chunk(chunk, (uint64_t)job.rows * schema->stride[section]);
    }
    chunk->offset = end;
    end = end_chunk(chunk, chunk->is_loaded ? select_sparse_rows(&job, chunk) : 0);
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint8_t bits = schema->fields[feature].stored_bits;
        if (bits == 0)
            continue;
        (++chunk)->offset = end;
        const struct pgb_page_column column = {.chunk = (uint32_t)(chunk - chunks),
                                               .stored_bits = bits};
        end = end_chunk(chunk, chunk->is_loaded ? select_column(&job, column, chunk) : 0);
    }
    return PGB_OK;
}
