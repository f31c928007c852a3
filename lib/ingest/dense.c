/* Fills blocks from batches, keeps them where there is room, and brings them back for scans. */
#include "ingest/dense.h"

#include "base/system.h"
#include "pagefile/writer.h"

enum {
    CACHE_LINE_FLOATS = 16,
    MOST_BLOCK_ROWS = 1 << 19,
};

_Static_assert(PGB_MOST_TAGS + 1 == PGB_NAN_PAYLOADS, "a tag is a NaN's payload");

/* A column is an odd number of cache lines long, so that the values of one row fall in different
 * cache sets. */
uint32_t pgb_dense_block_rows(uint32_t features, uint64_t cells, uint64_t most_rows)
{
    const uint64_t rows = pgb_min(pgb_min(cells / features, MOST_BLOCK_ROWS),
                                  pgb_min(most_rows, MOST_BLOCK_ROWS) + CACHE_LINE_FLOATS);
    return (uint32_t)(rows / CACHE_LINE_FLOATS | 1) * CACHE_LINE_FLOATS;
}

static uint64_t block_bytes(const struct pgb_dense_setup *setup)
{
    return (uint64_t)setup->features * setup->block_rows * sizeof(float);
}

static bool uses_gpu(const struct pgb_dense_setup *setup)
{
    return setup->backend != setup->cpu;
}

static bool uploads_batches(const struct pgb_dense_setup *setup)
{
    return uses_gpu(setup) && !setup->is_on_gpu;
}

static uint64_t host_buffer_bytes(const struct pgb_dense_setup *setup)
{
    return pgb_round_up((1 + uploads_batches(setup)) * block_bytes(setup), PGB_SECTOR_BYTES);
}

static uint64_t converter_bytes(const struct pgb_dense_setup *setup)
{
    return pgb_converter_bytes(setup->features, setup->is_weighted ? setup->block_rows : 0);
}

uint64_t pgb_dense_host_bytes(const struct pgb_dense_setup *setup)
{
    return host_buffer_bytes(setup) + pgb_narrow_bytes(setup->features, setup->block_rows) +
           2 * converter_bytes(setup) + setup->features * sizeof(float *);
}

uint64_t pgb_dense_gpu_bytes(const struct pgb_dense_setup *setup)
{
    return block_bytes(setup) + converter_bytes(setup);
}

uint64_t pgb_dense_gpu_held_bytes(const struct pgb_dense *dense)
{
    return pgb_dense_gpu_bytes(&dense->setup) + dense->gpus->capacity * block_bytes(&dense->setup);
}

static void add_gpu(struct pgb_dense *dense, struct pgb_backend *gpu, uint64_t bytes)
{
    const uint64_t each = block_bytes(&dense->setup);
    dense->gpus[dense->open_gpus++] =
        (struct pgb_gpu_blocks){.gpu = gpu, .block_bytes = each, .max_count = bytes / each};
}

/* The buffer is zeroed because a last, short block is copied whole. */
static pgb_status open_first_gpu(struct pgb_dense *dense, pgb_error *error)
{
    const struct pgb_dense_setup *setup = &dense->setup;
    struct pgb_backend *gpu = setup->backend;
    dense->devices = pgb_list_devices(setup->params);
    if (setup->is_on_gpu)
        dense->devices.count = 1;
    PGB_TRY(PGB_NEW(dense->gpus, dense->devices.count, error));
    add_gpu(dense, gpu, setup->gpu_bytes);
    void *memory = NULL;
    PGB_TRY(gpu->ops.allocate(gpu, block_bytes(setup), &memory, error));
    gpu->ops.zero(gpu, memory, block_bytes(setup));
    dense->device = memory;
    return PGB_OK;
}

/* Packing can do without a GPU, so one that does not work only ends the list. */
static void open_next_gpu(struct pgb_dense *dense)
{
    const struct pgb_params params =
        pgb_params_for_device(dense->setup.params, &dense->devices, dense->open_gpus);
    struct pgb_backend *gpu = pgb_device_try_gpu(&params);
    if (!gpu || pgb_device_connect(dense->setup.backend, gpu, NULL) != PGB_OK) {
        pgb_device_close(gpu);
        dense->devices.count = dense->open_gpus;
        return;
    }
    add_gpu(dense, gpu, pgb_device_budget(gpu, &params));
}

