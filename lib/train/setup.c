/* Sets up a training job: prepares the model, chooses the sampling rate, and assembles the streams,
 * the sampler and the grower for that rate. memory.c then sizes their buffers. */
#include <inttypes.h>

#include "train/device_group.h"

static pgb_status map_categories(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_columns *known = &trainer->model.columns;
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        const struct pgb_scorer *scorer = &trainer->scorers[set];
        struct pgb_category_map *map = &trainer->validation_categories[set];
        PGB_TRY(pgb_category_map_open(map, &scorer->file->schema.columns, known, error));
        pgb_report_unseen_categories(map, &scorer->file->schema.columns, scorer->name,
                                     &trainer->params.log);
    }
    return pgb_category_map_open(&trainer->categories, &trainer->file->schema.columns, known,
                                 error);
}

static struct pgb_model_parts parts_of(struct pgb_model *model)
{
    return (struct pgb_model_parts){&model->objective, &model->columns, &model->base_scores,
                                    &model->position_bias};
}

pgb_status pgb_trainer_prepare_model(struct pgb_trainer *trainer, pgb_error *error)
{
    const struct pgb_params *params = &trainer->params;
    const struct pgb_pagefile *file = trainer->file;
    struct pgb_model *model = &trainer->model;
    struct pgb_initial_model *initial = &trainer->initial;
    model->parallel_trees = (uint32_t)params->num_parallel_tree;
    model->uncertain = params->uncertainty;
    if (model->uncertain)
        model->tree_correlation = !pgb_params_given(params, "tree_correlation")
                                      ? pgb_log((float)file->rows) / (100 * (float)M_LN10)
                                      : (float)params->tree_correlation;
    PGB_TRY(pgb_initial_model_check(initial, file, error));
    PGB_TRY(pgb_columns_copy(&model->columns, &file->schema.columns, error));
    PGB_TRY(pgb_initial_model_add_columns(initial, &model->columns, error));
    const struct pgb_model *existing = initial->model ? initial->model : trainer->resumed.model;
    if (!trainer->objective.custom) /* its formulas expect the link that the user named */
        PGB_TRY(pgb_prefer_log_margins(&trainer->params, existing ? &existing->objective : NULL,
                                       model->columns.base_margin_count > 0, error));
    trainer->objective.model = parts_of(model);
    const struct pgb_model_parts initial_parts = parts_of(initial->model ? initial->model : model);
    PGB_TRY(pgb_objective_prepare(&trainer->objective, file, initial->model ? &initial_parts : NULL,
                                  error));
    model->vector_leaves =
        params->multi_strategy == PGB_MULTI_OUTPUT_TREE && model->objective.outputs > 1;
    PGB_TRY(
        pgb_initial_model_renumber(initial, model, trainer->objective.classes.old_outputs, error));
    trainer->history.spread_count = pgb_objective_spread_count(&trainer->objective);
    PGB_TRY(pgb_constraints_open(&trainer->constraints, params, &model->columns, error));
    PGB_TRY(pgb_check_params_for_data(trainer, error));
    for (struct pgb_scorer *set = trainer->scorers; set < trainer->scorers + trainer->scorer_count;
         set++) {
        PGB_TRY(pgb_check_same_cuts(set->file, file, error));
        PGB_TRY(pgb_objective_check_labels(&trainer->objective, set->file, error));
        PGB_TRY(pgb_scorer_prepare(set, &params->eval_metric, &model->objective, &model->columns,
                                   params, error));
    }
    PGB_TRY(pgb_resume_check(trainer, error));
    PGB_TRY(pgb_check_initial_thresholds(trainer, error));
    return map_categories(trainer, error);
}

/* The bytes of a bit set over any one feature's categories, in the training data or in a validation
 * set, which may have more categories. */
static uint32_t max_set_bytes(const struct pgb_trainer *trainer)
{
    uint32_t bytes = pgb_category_set_bytes(&trainer->file->schema);
    for (size_t set = 0; set < trainer->scorer_count; set++)
        bytes =
            (uint32_t)pgb_max(bytes, pgb_category_set_bytes(&trainer->scorers[set].file->schema));
    return bytes;
}

