/* Creates a trainer for each of several devices, gives each its rows, and runs them in step. */
#include "train/device_group.h"

#include <pthread.h>

#include "comm/threads.h"

struct device {
    struct pgb_trainer *trainer;
    struct pgb_pagefile shares[1 + PGB_MAX_VALIDATION_SETS]; /* the training data is first */
};

struct pgb_device_group {
    uint32_t count;
    struct device *devices;
    struct pgb_thread_team *team;
    pgb_trainer_step_fn *step;

    /* The user's objective, which the devices call one at a time. */
    pgb_objective_fn *objective;
    void *objective_context;
    pthread_mutex_t objective_lock;
};

struct creation {
    struct pgb_device_group *group;
    const struct pgb_params *params;
    const struct pgb_device_list *list;
    pgb_device_open_fn *open_device;
};

/* The initial model is copied from the first trainer's, since it may have come through a pipe. */
static pgb_status create_trainer(void *context, uint32_t rank, pgb_error *error)
{
    const struct creation *creation = context;
    struct pgb_device_group *group = creation->group;
    if (rank == 0)
        return PGB_OK;
    struct pgb_params params = pgb_params_for_device(creation->params, creation->list, rank);
    params.log = (struct pgb_log){0};
    params.cancel = (struct pgb_cancel){pgb_thread_team_has_failed, group->team};
    return pgb_trainer_create_on(&params, group->devices[0].trainer->initial.model,
                                 creation->open_device, &group->devices[rank].trainer, error);
}

pgb_status pgb_device_group_create(struct pgb_trainer *trainer, const struct pgb_params *params,
                                   const struct pgb_device_list *list,
                                   pgb_device_open_fn *open_device, pgb_error *error)
{
    PGB_TRY(PGB_NEW(trainer->group, 1, error));
    struct pgb_device_group *group = trainer->group;
    pthread_mutex_init(&group->objective_lock, NULL);
    PGB_TRY(PGB_NEW(group->devices, list->count, error));
    group->count = list->count;
    group->devices[0].trainer = trainer;
    PGB_TRY(pgb_thread_team_create(list->count, &group->team, error));
    PGB_TRY(pgb_thread_team_run(group->team, create_trainer,
                                &(struct creation){group, params, list, open_device}, error));
    for (uint32_t i = 1; i < group->count; i++)
        pgb_note_device(&params->log, group->devices[i].trainer->backend);
    return PGB_OK;
}

/* Divides `whole` by rows, as evenly as whole pages allow. The first device always gets a page. */
static pgb_status divide(const struct pgb_device_group *group, size_t set,
                         const struct pgb_pagefile *whole, bool first_takes_all, pgb_error *error)
{
    uint64_t end = 0;
    for (uint32_t i = 0; i < group->count; i++) {
        const struct pgb_share share = {whole, end, group->count};
        const uint64_t end_row =
            first_takes_all ? whole->rows : whole->rows * (i + 1) / group->count;
        /* A page goes to the device that its middle row falls to. */
        while (end < whole->page_count &&
               (end == 0 ||
                pgb_pagefile_first_row(whole, end) + pgb_pagefile_first_row(whole, end + 1) <=
                    2 * end_row))
            end++;
        PGB_TRY(pgb_pagefile_open_share(&group->devices[i].shares[set], share, end, error));
    }
    return PGB_OK;
}

static int call_objective(void *context, const pgb_objective_batch *batch)
{
    struct pgb_device_group *group = context;
    pthread_mutex_lock(&group->objective_lock);
    const int result = group->objective(group->objective_context, batch);
    pthread_mutex_unlock(&group->objective_lock);
    return result;
}

static pgb_status join_group(struct pgb_device_group *group, uint32_t rank, pgb_error *error)
{
    const struct pgb_trainer *first = group->devices[0].trainer;
    const struct device *device = &group->devices[rank];
    struct pgb_trainer *trainer = device->trainer;
    trainer->params.comm = trainer->backend->comm = pgb_thread_comm(group->team, rank);
    trainer->file = &device->shares[0];
    for (size_t set = 0; set < first->scorer_count; set++) {
        if (rank > 0)
            PGB_TRY(pgb_trainer_add_set(trainer, first->scorers[set].name, NULL, error));
        trainer->scorers[set].file = &device->shares[1 + set];
    }
    trainer->objective.custom = group->objective ? call_objective : NULL;
    trainer->objective.custom_context = group;
    return PGB_OK;
}

