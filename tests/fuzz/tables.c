/* Fuzzes the table readers. Any input that a reader accepts must give a valid page file. */
#include "fuzz.h"

static void read_table(struct input input, const char *format, const char *options)
{
    char settings[256];
    snprintf(settings, sizeof settings, "format=%s page_size=4K %s", format, options);
    write_file("table", input.bytes, input.count);
    pgb_params *params = params_of(settings);
    pgb_data *data = NULL;
    if (accepted(pgb_data_open(params, ONE_FILE("table"), NULL, &data, &error))) {
        INSIST(pgb_data_verify(params, data, NULL, NULL, &error) == PGB_OK);
        pgb_data *again = NULL;
        accepted(pgb_data_open(params, ONE_FILE("table"), data, &again, &error));
        pgb_data_free(again);
        train_and_predict(data, "table", settings, input.choice / 8);
    }
    pgb_data_free(data);
    pgb_params_free(params);
}

void fuzz_csv(struct input input)
{
    static const char *const options[] = {
        "label=0",
        "label=y weight=w group=q threads=2",
        "label=0 header=no categorical=1 spelling=loose",
        "label=0 decimal=comma missing=-9,? id=1",
        "label=0 delimiter=space comment=# skip_lines=1",
        "label=0 label_upper_bound=1 base_margin=2",
        "label=0 categorical=0 drop=1 max_bin=3",
        "label=0 decimal=point max_bin=1000 unseen_categories=error",
    };
    read_table(input, "csv", PICK(options, input.choice));
}

void fuzz_libsvm(struct input input)
{
    static const char *const options[] = {"", "index_base=1 absent=zero", "categorical=2 missing=7",
                                          "threads=2 max_bin=300"};
    read_table(input, "libsvm", PICK(options, input.choice));
}

void fuzz_npy(struct input input)
{
    static const char *const options[] = {"label=0", "label=0 categorical=1 missing=2",
                                          "label=0 weight=1", "label=0 group=1 id=2"};
    read_table(input, "npy", PICK(options, input.choice));
}
