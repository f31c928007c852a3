/* Converts between rows and columns, one tile at a time. A tile is 16 bytes of each of a few
 * hundred rows. It is held byte by byte, so that a column's codes are shifted in or out with vector
 * operations, and is transposed in squares of 16 x 16 bytes. */
#include "pagefile/transpose.h"

enum {
    SIDE = 16,
    CACHE_LINE_BYTES = 64,
};

typedef uint8_t byte_vector __attribute__((vector_size(SIDE)));

struct tile {
    uint32_t first_byte; /* within a row */
    uint32_t bytes;
    uint32_t rows;
    uint8_t values[SIDE][PGB_TILE_CODES]; /* [byte][row] */
};

/* Interleaving the two halves rotates the 8 bits of each byte's index by one, so four rounds swap
 * its row with its column. */
static inline void transpose_square(byte_vector square[SIDE])
{
    for (int round = 0; round < 4; round++) {
        byte_vector mixed[SIDE];
        for (size_t i = 0; i < SIDE / 2; i++) {
            const byte_vector a = square[i];
            const byte_vector b = square[i + SIDE / 2];
            mixed[2 * i] = (byte_vector){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3],
                                         a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
            mixed[2 * i + 1] =
                (byte_vector){a[8],  b[8],  a[9],  b[9],  a[10], b[10], a[11], b[11],
                              a[12], b[12], a[13], b[13], a[14], b[14], a[15], b[15]};
        }
        memcpy(square, mixed, sizeof mixed);
    }
}

/* Copies a tile's part of one row, which is a multiple of 4 bytes. Constant sizes are inlined. */
static inline void copy_row_part(void *to, const void *from, uint32_t bytes)
{
    if (bytes == SIDE)
        memcpy(to, from, SIDE);
    for (uint32_t at = 0; bytes < SIDE && at < bytes; at += 4)
        memcpy((uint8_t *)to + at, (const uint8_t *)from + at, 4);
}

/* Writes a tile to the rows. `sources` has each byte's values, in the tile or in the page. */
static void store_tile(const struct tile *tile, const uint8_t *const sources[SIDE], uint8_t *rows,
                       size_t stride)
{
    const uint32_t bytes = tile->bytes;
    const size_t count = tile->rows;
    uint8_t *to = rows + tile->first_byte;
    for (size_t first = 0; first < count; first += SIDE) {
        byte_vector square[SIDE];
        for (size_t byte = 0; byte < SIDE; byte++)
            memcpy(&square[byte], sources[byte] + first, SIDE);
        transpose_square(square);
        for (size_t i = 0; i < pgb_min(SIDE, count - first); i++)
            copy_row_part(to + (first + i) * stride, &square[i], bytes);
    }
}

static void load_tile(struct tile *tile, const uint8_t *rows, size_t stride)
{
    for (size_t first = 0; first < tile->rows; first += SIDE) {
        byte_vector square[SIDE] = {0};
        for (size_t i = 0; i < pgb_min(SIDE, tile->rows - first); i++)
            copy_row_part(&square[i], rows + (first + i) * stride + tile->first_byte, tile->bytes);
        transpose_square(square);
        for (size_t byte = 0; byte < SIDE; byte++)
            memcpy(tile->values[byte] + first, &square[byte], SIDE);
    }
}

static bool is_in_tile(const struct tile *tile, struct pgb_column_list list, uint32_t column)
{
    return column < list.field_count && list.columns[column].first / 8 < tile->first_byte + SIDE;
}

/* Adds a column's codes to the values of the byte that holds its field, and updates where those
 * are. */