pgb_status pgb_device_group_share_rows(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_device_group *group = trainer->group;
    PGB_TRY(pgb_check_shared_with(NULL, trainer, error));
    PGB_TRY(divide(group, 0, trainer->file, false, error));
    /* A custom metric is given all the rows of a set at once. */
    for (size_t set = 0; set < trainer->scorer_count; set++)
        PGB_TRY(divide(group, 1 + set, trainer->scorers[set].file,
                       trainer->params.custom_metrics.count > 0, error));
    group->objective = trainer->objective.custom;
    group->objective_context = trainer->objective.custom_context;
    for (uint32_t rank = 0; rank < group->count; rank++)
        PGB_TRY(join_group(group, rank, error));
    return PGB_OK;
}

pgb_status pgb_device_group_connect(const struct pgb_device_group *group, pgb_error *error)
{
    for (uint32_t to = 0; to < group->count; to++)
        for (uint32_t from = 0; from < group->count; from++)
            if (to != from)
                PGB_TRY(pgb_device_connect(group->devices[to].trainer->backend,
                                           group->devices[from].trainer->backend, error));
    return PGB_OK;
}

void pgb_device_group_free(struct pgb_device_group *group)
{
    if (!group)
        return;
    /* After a failure, a device may still be copying from another's memory. */
    for (uint32_t i = 0; i < group->count; i++)
        if (group->devices[i].trainer)
            pgb_device_drain(group->devices[i].trainer->backend, NULL);
    pgb_thread_team_free(group->team);
    for (uint32_t i = 0; i < group->count; i++) {
        if (i > 0)
            pgb_trainer_free(group->devices[i].trainer);
        for (size_t set = 0; set < PGB_COUNT_OF(group->devices[i].shares); set++)
            pgb_pagefile_close(&group->devices[i].shares[set]);
    }
    pthread_mutex_destroy(&group->objective_lock);
    free(group->devices);
    free(group);
}

uint32_t pgb_device_count(const struct pgb_trainer *trainer)
{
    return trainer->group ? trainer->group->count : 1;
}

struct pgb_trainer *pgb_device_trainer(const struct pgb_trainer *trainer, uint32_t device)
{
    return device > 0 ? trainer->group->devices[device].trainer : (struct pgb_trainer *)trainer;
}

static pgb_status run_step(void *context, uint32_t rank, pgb_error *error)
{
    const struct pgb_device_group *group = context;
    return group->step(group->devices[rank].trainer, error);
}

pgb_status pgb_on_all_devices(struct pgb_trainer *trainer, pgb_trainer_step_fn *step,
                              pgb_error *error)
{
    struct pgb_device_group *group = trainer->group;
    if (!group)
        return step(trainer, error);
    group->step = step;
    return pgb_thread_team_run(group->team, run_step, group, error);
}

struct pgb_memory pgb_smallest_budgets(const struct pgb_trainer *trainer)
{
    struct pgb_memory smallest = {0};
    for (uint32_t i = 0; i < pgb_device_count(trainer); i++) {
        const struct pgb_trainer *own = pgb_device_trainer(trainer, i);
        const struct pgb_memory needed = pgb_whole_budgets(&own->plan, own->least);
        smallest.gpu_bytes = pgb_max(smallest.gpu_bytes, needed.gpu_bytes);
        smallest.host_bytes = pgb_max(smallest.host_bytes, needed.host_bytes);
    }
    return smallest;
}

struct pgb_memory pgb_planned_memory(const struct pgb_trainer *trainer)
{
    struct pgb_memory planned = {0};
    for (uint32_t i = 0; i < pgb_device_count(trainer); i++) {
        const struct pgb_trainer *own = pgb_device_trainer(trainer, i);
        uint64_t gpu_bytes = 0;
        for (uint32_t j = 0; own->backend->is_gpu && j < pgb_device_count(trainer); j++)
            if (pgb_device_trainer(trainer, j)->params.device == own->params.device)
                gpu_bytes += pgb_plan_bytes(&pgb_device_trainer(trainer, j)->plan, PGB_ON_DEVICE);
        planned.gpu_bytes = pgb_max(planned.gpu_bytes, gpu_bytes);
        planned.host_bytes += pgb_plan_bytes(&own->plan, PGB_ON_HOST);
    }
    return planned;
}
