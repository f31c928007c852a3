/* Each part of the metadata is described once, as a walk over its fields. The same walk measures,
 * writes and reads, so the three cannot disagree. */
#include "pagefile/metadata.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they are stored");

/* The high bit and the line ends show up a transfer in text mode. */
static const char MAGIC[8] = "\x89PGB\r\n\x1a\n";

struct extent {
    uint64_t offset;
    uint64_t bytes;
    uint64_t checksum;
};

struct preamble {
    char magic[8];
    uint64_t version;
    struct extent header;
    struct extent index;
    uint64_t checksum; /* of the fields above */
};

struct walk {
    bool reading;
    uint8_t *bytes; /* NULL while measuring */
    uint64_t size;
    uint64_t at;
    pgb_status status; /* the first failure; later reads give zeros */
};

typedef void part_fn(struct walk *walk, struct pgb_pagefile *pagefile);

static bool require(struct walk *walk, bool holds)
{
    if (!holds && walk->status == PGB_OK)
        walk->status = PGB_ERROR_DATA;
    return walk->status == PGB_OK;
}

static bool has_left(struct walk *walk, uint64_t bytes)
{
    return require(walk, !walk->reading || bytes <= walk->size - walk->at);
}

static void visit(struct walk *walk, void *field, size_t bytes)
{
    if (!has_left(walk, bytes))
        return;
    if (walk->reading)
        memcpy(field, walk->bytes + walk->at, bytes);
    else if (walk->bytes && bytes > 0)
        memcpy(walk->bytes + walk->at, field, bytes);
    walk->at += bytes;
}

#define VISIT(walk, field) visit(walk, &(field), sizeof(field))

static void visit_column(struct walk *walk, struct pgb_column *column, uint32_t table_width)
{
    uint32_t length = column->name ? (uint32_t)strlen(column->name) : 0;
    VISIT(walk, column->position);
    VISIT(walk, length);
    require(walk, column->position < table_width || column->position == PGB_NO_COLUMN);
    if (length == 0 || !has_left(walk, length))
        return;
    if (walk->reading)
        walk->status = PGB_NEW(column->name, (size_t)length + 1, NULL);
    if (column->name)
        visit(walk, column->name, length);
}

static void visit_feature(struct walk *walk, struct pgb_schema *schema, uint32_t feature)
{
    struct pgb_column *column = &schema->columns.features[feature];
    struct pgb_field *field = &schema->fields[feature];
    visit_column(walk, column, schema->columns.table_width);
    require(walk, column->position != PGB_NO_COLUMN);
    require(walk, (column->name != NULL) == pgb_columns_are_named(&schema->columns));
    VISIT(walk, field->bins);
    VISIT(walk, field->has_missing);
    if (!require(walk,
                 field->bins >= 1 && field->bins < schema->max_bin && field->has_missing <= 1))
        return;
    float *cuts = pgb_schema_cuts(schema, feature);
    cuts[0] = -FLT_MAX;
    visit(walk, cuts + 1, (field->bins - 1U) * sizeof(float));
    for (uint32_t bin = 1; bin < field->bins; bin++)
        require(walk, cuts[bin] > cuts[bin - 1] && isfinite(cuts[bin]));
}

static void visit_header(struct walk *walk, struct pgb_pagefile *pagefile)
{
    enum {
        LEAST_FEATURE_BYTES = 11
    };
    struct pgb_schema *schema = &pagefile->schema;
    struct pgb_columns *columns = &schema->columns;
    uint32_t features = columns->feature_count;
    uint32_t max_bin = schema->max_bin;
    uint32_t label_bytes = schema->stride[PGB_SECTION_LABELS];
    VISIT(walk, features);
    VISIT(walk, max_bin);
    VISIT(walk, label_bytes);
    require(walk, features >= 1 && features <= PGB_MAX_COLUMNS && max_bin <= PGB_BYTE_VALUES);
    require(walk, label_bytes == 1 || label_bytes == sizeof(float));
    if (walk->reading && has_left(walk, (uint64_t)features * LEAST_FEATURE_BYTES))
        walk->status = pgb_columns_create(columns, features, NULL);
    if (walk->reading && walk->status == PGB_OK)
        walk->status = pgb_schema_allocate(schema, max_bin, NULL);

    VISIT(walk, columns->table_width);
    visit_column(walk, &columns->label, columns->table_width);
    visit_column(walk, &columns->weight, columns->table_width);
    require(walk, columns->label.position != PGB_NO_COLUMN);
    for (uint32_t feature = 0; feature < features && walk->status == PGB_OK; feature++)
        visit_feature(walk, schema, feature);
    if (walk->reading && walk->status == PGB_OK)
        pgb_schema_lay_out(schema, label_bytes == 1);
}

