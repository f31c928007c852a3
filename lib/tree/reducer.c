/* The reduce-scatter of histograms, between devices or between processes, and the gathering of the
 * best splits. Signed sums are reduced as unsigned integers, which gives the same bits. */
#include "tree/reducer.h"

#include "backend/slices.h"

enum {
    /* Each chunk costs a wait for every device, so those within a process are large. */
    MAX_DEVICE_CHUNK_BYTES = 64 << 20,
};

static uint64_t max_capacity(const struct pgb_team *comm)
{
    return (comm->is_in_process ? MAX_DEVICE_CHUNK_BYTES : PGB_MAX_MESSAGE_BYTES) /
           sizeof(struct pgb_sum);
}

void pgb_reducer_init(struct pgb_reducer *reducer, struct pgb_backend *backend,
                      const struct pgb_schema *schema)
{
    const struct pgb_team *comm = backend->comm;
    *reducer = (struct pgb_reducer){.backend = backend};
    if (pgb_is_single_rank(comm))
        return;
    reducer->capacity =
        pgb_min((uint64_t)pgb_comm_size(comm) * PGB_BYTE_VALUES, max_capacity(comm));
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        reducer->widest_bins = pgb_max(reducer->widest_bins, schema->fields[feature].bins);
}

void pgb_reducer_declare_buffers(struct pgb_reducer *reducer, struct pgb_plan *plan, uint64_t nodes)
{
    const struct pgb_team *comm = reducer->backend->comm;
    const char *label = "reduce-scatter";
    if (pgb_is_single_rank(comm))
        return;
    if (comm->is_in_process) {
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, reducer->outgoing, 2 * reducer->capacity);
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, reducer->incoming, reducer->capacity);
        PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, reducer->addresses, pgb_comm_size(comm));
    } else {
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, reducer->outgoing, reducer->capacity);
        PGB_PLAN_ARRAY(plan, PGB_PINNED, label, reducer->staging, reducer->capacity);
    }
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, reducer->splits, pgb_comm_size(comm) * nodes);
}

void pgb_reducer_grow(struct pgb_reducer *reducer, struct pgb_plan *plan, uint64_t sums,
                      unsigned parts)
{
    const struct pgb_team *comm = reducer->backend->comm;
    if (!pgb_is_single_rank(comm))
        pgb_plan_grow(plan, &reducer->capacity, pgb_min(sums, max_capacity(comm)), parts);
}

/* An allreduce moves each sum twice. If a few features have most of the bins, or the ranks are
 * nearly as many as the features, equal slices would move more, so histograms then stay whole. */
struct pgb_slices pgb_choose_slices(const struct pgb_reducer *reducer, struct pgb_layout layout)
{
    const struct pgb_team *comm = reducer->backend->comm;
    if (pgb_is_single_rank(comm) || !(comm->is_in_process || comm->collectives.reduce_scatter))
        return (struct pgb_slices){0};
    const size_t whole = pgb_output_length(&(struct pgb_histograms){.layout = layout});
    const size_t overlap = pgb_min(reducer->widest_bins, layout.sparse_bins);
    struct pgb_slices slices = {.count = pgb_comm_size(comm), .own = pgb_comm_rank(comm)};
    slices.step = pgb_divide_up(whole / PGB_BYTE_VALUES - 1, slices.count) * PGB_BYTE_VALUES;
    slices.length = PGB_BYTE_VALUES + slices.step + pgb_round_up(overlap, PGB_BYTE_VALUES);
    return slices.count * slices.length <= 2 * whole ? slices : (struct pgb_slices){0};
}

/* Copies this rank's block from every device's outgoing buffer. Exchanging the addresses also waits
 * for all ranks, each of which has by then finished its copies from the other buffer. */