/* A refit holds all of a sample's trees in memory. trees_per_pass=auto keeps that below the first
 * of these sizes, and above the second there is no refit unless the user asks for one. */
static const double AUTO_REFIT_BYTES = 32 * PGB_MIB;
static const double MAX_DEFAULT_REFIT_BYTES = 256 * PGB_MIB;

/* Decides whether a sampled run refits, and sets the most rounds that a sample serves. Neither
 * depends on a budget. */
static bool schedule_sampling(struct pgb_trainer *trainer, struct pgb_tree_shape shape)
{
    const struct pgb_params *params = &trainer->params;
    const bool can_keep = pgb_can_keep_sample(trainer);
    const double leaf_rows = (double)shape.rows / (double)shape.leaves;
    const double round_bytes = (double)pgb_model_round_trees(&trainer->model) *
                               pgb_refit_tree_bytes(&trainer->file->schema, shape);
    uint64_t rounds = can_keep ? pgb_max_sample_rounds(params, true, leaf_rows) : 1;
    if (pgb_params_is_auto(params, "trees_per_pass"))
        rounds = pgb_clamp((uint64_t)(AUTO_REFIT_BYTES / round_bytes), 1, rounds);
    if (!pgb_refit_is_stable(params, rounds, leaf_rows))
        trainer->refit_obstacle =
            "@{trees_per_pass} is too high for this sample and @{eta}, and a refit would overshoot";
    else if ((double)rounds * round_bytes > MAX_DEFAULT_REFIT_BYTES)
        trainer->refit_obstacle =
            "one sample's trees can have so many leaves that a refit takes much memory";
    const bool refits = params->refit != PGB_REFIT_NONE &&
                        (!trainer->refit_obstacle || pgb_params_given(params, "refit"));
    trainer->max_sample_rounds =
        refits || !can_keep ? rounds : pgb_max_sample_rounds(params, false, leaf_rows);
    return refits;
}

/* Initialises the streams, the sampler, the grower and the refit for a sampling rate, with the
 * minimum buffer sizes. Returns the memory that those need. */
static struct pgb_memory assemble(struct pgb_trainer *trainer, double rate)
{
    const struct pgb_params *params = &trainer->params;
    const struct pgb_pagefile *file = trainer->file;
    const struct pgb_objective objective = trainer->model.objective;
    const uint64_t rows = pgb_max(1, (uint64_t)(rate * (double)file->rows + 0.5));
    const bool sampling = rows < file->rows;
    trainer->rate = rate;
    trainer->model_bytes = PGB_MIN_MODEL_BYTES;
    const struct pgb_tree_shape shape = pgb_max_tree_shape(params, rows);
    /* Leaf variances need the rows in their leaves, which is one level further than growing needs.
     */
    const struct pgb_tree_extent trees = {shape.depth + (uint64_t)params->uncertainty,
                                          pgb_model_leaf_size(&trainer->model)};
    pgb_stream_init(&trainer->data, trainer->backend, file, objective,
                    sampling ? (struct pgb_tree_extent){0} : trees, sampling ? rows : 0);
    trainer->sampler = (struct pgb_sampler){0};
    trainer->refit = (struct pgb_refit){0};
    trainer->refit_obstacle = NULL;
    trainer->max_sample_rounds = 1;
    if (sampling)
        pgb_sampler_init(&trainer->sampler, &trainer->data, objective, trees, params, rows);
    if (pgb_can_keep_sample(trainer))
        pgb_training_loss_init(&trainer->sampler.training_loss, trainer->backend, params, objective,
                               file->labels.weight_sum);
    const bool refits = sampling && schedule_sampling(trainer, shape);
    pgb_tree_buffer_init(&trainer->tree_buffer, trainer->backend, max_set_bytes(trainer), shape,
                         pgb_drops_trees(params) ? params->rounds : trainer->max_sample_rounds,
                         &trainer->model, trainer->initial.model, trainer->initial.depth);
    if (params->colsample_bytree < 1)
        trainer->tree_buffer.mask_bytes = pgb_feature_mask_bytes(&file->schema);
    pgb_grower_init(&trainer->grower, &trainer->constraints, &trainer->data, &trainer->tree_buffer,
                    shape, &trainer->model);
    trainer->grower.eta_schedule = &trainer->eta_schedule;
    if (refits)
        pgb_refit_init(&trainer->refit, &trainer->grower, &trainer->data, &trainer->model,
                       trainer->max_sample_rounds);
    if (refits && pgb_can_keep_sample(trainer) && objective.stored_floats > 0)
        trainer->refit.objective = &trainer->objective;
    for (struct pgb_scorer *set = trainer->scorers; set < trainer->scorers + trainer->scorer_count;
         set++) {
        pgb_stream_init(&set->stream, trainer->backend, set->file, objective,
                        (struct pgb_tree_extent){0}, 0);
        set->stream.prefetcher.scan = trainer->shared_scan;
        set->pass_rounds = 1;
    }
    trainer->data.prefetcher.scan = trainer->shared_scan;
    return pgb_plan_memory(&trainer->plan);
}

