/* Blocks of a dense table's values that wait in one GPU's memory, which is taken as they come. */
#ifndef PGB_INGEST_GPU_BLOCKS_H
#define PGB_INGEST_GPU_BLOCKS_H

#include "backend/device.h"

enum {
    PGB_MOST_GPU_ALLOCATIONS = 40 /* each is as large as all those before it */
};

struct pgb_gpu_blocks {
    struct pgb_backend *gpu;
    uint64_t block_bytes;
    uint64_t max_count; /* that its budget has room for */
    uint64_t capacity;  /* of the allocations so far */
    uint64_t count;     /* the owner raises this when it has filled the next block */
    struct pgb_gpu_allocation {
        float *values;
        uint64_t count;
    } allocations[PGB_MOST_GPU_ALLOCATIONS];
};

/* Returns the address of block `number`, which is below `capacity`. */
float *pgb_gpu_block(const struct pgb_gpu_blocks *blocks, uint64_t number);

/* Returns where the next block can wait, or NULL if it and all later ones must wait elsewhere. */
float *pgb_next_gpu_block(struct pgb_gpu_blocks *blocks);

/* Frees the blocks, which no queue may still be using. */
void pgb_gpu_blocks_free(struct pgb_gpu_blocks *blocks);

#endif
