/* Runs short training jobs under a memory budget. */
#include "jobs.h"

static const char *budget_name(int device)
{
    return device == CPU ? "host_memory" : "gpu_memory";
}

pgb_status start_job(pgb_trainer **trainer, int device, const char *job, const char *more,
                     uint64_t budget, pgb_data *const sets[2])
{
    char settings[512];
    snprintf(settings, sizeof settings, "rounds=3 %s %s %s=%zu", job, more, budget_name(device),
             (size_t)budget);
    *trainer = create_trainer(device, settings);
    MUST(pgb_trainer_add_validation(*trainer, "valid", sets[1], &error));
    return pgb_trainer_start(*trainer, sets[0], &error);
}

uint64_t smallest_budget(int device, const char *job, const char *more, pgb_data *const sets[2])
{
    pgb_trainer *trainer = NULL;
    REFUSED(start_job(&trainer, device, job, more, 1, sets), PGB_ERROR_MEMORY,
            "smallest that works");
    pgb_trainer_free(trainer);
    const char *size = strstr(error.message, "_memory=") + strlen("_memory=");
    pgb_params *params = params_of("gpu_memory=%.*s", (int)strcspn(size, ","), size);
    const uint64_t bytes = params->gpu_memory;
    pgb_params_free(params);
    return bytes;
}

struct outcome run_job(int device, const char *job, const char *more, uint64_t budget,
                       pgb_data *const sets[2], const char *path)
{
    pgb_trainer *trainer = NULL;
    MUST(start_job(&trainer, device, job, more, budget, sets));
    ck_assert_uint_le(pgb_plan_bytes(&trainer->plan, PGB_ON_DEVICE), budget);
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, path, &error));
    const struct outcome outcome = {
        pgb_round_at(&trainer->history, trainer->history.rounds - 1)->scores[0],
        trainer->data.prefetcher.unpacked_pages, sets[0]->pagefile.page_count,
        trainer->data.passes};
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    return outcome;
}