static void add_field(const struct pgb_unpacking *job, struct pgb_page_column column,
                      struct tile *tile, const uint8_t **source)
{
    const struct pgb_page_chunk chunk = pgb_page_chunks(job->page)[column.chunk];
    /* Fetch the next tile's codes, since a wide table has more columns than a processor can follow.
     */
    const uint8_t *plain =
        job->page + chunk.offset + (size_t)job->first_row * column.stored_bits / 8;
    const size_t tile_bytes = (size_t)PGB_TILE_CODES / 8 * column.stored_bits;
    for (size_t ahead = 0; chunk.count == 0 && ahead < tile_bytes; ahead += CACHE_LINE_BYTES)
        __builtin_prefetch(plain + tile_bytes + ahead);
    if (column.stored_bits == 8 && chunk.count == 0) { /* the page has the bytes as they are */
        *source = plain;
        return;
    }
    struct pgb_code_tile room;
    const uint16_t *codes = pgb_read_column(job, column, job->first_row, tile->rows, &room);
    uint8_t *values = tile->values[column.first / 8 - tile->first_byte];
    if (*source != values)
        *source = memset(values, 0, PGB_TILE_CODES);
    const uint16_t scale = (uint16_t)(1U << column.first % 8);
    for (size_t row = 0, rows = tile->rows; row < rows; row++)
        values[row] |= (uint8_t)(codes[row] * scale);
}

/* Unpacks the bit fields of up to PGB_TILE_CODES rows. */
static void unpack_fields(const struct pgb_unpacking *job, uint32_t count, uint8_t *rows)
{
    static const uint8_t zeros[PGB_TILE_CODES];
    uint32_t next = 0;
    struct tile tile;
    tile.rows = count;
    for (tile.first_byte = 0; tile.first_byte < job->layout.packed_bytes; tile.first_byte += SIDE) {
        const uint8_t *sources[SIDE];
        for (size_t byte = 0; byte < SIDE; byte++)
            sources[byte] = zeros;
        tile.bytes = (uint32_t)pgb_min(SIDE, job->layout.packed_bytes - tile.first_byte);
        while (is_in_tile(&tile, job->list, next)) {
            const struct pgb_page_column column = job->list.columns[next++];
            add_field(job, column, &tile, &sources[column.first / 8 - tile.first_byte]);
        }
        store_tile(&tile, sources, rows, pgb_row_stride(job->layout));
    }
}

/* Gives up to PGB_TILE_CODES rows the entries of the wide columns. It has the effect of
 * pgb_unpack_entries on padded rows that have no others, but decodes a column at a time. */
static void unpack_wide_columns(const struct pgb_unpacking *job, uint32_t count, uint8_t *rows)
{
    const size_t stride = pgb_row_stride(job->layout) / sizeof(uint32_t);
    const uint32_t room = job->layout.row_entries;
    uint32_t *entries = (uint32_t *)(rows + job->layout.packed_bytes);
    uint32_t used[PGB_TILE_CODES] = {0};
    for (uint32_t i = job->list.field_count; i < job->list.count; i++) {
        const struct pgb_page_column column = job->list.columns[i];
        struct pgb_code_tile tile;
        const uint16_t *codes = pgb_read_column(job, column, job->first_row, count, &tile);
        for (size_t row = 0; row < count; row++) {
            const uint32_t place = used[row];
            used[row] += codes[row] < column.bins;
            if (place < room)
                entries[row * stride + place] = column.first + codes[row];
        }
    }
    for (size_t row = 0; row < count; row++)
        for (uint32_t place = used[row]; place < room; place++)
            entries[row * stride + place] = PGB_NO_ENTRY;
}

void pgb_unpack_rows(const struct pgb_unpacking *job, uint32_t count, uint8_t *rows)
{
    const size_t stride = pgb_row_stride(job->layout);
    struct pgb_unpacking tile = *job;
    for (uint32_t done = 0; done < count;
         done += PGB_TILE_CODES, tile.first_row += PGB_TILE_CODES) {
        const uint32_t tile_rows = (uint32_t)pgb_min(PGB_TILE_CODES, count - done);
        uint8_t *first = rows + done * stride;
        unpack_fields(&tile, tile_rows, first);
        if (job->layout.row_entries == 0)
            continue;
        if (!job->list.has_sparse_rows && !job->layout.has_long_rows)
            unpack_wide_columns(&tile, tile_rows, first);
        else
            for (uint32_t row = 0; row < tile_rows; row++)
                pgb_unpack_entries(job, tile.first_row + row, first + row * stride);
    }
}

