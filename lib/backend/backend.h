/* The table of operations through which packing, training and prediction use a device. lib/cpu and
 * cuda/ each fill the whole table, using the same formulas from lib/math, so their results are
 * identical.
 *
 * Operations only enqueue work, and the arrays that they are given are in the back end's memory.
 * After a failure, later work is skipped and `finish` returns the error. */
#ifndef PGB_BACKEND_BACKEND_H
#define PGB_BACKEND_BACKEND_H

#include <pageboost/pageboost.h>

#include "math/compact.h"
#include "math/forest.h"
#include "math/metric.h"
#include "math/packed.h"
#include "math/priority.h"
#include "math/rank.h"
#include "math/refit.h"
#include "math/sketch.h"
#include "math/split.h"
#include "math/statistic.h"
#include "math/vector_split.h"
#include "math/walk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each queue (a CUDA stream) runs in order. Only fences (events) order work across queues. */
enum pgb_queue {
    PGB_UPLOAD,
    PGB_COMPUTE,
    PGB_DOWNLOAD,
    PGB_QUEUE_COUNT,
};

enum {
    PGB_MAX_LEASE_SLOTS = 3,
    PGB_TREE_FENCE = 3 * PGB_MAX_LEASE_SLOTS, /* the fences before this one are the slots' */
    PGB_FENCE_COUNT,
    PGB_MAX_HISTOGRAMS = 4096,
    PGB_GPU_SEARCH_PARTS = 32, /* the most blocks that share the features of one node */
};

#define PGB_NO_SLOT UINT32_MAX

/* One histogram to build from rows. Histogram subtraction then turns the parent's histogram, in
 * place, into that of the node's sibling. An unused task has PGB_NO_SLOT in both members. */
struct pgb_histogram_task {
    uint32_t slot;
    uint32_t parent_slot; /* PGB_NO_SLOT if there is no subtraction */
};

/* How a histogram is divided among ranks, so that each sums and searches only some features. Every
 * slice has the first byte's 256 sums, which give the node's total, and then a range of the rest:
 *
 *     | first byte |    step    |    step    |    step    |
 *                  |<--- slice 0 --->|
 *                               |<--- slice 1 --->|
 *
 * A feature belongs to the slice in whose step it starts, and those of the first byte to the last
 * slice. A range is longer than a step only so that it holds all of a sparse feature. */
struct pgb_slices {
    uint32_t count; /* 0 if every rank has the whole histogram */
    uint32_t own;
    size_t step;
    size_t length; /* of each slice, with the first byte. The last may be padded */
};

/* The pool of histograms, and the tasks that the current pass builds in it. */
struct pgb_histograms {
    struct pgb_sum *sums;     /* one histogram for each slot, end to end */
    struct pgb_layout layout; /* the part of each row that is summed */
    uint32_t more_outputs;    /* with vector leaves, a slot has so many further histograms */
    struct pgb_slices slices; /* subtraction and evaluation use only the own slice */
    uint32_t task_count;
    bool has_outliers; /* some gradients exceed 32 bits, and need an extra sweep over the rows */
    bool has_only_entries; /* no feature is packed, so all rows have the same packed bytes */
    const struct pgb_histogram_task *tasks;
    uint32_t *order; /* the row partition: row numbers, sorted by task */
    void *scratch;   /* sized by the `scratch_bytes` operation */
};

/* The same part of each slice, on its way between ranks. A slice's sums are numbered through all
 * the outputs of all the tasks. If `tasks` is NULL, the histograms are in the first slots. */
struct pgb_slice_chunk {
    uint64_t first;
    uint32_t count;
    uint32_t block_count;
    struct pgb_sum *blocks; /* `block_count` blocks of `count` sums */
};

struct pgb_split_node {
    uint32_t slot;   /* where the node's histogram is; with PGB_NO_SLOT, the node is skipped */
    uint32_t number; /* in its tree; used only by `apply_splits` */
    struct pgb_range range;
};

/* The inputs and outputs of split evaluation for a batch of nodes. */
struct pgb_split_job {
    struct pgb_split_rule rule;
    const struct pgb_field *fields;
    const int8_t *monotone_signs; /* -1, 0 or 1 for each feature; or NULL */
    uint32_t feature_count;
    uint32_t node_stride; /* each node's elements in those two arrays; 0 if all nodes share them */
    uint32_t mask_stride; /* each node's bytes in `allowed`; 0 if all nodes share one mask */
    uint32_t node_count;
    uint32_t set_bytes; /* the size of one category set; 0 if no feature is categorical */

