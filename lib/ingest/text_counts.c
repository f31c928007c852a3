/* Counts texts by hybrid hash aggregation. A hash table counts the first texts that fit in it. All
 * others go to scratch files by their hash, and each file is then counted in the same way. A heap
 * keeps the highest totals. */
#include "ingest/text_counts.h"

#include <xxhash.h>

#include "input/categories.h"

enum {
    BLOCK_BYTES = 16 << 10,
    PARTITIONS = 16,
    TABLE_ENTRY_BYTES = PGB_LEVEL_BYTES + 32, /* with its count, and room for the arrays to grow */
};

static pgb_status write_block(struct pgb_text_file *file, const struct pgb_params *params,
                              pgb_error *error)
{
    if (file->used_bytes == 0)
        return PGB_OK;
    if (!file->spool.file.name)
        PGB_TRY(pgb_file_open_scratch(&file->spool.file, params->text.scratch, error));
    const struct pgb_block_array block = {file->block, file->used_bytes};
    file->used_bytes = 0;
    return pgb_spool_file_append(&file->spool, &block, 1, error);
}

/* Writes the buffered texts to the scratch file, and frees the buffer. */
static pgb_status flush(struct pgb_text_file *file, const struct pgb_params *params,
                        pgb_error *error)
{
    PGB_TRY(write_block(file, params, error));
    free(file->block);
    file->block = NULL;
    file->capacity = 0;
    return PGB_OK;
}

/* An entry is a byte that says whether a count follows, the count unless it is 1, and the text with
 * a NUL. */
pgb_status pgb_text_file_add(struct pgb_text_file *file, const struct pgb_params *params,
                             struct pgb_text text, uint64_t count, pgb_error *error)
{
    const size_t count_bytes = count == 1 ? 0 : sizeof count;
    const size_t bytes = 1 + count_bytes + text.length + 1;
    if (file->used_bytes + bytes > BLOCK_BYTES)
        PGB_TRY(write_block(file, params, error));
    PGB_TRY(pgb_grow(&file->block, &file->capacity, pgb_max(bytes, BLOCK_BYTES), 1, error));
    char *at = file->block + file->used_bytes;
    *at++ = (char)(count != 1);
    *(char *)mempcpy(mempcpy(at, &count, count_bytes), text.bytes, text.length) = '\0';
    file->used_bytes += bytes;
    return PGB_OK;
}

static pgb_status read_block(struct pgb_spool_file *spool, char *buffer, pgb_text_fn *visit,
                             void *context, pgb_error *error)
{
    struct pgb_block_array block;
    PGB_TRY(pgb_spool_file_read(spool, buffer, &block, 1, error));
    for (const char *at = buffer; at < buffer + block.bytes;) {
        uint64_t count = 1;
        if (*at++) {
            memcpy(&count, at, sizeof count);
            at += sizeof count;
        }
        const struct pgb_text text = {at, strlen(at)};
        PGB_TRY(visit(context, text, count, error));
        at += text.length + 1;
    }
    return PGB_OK;
}

pgb_status pgb_text_file_read(struct pgb_text_file *file, const struct pgb_params *params,
                              pgb_text_fn *visit, void *context, pgb_error *error)
{
    struct pgb_spool_file *spool = &file->spool;
    char *buffer = NULL;
    PGB_TRY(flush(file, params, error));
    pgb_status status = PGB_NEW(buffer, spool->most_block_bytes, error);
    for (spool->read_offset = 0; status == PGB_OK && spool->read_offset < spool->bytes;) {
        status = pgb_check_cancel(&params->cancel, error);
        if (status == PGB_OK)
            status = read_block(spool, buffer, visit, context, error);
    }
    free(buffer);
    return status;
}

void pgb_text_file_close(struct pgb_text_file *file)
{
    pgb_file_close(&file->spool.file);
    free(file->block);
    *file = (struct pgb_text_file){0};
}

static int compare_rarest_first(const void *one, const void *other)
{
    const struct pgb_counted_text *a = one;
    const struct pgb_counted_text *b = other;
    return a->count != b->count ? (a->count < b->count ? -1 : 1) : strcmp(b->text, a->text);
}

static int compare_commonest_first(const void *one, const void *other)
{
    return compare_rarest_first(other, one);
}

/* Restores a heap, whose root is its rarest item, after that root was replaced. */
static void sift_down(struct pgb_counted_text *heap, uint32_t count)
{
    const struct pgb_counted_text item = heap[0];
    uint32_t place = 0;
    for (uint32_t child = 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && compare_rarest_first(&heap[child + 1], &heap[child]) < 0;
        if (compare_rarest_first(&item, &heap[child]) < 0)
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = item;
}

/* Keeps a copy of a text with its total, if it is among the commonest so far. Once `items` is full,
 * it is a heap. */
static pgb_status offer(void *context, struct pgb_text text, uint64_t count, pgb_error *error)
{
    struct pgb_commonest *commonest = context;
    const struct pgb_counted_text offered = {count, (char *)text.bytes};
    struct pgb_counted_text *items = commonest->items;
    const bool is_full = commonest->item_count == commonest->most_items;
    commonest->distinct_texts++;
    if (is_full && compare_rarest_first(&offered, items) < 0)
        return PGB_OK;
    struct pgb_counted_text *item = is_full ? items : &items[commonest->item_count++];
    commonest->item_bytes += strlen(offered.text) + PGB_LEVEL_BYTES;
    commonest->item_bytes -= is_full ? strlen(item->text) + PGB_LEVEL_BYTES : 0;
    if (commonest->item_bytes > commonest->most_item_bytes)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "a host budget of %s has no room for a column's commonest categories; "
                        "raise @{host_memory}, or leave out ids and free text with @{drop}",
                        pgb_size_text(pgb_params_host_budget(commonest->params)).text);
    item->count = offered.count;
    PGB_TRY(pgb_copy_text(&item->text, offered.text, error));
    if (is_full)
        sift_down(items, commonest->item_count);
    else if (commonest->item_count == commonest->most_items)
        qsort(items, commonest->item_count, sizeof *items, compare_rarest_first);
    return PGB_OK;
}

