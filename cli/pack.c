/* The pack command, and the summary that it prints of how each column was read. */
#include <inttypes.h>
#include <unistd.h>

#include "cli.h"

/* Limits on the summary. With more than FEW_FEATURES features, it lists only the first
 * FIRST_FEATURES, and up to MAX_NOTABLE_FEATURES others that are categorical or constant. */
enum {
    FEW_FEATURES = 64,
    FIRST_FEATURES = 8,
    MAX_NOTABLE_FEATURES = 16,
    MAX_CLASSES = 10,
};

#define ROW "%7s  %-11s  %-22s  %-7s  "

static struct short_text column_text(uint32_t column)
{
    struct short_text number;
    snprintf(number.text, sizeof number.text, "%u", column);
    return number;
}

static void print_row(const char *column, const char *role, const char *reading,
                      const char *missing, const char *name)
{
    fprintf(stderr, ROW, column, role, reading, missing);
    print_text(stderr, name ? name : "");
    fputc('\n', stderr);
}

static void print_feature(const pgb_feature_info *feature)
{
    char reading[64];
    if (feature->bins == 0)
        snprintf(reading, sizeof reading, "always missing");
    else if (feature->categorical)
        snprintf(reading, sizeof reading, "%u categor%s", feature->bins,
                 feature->bins == 1 ? "y" : "ies");
    else
        snprintf(reading, sizeof reading, "numbers, %u bin%s", feature->bins,
                 plural(feature->bins));
    print_row(column_text(feature->column).text, "feature", reading,
              feature->has_missing ? "yes" : "no", feature->name);
}

static void print_features(const pgb_data *data, const pgb_data_info *info, const char *path)
{
    size_t notable_count = 0;
    size_t others = 0;
    size_t categorical = 0;
    size_t with_missing = 0;
    pgb_feature_info feature = {.size = sizeof feature};
    for (size_t i = 0; pgb_data_describe_feature(data, i, &feature) == PGB_OK; i++) {
        const bool is_notable = feature.categorical || (feature.bins <= 1 && !feature.has_missing);
        if (info->features <= FEW_FEATURES || i < FIRST_FEATURES ||
            (is_notable && notable_count++ < MAX_NOTABLE_FEATURES)) {
            print_feature(&feature);
            continue;
        }
        others++;
        categorical += feature.categorical != 0;
        with_missing += feature.has_missing != 0;
    }
    if (others > 0)
        fprintf(stderr,
                "    ...  %zu more features: %zu of numbers, %zu of categories, %zu with missing "
                "values; 'pageboost info %s' lists them\n",
                others, others - categorical, categorical, with_missing, path);
}

static void print_label(const pgb_data *data, const pgb_data_info *info)
{
    char reading[64];
    if (info->label_texts > 0)
        snprintf(reading, sizeof reading, "%u class%s", info->label_texts,
                 info->label_texts == 1 ? "" : "es");
    else
        snprintf(reading, sizeof reading, "numbers, %g to %g", info->label_min, info->label_max);
    fprintf(stderr, ROW, info->targets > 1 ? "" : column_text(info->label_column).text,
            info->targets > 1 ? "labels" : "label", reading, "no");
    print_labels(stderr, data, info);
    for (size_t i = 0; i <= MAX_CLASSES && pgb_data_class_name(data, i); i++) {
        fputs(i > 0 ? ", " : *info->label ? " (" : "(", stderr);
        print_text(stderr, i < MAX_CLASSES ? pgb_data_class_name(data, i) : "...");
    }
    fputs(info->label_texts > 0 ? ")\n" : "\n", stderr);
}

/* Returns a column's `name`. If the file had no header the name is empty, so this returns the
 * column index that the user gave for `parameter`. */
static const char *column_name(const struct call *call, const char *parameter, const char *name)
{
    return *name ? name : param_value(call, parameter);
}

/* Prints the columns that are neither features nor the label. The page file does not store the
 * names of base margin, id or dropped columns, so those come from the command line. */