    /* These arrays have an element for each node. */
    const struct pgb_split_node *nodes;
    const uint8_t *allowed; /* a mask of features, padded to whole bytes; NULL allows all */
    struct pgb_split_candidate *candidates;
    uint8_t *sets;         /* the categories that go right; all zero for a numeric split */
    double *feature_gains; /* each feature's best gain, or -1 if it is not allowed; may be NULL */

    /* Only for vector leaves. `output_sums` has an element for each output of each node. */
    const struct pgb_output_scales *output_scales;
    struct pgb_output_sums *output_sums;
};

/* Where `apply_splits` puts the next level of a tree. The host does not know how many nodes split,
 * so the arrays have room for all to, and the places left over are marked as unused. */
struct pgb_next_level {
    struct pgb_min_gain min_gain;
    struct pgb_device_node *tree;
    uint32_t span;                    /* as in pgb_device_tree */
    struct pgb_split_node *nodes;     /* two for each node of this level */
    struct pgb_histogram_task *tasks; /* one for each node of this level */
};

struct pgb_backend;

struct pgb_backend_ops {
    /* ---- Memory. Copies from and to pinned host memory can overlap with other work. ---- */
    pgb_status (*allocate)(struct pgb_backend *self, uint64_t bytes, void **memory,
                           pgb_error *error);
    void (*release)(struct pgb_backend *self, void *memory);
    pgb_status (*pin)(struct pgb_backend *self, void *host, uint64_t bytes, pgb_error *error);
    void (*unpin)(struct pgb_backend *self, void *host);
    void (*close)(struct pgb_backend *self);

    /* Lets copies from the memory of `other` bypass the host, where the two GPUs are linked. NULL
     * on the CPU. */
    void (*enable_peer_access)(struct pgb_backend *self, const struct pgb_backend *other);

    /* ---- Queues ----
     * Either side of a copy may be host memory. An unpinned source may be reused at once. `await`
     * makes a queue wait for the work enqueued before the fence's latest `signal`. */
    void (*copy)(struct pgb_backend *self, enum pgb_queue queue, void *to, const void *from,
                 uint64_t bytes);
    void (*signal)(struct pgb_backend *self, enum pgb_queue queue, unsigned fence);
    void (*await)(struct pgb_backend *self, enum pgb_queue queue, unsigned fence);
    pgb_status (*finish)(struct pgb_backend *self, enum pgb_queue queue, pgb_error *error);

    /* Copies the first `rows` values of a caller's array to the host, end to end, after the work on
     * the caller's CUDA stream. It waits for both, even if `rows` is 0. NULL on the CPU. */
    void (*fetch_array)(struct pgb_backend *self, const pgb_array *array, uint64_t rows,
                        void *stream, void *host);

    /* Open and close a named range in a profile (NVTX). NULL on a back end without a profiler. */
    void (*push_range)(const char *name);
    void (*pop_range)(void);

    /* A hint that the operations between these calls recur with few changes. CUDA launches them as
     * one graph, at a fraction of the host's time. NULL on a back end that has no use for it. */
    void (*begin_graph)(struct pgb_backend *self);
    void (*end_graph)(struct pgb_backend *self);

    /* This and all later operations run on PGB_COMPUTE. They add to the counters they are given. */
    void (*zero)(struct pgb_backend *self, void *memory, uint64_t bytes);

    /* ---- Cuts and binning ----
     * `sample_values` adds a block to its features' sketches, without the rows whose weight is 0;
     * `weights` may be NULL. `find_cuts` then sorts each sample and divides it into bins. */
    void (*convert_values)(struct pgb_backend *self, const struct pgb_conversion *job);
    void (*sample_values)(struct pgb_backend *self, const struct pgb_value_block *block,
                          const float *weights, struct pgb_sketch *sketches);
    uint64_t (*sort_bytes)(struct pgb_backend *self, uint32_t sketches, uint32_t capacity);
    void (*find_cuts)(struct pgb_backend *self, const struct pgb_sketches *sketches);
    void (*bin_values)(struct pgb_backend *self, const struct pgb_binning *job);