pgb_status pgb_dense_open(struct pgb_dense *dense, const struct pgb_dense_setup *setup,
                          pgb_error *error)
{
    struct pgb_backend *backend = setup->backend;
    *dense = (struct pgb_dense){.setup = *setup};
    /* Converting arrays again costs no more than copying blocks, unless it is over the link. */
    dense->rereads = setup->is_in_place && !uploads_batches(setup);
    dense->tag_values = (float **)calloc(setup->features, sizeof(float *));
    if (!dense->tag_values)
        return PGB_OUT_OF_MEMORY(error);
    PGB_TRY(pgb_converter_open(&dense->converter, setup->is_on_gpu ? backend : setup->cpu,
                               setup->features, setup->is_weighted ? setup->block_rows : 0,
                               setup->rules, error));
    void *memory = NULL;
    PGB_TRY(pgb_system_allocate(host_buffer_bytes(setup), &memory, error));
    dense->host[0] = dense->host[1] = dense->host_memory = memory;
    if (uploads_batches(setup)) {
        dense->host[1] += block_bytes(setup) / sizeof(float);
        dense->is_pinned =
            backend->ops.pin(backend, memory, host_buffer_bytes(setup), NULL) == PGB_OK;
    }
    if (uses_gpu(setup))
        PGB_TRY(open_first_gpu(dense, error));
    if (setup->is_in_place)
        return PGB_OK;
    PGB_TRY(pgb_narrow_open(&dense->narrow, setup->features, setup->block_rows, error));
    PGB_TRY(pgb_file_open_scratch(&dense->narrow.file, setup->params->text.scratch, error));
    return pgb_file_keep_in_memory(&dense->narrow.file, setup->host_bytes, error);
}

/* Returns where the next block can wait on a GPU, which is the last that is open, or NULL. */
static float *find_gpu_place(struct pgb_dense *dense)
{
    if (dense->scan || dense->rereads || !uses_gpu(&dense->setup))
        return NULL;
    for (;;) {
        float *place = pgb_next_gpu_block(&dense->gpus[dense->open_gpus - 1]);
        if (place || dense->open_gpus == dense->devices.count)
            return place;
        open_next_gpu(dense);
    }
}

/* Frees the feature values that wait on the GPUs to be binned. Every copy runs on the streams of
 * the GPU that bins, so only that one has to be synchronized first. */
static void free_waiting_blocks(struct pgb_dense *dense)
{
    pgb_device_drain(dense->setup.backend, NULL);
    for (uint32_t i = 0; i < dense->open_gpus; i++)
        pgb_gpu_blocks_free(&dense->gpus[i]);
    pgb_narrow_close(&dense->narrow);
}

static uint64_t used_bytes(struct pgb_value_block block)
{
    return ((block.features - 1) * block.stride + block.rows) * sizeof(float);
}

/* Enqueues uploading a block from the host's buffer, and changes to the other buffer. The last
 * upload must end first, because it is from that one. */
static pgb_status upload(struct pgb_dense *dense, struct pgb_value_block *block, float *to,
                         pgb_error *error)
{
    struct pgb_backend *gpu = dense->setup.backend;
    PGB_TRY(gpu->ops.finish(gpu, PGB_COMPUTE, error));
    pgb_device_send(gpu, to, block->values, used_bytes(*block));
    block->values = to;
    dense->host_turn ^= 1;
    return PGB_OK;
}

pgb_status pgb_dense_fetch(const struct pgb_dense *dense, struct pgb_value_block *block,
                           pgb_error *error)
{
    if (!uses_gpu(&dense->setup))
        return PGB_OK;
    const float *from = block->values;
    block->values = dense->host[dense->host_turn];
    return pgb_device_fetch(dense->setup.backend, block->values, from, used_bytes(*block), error);
}

/* Finds a place for a block of the first reading. */
static pgb_status keep_block(struct pgb_dense *dense, struct pgb_value_block block,
                             pgb_error *error)
{
    const struct pgb_dense_setup *setup = &dense->setup;
    float *place = find_gpu_place(dense);
    if (place) {
        struct pgb_gpu_blocks *blocks = &dense->gpus[dense->open_gpus - 1];
        blocks->count++;
        if (blocks != dense->gpus) /* its own queue has zeroed the place */
            PGB_TRY(blocks->gpu->ops.finish(blocks->gpu, PGB_COMPUTE, error));
        return setup->is_on_gpu ? PGB_OK : upload(dense, &block, place, error);
    }
    struct pgb_narrow_file *narrow = &dense->narrow;
    if (!dense->rereads && !setup->is_in_place) {
        if (setup->is_on_gpu)
            PGB_TRY(pgb_dense_fetch(dense, &block, error));
        const uint64_t bytes = pgb_narrow_measure(narrow, block, pgb_cpu_pool(setup->cpu));
        if (!setup->reread || narrow->bytes + bytes <= pgb_file_memory_capacity(&narrow->file))
            return pgb_narrow_append(narrow, block, pgb_cpu_pool(setup->cpu), error);
    }
    free_waiting_blocks(dense);
    dense->rereads = true;
    return PGB_OK;
}

/* Applies the renumberings to a block that is being scanned. That takes a block on the GPU to the
 * host.
 */
