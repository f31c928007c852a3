/* Histogram clearing and subtraction, and the evaluation and applying of splits, on the CPU. */
#include "backend/level.h"
#include "backend/slices.h"
#include "cpu/cpu.h"

enum {
    MIN_PART_FEATURES = 16,
    MAX_PARTS = 64,
    KEYS_PER_SWEEP = 64,
    CACHE_LINE_SUMS = 64 / sizeof(struct pgb_sum),
};

static void clear_histogram(void *context, size_t task, unsigned worker)
{
    const struct pgb_histograms *histograms = context;
    if (histograms->tasks[task].slot != PGB_NO_SLOT)
        memset(pgb_histogram(histograms, histograms->tasks[task].slot), 0,
               pgb_histogram_sums(histograms) * sizeof(struct pgb_sum));
}

static void clear_histograms(struct pgb_backend *self, const struct pgb_histograms *histograms)
{
    pgb_pool_run(pgb_cpu_of(self)->pool, histograms->task_count, clear_histogram,
                 (void *)histograms);
}

static void subtract_histogram(void *context, size_t number, unsigned worker)
{
    const struct pgb_histograms *histograms = context;
    const struct pgb_histogram_task task = histograms->tasks[number];
    if (task.parent_slot == PGB_NO_SLOT)
        return;
    struct pgb_sum *parent = pgb_histogram(histograms, task.parent_slot);
    const struct pgb_sum *child = pgb_histogram(histograms, task.slot);
    const struct pgb_histograms shape = *histograms; /* a copy, which no store can change */
    for (size_t i = 0; i < pgb_slice_sums(&shape); i++) {
        const size_t place = pgb_slice_place(&shape, shape.slices.own, i);
        if (place != PGB_PADDING)
            parent[place] = pgb_sum_subtract(parent[place], child[place]);
    }
}

static void subtract_histograms(struct pgb_backend *self, const struct pgb_histograms *histograms)
{
    pgb_pool_run(pgb_cpu_of(self)->pool, histograms->task_count, subtract_histogram,
                 (void *)histograms);
}

/* Tries each threshold of a numeric feature. A threshold just after an empty bin is skipped,
 * because it ties with the previous threshold, which wins ties. */
static void search_cuts(struct pgb_search *search, const struct pgb_split_rule *rule,
                        struct pgb_node_sums sums, struct pgb_field field)
{
    struct pgb_sum below = {0, 0};
    pgb_search_cut(search, rule, 0, below);
    for (uint32_t bin = 1; bin < field.bins; bin++) {
        const struct pgb_sum previous = pgb_code_sum(sums, field, bin - 1);
        if (pgb_sum_is_zero(previous))
            continue;
        below = pgb_sum_add(below, previous);
        pgb_search_cut(search, rule, bin, below);
    }
}