    /* Turns `count` rows of a packed page, which is stored by column, into ELLPACK rows. */
    void (*unpack_rows)(struct pgb_backend *self, const struct pgb_unpacking *job, uint32_t count,
                        uint8_t *rows);

    /* Copies some features of `count` ELLPACK rows into the shorter rows at `compact`. */
    void (*compact_rows)(struct pgb_backend *self, const struct pgb_compaction *job,
                         const uint8_t *rows, uint32_t count, uint8_t *compact);

    /* ---- Margins and gradients ----
     * `quantize_gradients` starts a tree: it applies `update` unless that is NULL, stores each
     * row's gradient pair as integers, counts their magnitudes, and puts the row at the root.
     * `rank` computes ranking gradients. */
    void (*update_margins)(struct pgb_backend *self, const struct pgb_rows *rows,
                           const struct pgb_margin_update *update);
    void (*quantize_gradients)(struct pgb_backend *self, const struct pgb_rows *rows,
                               const struct pgb_margin_update *update,
                               const struct pgb_quantizer *how, struct pgb_magnitudes *magnitudes);
    void (*rank)(struct pgb_backend *self, const struct pgb_rows *rows,
                 const struct pgb_ranking *how);

    /* ---- Metrics (`score`) and label statistics (`sum_statistic`) ---- */
    void (*score)(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_scoring *how, uint64_t *counters);
    void (*sum_statistic)(struct pgb_backend *self, const struct pgb_rows *rows,
                          const struct pgb_statistic *how, uint64_t *counters);

    /* ---- Sampling, which keeps the rows of lowest priority (see math/priority.h) ---- */
    void (*compute_priorities)(struct pgb_backend *self, const struct pgb_rows *sample,
                               const struct pgb_draw *draw);
    void (*reweight_sample)(struct pgb_backend *self, const struct pgb_rows *sample,
                            const struct pgb_draw *draw, uint64_t counters[PGB_FACTOR_COUNTERS]);
    /* Copies the rows whose priority is below draw->limit to `room`, in any order, and counts them
     * in `found`, which must start at 0. If they do not all fit, `room` is left undefined. */
    void (*select_sample_rows)(struct pgb_backend *self, const struct pgb_rows *rows,
                               const struct pgb_draw *draw, const struct pgb_rows *room,
                               uint32_t *found);
    /* Copies the entries of the long rows into `pool`, and makes those rows refer to the copies. */
    void (*copy_long_rows)(struct pgb_backend *self, const struct pgb_rows *rows,
                           struct pgb_layout layout, struct pgb_entry_pool pool);
    /* One step of radix selection: counts the priorities under `prefix` by their next digit. */
    void (*count_digits)(struct pgb_backend *self, const struct pgb_rows *sample, uint64_t prefix,
                         uint32_t shift, uint64_t counts[PGB_DIGIT_VALUES]);
    /* Moves the `kept` rows whose priority is below `limit` to the front of the sample. `scratch`
     * needs two elements, plus one for each evicted row. */
    void (*evict)(struct pgb_backend *self, const struct pgb_rows *sample, uint64_t limit,
                  uint32_t kept, uint32_t *scratch);

