/* See shards.h. */
#include "pagefile/shards.h"

#include <unistd.h>

#include "base/digest.h"
#include "pagefile/categories.h"
#include "pagefile/join.h"

static void keep_only_pages(struct pgb_pagefile *file)
{
    struct pgb_pagefile kept = {.file = {.name = file->file.name, .descriptor = -1},
                                .rows = file->rows,
                                .pages = file->pages,
                                .page_count = file->page_count};
    close(file->file.descriptor);
    file->file.name = NULL;
    file->pages = NULL;
    pgb_pagefile_close(file);
    *file = kept;
}

static bool can_borrow(const struct pgb_pagefile *file, const struct pgb_pagefile *lender)
{
    return pgb_join_check(lender, file, NULL) == PGB_OK &&
           pgb_same_categories(&file->schema.columns, &lender->schema.columns);
}

static void borrow(struct pgb_schema *schema, const struct pgb_schema *lender)
{
    const size_t field_bytes = schema->columns.feature_count * sizeof *schema->fields;
    struct pgb_schema own = *schema;
    schema->columns = lender->columns;
    schema->cuts = lender->cuts;
    schema->first_cuts = lender->first_cuts;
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
    /* Bins tell rows apart only together with their cuts. */
    added->content =
        pgb_fold(pgb_schema_digest(&file->schema, 0), file->digests, sizeof file->digests);
    if (shards->pages_only)
        keep_only_pages(file);
    else if (!shards->borrowed && added != shards->items && can_borrow(file, &shards->items->file))
        borrow(&file->schema, &shards->items->file.schema);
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
