/* The parameters. Those that XGBoost has keep its names, meanings and defaults. */
#include "params/table.h"

#include <float.h>

#include "model/objective.h"
#include "pagefile/pagefile.h"

#define CHOICES(function, ...)                                                                     \
    static const char *function(int index)                                                         \
    {                                                                                              \
        static const char *const names[] = {__VA_ARGS__, NULL};                                    \
        return names[index];                                                                       \
    }

/* Each in the order of its enum. */
CHOICES(header_name, "auto", "yes", "no")
CHOICES(delimiter_name, "auto", "comma", "tab", "semicolon")
CHOICES(sampler_name, "gradient", "uniform")
CHOICES(output_name, "value", "margin")

char pgb_params_delimiter(const struct pgb_params *params)
{
    return "\0,\t;"[params->delimiter];
}

enum {
    SYNTH = PGB_JOB_SYNTH,
    TRAIN = PGB_JOB_TRAIN,
    PREDICT = PGB_JOB_PREDICT,
    PLAN = PGB_JOB_PLAN,
    DOCTOR = PGB_JOB_DOCTOR,
    PACKING = PGB_JOB_PACK | TRAIN,
    READING = PACKING | PREDICT,
};

#define PARAM(field, type, job_mask)                                                               \
    .name = #field, .offset = offsetof(struct pgb_params, field), .kind = PGB_KIND_##type,         \
    .jobs = (job_mask)
#define TEXT(field, job_mask, what)                                                                \
    .name = #field, .offset = offsetof(struct pgb_params, text.field), .kind = PGB_KIND_TEXT,      \
    .jobs = (job_mask), .form = (what)

const struct pgb_param pgb_param_table[] = {
    {PARAM(rows, COUNT, SYNTH | PLAN), .least = 1, .most = PGB_MAX_ROWS,
     .help = "Rows to generate, or to plan for in place of a file."},
    {PARAM(features, COUNT, SYNTH | PLAN), .least = 1, .most = PGB_MAX_COLUMNS - 2,
     .help = "Features of those rows. Unset: 32 for synth."},

    {TEXT(label, READING, "a column's name, or its index from 0"), .help = "The column to learn."},
    {TEXT(weight, READING, "a column's name, or its index from 0"),
     .help = "The column of row weights."},
    {TEXT(drop, READING, "columns, separated by commas"), .help = "Columns to leave out."},
    {PARAM(header, CHOICE, READING), .default_value = "auto", .choice = header_name,
     .help = "Whether the first line names the columns."},
    {PARAM(delimiter, CHOICE, READING), .default_value = "auto", .choice = delimiter_name,
     .help = "What separates cells."},
    {TEXT(like, PGB_JOB_PACK, "a page file"),
     .help = "Reuse this file's columns and cuts, as a validation set must."},
    {PARAM(max_bin, COUNT, PACKING | SYNTH), .least = 3, .most = PGB_BYTE_VALUES,
     .help = "Most bins a feature, counting one for missing values. Unset: 256."},
    {PARAM(page_size, SIZE, PACKING | SYNTH), .least = 4 * PGB_KIB, .most = PGB_MAX_PAGE_BYTES,
     .help = "Decoded bytes a page. Unset: 64M, or an eighth of the host budget if that is less; "
             "4M when training on text."},

    {PARAM(objective, CHOICE, TRAIN), .default_value = "reg:squarederror",
     .choice = pgb_objective_name, .help = "The loss to minimise."},
    {PARAM(num_class, COUNT, TRAIN), .least = 2, .most = PGB_MAX_OUTPUTS,
     .help = "Classes, for multi:softprob. Unset: the greatest label plus one."},
    {PARAM(base_score, REAL, TRAIN), .least = -FLT_MAX, .most = FLT_MAX,
     .help = "The prediction before any tree. Unset: the mean label; with classes, 0.5."},
    {PARAM(eval_metric, CHOICES, TRAIN), .choice = pgb_metric_name,
     .help = "Metrics for validation. Unset: the objective's own loss."},
    {PARAM(rounds, COUNT, TRAIN), .alias = "n_estimators", .default_value = "100", .least = 1,
     .most = INT32_MAX, .help = "Boosting rounds."},
    {PARAM(max_depth, COUNT, TRAIN), .default_value = "6", .least = 1, .most = 65536,
     .help = "Most splits from a root to a leaf."},
    {PARAM(eta, REAL, TRAIN), .alias = "learning_rate", .default_value = "0.3", .most = FLT_MAX,
     .help = "The factor on each new tree."},
    {PARAM(lambda, REAL, TRAIN), .alias = "reg_lambda", .default_value = "1", .most = FLT_MAX,
     .help = "L2 penalty on leaf values."},
    {PARAM(alpha, REAL, TRAIN), .alias = "reg_alpha", .default_value = "0", .most = FLT_MAX,
     .help = "L1 penalty on leaf values."},
    {PARAM(gamma, REAL, TRAIN), .alias = "min_split_loss", .default_value = "0", .most = FLT_MAX,
     .help = "Least gain for a split."},
    {PARAM(min_child_weight, REAL, TRAIN), .default_value = "1", .most = FLT_MAX,
     .help = "Least sum of hessians in a child."},
    {PARAM(subsample, REAL, TRAIN), .default_value = "1", .above_least = true, .most = 1,
     .may_be_auto = true,
     .help = "The share of rows that a round's trees see. Below 1, a round is one pass. auto is "
             "the most that fits on the device."},
    {PARAM(sampler, CHOICE, TRAIN), .default_value = "gradient", .choice = sampler_name,
     .help = "How a sample favours rows: by the size of their gradients, or not at all."},
    {PARAM(seed, COUNT, TRAIN | SYNTH), .alias = "random_state", .default_value = "0",
     .most = 0x1p64, .help = "Decides every random draw."},

    {PARAM(output, CHOICE, PREDICT), .default_value = "value", .choice = output_name,
     .help = "Predictions, or the raw sums before the objective's link."},

    {PARAM(device, DEVICE, TRAIN | PREDICT | DOCTOR), .default_value = "auto",
     .help = "Where to compute. auto takes a GPU if one works; cuda never falls back."},
    {PARAM(gpu_memory, SIZE, TRAIN | PREDICT), .least = 1, .most = 0x1p60,
     .help = "Most device memory, beyond the driver's context. Unset: 90% of what is free."},
    {PARAM(host_memory, SIZE, READING | SYNTH), .least = 1, .most = 0x1p60,
     .help = "Most host memory. Unset: 75% of what is free, within the cgroup's limit."},
    {PARAM(threads, COUNT, READING | SYNTH), .alias = "nthread", .least = 1, .most = 1024,
     .help = "Threads that compute. Unset: one a core."},
    {TEXT(scratch, READING | DOCTOR, "a folder"),
     .help = "Where temporary files go. Unset: $TMPDIR, or /var/tmp."},
};

const size_t pgb_param_count = PGB_COUNT_OF(pgb_param_table);