static pgb_status renumber_block(struct pgb_dense *dense, struct pgb_value_block *block,
                                 bool *is_on_host, pgb_error *error)
{
    for (size_t i = 0; i < dense->renumbering_count; i++) {
        struct pgb_renumbering *renumbering = &dense->renumberings[i];
        const uint32_t column = renumbering->feature - dense->scan->first_feature;
        if (renumbering->feature < dense->scan->first_feature || column >= block->features)
            continue;
        if (!*is_on_host)
            PGB_TRY(pgb_dense_fetch(dense, block, error));
        *is_on_host = true;
        PGB_TRY(pgb_renumber(renumbering, pgb_block_column(*block, column), block->rows, error));
    }
    return PGB_OK;
}

static pgb_status visit_block(struct pgb_dense *dense, struct pgb_value_block block,
                              bool is_on_host, pgb_error *error)
{
    const struct pgb_scan *scan = dense->scan;
    const uint64_t end = dense->first_row + block.rows;
    if (end > dense->rows)
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
    PGB_TRY(renumber_block(dense, &block, &is_on_host, error));
    if (is_on_host && uses_gpu(&dense->setup))
        PGB_TRY(upload(dense, &block, dense->device, error));
    PGB_TRY(scan->visit(scan->context, block, dense->first_row, error));
    pgb_report_packing(dense->setup.params,
                       (pgb_pack_progress){.step = scan->step,
                                           .rows = end,
                                           .fraction = (double)end / (double)dense->rows});
    return PGB_OK;
}

static pgb_status end_block(struct pgb_dense *dense, pgb_error *error)
{
    const struct pgb_value_block block = dense->block;
    if (block.rows == 0)
        return PGB_OK;
    PGB_TRY(dense->scan ? visit_block(dense, block, !dense->setup.is_on_gpu, error)
                        : keep_block(dense, block, error));
    dense->first_row += block.rows;
    dense->block.rows = 0;
    return PGB_OK;
}

/* Returns a block without rows, for the features that are being read. */
static struct pgb_value_block empty_block(const struct pgb_dense *dense, float *values)
{
    return (struct pgb_value_block){values, dense->setup.block_rows, 0,
                                    dense->scan ? dense->scan->features : dense->setup.features};
}

/* A batch on the GPU is converted straight to where its block will wait. */
static pgb_status begin_block(struct pgb_dense *dense, pgb_error *error)
{
    float *place = dense->setup.is_on_gpu ? find_gpu_place(dense) : dense->host[dense->host_turn];
    dense->block = empty_block(dense, place ? place : dense->device);
    return pgb_check_cancel(&dense->setup.params->cancel, error);
}

/* Keeps a batch whose values are read in place. Its views are the caller's to reuse. */
static pgb_status remember_batch(struct pgb_dense *dense, const struct pgb_batch *batch,
                                 pgb_error *error)
{
    PGB_TRY(pgb_grow(&dense->batches, &dense->batch_capacity, dense->batch_count + 1,
                     sizeof *dense->batches, error));
    pgb_array *features = NULL;
    if (batch->features) {
        PGB_TRY(PGB_NEW(features, dense->setup.features, error));
        memcpy(features, batch->features, dense->setup.features * sizeof *features);
    }
    dense->batches[dense->batch_count] = *batch;
    dense->batches[dense->batch_count++].features = features;
    return PGB_OK;
}

pgb_status pgb_dense_add(struct pgb_dense *dense, const struct pgb_batch *batch, pgb_error *error)
{
    const struct pgb_scan *scan = dense->scan;
    const uint32_t first_feature = scan ? scan->first_feature : 0;
    struct pgb_value_block *block = &dense->block;
    pgb_converter_begin(&dense->converter, batch, first_feature, empty_block(dense, NULL).features);
    for (size_t first = 0, rows = 0; first < batch->rows; first += rows) {
        if (block->rows == 0)
            PGB_TRY(begin_block(dense, error));
        rows = pgb_min(batch->rows - first, dense->setup.block_rows - block->rows);
        pgb_convert_rows(&dense->converter, batch, first, first_feature,
                         pgb_block_rows(*block, block->rows, (uint32_t)rows), !scan);
        block->rows += (uint32_t)rows;
        if (block->rows == dense->setup.block_rows)
            PGB_TRY(end_block(dense, error));
    }
    if (scan)
        return PGB_OK;
    dense->rows += batch->rows;
    if (dense->setup.is_in_place)
        PGB_TRY(remember_batch(dense, batch, error));
    return pgb_converter_fetch_counts(&dense->converter, error);
}