struct pgb_text pgb_counted_form(const struct pgb_commonest *commonest, struct pgb_text text,
                                 struct pgb_short_text *buffer)
{
    return commonest->is_numeric && pgb_cell_kind(text) == PGB_CELL_NUMBER
               ? pgb_canonical_number(text, buffer)
               : text;
}

uint64_t pgb_counted_hash(const struct pgb_commonest *commonest, struct pgb_text text)
{
    return commonest->is_loose ? pgb_lookalike_hash(text) : XXH3_64bits(text.bytes, text.length);
}

/* The counting of one file. */
struct pass {
    const struct pgb_commonest *commonest;
    unsigned depth;
    struct pgb_levels texts;
    struct pgb_dictionary dictionary;
    uint64_t *counts;
    size_t count_capacity;
    uint64_t bytes;
    struct pgb_text_file partitions[PARTITIONS];
};

/* Each depth has its own hash, or a partition's texts would all meet again in one file. */
static struct pgb_text_file *partition_of(struct pass *pass, struct pgb_text text)
{
    const uint64_t hash = pgb_counted_hash(pass->commonest, text);
    return &pass->partitions[XXH3_64bits_withSeed(&hash, sizeof hash, pass->depth) % PARTITIONS];
}

static pgb_status count_text(void *context, struct pgb_text text, uint64_t count, pgb_error *error)
{
    struct pass *pass = context;
    struct pgb_short_text buffer;
    if (pass->depth == 0)
        text = pgb_counted_form(pass->commonest, text, &buffer);
    const uint32_t level = pgb_dictionary_find(&pass->dictionary, &pass->texts, text);
    if (pass->counts && level != PGB_NO_LEVEL) {
        pass->counts[level] += count;
        return PGB_OK;
    }
    if (pass->bytes > pass->commonest->table_bytes)
        return pgb_text_file_add(partition_of(pass, text), pass->commonest->params, text, count,
                                 error);
    pass->bytes += text.length + TABLE_ENTRY_BYTES;
    PGB_TRY(pgb_grow(&pass->counts, &pass->count_capacity, pass->texts.count + 1,
                     sizeof *pass->counts, error));
    pass->counts[pass->texts.count] = count;
    PGB_TRY(pgb_levels_add(&pass->texts, text.bytes, text.length, error));
    return pgb_dictionary_update(&pass->dictionary, &pass->texts, error);
}

/* Each depth divides the texts by PARTITIONS, so the recursion is shallow. */
// NOLINTNEXTLINE(misc-no-recursion)
static pgb_status count_file(const struct pgb_commonest *commonest, struct pgb_text_file *file,
                             unsigned depth, pgb_text_fn *visit, void *context, pgb_error *error)
{
    struct pass pass = {
        .commonest = commonest, .depth = depth, .dictionary.loose = commonest->is_loose};
    pgb_status status = pgb_text_file_read(file, commonest->params, count_text, &pass, error);
    for (uint32_t i = 0; status == PGB_OK && i < pass.texts.count; i++)
        status = visit(context, (struct pgb_text){pass.texts.texts[i], strlen(pass.texts.texts[i])},
                       pass.counts[i], error);
    pgb_levels_close(&pass.texts);
    pgb_dictionary_close(&pass.dictionary);
    free(pass.counts);
    for (size_t i = 0; status == PGB_OK && i < PARTITIONS; i++)
        status = flush(&pass.partitions[i], commonest->params, error);
    for (size_t i = 0; i < PARTITIONS; i++) {
        if (status == PGB_OK && pass.partitions[i].spool.bytes > 0)
            status = count_file(commonest, &pass.partitions[i], depth + 1, visit, context, error);
        pgb_text_file_close(&pass.partitions[i]);
    }
    return status;
}

pgb_status pgb_count_texts(const struct pgb_commonest *commonest, struct pgb_text_file *file,
                           pgb_text_fn *visit, void *context, pgb_error *error)
{
    return count_file(commonest, file, 0, visit, context, error);
}

pgb_status pgb_find_commonest(struct pgb_commonest *commonest, struct pgb_text_file *file,
                              pgb_error *error)
{
    PGB_TRY(PGB_NEW(commonest->items, commonest->most_items, error));
    PGB_TRY(pgb_count_texts(commonest, file, offer, commonest, error));
    qsort(commonest->items, commonest->item_count, sizeof *commonest->items,
          compare_commonest_first);
    return PGB_OK;
}

void pgb_commonest_close(struct pgb_commonest *commonest)
{
    for (uint32_t i = 0; i < commonest->item_count; i++)
        free(commonest->items[i].text);
    free(commonest->items);
    commonest->items = NULL;
    commonest->item_count = 0;
    commonest->item_bytes = commonest->distinct_texts = 0;
}
