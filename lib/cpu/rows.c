/* Margin updates and gradient quantization on the CPU. The inner functions take structs by value,
 * so that the compiler knows that stores to rows cannot change them. */
#include "cpu/cpu.h"

enum {
    TILE_ROWS = 256
};

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_margin_update *update;
    const struct pgb_quantizer *quantizer;
    struct pgb_magnitudes *magnitudes;
};

/* Walks a few rows to their leaves in lockstep, so that their loads overlap and no branch depends
 * on a single row's path. */
static inline void walk(const struct pgb_rows *rows, struct pgb_device_tree tree, uint32_t *nodes)
{
    for (uint32_t walking = 1; walking;) {
        walking = 0;
        for (uint32_t row = 0; row < rows->count; row++) {
            nodes[row] = pgb_next_node(tree, nodes[row], pgb_row_at(rows, PGB_BINS, row));
            walking |= pgb_device_node_at(tree, nodes[row])->left;
        }
    }
}

void pgb_cpu_walk(const struct pgb_rows rows, struct pgb_device_tree tree, uint32_t *nodes)
{
    if (pgb_device_tree_is_plain(tree))
        walk(&rows, pgb_plain_device_tree(tree), nodes);
    else
        walk(&rows, tree, nodes);
}

static void update_rows(const struct pgb_rows rows, const struct pgb_margin_update update)
{
    for (uint32_t row = 0; update.restarts && row < rows.count; row++)
        pgb_row_reset_margins(&rows, row, update.objective);
    for (uint32_t at = 0; at < update.node_count;) {
        const struct pgb_device_node header = *pgb_device_node_at(update.trees, at);
        const struct pgb_device_tree tree = pgb_device_tree_at(update.trees, at + 1);
        uint32_t nodes[PGB_CPU_WALK_ROWS];
        for (uint32_t row = 0; row < rows.count; row++)
            nodes[row] = update.resumes ? pgb_row_node(&rows, row) : 0;
        pgb_cpu_walk(rows, tree, nodes);
        for (uint32_t row = 0; row < rows.count; row++)
            pgb_row_margins(&rows, row)[header.task] +=
                pgb_bits_float(pgb_device_node_at(tree, nodes[row])->operand);
        at += header.left;
    }
    for (uint32_t row = 0; row < rows.count; row++)
        pgb_row_finish_margins(&rows, row, update.objective);
}

static void update_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (uint32_t row = (uint32_t)first; row < end; row += PGB_CPU_WALK_ROWS)
        update_rows(pgb_rows_slice(job->rows, row, pgb_min(PGB_CPU_WALK_ROWS, end - row)),
                    *job->update);
}

static void update_margins(struct pgb_backend *self, const struct pgb_rows *rows,
                           const struct pgb_margin_update *how)
{
    struct job job = {.rows = rows, .update = how};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, update_range, &job);
}

/* Quantizes a tile of rows. Each step has its own short loop, which lets the CPU overlap more rows,
 * and lets the compiler vectorize the rounding. */
static void quantize_tile(const struct pgb_rows rows, const struct pgb_quantizer how,
                          struct pgb_magnitudes *magnitudes)
{
    struct pgb_derivatives derivatives[TILE_ROWS];
    uint64_t numbers[TILE_ROWS];
    for (uint32_t row = 0; row < rows.count; row++) {
        derivatives[row] = pgb_row_derivatives(&rows, row, how.objective, how.output);
        numbers[row] = pgb_row_number(&rows, row);
    }
    for (uint32_t row = 0; how.moments != PGB_DERIVATIVES && row < rows.count; row++)
        derivatives[row] =
            pgb_moments_of(how.moments, derivatives[row], pgb_row_weight(&rows, row));
    for (size_t row = 0; row < rows.count; row++)
        *pgb_row_pair(&rows, (uint32_t)row) = pgb_quantize(&how, derivatives[row], numbers[row]);
    for (uint32_t row = 0; row < rows.count; row++) {
        magnitudes->gradient[pgb_magnitude_of(derivatives[row].gradient)]++;
        magnitudes->hessian[pgb_magnitude_of(derivatives[row].hessian)]++;
    }
    memset(rows.plane[PGB_NODES], 0, (size_t)rows.count * rows.stride[PGB_NODES]);
}

static void quantize_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    struct pgb_magnitudes magnitudes = {0};
    for (uint32_t row = (uint32_t)first; row < end; row += TILE_ROWS)
        quantize_tile(pgb_rows_slice(job->rows, row, pgb_min(TILE_ROWS, end - row)),
                      *job->quantizer, &magnitudes);
    pgb_cpu_merge_counts(job->backend, job->magnitudes->gradient, magnitudes.gradient,
                         PGB_MAGNITUDES);
    pgb_cpu_merge_counts(job->backend, job->magnitudes->hessian, magnitudes.hessian,
                         PGB_MAGNITUDES);
}

static void quantize_gradients(struct pgb_backend *self, const struct pgb_rows *rows,
                               const struct pgb_margin_update *update,
                               const struct pgb_quantizer *how, struct pgb_magnitudes *magnitudes)
{
    if (update)
        update_margins(self, rows, update);
    struct pgb_rows output_rows = *rows;
    struct pgb_quantizer quantizer = *how;
    for (uint32_t output = 0; output < pgb_quantized_outputs(how); output++) {
        if (how->vector_scales) {
            quantizer.output = output;
            quantizer.gradient_scale = how->vector_scales[output].gradient;
            quantizer.hessian_scale = how->vector_scales[output].hessian;
        }
        output_rows.plane[PGB_GRADIENTS] = (uint8_t *)(pgb_pairs(rows) + output);
        struct job job = {.backend = self,
                          .rows = &output_rows,
                          .quantizer = &quantizer,
                          .magnitudes = magnitudes + output};
        pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, quantize_range, &job);
    }
}

void pgb_cpu_row_ops(struct pgb_backend_ops *ops)
{
    ops->update_margins = update_margins;
    ops->quantize_gradients = quantize_gradients;
}
