/* Trains several folds side by side, so that they share their passes over the data. */
#include <pthread.h>
#include <stdatomic.h>

#include "train/cv.h"

enum {
    SCAN_BUDGET_DIVISOR = 16
};

typedef pgb_status step_fn(struct pgb_trainer *trainer, pgb_error *error);

struct pgb_fold_group {
    size_t first; /* the number of its first fold */
    size_t count;
    struct pgb_trainer *trainers[PGB_MAX_FOLDS];
    struct pgb_failure failures[PGB_MAX_FOLDS];
    struct pgb_shared_scan *scan; /* NULL for a fold that trains alone */
    struct pgb_pool *pool;
    step_fn *step;

    struct pgb_cancel cancel; /* the user's, which only the thread `caller` may ask */
    pthread_t caller;
    atomic_bool is_stopping;
};

/* The trainers' cancel callback. A fold that has failed stops the others too. */
static int should_stop(void *context)
{
    struct pgb_fold_group *group = context;
    if (pthread_equal(pthread_self(), group->caller) && !group->is_stopping &&
        pgb_check_cancel(&group->cancel, NULL) != PGB_OK)
        group->is_stopping = true;
    return group->is_stopping;
}

static uint64_t scan_allowance(const struct pgb_params *params)
{
    return params->host_memory / SCAN_BUDGET_DIVISOR;
}

/* The host memory that a group's trainers, and then its scan's cache, may take. */
static uint64_t group_host_bytes(const struct pgb_cv *cv, const struct pgb_params *params,
                                 size_t size)
{
    const uint64_t reserved =
        params->host_memory / PGB_CV_MODELS_DIVISOR +
        (size > 1 ? pgb_shared_scan_bytes(pgb_base_file(cv->data), scan_allowance(params)) : 0);
    return params->host_memory - pgb_min(reserved, params->host_memory);
}

/* Creates and plans the trainer of `fold`, as one of `size` that share the budgets. The folds take
 * several devices in turn. A GPU budget of 0 is left for the device to decide. */
static pgb_status plan_fold(const struct pgb_cv *cv, struct pgb_params params, size_t fold,
                            size_t size, struct pgb_shared_scan *scan, struct pgb_trainer **trainer,
                            pgb_error *error)
{
    params.host_memory = pgb_max(group_host_bytes(cv, &params, size) / size, 1);
    const struct pgb_device_list list = pgb_list_devices(&params);
    const struct pgb_params own = pgb_params_for_device(&params, &list, fold % list.count);
    const size_t on_device = pgb_clamp(pgb_divide_up(size, list.count) * own.gpu_sharers, 1, size);
    params.device = own.device;
    params.devices = own.devices;
    params.gpu_memory = params.gpu_memory ? pgb_max(params.gpu_memory / on_device, 1) : 0;
    params.threads = pgb_divide_up(pgb_params_threads(&params), size);
    params.text.holdout_by = params.text.holdout_from = NULL;
    params.holdout_seed = params.early_stopping_rounds = 0;
    PGB_TRY(pgb_trainer_create(&params, trainer, error));
    (*trainer)->shared_scan = scan;
    PGB_TRY(pgb_trainer_add_set(*trainer, "test", pgb_held_out_rows(&cv->folds, fold), error));
    return pgb_trainer_plan(*trainer, pgb_training_rows(&cv->folds, fold), error);
}

/* What must not change when a fold has to share the budgets. */
struct outcome {
    double rate;
    bool is_resident;
};

static pgb_status try_size(const struct pgb_cv *cv, struct pgb_params *params, size_t size,
                           struct outcome *outcome, pgb_error *error)
{
    size_t largest = 0;
    for (size_t fold = 1; fold < cv->folds.count; fold++)
        if (pgb_training_rows(&cv->folds, fold)->rows >
            pgb_training_rows(&cv->folds, largest)->rows)
            largest = fold;
    struct pgb_params quiet = *params;
    quiet.log = (struct pgb_log){0};
    struct pgb_trainer *trainer = NULL;
    pgb_status status = plan_fold(cv, quiet, largest, size, NULL, &trainer, error);
    if (status == PGB_OK) {
        *outcome =
            (struct outcome){trainer->rate, pgb_stream_is_resident(pgb_trainer_tree_rows(trainer))};
        if (size == 1 && trainer->backend->is_gpu)
            params->gpu_memory = trainer->plan.gpu_budget;
    }
    /* The budget in the planner's message is this fold's share, which the user has not seen. */
    const uint64_t least = trainer ? trainer->least.host_bytes : 0;
    if (status == PGB_ERROR_MEMORY && least > 0 && least > trainer->plan.host_budget)
        status =
            PGB_FAIL(error, PGB_ERROR_MEMORY,
                     "a host budget of %s is too small for a fold; the smallest that works is "
                     "@{host_memory=%s}",
                     pgb_size_text(params->host_memory).text,
                     pgb_size_text(least + pgb_divide_up(least, PGB_CV_MODELS_DIVISOR - 1)).text);
    pgb_trainer_free(trainer);
    return status;
}

/* Gives several GPUs the default budget of the one that has least free. */
static void set_common_gpu_budget(struct pgb_params *params)
{
    const struct pgb_params given = *params;
    const struct pgb_device_list list = pgb_list_devices(params);
    for (uint32_t i = 0; !given.gpu_memory && list.count > 1 && i < list.count; i++) {
        const struct pgb_params own = pgb_params_for_device(&given, &list, i);
        struct pgb_backend *gpu = pgb_device_try_gpu(&own);
        if (gpu && (!params->gpu_memory || pgb_device_budget(gpu, &given) < params->gpu_memory))
            params->gpu_memory = pgb_device_budget(gpu, &given);
        pgb_device_close(gpu);
    }
}