static void visit_witness(struct walk *walk, struct pgb_witness *witness)
{
    uint32_t length = (uint32_t)strlen(witness->origin);
    VISIT(walk, witness->label);
    VISIT(walk, length);
    if (require(walk, isfinite(witness->label) && length < sizeof witness->origin))
        visit(walk, witness->origin, length);
}

static void visit_page(struct walk *walk, struct pgb_pagefile *pagefile, size_t number)
{
    uint32_t rows = walk->reading ? 0 : pagefile->pages[number].rows;
    VISIT(walk, rows);
    const uint64_t bytes = (uint64_t)rows * pgb_schema_row_bytes(&pagefile->schema);
    if (require(walk, rows >= 1 && bytes <= PGB_MAX_PAGE_BYTES) && walk->reading)
        walk->status = pgb_pagefile_add_page(pagefile, rows, NULL);
    if (!require(walk, pagefile->rows <= PGB_MAX_ROWS))
        return;
    const struct pgb_page *page = &pagefile->pages[number];
    for (uint32_t i = 0; i < page->blocks; i++) {
        struct pgb_block *block = &pagefile->blocks[page->first_block + i];
        VISIT(walk, block->stored_bytes);
        VISIT(walk, block->checksum);
        require(walk, block->stored_bytes >= 1 && block->stored_bytes <= block->raw_bytes);
        if (walk->reading)
            pgb_pagefile_place_block(pagefile, block);
    }
}

static void visit_index(struct walk *walk, struct pgb_pagefile *pagefile)
{
    struct pgb_label_summary *labels = &pagefile->labels;
    visit_witness(walk, &labels->least);
    visit_witness(walk, &labels->greatest);
    visit_witness(walk, &labels->fraction);
    VISIT(walk, labels->weighted_sum);
    VISIT(walk, labels->weight_sum);
    require(walk, labels->weight_sum > 0 && isfinite(labels->weighted_sum / labels->weight_sum));
    uint64_t pages = pagefile->page_count;
    VISIT(walk, pages);
    require(walk, pages >= 1);
    for (size_t page = 0; page < pages && walk->status == PGB_OK; page++)
        visit_page(walk, pagefile, page);
}

static uint64_t measure(part_fn *part, struct pgb_pagefile *pagefile)
{
    struct walk walk = {0};
    part(&walk, pagefile);
    return walk.at;
}

static uint64_t preamble_checksum(const struct preamble *preamble)
{
    return XXH3_64bits(preamble, offsetof(struct preamble, checksum));
}

uint64_t pgb_metadata_pages_offset(struct pgb_pagefile *pagefile)
{
    return pgb_round_up(sizeof(struct preamble) + measure(visit_header, pagefile),
                        PGB_SECTOR_BYTES);
}

static pgb_status write_part(part_fn *part, struct pgb_pagefile *pagefile,
                             const struct pgb_file *file, struct extent *extent, pgb_error *error)
{
    struct walk walk = {.size = measure(part, pagefile)};
    PGB_TRY(PGB_NEW(walk.bytes, walk.size, error));
    part(&walk, pagefile);
    extent->bytes = walk.size;
    extent->checksum = XXH3_64bits(walk.bytes, walk.size);
    const pgb_status status =
        walk.status == PGB_OK
            ? pgb_file_write(file, walk.bytes, walk.size, extent->offset, error)
            : PGB_FAIL(error, walk.status, "%s would pass the limits of a page file", file->name);
    free(walk.bytes);
    return status;
}