    /* ---- Histograms and splits ----
     * `build_histograms` moves each row to its leaf in `tree`, and adds it to the histogram of that
     * leaf's task. If tree.nodes is NULL, every row is added to the first task's histogram.
     * `clear_histograms` must come first. */
    uint64_t (*scratch_bytes)(const struct pgb_backend *self, uint32_t histograms);
    void (*clear_histograms)(struct pgb_backend *self, const struct pgb_histograms *histograms);
    void (*build_histograms)(struct pgb_backend *self, const struct pgb_histograms *histograms,
                             const struct pgb_rows *rows, struct pgb_device_tree tree);
    /* The two ends of a reduce-scatter. The first fills block i from slice i. The second replaces
     * the own slice with the sum of the blocks. */
    void (*copy_slices)(struct pgb_backend *self, const struct pgb_histograms *histograms,
                        const struct pgb_slice_chunk *chunk);
    void (*sum_slices)(struct pgb_backend *self, const struct pgb_histograms *histograms,
                       const struct pgb_slice_chunk *chunk);
    void (*subtract_histograms)(struct pgb_backend *self, const struct pgb_histograms *histograms);
    void (*evaluate_splits)(struct pgb_backend *self, const struct pgb_histograms *histograms,
                            const struct pgb_split_job *job);
    /* The same for vector leaves. It writes `output_sums` in place of the candidates' sums. */
    void (*evaluate_vector_splits)(struct pgb_backend *self,
                                   const struct pgb_histograms *histograms,
                                   const struct pgb_split_job *job);
    /* Starts a tree without an upload: makes its root the only node and task of a level, and
     * zeroes `magnitudes`. */
    void (*make_root)(struct pgb_backend *self, const struct pgb_next_level *root,
                      struct pgb_range range, struct pgb_magnitudes *magnitudes);
    /* Splits the nodes of an evaluated level that gain enough, in the device's tree. */
    void (*apply_splits)(struct pgb_backend *self, const struct pgb_split_job *job,
                         const struct pgb_next_level *next);
    /* Walks each row down a proposed tree, and adds its quantized gradients to its leaf's slot. The
     * rows' node plane, which must be 32 bits wide, is used as scratch. */
    void (*build_refit_histograms)(struct pgb_backend *self,
                                   const struct pgb_histograms *histograms,
                                   const struct pgb_rows *rows, const struct pgb_refit_job *job);

    /* ---- Prediction and SHAP values, from row-major feature values ---- */
    void (*predict)(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *predictions);
    void (*explain)(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *contributions);
};

/* An open device. Each back end's own state has this struct as its first member. */
struct pgb_backend {
    struct pgb_backend_ops ops;
    char name[16];         /* "cpu" or "cuda:0" */
    char description[300]; /* shown in the log */
    uint64_t identity;     /* from the GPU's UUID; 0 on the CPU */
    int gpu_number;
    uint64_t free_bytes;
    pgb_team *comm;       /* the processes that allreduces span, or NULL */
    unsigned lease_slots; /* how many transfer buffers are worth using at once */
    bool is_gpu;          /* device memory is budgeted apart from host memory */
    bool host_can_address;
    bool guards_buffers; /* tests allocate each buffer apart, so that sanitizers catch overruns */
};

/* Returns a histogram's length: 256 sums for each packed byte, then the sparse features' bins. */
PGB_INLINE size_t pgb_output_length(const struct pgb_histograms *histograms)
{
    return (size_t)histograms->layout.packed_bytes * PGB_BYTE_VALUES +
           pgb_round_up(histograms->layout.sparse_bins, PGB_BYTE_VALUES);
}

/* Returns the length of a slot, which has a histogram for each output. */
PGB_INLINE size_t pgb_histogram_sums(const struct pgb_histograms *histograms)
{
    return pgb_output_length(histograms) * (1 + histograms->more_outputs);
}

PGB_INLINE struct pgb_sum *pgb_histogram(const struct pgb_histograms *histograms, uint32_t slot)
{
    return histograms->sums + slot * pgb_histogram_sums(histograms);
}

PGB_INLINE struct pgb_sum *pgb_sparse_sums(const struct pgb_histograms *histograms, uint32_t slot)
{
    return pgb_histogram(histograms, slot) +
           (size_t)histograms->layout.packed_bytes * PGB_BYTE_VALUES;
}

PGB_INLINE struct pgb_node_sums pgb_node_sums_at(const struct pgb_histograms *histograms,
                                                 uint32_t slot)
{
    const struct pgb_node_sums sums = {pgb_histogram(histograms, slot),
                                       pgb_sparse_sums(histograms, slot)};
    return sums;
}

PGB_INLINE struct pgb_node_sums pgb_output_sums_at(const struct pgb_histograms *histograms,
                                                   uint32_t slot, uint32_t output)
{
    struct pgb_node_sums sums = pgb_node_sums_at(histograms, slot);
    sums.packed += output * pgb_output_length(histograms);
    sums.sparse += output * pgb_output_length(histograms);
    return sums;
}

/* Returns the histogram that `build_histograms` added a row to, or NULL if there is none. */
PGB_INLINE struct pgb_sum *pgb_row_histogram(const struct pgb_histograms *histograms,
                                             const struct pgb_rows *rows, uint32_t row,
                                             struct pgb_device_tree tree)
{
    const uint32_t task = tree.nodes ? pgb_device_node_at(tree, pgb_row_node(rows, row))->task : 0;
    return task == PGB_NO_TASK ? NULL : pgb_histogram(histograms, histograms->tasks[task].slot);
}

