/* Gives a reader its buffers, and waits for each page that is asked for. */
#include "pagefile/loader.h"

#include "base/system.h"

static unsigned depth_for(unsigned threads)
{
    return (unsigned)pgb_min(threads, PGB_MAX_READ_DEPTH);
}

uint64_t pgb_page_loader_bytes(const struct pgb_pagefile *file, unsigned threads)
{
    return file->max_packed_bytes + pgb_reader_workspace_bytes(file) +
           pgb_reader_staging_bytes(file, depth_for(threads)) +
           file->schema.column_count * sizeof(struct pgb_page_column);
}

pgb_status pgb_page_loader_open(struct pgb_page_loader *loader, const struct pgb_pagefile *file,
                                const uint8_t *features, unsigned threads, pgb_error *error)
{
    *loader = (struct pgb_page_loader){.file = file, .read.features = features};
    PGB_TRY(pgb_system_allocate(pgb_page_loader_bytes(file, threads), &loader->memory, error));
    loader->read.packed = loader->memory;
    loader->read.workspace = loader->read.packed + file->max_packed_bytes;
    uint8_t *staging = loader->read.workspace + pgb_reader_workspace_bytes(file);
    void *columns = staging + pgb_reader_staging_bytes(file, depth_for(threads));
    loader->list = pgb_list_columns(&file->schema, features, columns);
    return pgb_reader_create(file, threads, depth_for(threads), staging, &loader->reader, error);
}

pgb_status pgb_load_page(struct pgb_page_loader *loader, uint64_t page, struct pgb_unpacking *job,
                         pgb_error *error)
{
    *job = (struct pgb_unpacking){.page = loader->read.packed,
                                  .page_rows = loader->file->pages[page].rows,
                                  .layout = loader->file->schema.layout,
                                  .list = loader->list};
    loader->read.page = page;
    pgb_reader_request(loader->reader, &loader->read);
    return pgb_reader_await(loader->reader, &loader->read, error);
}

void pgb_page_loader_close(struct pgb_page_loader *loader)
{
    pgb_reader_free(loader->reader);
    free(loader->memory);
    *loader = (struct pgb_page_loader){0};
}