static pgb_status exchange_between_devices(struct pgb_reducer *reducer, uint32_t own_block,
                                           struct pgb_slice_chunk *chunk, pgb_error *error)
{
    struct pgb_backend *backend = reducer->backend;
    struct pgb_team *comm = backend->comm;
    PGB_TRY(backend->ops.finish(backend, PGB_COMPUTE, error));
    PGB_TRY(pgb_allgather(comm, (uintptr_t)chunk->blocks, reducer->addresses, error));
    reducer->turn ^= 1;
    chunk->blocks = reducer->incoming;
    chunk->block_count = pgb_comm_size(comm);
    const size_t bytes = chunk->count * sizeof *chunk->blocks;
    for (uint32_t i = 0; i < chunk->block_count; i++) {
        /* Each rank starts with another, so that all the links are busy. */
        const size_t rank = (pgb_comm_rank(comm) + i) % chunk->block_count;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the ranks share an address space. */
        const uint8_t *outgoing = (const uint8_t *)reducer->addresses[rank];
        backend->ops.copy(backend, PGB_COMPUTE, chunk->blocks + rank * chunk->count,
                          outgoing + own_block * bytes, bytes);
    }
    comm->reduced_bytes += (chunk->block_count - 1) * bytes;
    return PGB_OK;
}

/* Sets `*bits` to a width for the hessians' totals that leaves room for the gradients' in the same
 * 64 bits, or to 0 if there is none. `words` has a gradient and a hessian for each sum. */
static pgb_status choose_hessian_bits(struct pgb_team *comm, const uint64_t *words, size_t sums,
                                      int *bits, pgb_error *error)
{
    uint64_t bounds[2] = {1, 1};
    for (size_t i = 0; i < 2 * sums; i += 2)
        for (size_t part = 0; part < 2; part++)
            bounds[part] = pgb_max(bounds[part], pgb_min(words[i + part], -words[i + part]));
    const uint64_t too_large = UINT64_MAX / PGB_MAX_PROCESSES;
    for (size_t part = 0; part < 2; part++)
        bounds[part] = pgb_min(bounds[part], too_large);
    PGB_TRY(pgb_allreduce_sum(comm, bounds, 2, error));
    const int gradient_bits = 65 - __builtin_clzll(bounds[0]);
    *bits = 65 - __builtin_clzll(bounds[1]);
    if (gradient_bits + *bits > 64 || pgb_max(bounds[0], bounds[1]) >= too_large)
        *bits = 0;
    return PGB_OK;
}

/* Makes each sum one word, gradient * 2^bits + hessian. Such words add up as their parts do. */
static void narrow_sums(uint64_t *words, size_t sums, int bits)
{
    for (size_t i = 0; i < sums; i++)
        words[i] = (words[2 * i] << bits) + words[2 * i + 1];
}

static void widen_sums(uint64_t *words, size_t sums, int bits)
{
    for (size_t i = sums; i-- > 0;) {
        const uint64_t hessian = (uint64_t)((int64_t)(words[i] << (64 - bits)) >> (64 - bits));
        words[2 * i] = (uint64_t)((int64_t)(words[i] - hessian) >> bits);
        words[2 * i + 1] = hessian;
    }
}

/* Reduces the blocks on the host, at half their size where the sums allow, and uploads the result.
 */
static pgb_status exchange_between_processes(const struct pgb_reducer *reducer,
                                             struct pgb_slice_chunk *chunk, pgb_error *error)
{
    struct pgb_backend *backend = reducer->backend;
    const size_t sums = (size_t)chunk->block_count * chunk->count;
    uint64_t *words = (uint64_t *)reducer->staging;
    int bits = 0;
    PGB_TRY(pgb_device_fetch(backend, words, chunk->blocks, sums * sizeof *chunk->blocks, error));
    PGB_TRY(choose_hessian_bits(backend->comm, words, sums, &bits, error));
    if (bits > 0)
        narrow_sums(words, sums, bits);
    PGB_TRY((chunk->block_count > 1 ? pgb_reduce_scatter : pgb_allreduce_sum)(
        backend->comm, words, (size_t)chunk->count * (bits > 0 ? 1 : 2), error));
    if (bits > 0)
        widen_sums(words, chunk->count, bits);
    chunk->block_count = 1;
    pgb_device_send(backend, chunk->blocks, words, chunk->count * sizeof *chunk->blocks);
    return PGB_OK;
}

