/* Trains on a page file with a custom loss, a round at a time, and prints the model's JSON.
 *
 *     objective DATA.pgb */
#include <pageboost/pageboost.h>
#include <stdio.h>

/* Squared error, with a prediction that is too low costing four times as much. */
static int lopsided(void *context, const pgb_objective_batch *batch)
{
    for (size_t row = 0; row < batch->rows; row++) {
        const float excess = batch->margins[row] - batch->labels[row];
        batch->hessians[row] = excess < 0 ? 4 : 1;
        batch->gradients[row] = batch->hessians[row] * excess;
    }
    return 0;
}

static pgb_status train(const pgb_params *params, const pgb_data *data, pgb_model **model,
                        pgb_error *error)
{
    pgb_trainer *trainer = NULL;
    pgb_status status = pgb_trainer_create(params, &trainer, error);
    if (status == PGB_OK)
        status = pgb_trainer_set_objective(trainer, lopsided, NULL, error);
    if (status == PGB_OK)
        status = pgb_trainer_start(trainer, data, error);
    for (int round = 0; status == PGB_OK && round < 20; round++)
        status = pgb_trainer_step(trainer, error);
    if (status == PGB_OK)
        status = pgb_trainer_model(trainer, model, error);
    pgb_trainer_free(trainer);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s DATA.pgb\n", argv[0]);
        return 2;
    }
    pgb_params *params = NULL;
    pgb_data *data = NULL;
    pgb_model *model = NULL;
    char *json = NULL;
    size_t length = 0;
    pgb_error error;

    const int failed =
        pgb_params_create(&params, &error) || pgb_params_set(params, "rounds", "20", &error) ||
        pgb_data_load(argv[1], &data, &error) || train(params, data, &model, &error) ||
        pgb_model_save_buffer(model, &json, &length, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        puts(json);

    pgb_buffer_free(json);
    pgb_model_free(model);
    pgb_data_free(data);
    pgb_params_free(params);
    return failed;
}