pgb_status pgb_metadata_write(struct pgb_pagefile *pagefile, const struct pgb_file *file,
                              pgb_error *error)
{
    struct preamble preamble = {
        .version = PGB_PAGEFILE_VERSION,
        .header.offset = sizeof preamble,
        .index.offset = pagefile->pages_offset + pagefile->pages_bytes,
    };
    memcpy(preamble.magic, MAGIC, sizeof MAGIC);
    PGB_TRY(write_part(visit_header, pagefile, file, &preamble.header, error));
    PGB_TRY(write_part(visit_index, pagefile, file, &preamble.index, error));
    preamble.checksum = preamble_checksum(&preamble);
    return pgb_file_write(file, &preamble, sizeof preamble, 0, error);
}

static pgb_status damaged(const struct pgb_pagefile *pagefile, const char *part, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s: the %s is damaged; copy or pack the file again",
                    pagefile->file.name, part);
}

static pgb_status read_part(part_fn *part, const char *name, struct pgb_pagefile *pagefile,
                            struct extent extent, pgb_error *error)
{
    struct stat facts;
    if (fstat(pagefile->file.descriptor, &facts) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "read", pagefile->file.name);
    const uint64_t file_bytes = (uint64_t)facts.st_size;
    if (extent.offset > file_bytes || extent.bytes > file_bytes - extent.offset)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is cut short: its %s is missing; copy or pack the file again",
                        pagefile->file.name, name);

    struct walk walk = {.reading = true, .size = extent.bytes};
    PGB_TRY(PGB_NEW(walk.bytes, walk.size, error));
    pgb_status status = pgb_file_read(&pagefile->file, walk.bytes, walk.size, extent.offset, error);
    if (status == PGB_OK) {
        if (require(&walk, XXH3_64bits(walk.bytes, walk.size) == extent.checksum))
            part(&walk, pagefile);
        if (!require(&walk, walk.at == walk.size))
            status = walk.status == PGB_ERROR_MEMORY ? PGB_OUT_OF_MEMORY(error)
                                                     : damaged(pagefile, name, error);
    }
    free(walk.bytes);
    return status;
}

static bool starts_with_magic(const struct pgb_file *file)
{
    char start[sizeof MAGIC];
    return pgb_file_read(file, start, sizeof start, 0, NULL) == PGB_OK &&
           memcmp(start, MAGIC, sizeof MAGIC) == 0;
}

bool pgb_is_pagefile(const char *path)
{
    struct stat facts;
    struct pgb_file file = {0};
    const bool is = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) &&
                    pgb_file_open(&file, path, NULL) == PGB_OK && starts_with_magic(&file);
    pgb_file_close(&file);
    return is;
}

pgb_status pgb_metadata_read(struct pgb_pagefile *pagefile, pgb_error *error)
{
    const struct pgb_file *file = &pagefile->file;
    if (!starts_with_magic(file))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is not a page file; make one with 'pageboost pack'", file->name);
    struct preamble preamble;
    PGB_TRY(pgb_file_read(file, &preamble, sizeof preamble, 0, error));
    if (preamble.checksum != preamble_checksum(&preamble))
        return damaged(pagefile, "preamble", error);
    if (preamble.version != PGB_PAGEFILE_VERSION)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has page format %" PRIu64 ", and this pageboost reads %d; upgrade it",
                        file->name, preamble.version, PGB_PAGEFILE_VERSION);
    PGB_TRY(read_part(visit_header, "header", pagefile, preamble.header, error));
    pagefile->pages_offset =
        pgb_round_up(preamble.header.offset + preamble.header.bytes, PGB_SECTOR_BYTES);
    PGB_TRY(read_part(visit_index, "index", pagefile, preamble.index, error));
    if (pagefile->pages_offset + pagefile->pages_bytes != preamble.index.offset)
        return damaged(pagefile, "index", error);
    return PGB_OK;
}