pgb_status pgb_reduce_histograms(struct pgb_reducer *reducer, struct pgb_histograms *histograms,
                                 pgb_error *error)
{
    struct pgb_backend *backend = reducer->backend;
    const struct pgb_team *comm = backend->comm;
    if (pgb_is_single_rank(comm))
        return PGB_OK;
    histograms->slices = pgb_choose_slices(reducer, histograms->layout);
    const uint32_t blocks = pgb_max(histograms->slices.count, 1);
    const uint64_t step = reducer->capacity / (comm->is_in_process ? pgb_comm_size(comm) : blocks);
    const uint64_t total = histograms->task_count * pgb_slice_sums(histograms);
    for (uint64_t first = 0; first < total; first += step) {
        struct pgb_slice_chunk chunk = {first, (uint32_t)pgb_min(step, total - first), blocks,
                                        reducer->outgoing + reducer->turn * reducer->capacity};
        backend->ops.copy_slices(backend, histograms, &chunk);
        PGB_TRY(comm->is_in_process
                    ? exchange_between_devices(reducer, histograms->slices.own, &chunk, error)
                    : exchange_between_processes(reducer, &chunk, error));
        backend->ops.sum_slices(backend, histograms, &chunk);
    }
    return PGB_OK;
}

/* Allreduces `array` in place as 64-bit integers. Does nothing if `array` is NULL. */
static pgb_status allreduce_array(struct pgb_team *comm, void *array, size_t bytes,
                                  pgb_error *error)
{
    return array ? pgb_allreduce_sum(comm, array, bytes / sizeof(uint64_t), error) : PGB_OK;
}

/* A feature's gain is -1 on every rank but the one that searched it. With the sign bit flipped, the
 * bits of any other gain are greater. */
static pgb_status gather_gains(struct pgb_team *comm, double *gains, size_t count, pgb_error *error)
{
    for (size_t i = 0; i < count; i++)
        gains[i] = -gains[i];
    PGB_TRY(pgb_allreduce_max(comm, (uint64_t *)gains, count, error));
    for (size_t i = 0; i < count; i++)
        gains[i] = -gains[i];
    return PGB_OK;
}

/* All ranks get every rank's best splits, and choose alike. The rank that found a split then
 * supplies its category set and its outputs' sums, while the others add zeros. */
pgb_status pgb_gather_splits(const struct pgb_reducer *reducer,
                             const struct pgb_histograms *histograms,
                             const struct pgb_split_job *found, pgb_error *error)
{
    struct pgb_team *comm = reducer->backend->comm;
    const struct pgb_slices slices = histograms->slices;
    if (slices.count == 0 || found->feature_count == 0)
        return PGB_OK;
    const size_t nodes = found->node_count;
    const size_t outputs = 1 + histograms->more_outputs;
    struct pgb_split *splits = reducer->splits;
    for (size_t node = 0; node < nodes; node++)
        splits[slices.own * nodes + node] = found->candidates[node].best;
    PGB_TRY(pgb_allgather_in_place(comm, (uint64_t *)splits,
                                   nodes * sizeof *splits / sizeof(uint64_t), error));

    for (size_t node = 0; node < nodes; node++) {
        size_t winner = 0;
        for (size_t rank = 1; rank < slices.count; rank++)
            if (pgb_split_beats(&splits[rank * nodes + node], &splits[winner * nodes + node]))
                winner = rank;
        found->candidates[node].best = splits[winner * nodes + node];
        if (winner != slices.own && found->sets)
            memset(found->sets + node * found->set_bytes, 0, found->set_bytes);
        if (winner != slices.own && found->output_sums)
            memset(found->output_sums + node * outputs, 0, outputs * sizeof *found->output_sums);
    }
    PGB_TRY(allreduce_array(comm, found->sets, nodes * found->set_bytes, error));
    PGB_TRY(allreduce_array(comm, found->output_sums, nodes * outputs * sizeof *found->output_sums,
                            error));
    return found->feature_gains
               ? gather_gains(comm, found->feature_gains, nodes * found->feature_count, error)
               : PGB_OK;
}