/* Assembles the trainer for `rate` and sizes its buffers. Returns whether the budgets suffice and
 * the rows that trees are grown on fit on the device. */
static bool plan_rate(struct pgb_trainer *trainer, double rate, unsigned workspace_divisor)
{
    return pgb_plan_check_budgets(&trainer->plan, assemble(trainer, rate), NULL) == PGB_OK &&
           pgb_trainer_size_buffers(trainer, workspace_divisor);
}

/* If the sample does not fit beside the usual histograms, tries again with a quarter of their
 * memory. A level may then take four times the passes, which still costs less than streaming the
 * sample. */
bool pgb_trainer_plan_resident(struct pgb_trainer *trainer, double rate)
{
    return plan_rate(trainer, rate, 1) || plan_rate(trainer, rate, 4);
}

/* Pages that packing left in memory stay there if they take at most half of the spare host budget.
 * On the CPU they must also leave room for the rows that trees are grown on. Otherwise they move to
 * scratch, so that no job needs a larger budget because of them. */
static pgb_status keep_or_spill_pages(struct pgb_trainer *trainer, double rate, pgb_error *error)
{
    const uint64_t spare_bytes = trainer->plan.host_budget - assemble(trainer, rate).host_bytes;
    for (size_t set = 0; set <= trainer->scorer_count; set++)
        trainer->in_memory_bytes += pgb_pagefile_in_memory_bytes(pgb_file_of_set(trainer, set));
    uint64_t spills = trainer->in_memory_bytes > 0 &&
                      (trainer->in_memory_bytes > spare_bytes / 2 ||
                       !(trainer->backend->is_gpu || plan_rate(trainer, rate, 1)));
    /* The devices of a process read the same pages, so they decide together, and one moves them. */
    struct pgb_team *comm = trainer->params.comm;
    struct pgb_team *devices = comm && comm->is_in_process ? comm : NULL;
    PGB_TRY(pgb_allreduce_max(devices, &spills, 1, error));
    if (!spills)
        return PGB_OK;
    trainer->in_memory_bytes = 0;
    for (size_t set = 0; pgb_comm_rank(devices) == 0 && set <= trainer->scorer_count; set++)
        PGB_TRY(pgb_pagefile_spill(pgb_file_of_set(trainer, set), error));
    return pgb_team_settle(devices, PGB_OK, error);
}

/* Plans for the `requested` rate. If its rows do not fit on the device they are streamed, unless
 * `may_lower` allows the rate of subsample=auto. */
