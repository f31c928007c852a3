/* Allocates a GPU's memory for waiting blocks, in doubling steps. */
#include "ingest/gpu_blocks.h"

float *pgb_gpu_block(const struct pgb_gpu_blocks *blocks, uint64_t number)
{
    const struct pgb_gpu_allocation *allocation = blocks->allocations;
    for (; number >= allocation->count; allocation++)
        number -= allocation->count;
    return allocation->values + number * (blocks->block_bytes / sizeof(float));
}

/* If another program has taken the memory, the blocks that there are stay the last. */
static void allocate_more(struct pgb_gpu_blocks *blocks)
{
    struct pgb_backend *gpu = blocks->gpu;
    const uint64_t count = pgb_clamp(blocks->capacity, 1, blocks->max_count - blocks->capacity);
    void *memory = NULL;
    if (gpu->ops.allocate(gpu, count * blocks->block_bytes, &memory, NULL) != PGB_OK) {
        blocks->max_count = blocks->capacity;
        return;
    }
    /* The memory is zeroed because a last, short block is copied whole. */
    gpu->ops.zero(gpu, memory, count * blocks->block_bytes);
    struct pgb_gpu_allocation *allocation = blocks->allocations;
    while (allocation->values)
        allocation++;
    *allocation = (struct pgb_gpu_allocation){memory, count};
    blocks->capacity += count;
}

float *pgb_next_gpu_block(struct pgb_gpu_blocks *blocks)
{
    if (blocks->count == blocks->capacity && blocks->capacity < blocks->max_count)
        allocate_more(blocks);
    return blocks->count < blocks->capacity ? pgb_gpu_block(blocks, blocks->count) : NULL;
}

void pgb_gpu_blocks_free(struct pgb_gpu_blocks *blocks)
{
    for (size_t i = 0; i < PGB_MOST_GPU_ALLOCATIONS && blocks->allocations[i].values; i++)
        blocks->gpu->ops.release(blocks->gpu, blocks->allocations[i].values);
    *blocks = (struct pgb_gpu_blocks){.gpu = blocks->gpu};
}
