/* Trains a classifier on files and shows its progress. Ctrl-C keeps the rounds so far.
 *
 *     files TRAIN VALID LABEL MODEL.json
 */
#include <inttypes.h>
#include <pageboost/pageboost.h>
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
    interrupted = 1;
}

static int is_interrupted(void *context)
{
    return interrupted;
}

static int show(void *context, const pgb_progress *progress)
{
    fprintf(stderr, "round %" PRIu64 ": %s %g\n", progress->rounds_done, progress->metric_names[0],
            progress->metric_values[0]);
    return 0;
}

static pgb_status open_file(const pgb_params *params, const char *path, const pgb_data *like,
                            pgb_data **data, pgb_error *error)
{
    const pgb_source source = {.size = sizeof source, .paths = &path, .path_count = 1};
    return pgb_data_open(params, &source, like, data, error);
}

static pgb_status train(pgb_params *params, const pgb_data *data, const pgb_data *validation,
                        const char *path, pgb_error *error)
{
    pgb_model *model = NULL;
    signal(SIGINT, interrupt);
    pgb_params_set_cancel(params, is_interrupted, NULL);
    pgb_status status = pgb_train(params, data, validation, show, NULL, &model, error);
    if (model)
        status = pgb_model_save(model, path, error);
    pgb_model_free(model);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fprintf(stderr, "usage: %s TRAIN VALID LABEL MODEL.json\n", argv[0]);
        return 2;
    }
    pgb_params *params = NULL;
    pgb_data *data = NULL;
    pgb_data *validation = NULL;
    pgb_error error;

    const int failed = pgb_params_create(&params, &error) ||
                       pgb_params_set(params, "label", argv[3], &error) ||
                       pgb_params_set(params, "objective", "binary:logistic", &error) ||
                       pgb_params_set(params, "rounds", "1000", &error) ||
                       pgb_params_set(params, "early_stopping_rounds", "5", &error) ||
                       open_file(params, argv[1], NULL, &data, &error) ||
                       open_file(params, argv[2], data, &validation, &error) ||
                       train(params, data, validation, argv[4], &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);

    pgb_data_free(validation);
    pgb_data_free(data);
    pgb_params_free(params);
    return failed;
}