static pgb_status choose_rate(struct pgb_trainer *trainer, double requested, bool may_lower,
                              pgb_error *error)
{
    trainer->least = assemble(trainer, requested);
    trainer->least.host_bytes -= trainer->in_memory_bytes;
    PGB_TRY(pgb_plan_check_budgets(&trainer->plan, trainer->least, error));
    if (pgb_trainer_plan_resident(trainer, requested))
        return PGB_OK;
    pgb_trainer_find_rates(trainer, requested);
    if (may_lower && trainer->resident_rate > 0)
        pgb_trainer_plan_resident(trainer, trainer->auto_rate);
    else
        plan_rate(trainer, requested, 1);
    return PGB_OK;
}

/* All processes draw one sample, so each takes the lowest rate that any has chosen. Positive
 * doubles have the same order as their bits, so an integer allreduce finds it. */
static pgb_status take_lowest_rate(struct pgb_trainer *trainer, pgb_error *error)
{
    union {
        double rate;
        uint64_t bits;
    } lowest = {.rate = trainer->rate};
    PGB_TRY(pgb_allreduce_min(trainer->params.comm, &lowest.bits, error));
    return lowest.rate < trainer->rate ? choose_rate(trainer, lowest.rate, false, error) : PGB_OK;
}

/* Fails if this process's budgets are below its minimum. The message names the largest minimum of
 * any process, so that the same budgets can be given to all. */
static pgb_status require_budgets(struct pgb_trainer *trainer, double rate, pgb_error *error)
{
    const struct pgb_memory own = assemble(trainer, rate);
    uint64_t largest[] = {own.gpu_bytes, own.host_bytes};
    PGB_TRY(pgb_allreduce_max(trainer->params.comm, largest, PGB_COUNT_OF(largest), error));
    if (pgb_plan_check_budgets(&trainer->plan, own, NULL) == PGB_OK)
        return PGB_OK;
    trainer->least = (struct pgb_memory){own.gpu_bytes ? largest[0] : 0, largest[1]};
    return pgb_plan_check_budgets(&trainer->plan, trainer->least, error);
}

pgb_status pgb_trainer_hold_out(struct pgb_trainer *trainer, pgb_error *error)
{
    const uint64_t rows = trainer->file->rows;
    PGB_TRY(pgb_folds_open(&trainer->holdout, &trainer->params, trainer->file, 1, error));
    trainer->file = pgb_training_rows(&trainer->holdout, 0);
    pgb_note(&trainer->params.log, "holdout: %" PRIu64 " of %" PRIu64 " rows",
             rows - trainer->file->rows, rows);
    return pgb_trainer_add_set(trainer, "holdout", pgb_held_out_rows(&trainer->holdout, 0), error);
}

static pgb_status plan_device(struct pgb_trainer *trainer, pgb_error *error)
{
    PGB_TRY(pgb_check_ranks_inputs(trainer, error));
    PGB_TRY(pgb_gather_ranks(trainer, error));
    PGB_TRY(pgb_trainer_prepare_model(trainer, error));

    const bool automatic = pgb_params_is_auto(&trainer->params, "subsample");
    const double requested = automatic ? 1 : trainer->params.subsample;
    pgb_plan_start(&trainer->plan, trainer->backend, &trainer->params, pgb_trainer_declare_buffers,
                   trainer);
    PGB_TRY(require_budgets(trainer, requested, error));
    PGB_TRY(keep_or_spill_pages(trainer, requested, error));
    PGB_TRY(choose_rate(trainer, requested, automatic, error));
    PGB_TRY(take_lowest_rate(trainer, error));
    return pgb_trainer_match_buffers(trainer, error);
}

pgb_status pgb_trainer_plan(struct pgb_trainer *trainer, const struct pgb_pagefile *file,
                            pgb_error *error)
{
    trainer->file = file;
    if (pgb_holds_out(&trainer->params))
        PGB_TRY(pgb_trainer_hold_out(trainer, error));
    if (trainer->group)
        PGB_TRY(pgb_device_group_share_rows(trainer, error));
    return pgb_on_all_devices(trainer, plan_device, error);
}