/* Returns the sum in `histogram` that one cell of a row is added to. Cells are the row's packed
 * bytes, followed by its sparse entries. Returns NULL past the last entry. */
PGB_INLINE struct pgb_sum *pgb_histogram_cell(struct pgb_sum *histogram, struct pgb_layout layout,
                                              const uint8_t *bins, uint32_t cell)
{
    if (cell < layout.packed_bytes)
        return histogram + (size_t)cell * PGB_BYTE_VALUES + bins[cell];
    const uint32_t entry = cell - layout.packed_bytes;
    const struct pgb_entry_list list = pgb_row_entries(bins, layout);
    if (entry >= list.count || list.at[entry] == PGB_NO_ENTRY)
        return NULL;
    return histogram + (size_t)layout.packed_bytes * PGB_BYTE_VALUES + list.at[entry];
}

/* Returns the part of a row's gradient pair that does not fit 32 bits; zero for most rows. */
PGB_INLINE struct pgb_sum pgb_row_excess(const struct pgb_rows *rows, uint32_t row, uint32_t output)
{
    const struct pgb_pair pair = pgb_row_pair(rows, row)[output];
    const struct pgb_sum excess = {pgb_outlier_excess(pair.gradient),
                                   pgb_outlier_excess(pair.hessian)};
    return excess;
}

PGB_INLINE struct pgb_field pgb_job_field(const struct pgb_split_job *job, size_t node,
                                          uint32_t feature)
{
    return job->fields[node * job->node_stride + feature];
}

PGB_INLINE bool pgb_is_in_own_slice(const struct pgb_histograms *histograms, struct pgb_field field)
{
    const struct pgb_slices slices = histograms->slices;
    if (slices.count == 0)
        return true;
    const size_t start =
        field.bits ? (size_t)(field.first_bit / 8) * PGB_BYTE_VALUES
                   : (size_t)histograms->layout.packed_bytes * PGB_BYTE_VALUES + field.first_entry;
    return start == 0 ? slices.own + 1 == slices.count
                      : start - PGB_BYTE_VALUES - slices.own * slices.step < slices.step;
}

/* Whether this rank is to search `feature` for a split of `node`. */
PGB_INLINE bool pgb_job_allows(const struct pgb_histograms *histograms,
                               const struct pgb_split_job *job, size_t node, uint32_t feature)
{
    const struct pgb_field field = pgb_job_field(job, node, feature);
    return field.bins > 0 && pgb_is_in_own_slice(histograms, field) &&
           (!job->allowed || pgb_read_code(job->allowed + node * job->mask_stride, feature, 1));
}

PGB_INLINE void pgb_search_set_feature(struct pgb_search *search, const struct pgb_split_job *job,
                                       size_t node, uint32_t feature)
{
    search->feature = feature;
    search->monotone_sign =
        job->monotone_signs ? job->monotone_signs[node * job->node_stride + feature] : 0;
}

/* A GPU's scratch holds the best split found by each block of each node. This is defined outside
 * cuda/ so that a dry run can size it in a build without CUDA. */
PGB_INLINE uint64_t pgb_gpu_scratch_bytes(const struct pgb_backend *self, uint32_t histograms)
{
    (void)self;
    return (uint64_t)histograms * PGB_GPU_SEARCH_PARTS * sizeof(struct pgb_split);
}

/* In the row partition, task t's rows lie from starts[t] up to starts[t + 1]. Returns the task that
 * owns `position`, by binary search. */
PGB_INLINE uint32_t pgb_task_at(const uint32_t *starts, uint32_t task_count, uint32_t position)
{
    uint32_t task = 0;
    for (; task_count > 1; task_count -= task_count / 2)
        task += starts[task + task_count / 2] <= position ? task_count / 2 : 0;
    return task;
}

/* Opens the CPU back end, or leaves `backend` NULL on failure. See probe.h for opening a GPU. */
pgb_status pgb_cpu_open(unsigned threads, struct pgb_backend **backend, pgb_error *error);

/* Returns the threads of a CPU back end, which its owner may use between operations. */
struct pgb_pool *pgb_cpu_pool(const struct pgb_backend *backend);

#ifdef __cplusplus
}
#endif

#endif
