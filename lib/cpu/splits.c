/* Work on whole histograms: clearing, subtracting and searching them. */
#include "cpu/cpu.h"

enum {
    FEATURES_A_TASK = 16
};

static void clear_build(void *context, size_t build, unsigned worker)
{
    const struct pgb_histograms *histograms = context;
    memset(pgb_histogram(histograms, histograms->builds[build].slot), 0,
           pgb_histogram_sums(histograms) * sizeof(struct pgb_sum));
}

static void clear_builds(struct pgb_backend *self, const struct pgb_histograms *histograms)
{
    pgb_pool_run(pgb_cpu_of(self)->pool, histograms->build_count, clear_build, (void *)histograms);
}

static void derive_sibling(void *context, size_t number, unsigned worker)
{
    const struct pgb_histograms *histograms = context;
    const struct pgb_build build = histograms->builds[number];
    if (build.parent_slot == PGB_NO_SLOT)
        return;
    struct pgb_sum *parent = pgb_histogram(histograms, build.parent_slot);
    const struct pgb_sum *child = pgb_histogram(histograms, build.slot);
    for (size_t i = 0; i < pgb_histogram_sums(histograms); i++)
        parent[i] = pgb_sum_subtract(parent[i], child[i]);
}

static void derive_siblings(struct pgb_backend *self, const struct pgb_histograms *histograms)
{
    pgb_pool_run(pgb_cpu_of(self)->pool, histograms->build_count, derive_sibling,
                 (void *)histograms);
}

struct search_job {
    struct pgb_cpu *cpu;
    const struct pgb_histograms *histograms;
    const struct pgb_split_job *job;
    size_t parts; /* of a node's features */
};

/* A cut after an empty bin ties with the cut before it, which wins; so it is not tried. */
static void search_feature(struct pgb_search *search, const struct pgb_split_job *job,
                           const struct pgb_sum *histogram, uint32_t feature)
{
    const struct pgb_field field = job->fields[feature];
    const struct pgb_sum missing = pgb_missing_sum(histogram, field);
    struct pgb_sum below = {0, 0};
    pgb_search_cut(search, &job->rule, feature, 0, below, missing);
    for (uint32_t bin = 1; bin < field.bins; bin++) {
        const struct pgb_sum previous = pgb_code_sum(histogram, field, bin - 1);
        if (pgb_sum_is_zero(previous))
            continue;
        below = pgb_sum_add(below, previous);
        pgb_search_cut(search, &job->rule, feature, bin, below, missing);
    }
}

static void search_part(void *context, size_t task, unsigned worker)
{
    const struct search_job *work = context;
    const struct pgb_split_job *job = work->job;
    const size_t node = task / work->parts;
    const struct pgb_sum *histogram = pgb_histogram(work->histograms, job->slots[node]);
    struct pgb_sum total = {0, 0};
    for (int value = 0; value < PGB_BYTE_VALUES; value++)
        total = pgb_sum_add(total, histogram[value]);

    struct pgb_search search = pgb_search_start(&job->rule, total);
    const uint32_t first = (uint32_t)(task % work->parts) * FEATURES_A_TASK;
    for (uint32_t feature = first; feature < pgb_min(first + FEATURES_A_TASK, job->feature_count);
         feature++)
        search_feature(&search, job, histogram, feature);

    pthread_mutex_lock(&work->cpu->lock);
    if (!pgb_split_beats(&job->verdicts[node].best, &search.verdict.best))
        job->verdicts[node] = search.verdict;
    pthread_mutex_unlock(&work->cpu->lock);
}

static void find_splits(struct pgb_backend *self, const struct pgb_histograms *histograms,
                        const struct pgb_split_job *job)
{
    struct search_job work = {
        .cpu = pgb_cpu_of(self),
        .histograms = histograms,
        .job = job,
        .parts = pgb_divide_up(job->feature_count, FEATURES_A_TASK),
    };
    memset(job->verdicts, 0, job->node_count * sizeof *job->verdicts);
    pgb_pool_run(work.cpu->pool, job->node_count * work.parts, search_part, &work);
}

void pgb_cpu_split_ops(struct pgb_backend_ops *ops)
{
    ops->clear_builds = clear_builds;
    ops->derive_siblings = derive_siblings;
    ops->find_splits = find_splits;
}
