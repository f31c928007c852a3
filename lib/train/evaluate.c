/* Scores a saved model. It is set up as the initial model of a run of no rounds, whose only data is
 * a validation set, so it gets the scores that training gave it. */
#include "train/trainer.h"

static void declare_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_trainer *trainer = job;
    pgb_objective_declare_buffers(&trainer->objective, plan);
    pgb_tree_buffer_declare_buffers(&trainer->tree_buffer, plan);
    pgb_scorer_declare_buffers(trainer->scorers, plan);
    pgb_plan_add(plan, PGB_ON_HOST, "packed table", trainer->in_memory_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "model", 3 * trainer->initial.held_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "category maps",
                 trainer->categories.held_bytes + trainer->validation_categories->held_bytes, NULL);
}

/* The rows are read once, if the trees fit, so nothing is cached. */
static pgb_status plan_pass(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_scorer *scorer = trainer->scorers;
    struct pgb_plan *plan = &trainer->plan;
    const struct pgb_schema *schema = &scorer->file->schema;
    scorer->pass_rounds = 1;
    pgb_stream_init(&scorer->stream, trainer->backend, scorer->file, trainer->model.objective,
                    (struct pgb_tree_extent){0}, 0);
    pgb_tree_buffer_init(&trainer->tree_buffer, trainer->backend, pgb_category_set_bytes(schema),
                         (struct pgb_tree_shape){.leaves = 1}, 1, &trainer->model,
                         trainer->initial.model, trainer->initial.depth);
    trainer->tree_buffer.wanted += 2ULL * trainer->model.objective.outputs; /* the base scores */
    trainer->tree_buffer.mask_bytes = pgb_feature_mask_bytes(schema);
    trainer->in_memory_bytes = pgb_pagefile_in_memory_bytes(trainer->file);
    pgb_plan_start(plan, trainer->backend, &trainer->params, declare_buffers, trainer);
    PGB_TRY(pgb_plan_check_budgets(plan, pgb_plan_memory(plan), error));
    pgb_tree_buffer_grow(&trainer->tree_buffer, plan, 2);
    pgb_stream_grow_slots(&scorer->stream, plan);
    pgb_prefetcher_grow_reads(&scorer->stream.prefetcher, plan, 2);
    pgb_stream_grow_state(&scorer->stream, plan, 1);
    pgb_plan_memory(plan);
    return pgb_plan_allocate(plan, error);
}

pgb_status pgb_trainer_evaluate(struct pgb_trainer *trainer, const struct pgb_pagefile *file,
                                double *scores, pgb_error *error)
{
    const uint32_t classes = trainer->initial.model->objective.outputs;
    trainer->file = file;
    PGB_TRY(pgb_holds_out(&trainer->params) ? pgb_trainer_hold_out(trainer, error)
                                            : pgb_trainer_add_set(trainer, "data", file, error));
    trainer->params.log.write = NULL; /* its notes are about training */
    PGB_TRY(pgb_trainer_prepare_model(trainer, error));
    if (trainer->model.objective.outputs > classes)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has labels that are none of the model's %u classes; check @{label}, or "
                        "leave those rows out",
                        file->file.name, classes);
    PGB_TRY(plan_pass(trainer, error));
    PGB_TRY(pgb_model_set_allowance(&trainer->model, 0, trainer->params.text.scratch, error));
    PGB_TRY(pgb_initial_model_move_trees(&trainer->initial, &trainer->model, error));
    PGB_TRY(pgb_start_validation_sets(trainer, error));
    PGB_TRY(pgb_score_validation_sets(trainer, scores, error));
    return pgb_add_custom_scores(trainer, scores, error);
}
