/* Pushes rows from memory in batches, trains, and predicts two rows. */
#include <pageboost/pageboost.h>
#include <stdio.h>

enum {
    BATCHES = 10,
    ROWS = 100,
    FEATURES = 2,
};

/* The label is 10 times the first feature, and the second is noise. */
static pgb_status push_batch(pgb_packer *packer, int number, pgb_error *error)
{
    float values[ROWS][FEATURES];
    float labels[ROWS];
    for (int row = 0; row < ROWS; row++) {
        values[row][0] = (float)(row % 5);
        values[row][1] = (float)((row + number) % 7);
        labels[row] = 10 * values[row][0];
    }
    const pgb_row_batch batch = {
        .size = sizeof batch, .rows = ROWS, .values = &values[0][0], .labels = labels};
    return pgb_packer_push(packer, &batch, error);
}

static pgb_status pack(const pgb_params *params, pgb_data **data, pgb_error *error)
{
    pgb_packer *packer = NULL;
    pgb_status status = pgb_packer_create(params, FEATURES, 0, NULL, &packer, error);
    for (int number = 0; status == PGB_OK && number < BATCHES; number++)
        status = push_batch(packer, number, error);
    if (status == PGB_OK)
        status = pgb_packer_finish(packer, error);
    if (status == PGB_OK)
        status = pgb_packer_data(packer, data, error);
    pgb_packer_free(packer);
    return status;
}

int main(void)
{
    const float rows[2 * FEATURES] = {1, 6, 3, 0};
    float predictions[2];
    pgb_params *params = NULL;
    pgb_data *data = NULL;
    pgb_model *model = NULL;
    pgb_error error;

    const int failed =
        pgb_params_create(&params, &error) || pgb_params_set(params, "rounds", "30", &error) ||
        pack(params, &data, &error) || pgb_train(params, data, NULL, NULL, NULL, &model, &error) ||
        pgb_predict(params, model, rows, 2, FEATURES, predictions, 2, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("%.1f %.1f\n", predictions[0], predictions[1]);

    pgb_model_free(model);
    pgb_data_free(data);
    pgb_params_free(params);
    return failed;
}