static void print_other_roles(const struct call *call, const pgb_data_info *info)
{
    if (info->upper_label)
        print_row("", "upper label", "numbers", "",
                  column_name(call, "label_upper_bound", info->upper_label));
    if (info->weight)
        print_row("", "weight", "numbers", "", column_name(call, "weight", info->weight));
    char reading[64];
    snprintf(reading, sizeof reading, "%" PRIu64 " group%s", info->groups, plural(info->groups));
    if (info->group)
        print_row("", "group", reading, "", column_name(call, "group", info->group));
    if (info->base_margins > 0)
        print_row("", "base margin", "numbers", "", param_value(call, "base_margin"));
    if (param_value(call, "id"))
        print_row("", "id", "left out", "", param_value(call, "id"));
    if (param_value(call, "drop"))
        print_row("", "dropped", "left out", "", param_value(call, "drop"));
    if (param_value(call, "keep"))
        print_row("", "kept", "text", "", param_value(call, "keep"));
}

static void print_columns(const struct call *call, const pgb_data *data, const char *path)
{
    pgb_data_info info = {.size = sizeof info};
    pgb_data_describe(data, &info);
    if (param_value(call, "like")) {
        fprintf(stderr, "the columns are read as they were for %s\n", param_value(call, "like"));
    } else {
        print_row("column", "role", "read as", "missing", "name");
        print_features(data, &info, path);
        print_label(data, &info);
        print_other_roles(call, &info);
    }
}

static pgb_status pack_file(const struct call *call, const pgb_source *source, pgb_error *error)
{
    const char *path = option_value(call, OPTION_OUT);
    pgb_data *data = NULL;
    const pgb_status status = pgb_pack_data(call->params, source, NULL, path, &data, error);
    if (status == PGB_OK && !option_value(call, OPTION_QUIET)) {
        pgb_data_info info = {.size = sizeof info};
        pgb_data_describe(data, &info);
        print_columns(call, data, path);
        fprintf(stderr, "packed %" PRIu64 " rows x %u features into %s (%s)\n", info.rows,
                info.features, path, size_text(info.stored_bytes).text);
    }
    pgb_data_free(data);
    return status;
}

/* Collective. Removes older shards from this process's folder, and describes the whole table. */
static pgb_status finish_shards(const struct call *call, const pgb_data *own, const char *path,
                                pgb_error *error)
{
    const char *folder = option_value(call, OPTION_OUT);
    pgb_data *all = NULL;
    pgb_data_info shard = {.size = sizeof shard};
    pgb_data_describe(own, &shard);
    pgb_status status = remove_stale_shards(folder, shard.shard_set, error);
    if (status == PGB_OK)
        status = share_data(own, &all, error);
    if (status == PGB_OK && is_root_rank() && !option_value(call, OPTION_QUIET)) {
        pgb_data_info info = {.size = sizeof info};
        pgb_data_describe(all, &info);
        print_columns(call, all, path);
        fprintf(stderr, "packed %" PRIu64 " rows x %u features into %u shard%s in %s\n", info.rows,
                info.features, shard.shards, plural(shard.shards), folder);
    }
    pgb_data_free(all);
    return status;
}

static pgb_status pack_shards(const struct call *call, const pgb_source *source, pgb_error *error)
{
    const char *folder = option_value(call, OPTION_OUT);
    struct arena arena = {0};
    const char *path = shard_path(&arena, folder, mpi_rank());
    pgb_data *own = NULL;
    bool is_new = false;
    pgb_status status = allreduce_status(open_shard_folder(folder, &is_new, error), error);
    if (status == PGB_OK)
        status = pgb_pack_data(call->params, source, NULL, path, &own, error);
    if (status == PGB_OK)
        status = finish_shards(call, own, path, error);
    else if (is_new)
        rmdir(folder);
    pgb_data_free(own);
    close_arena(&arena);
    return status;
}

pgb_status run_pack(const struct call *call, pgb_error *error)
{
    const pgb_source source = source_of(call->operands.items, call->operands.count);
    return (option_value(call, OPTION_MPI) ? pack_shards : pack_file)(call, &source, error);
}
