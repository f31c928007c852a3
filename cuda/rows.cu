/* Margin updates and gradient quantization on the GPU. The CPU reference is lib/cpu/rows.c. */
#include "gpu.cuh"

namespace
{

/* Adds the new trees' leaves to one row's margins. CPU reference: update_rows. */
template <bool PLAIN>
__device__ void update_row(const pgb_rows &rows, uint32_t row, const pgb_margin_update &update)
{
    const pgb_device_tree chain = specialize_tree<PLAIN>(update.trees);
    const uint8_t *bins = pgb_row_at(&rows, PGB_BINS, row);
    if (update.restarts)
        pgb_row_reset_margins(&rows, row, update.objective);
    for (uint32_t at = 0; at < update.node_count;) {
        const pgb_device_node header = *pgb_device_node_at(chain, at);
        const pgb_device_tree tree = pgb_device_tree_at(chain, at + 1);
        float &margin = pgb_row_margins(&rows, row)[header.task];
        const float before = margin;
        uint32_t node = update.resumes ? pgb_row_node(&rows, row) : 0;
        while (pgb_device_node_at(tree, node)->left)
            node = pgb_next_node(tree, node, bins);
        margin = before + pgb_bits_float(pgb_device_node_at(tree, node)->operand);
        at += header.left;
    }
    pgb_row_finish_margins(&rows, row, update.objective);
}

template <bool PLAIN> __global__ void update_margins_kernel(pgb_rows rows, pgb_margin_update update)
{
    if (thread_number() < rows.count)
        update_row<PLAIN>(rows, thread_number(), update);
}

/* Computes and quantizes each row's gradient pair, and puts the row at the root. Magnitudes are
 * counted in shared memory, and flushed once for each block. An update waits for memory while this
 * computes, so the two take less time together. CPU reference: quantize_tile. */
template <bool UPDATES, bool PLAIN>
__global__ void quantize_kernel(pgb_rows rows, pgb_margin_update update, pgb_quantizer how,
                                pgb_magnitudes *magnitudes)
{
    __shared__ BlockSums<2 * PGB_MAGNITUDES> counts; /* same layout as `magnitudes` */
    counts.clear();
    /* With vector leaves, adjacent blocks take the outputs of the same rows, and share their cache
     * lines. */
    const uint32_t outputs = pgb_quantized_outputs(&how);
    const uint32_t place = blockIdx.x % outputs;
    if (how.vector_scales) {
        how.output = place;
        how.gradient_scale = how.vector_scales[place].gradient;
        how.hessian_scale = how.vector_scales[place].hessian;
    }
    for (uint32_t row = blockIdx.x / outputs * BLOCK_THREADS + threadIdx.x; row < rows.count;
         row += thread_count() / outputs) {
        if (UPDATES)
            update_row<PLAIN>(rows, row, update);
        const pgb_derivatives derivatives =
            pgb_moments_of(how.moments, pgb_row_derivatives(&rows, row, how.objective, how.output),
                           pgb_row_weight(&rows, row));
        pgb_row_pair(&rows, row)[place] =
            pgb_quantize(&how, derivatives, pgb_row_number(&rows, row));
        if (place == 0)
            pgb_row_set_node(&rows, row, 0);
        counts.add(pgb_magnitude_of(derivatives.gradient), 1);
        counts.add(PGB_MAGNITUDES + pgb_magnitude_of(derivatives.hessian), 1);
    }
    counts.flush(reinterpret_cast<uint64_t *>(magnitudes + place));
}

void update_margins(pgb_backend *self, const pgb_rows *rows, const pgb_margin_update *how)
{
    const bool plain = pgb_device_tree_is_plain(how->trees);
    DeviceGuard(self).gpu.launch_each(plain ? update_margins_kernel<true>
                                            : update_margins_kernel<false>,
                                      rows->count, *rows, *how);
}

void quantize_gradients(pgb_backend *self, const pgb_rows *rows, const pgb_margin_update *update,
                        const pgb_quantizer *how, pgb_magnitudes *magnitudes)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    const auto kernel = !update                                   ? quantize_kernel<false, false>
                        : pgb_device_tree_is_plain(update->trees) ? quantize_kernel<true, true>
                                                                  : quantize_kernel<true, false>;
    /* Whether a multiprocessor holds 4, 6 or 8 of these blocks, 24 for each make whole waves. */
    const uint32_t outputs = pgb_quantized_outputs(how);
    const uint64_t blocks = outputs * pgb_min(pgb_divide_up(rows->count, 2 * BLOCK_THREADS),
                                              pgb_divide_up(24 * gpu.multiprocessors, outputs));
    gpu.launch(kernel, (unsigned)blocks, BLOCK_THREADS, 0, *rows,
               update ? *update : pgb_margin_update{}, *how, magnitudes);
}

} // namespace

void pgb_cuda_row_ops(Gpu &gpu)
{
    gpu.backend.ops.update_margins = update_margins;
    gpu.backend.ops.quantize_gradients = quantize_gradients;
}
