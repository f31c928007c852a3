/* Work on whole histograms: clearing, subtracting and searching them. */
#include "cpu/cpu.h"

enum {
    LEAST_PART_FEATURES = 16,
    MOST_PARTS = 64,
    TURNS_A_SWEEP = 64,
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

/* A cut after an empty bin ties with the cut before it, which wins; so it is not tried. */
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

/* The first turns from `least` on, in order. */
static void find_turns(const struct pgb_split_rule *rule, struct pgb_node_sums sums,
                       struct pgb_field field, enum pgb_split_form form, uint64_t least,
                       uint64_t turns[TURNS_A_SWEEP])
{
    for (int place = 0; place < TURNS_A_SWEEP; place++)
        turns[place] = PGB_NO_TURN;
    for (uint32_t category = 0; category < field.bins; category++) {
        const uint64_t turn = pgb_category_turn(rule, sums, field, form, category);
        int place = TURNS_A_SWEEP - 1;
        if (turn < least || turn >= turns[place])
            continue;
        for (; place > 0 && turns[place - 1] > turn; place--)
            turns[place] = turns[place - 1];
        turns[place] = turn;
    }
}

static void search_from_end(struct pgb_search *search, const struct pgb_split_rule *rule,
                            struct pgb_node_sums sums, struct pgb_field field,
                            enum pgb_split_form form)
{
    uint64_t turns[TURNS_A_SWEEP];
    struct pgb_sum taken = {0, 0};
    for (uint32_t count = 0; count < rule->max_cat_threshold; count++) {
        if (count % TURNS_A_SWEEP == 0)
            find_turns(rule, sums, field, form, count ? turns[TURNS_A_SWEEP - 1] + 1 : 0, turns);
        if (turns[count % TURNS_A_SWEEP] == PGB_NO_TURN)
            return;
        const uint16_t category = (uint16_t)turns[count % TURNS_A_SWEEP];
        taken = pgb_sum_add(taken, pgb_code_sum(sums, field, category));
        pgb_search_set(search, rule, form, category, taken);
    }
}

static void search_field(struct pgb_search *search, const struct pgb_split_rule *rule,
                         struct pgb_node_sums sums, struct pgb_field field)
{
    search->missing = field.bits ? pgb_packed_missing_sum(sums, field) : search->verdict.total;
    for (uint32_t bin = 0; field.bits == 0 && bin < field.bins; bin++)
        search->missing = pgb_sum_subtract(search->missing, pgb_code_sum(sums, field, bin));

    if (!field.categorical) {
        search_cuts(search, rule, sums, field);
    } else if (pgb_splits_one_hot(rule, field)) {
        for (uint32_t category = 0; category < field.bins; category++)
            pgb_search_set(search, rule, PGB_ONE_GOES_RIGHT, category,
                           pgb_code_sum(sums, field, category));
    } else {
        search_from_end(search, rule, sums, field, PGB_LOWEST_GO_RIGHT);
        search_from_end(search, rule, sums, field, PGB_HIGHEST_GO_RIGHT);
    }
}

struct search_job {
    struct pgb_cpu *cpu;
    const struct pgb_histograms *histograms;
    const struct pgb_split_job *job;
    size_t parts; /* of a node's features */
};

static void search_part(void *context, size_t task, unsigned worker)
{
    const struct search_job *work = context;
    const struct pgb_split_job *job = work->job;
    const size_t node = task / work->parts;
    const size_t part = task % work->parts;
    const struct pgb_node_sums sums = pgb_sums_in(work->histograms, job->nodes[node].slot);
    struct pgb_sum total = {0, 0};
    for (int value = 0; value < PGB_BYTE_VALUES; value++)
        total = pgb_sum_add(total, sums.packed[value]);

    struct pgb_search search = pgb_search_start(&job->rule, total, job->nodes[node].range);
    const size_t end = (part + 1) * job->feature_count / work->parts;
    for (size_t feature = part * job->feature_count / work->parts; feature < end; feature++)
        if (pgb_search_feature(&search, job, node, (uint32_t)feature))
            search_field(&search, &job->rule, sums, job->fields[feature]);

    pthread_mutex_lock(&work->cpu->lock);
    if (!pgb_split_beats(&job->verdicts[node].best, &search.verdict.best))
        job->verdicts[node] = search.verdict;
    pthread_mutex_unlock(&work->cpu->lock);
}

static void write_set(void *context, size_t node, unsigned worker)
{
    const struct search_job *work = context;
    const struct pgb_split_job *job = work->job;
    const struct pgb_split *split = &job->verdicts[node].best;
    const struct pgb_node_sums sums = pgb_sums_in(work->histograms, job->nodes[node].slot);
    for (uint32_t byte = 0; byte < job->set_bytes; byte++)
        job->sets[node * job->set_bytes + byte] =
            pgb_set_byte(&job->rule, sums, job->fields[split->feature], split, byte);
}

static void find_splits(struct pgb_backend *self, const struct pgb_histograms *histograms,
                        const struct pgb_split_job *job)
{
    struct search_job work = {
        .cpu = pgb_cpu_of(self),
        .histograms = histograms,
        .job = job,
        .parts = pgb_clamp(pgb_divide_up(job->feature_count, LEAST_PART_FEATURES), 1, MOST_PARTS),
    };
    memset(job->verdicts, 0, job->node_count * sizeof *job->verdicts);
    pgb_pool_run(work.cpu->pool, job->node_count * work.parts, search_part, &work);
    if (job->set_bytes > 0)
        pgb_pool_run(work.cpu->pool, job->node_count, write_set, &work);
}

void pgb_cpu_split_ops(struct pgb_backend_ops *ops)
{
    ops->clear_builds = clear_builds;
    ops->derive_siblings = derive_siblings;
    ops->find_splits = find_splits;
}