pgb_status pgb_dense_inspect(struct pgb_dense *dense, const struct pgb_batch *batch,
                             size_t first_row, struct pgb_value_block *block, pgb_error *error)
{
    const bool is_on_gpu = dense->setup.is_on_gpu;
    *block = empty_block(dense, is_on_gpu ? dense->device : dense->host[dense->host_turn]);
    block->rows = (uint32_t)pgb_min(dense->setup.block_rows, batch->rows - first_row);
    pgb_convert_rows(&dense->converter, batch, first_row, 0, *block, false);
    return is_on_gpu ? pgb_dense_fetch(dense, block, error) : PGB_OK;
}

pgb_status pgb_dense_fill_in(struct pgb_dense *dense, uint32_t feature, const float *values,
                             pgb_error *error)
{
    PGB_TRY(PGB_NEW(dense->tag_values[feature], PGB_NAN_PAYLOADS, error));
    memcpy(dense->tag_values[feature], values, PGB_NAN_PAYLOADS * sizeof *values);
    return PGB_OK;
}

pgb_status pgb_dense_finish(struct pgb_dense *dense, uint64_t *present, pgb_error *error)
{
    for (uint32_t feature = 0; feature < dense->setup.features; feature++) {
        const struct pgb_value_counts counts = dense->converter.counts[feature];
        present[feature] = counts.present + (dense->tag_values[feature] ? counts.tagged : 0);
    }
    return end_block(dense, error);
}

static pgb_status visit_waiting_block(struct pgb_dense *dense, uint64_t number, pgb_error *error)
{
    const struct pgb_scan *scan = dense->scan;
    const struct pgb_dense_setup *setup = &dense->setup;
    struct pgb_value_block block = empty_block(dense, dense->host[dense->host_turn]);
    block.rows = (uint32_t)pgb_min(setup->block_rows, dense->rows - dense->first_row);
    for (uint32_t i = 0; i < dense->open_gpus; number -= dense->gpus[i++].count) {
        if (number >= dense->gpus[i].count)
            continue;
        block.values = pgb_gpu_block(&dense->gpus[i], number) + scan->first_feature * block.stride;
        if (i > 0) {
            setup->backend->ops.copy(setup->backend, PGB_COMPUTE, dense->device, block.values,
                                     used_bytes(block));
            block.values = dense->device;
        }
        return visit_block(dense, block, false, error);
    }
    PGB_TRY(pgb_narrow_read(&dense->narrow, number, block.rows, scan->first_feature, scan->features,
                            dense->converter.arrays, error));
    setup->cpu->ops.convert_values(
        setup->cpu, &(struct pgb_conversion){.arrays = dense->converter.arrays, .to = block});
    return visit_block(dense, block, true, error);
}

static pgb_status read_again(struct pgb_dense *dense, pgb_error *error)
{
    for (size_t i = 0; i < dense->batch_count; i++)
        PGB_TRY(pgb_dense_add(dense, &dense->batches[i], error));
    if (!dense->setup.is_in_place)
        PGB_TRY(dense->setup.reread(dense->setup.reread_context, error));
    PGB_TRY(end_block(dense, error));
    return dense->first_row == dense->rows ? PGB_OK
                                           : PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
}

pgb_status pgb_dense_scan(struct pgb_dense *dense, const struct pgb_scan *scan, pgb_error *error)
{
    dense->scan = scan;
    dense->first_row = 0;
    for (size_t i = 0; i < dense->renumbering_count; i++)
        dense->renumberings[i].overflow_taken = 0;
    if (dense->rereads)
        return read_again(dense, error);
    for (uint64_t number = 0; dense->first_row < dense->rows; number++) {
        PGB_TRY(pgb_check_cancel(&dense->setup.params->cancel, error));
        PGB_TRY(visit_waiting_block(dense, number, error));
        dense->first_row += dense->setup.block_rows;
    }
    return PGB_OK;
}

void pgb_dense_close(struct pgb_dense *dense)
{
    struct pgb_backend *backend = dense->setup.backend;
    if (!backend)
        return;
    free_waiting_blocks(dense);
    for (uint32_t i = 1; i < dense->open_gpus; i++)
        pgb_device_close(dense->gpus[i].gpu);
    free(dense->gpus);
    pgb_converter_close(&dense->converter);
    if (dense->device)
        backend->ops.release(backend, dense->device);
    if (dense->is_pinned)
        backend->ops.unpin(backend, dense->host_memory);
    free(dense->host_memory);
    for (uint32_t feature = 0; dense->tag_values && feature < dense->setup.features; feature++)
        free(dense->tag_values[feature]);
    free((void *)dense->tag_values);
    for (size_t i = 0; i < dense->renumbering_count; i++)
        pgb_renumbering_close(&dense->renumberings[i]);
    free(dense->renumberings);
    for (size_t i = 0; i < dense->batch_count; i++)
        free((void *)dense->batches[i].features);
    free(dense->batches);
    *dense = (struct pgb_dense){0};
}