pgb_status pgb_choose_group_size(const struct pgb_cv *cv, struct pgb_params *params, size_t *size,
                                 pgb_error *error)
{
    struct outcome alone;
    params->host_memory = pgb_params_host_budget(params);
    set_common_gpu_budget(params);
    PGB_TRY(try_size(cv, params, 1, &alone, error));
    /* Of the sizes that take the same number of groups, only the smallest is worth trying. */
    for (size_t groups = 1, tried = 0; groups < cv->folds.count; groups++, tried = *size) {
        *size = pgb_divide_up(cv->folds.count, groups);
        struct outcome shared;
        const pgb_status status =
            *size == tried ? PGB_ERROR_MEMORY : try_size(cv, params, *size, &shared, error);
        if (status == PGB_OK && shared.rate == alone.rate &&
            shared.is_resident == alone.is_resident)
            return PGB_OK;
        if (status != PGB_OK && status != PGB_ERROR_MEMORY)
            return status;
    }
    *size = 1;
    return PGB_OK;
}

static void run_step(void *context, size_t index, unsigned worker)
{
    struct pgb_fold_group *group = context;
    struct pgb_failure *failure = &group->failures[index];
    failure->status = group->step(group->trainers[index], &failure->error);
    if (failure->status != PGB_OK)
        group->is_stopping = true;
    if (group->scan)
        pgb_shared_scan_leave(group->scan);
}

/* Runs `step` for every fold at once. The pool has a thread for each, as the shared scan needs. */
static pgb_status run_folds(struct pgb_fold_group *group, step_fn *step, pgb_error *error)
{
    group->step = step;
    PGB_TRY(pgb_check_cancel(&group->cancel, error));
    if (group->scan)
        pgb_shared_scan_expect(group->scan, (unsigned)group->count);
    pgb_pool_run(group->pool, group->count, run_step, group);
    const struct pgb_failure *cause = group->failures;
    for (size_t i = 0; i < group->count; i++)
        if (group->failures[i].status != PGB_OK &&
            (cause->status == PGB_OK || cause->status == PGB_ERROR_CANCELLED))
            cause = &group->failures[i];
    if (cause->status == PGB_ERROR_DATA)
        return PGB_FAIL(error, cause->status, "in fold %zu, %s",
                        group->first + (size_t)(cause - group->failures) + 1, cause->error.message);
    return pgb_report_failure(cause, error);
}

pgb_status pgb_fold_group_start(const struct pgb_cv *cv, const struct pgb_params *given,
                                size_t first, size_t end, size_t size, const struct pgb_log *log,
                                struct pgb_fold_group **started, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*started, 1, error));
    struct pgb_fold_group *group = *started;
    group->first = first;
    group->cancel = given->cancel;
    group->caller = pthread_self();
    if (size > 1)
        PGB_TRY(pgb_shared_scan_create(pgb_base_file(cv->data), scan_allowance(given),
                                       pgb_params_threads(given), &group->scan, error));
    uint64_t spare_bytes = group_host_bytes(cv, given, size);
    for (size_t fold = first; fold < end; fold++) {
        struct pgb_params params = *given;
        params.cancel = (struct pgb_cancel){should_stop, group};
        params.log = log && fold == first ? *log : (struct pgb_log){0};
        struct pgb_trainer **trainer = &group->trainers[group->count++];
        PGB_TRY(plan_fold(cv, params, fold, size, group->scan, trainer, error));
        pgb_note(&params.log, "the plan of fold %zu alone:", fold + 1);
        pgb_trainer_explain(*trainer, &params.log);
        /* From here on the trainer runs on other threads, where no callback may be called. */
        (*trainer)->params.log = (*trainer)->plan.log = (struct pgb_log){0};
        spare_bytes -= pgb_plan_bytes(&(*trainer)->plan, PGB_ON_HOST);
    }
    bool rereads = false;
    for (size_t i = 0; i < group->count; i++) {
        const struct pgb_prefetcher *data = &group->trainers[i]->data.prefetcher;
        const struct pgb_prefetcher *test = &group->trainers[i]->scorers->stream.prefetcher;
        rereads |= pgb_cached_pages(data) < data->file->page_count ||
                   pgb_cached_pages(test) < test->file->page_count;
    }
    if (group->scan && rereads)
        PGB_TRY(pgb_shared_scan_add_cache(group->scan, spare_bytes, error));
    PGB_TRY(pgb_pool_create((unsigned)group->count, &group->pool, error));
    return run_folds(group, pgb_trainer_begin, error);
}

pgb_status pgb_fold_group_step(struct pgb_fold_group *group, pgb_error *error)
{
    PGB_TRY(run_folds(group, pgb_boost_round, error));
    for (size_t i = 0; i < group->count; i++) {
        struct pgb_history *history = &group->trainers[i]->history;
        PGB_TRY(pgb_add_custom_scores(group->trainers[i],
                                      pgb_round_at(history, history->rounds++)->scores, error));
    }
    return PGB_OK;
}

struct pgb_trainer *pgb_fold_trainer(const struct pgb_fold_group *group, size_t index)
{
    return group->trainers[index];
}

uint64_t pgb_fold_group_disk_bytes(const struct pgb_fold_group *group)
{
    uint64_t bytes = group->scan ? pgb_shared_scan_bytes_read(group->scan) : 0;
    for (size_t i = 0; i < group->count; i++)
        bytes += pgb_trainer_traffic(group->trainers[i]).disk_bytes;
    return bytes;
}

void pgb_fold_group_free(struct pgb_fold_group *group)
{
    if (!group)
        return;
    pgb_pool_free(group->pool);
    for (size_t i = 0; i < group->count; i++)
        pgb_trainer_free(group->trainers[i]);
    pgb_shared_scan_free(group->scan);
    free(group);
}
