/* The seam between the algorithm and the machine that runs it. lib/cpu and cuda/ each fill the
 * whole table, from the same per-row functions in lib/math, so they give the same bits.
 *
 * Operations only enqueue work, and every pointer in their arguments is to the back end's memory.
 * A failure sticks, and the next `finish` reports it. */
#ifndef PGB_BACKEND_BACKEND_H
#define PGB_BACKEND_BACKEND_H

#include <pageboost/pageboost.h>

#include "math/category.h"
#include "math/forest.h"
#include "math/metric.h"
#include "math/priority.h"
#include "math/rank.h"
#include "math/tally.h"
#include "math/walk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Work on one queue runs in order. Between queues, only fences order it. */
enum pgb_queue {
    PGB_UPLOAD,
    PGB_COMPUTE,
    PGB_DOWNLOAD,
    PGB_QUEUE_COUNT,
};

enum {
    PGB_MAX_LEASE_SLOTS = 3,
    PGB_FENCE_COUNT = 3 * PGB_MAX_LEASE_SLOTS,
    PGB_MAX_HISTOGRAMS = 4096,
    PGB_GPU_SEARCH_PARTS = 32, /* of a node's features, each searched by a block */
};

#define PGB_NO_SLOT UINT32_MAX

/* A histogram to be summed from rows. Taken from its parent's, it leaves its sibling's there. */
struct pgb_build {
    uint32_t slot;
    uint32_t parent_slot; /* or PGB_NO_SLOT */
};

struct pgb_histograms {
    struct pgb_sum *sums;     /* slot after slot */
    struct pgb_layout layout; /* of the part of the row that is summed */
    uint32_t build_count;
    bool has_outliers; /* some rows may have a pgb_outlier_excess, which takes a further sweep */
    const struct pgb_build *builds;
    uint32_t *order; /* room for a number for each row given to `accumulate` */
    void *scratch;   /* of `scratch_bytes` */
};

struct pgb_searched_node {
    uint32_t slot;
    struct pgb_range range;
};

struct pgb_split_job {
    struct pgb_split_rule rule;
    const struct pgb_field *fields;
    const int8_t *trends; /* one a feature, or NULL */
    uint32_t feature_count;
    uint32_t node_count;
    uint32_t set_bytes; /* 0 with no categorical feature */

    /* For each node. */
    const struct pgb_searched_node *nodes;
    const uint8_t *allowed; /* a bit for each feature, in whole bytes; or NULL for all */
    struct pgb_verdict *verdicts;
    uint8_t *sets; /* empty for a split that is not categorical */
};

struct pgb_backend;

struct pgb_backend_ops {
    void (*close)(struct pgb_backend *self);

    /* Memory. `pin` readies host memory for copies that overlap with other work. */
    pgb_status (*allocate)(struct pgb_backend *self, uint64_t bytes, void **memory,
                           pgb_error *error);
    void (*release)(struct pgb_backend *self, void *memory);
    pgb_status (*pin)(struct pgb_backend *self, void *host, uint64_t bytes, pgb_error *error);
    void (*unpin)(struct pgb_backend *self, void *host);
    uint64_t (*scratch_bytes)(const struct pgb_backend *self, uint32_t histograms);

    /* Queues. Either side of a copy may be host memory; as a source, and if it is not pinned, it
     * may be reused at once. Awaiting a fence waits for the work before its latest signal. */
    void (*copy)(struct pgb_backend *self, enum pgb_queue queue, void *to, const void *from,
                 uint64_t bytes);
    /* Fills, on PGB_UPLOAD and from pinned memory, the bins of the rows that pass. */
    void (*upload_sieved)(struct pgb_backend *self, const struct pgb_rows *rows,
                          const uint8_t *bins, struct pgb_sieve sieve);
    void (*signal)(struct pgb_backend *self, enum pgb_queue queue, unsigned fence);
    void (*await)(struct pgb_backend *self, enum pgb_queue queue, unsigned fence);
    pgb_status (*finish)(struct pgb_backend *self, enum pgb_queue queue, pgb_error *error);

    /* Everything below runs on PGB_COMPUTE. Results are added to what their buffers hold. */
    void (*zero)(struct pgb_backend *self, void *memory, uint64_t bytes);

    /* Rows: each applies the lib/math functions of its name to all of them. `quantize` readies them
     * for a new tree, so it also puts them at its root, and counts their magnitudes. */
    void (*update)(struct pgb_backend *self, const struct pgb_rows *rows,
                   const struct pgb_update *update);
    void (*quantize)(struct pgb_backend *self, const struct pgb_rows *rows,
                     const struct pgb_quantizer *how, struct pgb_magnitudes *magnitudes);
    void (*score)(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_scoring *how, uint64_t *counters);
    void (*tally)(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_tally *how, uint64_t *counters);
    void (*rank)(struct pgb_backend *self, const struct pgb_rows *rows,
                 const struct pgb_ranking *how);
    void (*prioritize)(struct pgb_backend *self, const struct pgb_rows *sample,
                       const struct pgb_draw *draw);
    void (*reweigh)(struct pgb_backend *self, const struct pgb_rows *sample,
                    const struct pgb_draw *draw, uint64_t counters[PGB_FACTOR_COUNTERS]);

    /* Counts the rows whose priority is below the limit in `found`, which starts at 0, and copies
     * them into `room` in any order. If they do not all fit, `room` is left undefined. */
    void (*offer)(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_draw *draw, const struct pgb_rows *room, uint32_t *found);
    void (*count_digits)(struct pgb_backend *self, const struct pgb_rows *sample, uint64_t prefix,
                         uint32_t shift, uint64_t counts[PGB_DIGIT_VALUES]);
    /* Moves the `kept` rows whose priority is below `limit` to the front. `scratch` has two
     * numbers, and one for each row that goes. */
    void (*evict)(struct pgb_backend *self, const struct pgb_rows *sample, uint64_t limit,
                  uint32_t kept, uint32_t *scratch);