/* Fills `keys`, in ascending order, with the smallest category sort keys that are >= `min_key`. */
static void find_next_keys(const struct pgb_split_rule *rule, struct pgb_node_sums sums,
                           struct pgb_field field, enum pgb_split_form form, uint64_t min_key,
                           uint64_t keys[KEYS_PER_SWEEP])
{
    for (int place = 0; place < KEYS_PER_SWEEP; place++)
        keys[place] = PGB_NO_SORT_KEY;
    for (uint32_t category = 0; category < field.bins; category++) {
        const uint64_t key = pgb_category_sort_key(rule, sums, field, form, category);
        int place = KEYS_PER_SWEEP - 1;
        if (key < min_key || key >= keys[place])
            continue;
        for (; place > 0 && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

static void search_sorted_categories(struct pgb_search *search, const struct pgb_split_rule *rule,
                                     struct pgb_node_sums sums, struct pgb_field field,
                                     enum pgb_split_form form)
{
    uint64_t keys[KEYS_PER_SWEEP];
    struct pgb_sum taken = {0, 0};
    for (uint32_t count = 0; count < rule->max_cat_threshold; count++) {
        if (count % KEYS_PER_SWEEP == 0)
            find_next_keys(rule, sums, field, form, count ? keys[KEYS_PER_SWEEP - 1] + 1 : 0, keys);
        if (keys[count % KEYS_PER_SWEEP] == PGB_NO_SORT_KEY)
            return;
        const uint16_t category = (uint16_t)keys[count % KEYS_PER_SWEEP];
        taken = pgb_sum_add(taken, pgb_code_sum(sums, field, category));
        pgb_search_set(search, rule, form, category, taken);
    }
}

/* The sums of a feature narrower than a byte are spread over all of the byte's values, and are read
 * in strides that the hardware does not prefetch. */
static void prefetch_narrow_sums(struct pgb_node_sums sums, struct pgb_field field)
{
    if (field.bits == 0 || field.bits == 8 || field.first_bit % 8 != 0)
        return;
    const struct pgb_sum *byte = sums.packed + (size_t)(field.first_bit / 8) * PGB_BYTE_VALUES;
    for (size_t value = 0; value < PGB_BYTE_VALUES; value += CACHE_LINE_SUMS)
        __builtin_prefetch(byte + value);
}

static void search_feature(struct pgb_search *search, const struct pgb_split_rule *rule,
                           struct pgb_node_sums sums, struct pgb_field field)
{
    prefetch_narrow_sums(sums, field);
    search->missing = pgb_missing_sum(sums, field, search->candidate.total);
    if (!field.categorical) {
        search_cuts(search, rule, sums, field);
    } else if (pgb_splits_one_hot(rule, field)) {
        for (uint32_t category = 0; category < field.bins; category++)
            pgb_search_set(search, rule, PGB_ONE_GOES_RIGHT, category,
                           pgb_code_sum(sums, field, category));
    } else {
        search_sorted_categories(search, rule, sums, field, PGB_LOWEST_GO_RIGHT);
        search_sorted_categories(search, rule, sums, field, PGB_HIGHEST_GO_RIGHT);
    }
}

struct search_job {
    struct pgb_cpu *cpu;
    const struct pgb_histograms *histograms;
    const struct pgb_split_job *job;
    size_t parts; /* how many parallel parts each node's features are divided into */
};

static void search_part(void *context, size_t task, unsigned worker)
{
    const struct search_job *work = context;
    const struct pgb_split_job *job = work->job;
    const size_t node = task / work->parts;
    const size_t part = task % work->parts;
    if (job->nodes[node].slot == PGB_NO_SLOT)
        return;
    const struct pgb_node_sums sums = pgb_node_sums_at(work->histograms, job->nodes[node].slot);
    struct pgb_sum total = {0, 0};
    for (int value = 0; value < PGB_BYTE_VALUES; value++)
        total = pgb_sum_add(total, sums.packed[value]);

    struct pgb_search search = pgb_search_start(&job->rule, total, job->nodes[node].range);
    const size_t end = (part + 1) * job->feature_count / work->parts;
    for (uint32_t feature = (uint32_t)(part * job->feature_count / work->parts); feature < end;
         feature++) {
        const struct pgb_split best_so_far = search.candidate.best;
        const bool allowed = pgb_job_allows(work->histograms, job, node, feature);
        pgb_search_set_feature(&search, job, node, feature);
        if (job->feature_gains)
            search.candidate.best = (struct pgb_split){0};
        if (allowed)
            search_feature(&search, &job->rule, sums, pgb_job_field(job, node, feature));
        if (job->feature_gains)
            job->feature_gains[node * job->feature_count + feature] =
                allowed ? search.candidate.best.gain : -1;
        if (pgb_split_beats(&best_so_far, &search.candidate.best))
            search.candidate.best = best_so_far;
    }

    pthread_mutex_lock(&work->cpu->lock);
    if (!pgb_split_beats(&job->candidates[node].best, &search.candidate.best))
        job->candidates[node] = search.candidate;
    pthread_mutex_unlock(&work->cpu->lock);
}

static void write_set(void *context, size_t node, unsigned worker)
{
    const struct search_job *work = context;
    const struct pgb_split_job *job = work->job;
    if (job->nodes[node].slot == PGB_NO_SLOT)
        return;
    const struct pgb_split *split = &job->candidates[node].best;
    const struct pgb_node_sums sums = pgb_node_sums_at(work->histograms, job->nodes[node].slot);
    for (uint32_t byte = 0; byte < job->set_bytes; byte++)
        job->sets[node * job->set_bytes + byte] =
            pgb_set_byte(&job->rule, sums, pgb_job_field(job, node, split->feature), split, byte);
}

static void evaluate_splits(struct pgb_backend *self, const struct pgb_histograms *histograms,
                            const struct pgb_split_job *job)
{
    struct search_job work = {
        .cpu = pgb_cpu_of(self),
        .histograms = histograms,
        .job = job,
        .parts = pgb_clamp(pgb_divide_up(job->feature_count, MIN_PART_FEATURES), 1, MAX_PARTS),
    };
    memset(job->candidates, 0, job->node_count * sizeof *job->candidates);
    pgb_pool_run(work.cpu->pool, job->node_count * work.parts, search_part, &work);
    if (job->set_bytes > 0)
        pgb_pool_run(work.cpu->pool, job->node_count, write_set, &work);
}

static void make_root(struct pgb_backend *self, const struct pgb_next_level *root,
                      struct pgb_range range, struct pgb_magnitudes *magnitudes)
{
    pgb_make_root(root, range);
    *magnitudes = (struct pgb_magnitudes){0};
}

static void apply_splits(struct pgb_backend *self, const struct pgb_split_job *job,
                         const struct pgb_next_level *next)
{
    struct pgb_level_counts counts = {0};
    for (uint32_t place = 0; place < job->node_count; place++) {
        counts.nodes += job->nodes[place].slot != PGB_NO_SLOT;
        counts.splits += pgb_node_splits(job, next, place);
    }
    for (uint32_t place = 0; place < job->node_count; place++) {
        const bool splits = pgb_node_splits(job, next, place);
        pgb_apply_device_split(job, next, place, splits, counts);
        if (splits && job->set_bytes > 0)
            memcpy(pgb_level_node(next, job->nodes[place].number) + 1,
                   job->sets + (size_t)place * job->set_bytes, job->set_bytes);
        counts.earlier_splits += splits;
    }
}

void pgb_cpu_split_ops(struct pgb_backend_ops *ops)
{
    ops->clear_histograms = clear_histograms;
    ops->subtract_histograms = subtract_histograms;
    ops->evaluate_splits = evaluate_splits;
    ops->make_root = make_root;
    ops->apply_splits = apply_splits;
}