void pgb_begin_packed_page(const struct pgb_page_builder *builder, uint32_t entries)
{
    const struct pgb_schema *schema = builder->schema;
    struct pgb_page_chunk *chunks = (struct pgb_page_chunk *)builder->page;
    memset(chunks, 0, pgb_chunk_table_bytes(schema));
    chunks[PGB_SPARSE_CHUNK].count = entries;
    pgb_lay_out_chunks(schema, builder->page_rows, chunks);
    pgb_select_chunks(schema, NULL, chunks);
    chunks[PGB_SPARSE_CHUNK].count = 0;
    for (const struct pgb_page_chunk *chunk = chunks; chunk < chunks + pgb_chunk_count(schema);
         chunk++)
        if (chunk->bytes > 0)
            memset(builder->page + chunk->offset + chunk->bytes - PGB_CHUNK_ALIGNMENT, 0,
                   PGB_CHUNK_ALIGNMENT);
}

static void store_codes(const struct pgb_page_builder *builder,
                        const struct pgb_page_column *column, uint32_t first_row, uint32_t count,
                        struct pgb_code_tile *codes)
{
    pgb_write_codes(builder->page + pgb_page_chunks(builder->page)[column->chunk].offset,
                    column->stored_bits, first_row, count, codes);
}

/* Packs up to PGB_TILE_CODES rows. Writing a code discards the bits above its stored width, which
 * are those of the next fields in its byte. */
static void pack_tile_rows(const struct pgb_page_builder *builder, uint32_t first_row,
                           uint32_t count, const uint8_t *rows)
{
    const struct pgb_layout layout = builder->layout;
    const size_t stride = pgb_row_stride(layout);
    uint32_t next = 0;
    struct pgb_code_tile room;
    struct tile tile = {.rows = count};
    for (; tile.first_byte < layout.packed_bytes; tile.first_byte += SIDE) {
        tile.bytes = (uint32_t)pgb_min(SIDE, layout.packed_bytes - tile.first_byte);
        load_tile(&tile, rows, stride);
        while (is_in_tile(&tile, builder->list, next)) {
            const struct pgb_page_column *column = &builder->list.columns[next++];
            const uint8_t *values = tile.values[column->first / 8 - tile.first_byte];
            const uint32_t shift = column->first % 8;
            for (size_t row = 0; row < count; row++)
                room.codes[row] = values[row] >> shift;
            store_codes(builder, column, first_row, count, &room);
        }
    }
    /* The other columns are sparse entries. Both ascend, so one cursor for each row finds them. */
    uint32_t cursors[PGB_TILE_CODES] = {0};
    for (; next < builder->list.count; next++) {
        const struct pgb_page_column *column = &builder->list.columns[next];
        for (size_t row = 0; row < count; row++) {
            const uint32_t *entries = pgb_row_entries(rows + row * stride, layout).at;
            while (cursors[row] < layout.row_entries && entries[cursors[row]] < column->first)
                cursors[row]++;
            const uint32_t entry =
                cursors[row] < layout.row_entries ? entries[cursors[row]] : PGB_NO_ENTRY;
            room.codes[row] = (uint16_t)pgb_min(entry - column->first, column->bins);
        }
        store_codes(builder, column, first_row, count, &room);
    }
}

void pgb_pack_columns(const struct pgb_page_builder *builder, uint32_t first, uint32_t count,
                      const uint8_t *rows)
{
    const size_t stride = pgb_row_stride(builder->layout);
    for (uint32_t done = 0; done < count; done += PGB_TILE_CODES)
        pack_tile_rows(builder, first + done, (uint32_t)pgb_min(PGB_TILE_CODES, count - done),
                       rows + done * stride);
}