    /* Histograms. `accumulate` moves each row down `tree` and adds it to its leaf's build; with
     * no routes, every row goes to the first build. */
    void (*clear_builds)(struct pgb_backend *self, const struct pgb_histograms *histograms);
    void (*accumulate)(struct pgb_backend *self, const struct pgb_histograms *histograms,
                       const struct pgb_rows *rows, struct pgb_routing tree);
    void (*derive_siblings)(struct pgb_backend *self, const struct pgb_histograms *histograms);
    void (*find_splits)(struct pgb_backend *self, const struct pgb_histograms *histograms,
                        const struct pgb_split_job *job);

    void (*predict)(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *predictions);
    void (*explain)(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *contributions);
};

/* The first member of each back end's own state. */
struct pgb_backend {
    struct pgb_backend_ops ops;
    char name[16];         /* "cpu" or "cuda:0" */
    char description[300]; /* for people */
    uint64_t identity;     /* tells a GPU from any other; 0 on the CPU */
    uint64_t free_bytes;
    pgb_team *team;       /* whose totals its own are a part of, or NULL */
    unsigned lease_slots; /* how many leases can usefully be under way at once */
    bool is_gpu;          /* its memory has a budget of its own */
    bool host_can_address;
    bool guards_buffers; /* set by tests: an allocation a buffer, so sanitizers see each edge */
};

PGB_INLINE size_t pgb_histogram_sums(const struct pgb_histograms *histograms)
{
    return (size_t)histograms->layout.packed_bytes * PGB_BYTE_VALUES +
           pgb_round_up(histograms->layout.listed_bins, PGB_BYTE_VALUES);
}

PGB_INLINE struct pgb_sum *pgb_histogram(const struct pgb_histograms *histograms, uint32_t slot)
{
    return histograms->sums + slot * pgb_histogram_sums(histograms);
}

PGB_INLINE struct pgb_sum *pgb_listed_sums(const struct pgb_histograms *histograms, uint32_t slot)
{
    return pgb_histogram(histograms, slot) +
           (size_t)histograms->layout.packed_bytes * PGB_BYTE_VALUES;
}

PGB_INLINE struct pgb_node_sums pgb_sums_in(const struct pgb_histograms *histograms, uint32_t slot)
{
    const struct pgb_node_sums sums = {pgb_histogram(histograms, slot),
                                       pgb_listed_sums(histograms, slot)};
    return sums;
}

/* The histogram that `accumulate` has added a row to, or NULL. */
PGB_INLINE struct pgb_sum *pgb_row_histogram(const struct pgb_histograms *histograms,
                                             const struct pgb_rows *rows, uint32_t row,
                                             struct pgb_routing tree)
{
    const uint32_t build = tree.routes ? pgb_route_at(tree, pgb_row_node(rows, row))->build : 0;
    return build == PGB_NO_BUILD ? NULL : pgb_histogram(histograms, histograms->builds[build].slot);
}

/* The sum in `histogram` for a row's packed byte or, after those, its entry number `cell`. NULL
 * past the row's last entry. */
PGB_INLINE struct pgb_sum *pgb_cell_sum(struct pgb_sum *histogram, struct pgb_layout layout,
                                        const uint8_t *bins, uint32_t cell)
{
    if (cell < layout.packed_bytes)
        return histogram + (size_t)cell * PGB_BYTE_VALUES + bins[cell];
    const uint32_t listed = cell - layout.packed_bytes;
    if (listed >= layout.row_entries || pgb_row_entries(bins, layout)[listed] == PGB_NO_ENTRY)
        return NULL;
    return histogram + (size_t)layout.packed_bytes * PGB_BYTE_VALUES +
           pgb_row_entries(bins, layout)[listed];
}

PGB_INLINE struct pgb_sum pgb_row_excess(const struct pgb_rows *rows, uint32_t row)
{
    const struct pgb_pair pair = pgb_pairs(rows)[row];
    const struct pgb_sum excess = {pgb_outlier_excess(pair.gradient),
                                   pgb_outlier_excess(pair.hessian)};
    return excess;
}

/* Turns a node's search to a feature, unless the node may not split on it. */
PGB_INLINE bool pgb_search_feature(struct pgb_search *search, const struct pgb_split_job *job,
                                   size_t node, uint32_t feature)
{
    search->feature = feature;
    search->trend = job->trends ? job->trends[feature] : 0;
    return job->fields[feature].bins > 0 &&
           (!job->allowed ||
            pgb_read_code(job->allowed + node * pgb_divide_up(job->feature_count, 8), feature, 1));
}

/* A GPU's scratch holds each part's best split. It is here so that a plan needs no CUDA. */
PGB_INLINE uint64_t pgb_gpu_scratch_bytes(const struct pgb_backend *self, uint32_t histograms)
{
    (void)self;
    return (uint64_t)histograms * PGB_GPU_SEARCH_PARTS * sizeof(struct pgb_split);
}

/* Rows sorted by build lie at starts[b] to starts[b + 1]. This is the build at `position`. */
PGB_INLINE uint32_t pgb_build_at(const uint32_t *starts, uint32_t build_count, uint32_t position)
{
    uint32_t build = 0;
    for (; build_count > 1; build_count -= build_count / 2)
        build += starts[build + build_count / 2] <= position ? build_count / 2 : 0;
    return build;
}

/* On failure it leaves `backend` NULL. The CUDA back end is opened through survey.h. */
pgb_status pgb_cpu_open(unsigned threads, struct pgb_backend **backend, pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
