/* Reads and writes a page file's metadata: the preamble, header and index. Private to pagefile/. */
#ifndef PGB_PAGEFILE_METADATA_H
#define PGB_PAGEFILE_METADATA_H

#include "pagefile/pagefile.h"

/* Returns the file offset of the first page, which follows the preamble and the header. */
uint64_t pgb_metadata_pages_offset(struct pgb_pagefile *pagefile);
pgb_status pgb_metadata_write(struct pgb_pagefile *pagefile, const struct pgb_file *file,
                              pgb_error *error);

/* Reads and validates the metadata of the open `pagefile->file`, and fills in the other members. */
pgb_status pgb_metadata_read(struct pgb_pagefile *pagefile, pgb_error *error);

/* The state of one traversal of the header's or index's fields. The same traversal code measures,
 * writes and reads them, so the three cannot disagree. */
struct pgb_serializer {
    bool reading;
    bool is_version_1; /* format version 1 lacks some fields, and lists its pages otherwise */
    uint8_t *bytes;    /* NULL when only measuring the size */
    uint64_t size;
    uint64_t at;
    pgb_status status; /* the first failure, after which no more fields are transferred */
};

/* Records PGB_ERROR_DATA unless `holds`. Returns whether there has been no failure so far. */
static inline bool pgb_require(struct pgb_serializer *io, bool holds)
{
    if (!holds && io->status == PGB_OK)
        io->status = PGB_ERROR_DATA;
    return io->status == PGB_OK;
}

/* Measures, writes or reads one field. */
void pgb_visit(struct pgb_serializer *io, void *field, size_t bytes);
#define PGB_VISIT(io, field) pgb_visit(io, &(field), sizeof(field))

void pgb_visit_header(struct pgb_serializer *io, struct pgb_pagefile *pagefile);
void pgb_visit_index(struct pgb_serializer *io, struct pgb_pagefile *pagefile);

/* Visits the file's name, version and origin, then its header, then its index. */
void pgb_visit_all(struct pgb_serializer *io, struct pgb_pagefile *pagefile);

#endif
