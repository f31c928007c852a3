/* The table of parameters. Those that XGBoost also has keep its names, meanings and defaults. */
#include "params/table.h"

#include <float.h>

#define CHOICES(function, ...)                                                                     \
    static const char *function(int index)                                                         \
    {                                                                                              \
        static const char *const names[] = {__VA_ARGS__, NULL};                                    \
        return names[index];                                                                       \
    }

/* Each list of names is in the same order as the parameter's enum. */
CHOICES(format_name, "auto", "csv", "libsvm", "npy", "parquet", "arrow")
CHOICES(absent_name, "missing", "zero")
CHOICES(header_name, "auto", "yes", "no")
CHOICES(delimiter_name, "auto", "comma", "tab", "semicolon", "pipe", "space")
CHOICES(decimal_name, "auto", "point", "comma")
CHOICES(spelling_name, "exact", "loose")
CHOICES(refit_name, "splits", "leaves", "none")
CHOICES(output_name, "value", "margin", "label", "leaf", "shap", "distribution", "interactions")
CHOICES(unseen_name, "missing", "error", "keep")
CHOICES(distribution_name, "normal", "logistic", "extreme")
CHOICES(pair_method_name, "topk", "mean")
CHOICES(policy_name, "depthwise", "lossguide")
CHOICES(multi_strategy_name, "one_output_per_tree", "multi_output_tree")
CHOICES(tree_method_name, "auto", "hist", "exact", "approx")
CHOICES(booster_name, "gbtree", "dart")
CHOICES(sample_type_name, "uniform", "weighted")
CHOICES(normalize_type_name, "tree", "forest")

char pgb_params_delimiter(const struct pgb_params *params)
{
    return "\0,\t;| "[params->delimiter];
}

enum {
    SYNTH = PGB_JOB_SYNTH,
    TRAIN = PGB_JOB_TRAIN,
    PREDICT = PGB_JOB_PREDICT,
    PLAN = PGB_JOB_PLAN,
    CV = PGB_JOB_CV,
    EVAL = PGB_JOB_EVAL,
    DOCTOR = PGB_JOB_DOCTOR,
    PACKING = PGB_JOB_PACK | TRAIN,
    READING = PACKING | PREDICT | EVAL,
};

#define PARAM(field, type, job_mask)                                                               \
    .name = #field, .has_field = true, .offset = offsetof(struct pgb_params, field),               \
    .kind = PGB_KIND_##type, .jobs = (job_mask)
#define TEXT(field, job_mask, what)                                                                \
    .name = #field, .has_field = true, .offset = offsetof(struct pgb_params, text.field),          \
    .kind = PGB_KIND_TEXT, .jobs = (job_mask), .form = (what)

/* A parameter of an objective. It needs no field in struct pgb_params, because the objective's
 * descriptor reads it by name. */
#define OBJECTIVE_PARAM(word, type) .name = #word, .kind = PGB_KIND_##type, .jobs = TRAIN

/* A parameter that XGBoost's users give, and that has no effect on the model. */
#define XGBOOST_PARAM(word, type)                                                                  \
    .name = #word, .kind = PGB_KIND_##type, .jobs = TRAIN, .free_on_resume = true

const struct pgb_param pgb_param_table[] = {
    {PARAM(rows, COUNT, SYNTH | PLAN), .least = 1, .most = PGB_MAX_ROWS,
     .help = "Rows to generate, or to plan for in place of a file."},
    {PARAM(features, COUNT, SYNTH | PLAN), .least = 1, .most = PGB_MAX_COLUMNS - 2,
     .help = "Features of those rows. Unset: 32 for synth."},

    {TEXT(label, READING, "a column's name, or its index from 0; or several, separated by commas"),
     .help = "The column to learn, or a column of numbers for each of several targets."},
    {PARAM(skip_unlabelled, SWITCH, PACKING | EVAL), .default_value = "false",
     .help = "Leave out the rows that lack a label, in validation tables too."},
    {TEXT(weight, READING, "a column's name, or its index from 0"),
     .help = "The column of row weights."},
    {TEXT(label_upper_bound, READING, "a column's name, or its index from 0"),
     .help = "For survival:aft, the column of upper bounds, the label being the lower. inf or an "
             "empty cell is no bound."},
    {TEXT(group, READING, "a column's name, or its index from 0"), .alias = "qid",
     .help = "For ranking, the column of query ids. A query's rows must lie together."},
    {TEXT(base_margin, READING, "columns, separated by commas"),
     .help = "The margins that rows start from, a column an output, in place of the base score."},
    {TEXT(categorical, READING, "columns, separated by commas"),
     .help = "Columns of numbers that are categories. Columns of text always are."},
    {PARAM(unseen_categories, CHOICE, READING), .choice = unseen_name,
     .help = "What becomes of a category that training did not see. Unset: missing, but pack and "
             "continued training keep it."},
    {PARAM(spelling, CHOICE, READING), .choice = spelling_name,
     .help =
         "loose matches categories and classes that differ in ASCII case, spaces or a last full "
         "stop. Unset: as in training, or exact."},
    {TEXT(missing, READING, "words or numbers, separated by commas"),
     .help = "What else marks a missing feature. Page files and models remember it."},
    {TEXT(date_format, READING, "a pattern, such as %d/%m/%Y"),
     .help = "How dates are written, where that is not ISO 8601. Page files and models remember "
             "it."},
    {TEXT(drop, READING, "columns, separated by commas"),
     .help = "Columns to leave out, or features of a page file."},
    {TEXT(keep, PGB_JOB_PACK, "columns, separated by commas"),
     .help = "Columns whose cells a page file also stores as they are, features or not, such as "
             "ids for predict."},
    {TEXT(id, READING, "columns, separated by commas"),
     .help = "Columns that predict copies to its output. In pack and train, they are no features."},
    {PARAM(format, CHOICE, READING), .default_value = "auto", .choice = format_name,
     .help = "The inputs' format. auto goes by each file's first bytes."},
    {PARAM(index_base, COUNT, READING), .most = 1,
     .help = "The index of a LIBSVM file's first feature. Unset: the training data's, or 0."},
    {PARAM(absent, CHOICE, READING), .choice = absent_name,
     .help = "What an entry left out of a LIBSVM row is. Unset: as in training, or missing."},
    {PARAM(header, CHOICE, READING), .default_value = "auto", .choice = header_name,
     .help = "Whether the first line names the columns."},
    {PARAM(delimiter, CHOICE, READING), .default_value = "auto", .choice = delimiter_name,
     .help = "What separates cells. space is any run of spaces and tabs, and is never guessed."},
    {PARAM(decimal, CHOICE, READING), .default_value = "auto", .choice = decimal_name,
     .help = "The decimal mark. Naming it also allows thousands separators."},
    {PARAM(skip_lines, COUNT, READING), .default_value = "0", .most = INT32_MAX,
     .help = "Lines to pass over at the top of every CSV file, such as titles."},
    {TEXT(comment, READING, "a text, such as #"),
     .help = "Lines of a CSV file that start with this are passed over."},
    {TEXT(like, PGB_JOB_PACK, "a page file or a model"),
     .help = "Reuse a page file's columns and cuts, as a validation set or a shard must, or pack "
             "data to continue a model on."},
    {PARAM(max_bin, COUNT, PACKING | SYNTH), .least = 3, .most = PGB_MAX_BINS + 1,
     .help = "Most bins a feature, counting one for missing values. Unset: 256."},
    {PARAM(page_size, SIZE, PACKING | SYNTH), .least = 4 * PGB_KIB, .most = PGB_MAX_PAGE_SIZE,
     .help = "Unpacked bytes a page. Unset: a 64th of the host budget, from 256K to 64M; "
             "4M when training on text."},

    {PARAM(objective, CHOICE, TRAIN), .default_value = "reg:squarederror",
     .help = "The loss to minimise."},
    {PARAM(num_class, COUNT, TRAIN), .least = 2, .most = PGB_MAX_OUTPUTS,
     .help = "Classes, for the multi objectives. Unset: as many as there are distinct labels."},
    {PARAM(base_score, REAL, TRAIN), .least = -FLT_MAX, .most = FLT_MAX,
     .help = "The prediction before any tree. Unset: estimated from the labels."},
    {OBJECTIVE_PARAM(scale_pos_weight, REAL), .default_value = "1", .above_least = true,
     .most = FLT_MAX,
     .help = "For the logistic objectives, a factor on the weight of rows whose label is 1."},
    {OBJECTIVE_PARAM(huber_slope, REAL), .default_value = "1", .above_least = true, .most = FLT_MAX,
     .help = "Where the pseudo-Huber loss turns from square to linear."},
    {PARAM(quantile_alpha, REALS, TRAIN), .above_least = true, .most = 1, .below_most = true,
     .help = "The quantiles that reg:quantileerror learns, an output each."},
    {PARAM(expectile_alpha, REALS, TRAIN), .above_least = true, .most = 1, .below_most = true,
     .help = "The expectiles that reg:expectileerror learns, an output each."},
    {OBJECTIVE_PARAM(tweedie_variance_power, REAL), .default_value = "1.5", .least = 1, .most = 2,
     .below_most = true, .help = "For reg:tweedie: near 1 it is Poisson, and near 2 gamma."},
    {OBJECTIVE_PARAM(aft_loss_distribution, CHOICE), .default_value = "normal",
     .choice = distribution_name,
     .help = "For survival:aft, the noise on the logarithm of a time."},
    {OBJECTIVE_PARAM(aft_loss_distribution_scale, REAL), .default_value = "1", .above_least = true,
     .most = FLT_MAX, .help = "The scale of that noise."},
    {OBJECTIVE_PARAM(lambdarank_pair_method, CHOICE), .default_value = "topk",
     .choice = pair_method_name,
     .help = "For ranking: pair the top rows of a query with all below, or each row with a few at "
             "random."},
    {OBJECTIVE_PARAM(lambdarank_num_pair_per_sample, COUNT), .least = 1, .most = UINT16_MAX,
     .help = "How many those are. Unset: 32 for topk, and 1 for mean."},
    {OBJECTIVE_PARAM(lambdarank_normalization, SWITCH), .default_value = "true",
     .help = "Damp the gradients of queries that have many pairs."},
    {OBJECTIVE_PARAM(lambdarank_score_normalization, SWITCH), .default_value = "true",
     .help = "Divide a pair's weight by the difference of its margins."},
    {OBJECTIVE_PARAM(lambdarank_unbiased, SWITCH), .default_value = "false",
     .help =
         "Correct clicks for position bias. A query's rows must be in the order that was shown."},
    {OBJECTIVE_PARAM(lambdarank_bias_norm, REAL), .default_value = "1", .most = FLT_MAX,
     .help = "The higher this is, the smaller that correction."},
    {OBJECTIVE_PARAM(ndcg_exp_gain, SWITCH), .default_value = "true",
     .help = "NDCG's gain is 2^label - 1, and not the label."},

    {PARAM(holdout, REAL, TRAIN | EVAL), .above_least = true, .most = 1, .below_most = true,
     .help = "The share of the rows to score after each round, and not to train on."},
    {TEXT(holdout_by, TRAIN | EVAL, "a kept column"),
     .help = "Rows with one value here are held out together, in a holdout or in a fold of cv."},
    {TEXT(holdout_from, TRAIN | EVAL, "COLUMN=VALUE, for a kept column of numbers or dates"),
     .help = "Holds out the rows at or after the value. cv makes folds in the column's order, and "
             "needs no value."},
    {PARAM(holdout_seed, COUNT, TRAIN | EVAL), .default_value = "0", .most = 0x1p64,
     .help = "Decides which rows or groups are held out. Unless it is given, cv takes the seed."},
    {PARAM(folds, COUNT, CV), .default_value = "5", .least = 2, .most = PGB_MAX_FOLDS,
     .help = "How many models cv trains, each with other rows held out."},
    {PARAM(eval_metric, METRICS, TRAIN | EVAL),
     .help = "Metrics for validation. Unset: the objective's own loss."},
    {PARAM(rounds, COUNT, TRAIN), .alias = "n_estimators", .default_value = "100", .least = 1,
     .most = INT32_MAX, .free_on_resume = true, .help = "Boosting rounds."},
    {PARAM(early_stopping_rounds, COUNT, TRAIN), .least = 1, .most = INT32_MAX,
     .help = "Stop after this many rounds without a better last metric on the last validation set, "
             "and keep the model of the best round."},
    {TEXT(xgb_model, TRAIN, "a model file"), .alias = "init_model", .free_on_resume = true,
     .help = "A model to add the rounds to."},
    {XGBOOST_PARAM(booster, CHOICE), .default_value = "gbtree", .choice = booster_name,
     .help =
         "Both are trees. As in XGBoost 3.5, rate_drop and one_drop turn dropout on under either."},
    {XGBOOST_PARAM(tree_method, CHOICE), .default_value = "auto", .choice = tree_method_name,
     .help = "Trees always come from histograms. exact and approx give a warning that says so."},
    {XGBOOST_PARAM(enable_categorical, SWITCH), .default_value = "true",
     .help = "Changes nothing: columns of text or categories are always categorical."},
    {XGBOOST_PARAM(verbosity, COUNT), .most = 3,
     .help = "0 and 1 make the program quiet, apart from warnings. Elsewhere it changes nothing."},
    {PARAM(num_parallel_tree, COUNT, TRAIN), .default_value = "1", .least = 1, .most = 1 << 20,
     .help = "Trees that each output averages in a round. With one round, a random forest."},
    {PARAM(multi_strategy, CHOICE, TRAIN), .default_value = "one_output_per_tree",
     .choice = multi_strategy_name,
     .help = "With several outputs, whether a round grows a tree for each, or one tree whose "
             "leaves hold a value for each."},
    {PARAM(grow_policy, CHOICE, TRAIN), .default_value = "depthwise", .choice = policy_name,
     .help = "Which splits max_leaves keeps: those nearest the root, or those of most gain."},
    {PARAM(max_depth, COUNT, TRAIN), .default_value = "6", .most = PGB_MAX_DEPTH,
     .help = "Most splits from a root to a leaf. 0 leaves the limit to max_leaves."},
    {PARAM(max_leaves, COUNT, TRAIN), .default_value = "0", .most = 1 << 24,
     .help = "Most leaves in a tree. 0 is no limit."},
    {PARAM(eta, REAL, TRAIN), .alias = "learning_rate", .default_value = "0.3", .most = FLT_MAX,
     .help = "The factor on each new tree."},
    {TEXT(eta_schedule, TRAIN, "a number for each round, or ROUND:ETA,ROUND:ETA"),
     .help = "Changes eta from each round on, counted from 0. The last value stays."},
    {PARAM(lambda, REAL, TRAIN), .alias = "reg_lambda", .default_value = "1", .most = FLT_MAX,
     .help = "L2 penalty on leaf values."},
    {PARAM(alpha, REAL, TRAIN), .alias = "reg_alpha", .default_value = "0", .most = FLT_MAX,
     .help = "L1 penalty on leaf values."},
    {PARAM(gamma, REAL, TRAIN), .alias = "min_split_loss", .default_value = "0", .most = FLT_MAX,
     .help = "Least gain for a split."},
    {PARAM(min_child_weight, REAL, TRAIN), .default_value = "1", .most = FLT_MAX,
     .help = "Least sum of hessians in a child."},
    {PARAM(max_delta_step, REAL, TRAIN), .default_value = "0", .most = FLT_MAX,
     .help = "Largest leaf value, before eta; 0 is no limit."},
    {PARAM(colsample_bytree, REAL, TRAIN), .default_value = "1", .above_least = true, .most = 1,
     .help = "The share of features that a tree may use."},
    {PARAM(colsample_bylevel, REAL, TRAIN), .default_value = "1", .above_least = true, .most = 1,
     .help = "The share of the tree's features that a level may use."},
    {PARAM(colsample_bynode, REAL, TRAIN), .default_value = "1", .above_least = true, .most = 1,
     .help = "The share of the level's features that a split may use."},
    {TEXT(feature_weights, TRAIN, "a number for each feature, or NAME:2,NAME:0.5"),
     .help = "How likely column sampling is to draw each feature. One that is not named has 1."},
    {TEXT(monotone_constraints, TRAIN, "-1, 0 or 1 for each feature, or NAME:1,NAME:-1"),
     .help = "Features that the prediction may only rise or only fall with."},
    {TEXT(interaction_constraints, TRAIN, "lists of features, as [[0,1],[age,income]]"),
     .help = "The features on a path from the root must all be in one list."},
    {PARAM(max_cat_to_onehot, COUNT, TRAIN), .default_value = "4294967295", .least = 1,
     .most = UINT32_MAX,
     .help = "A feature with fewer categories than this is split one against the rest, as by "
             "default all are."},
    {PARAM(max_cat_threshold, COUNT, TRAIN), .default_value = "64", .least = 1, .most = INT32_MAX,
     .help = "Most categories that any other categorical split sets apart."},
    {PARAM(rate_drop, REAL, TRAIN), .default_value = "0", .most = 1,
     .help = "For DART, the share of the earlier trees that each round leaves out."},
    {PARAM(one_drop, SWITCH, TRAIN), .default_value = "false",
     .help = "Drop one tree in a round that would drop none."},
    {PARAM(skip_drop, REAL, TRAIN), .default_value = "0", .most = 1,
     .help = "The chance that a round drops nothing, even with one_drop."},
    {PARAM(sample_type, CHOICE, TRAIN), .default_value = "uniform", .choice = sample_type_name,
     .help = "Whether all trees are as likely to be dropped, or in proportion to their weights."},
    {PARAM(normalize_type, CHOICE, TRAIN), .default_value = "tree", .choice = normalize_type_name,
     .help = "Whether a new tree weighs as much as each dropped tree, or as all of them together."},
    {PARAM(uncertainty, SWITCH, TRAIN), .default_value = "false",
     .help = "Keep each leaf's variance, so that predict can give a distribution."},
    {PARAM(tree_correlation, REAL, TRAIN | PREDICT), .least = -1, .most = 1,
     .help = "With uncertainty, between a tree and those before it. Unset: log10(rows) / 100."},
    {PARAM(subsample, REAL, TRAIN), .default_value = "1", .above_least = true, .most = 1,
     .may_be_auto = true,
     .help = "The share of rows that trees are grown on. auto chooses it for the memory budgets."},
    {PARAM(sampler, CHOICE, TRAIN), .alias = "sampling_method", .default_value = "gradient",
     .help = "How a sample favours rows: by the size of their gradients, also called "
             "gradient_based; not at all; or by taking "
             "the largest gradients for certain and the rest at random."},
    {PARAM(hessian_weight, REAL, TRAIN), .default_value = "0.1", .most = 1e6,
     .help = "For the gradient sampler, w in a row's score, the root of g^2 + w h^2. In "
             "regression, h is first multiplied by the last round's mean leaf."},
    {PARAM(top_rate, REAL, TRAIN), .above_least = true, .most = 1, .below_most = true,
     .help = "For goss, the share of all rows that is taken for its gradients. Unset: half of "
             "subsample."},
    {PARAM(refit, CHOICE, TRAIN), .default_value = "splits", .choice = refit_name,
     .help = "What all the rows decide in trees grown on a sample: the last splits and the leaves; "
             "the leaves; or nothing."},
    {PARAM(trees_per_pass, COUNT, TRAIN), .default_value = "auto", .least = 1, .most = 1024,
     .may_be_auto = true,
     .help = "Rounds that are grown on each sample. auto goes by the sample's size, the trees' and "
             "eta."},
    {PARAM(seed, COUNT, TRAIN | SYNTH), .alias = "random_state", .default_value = "0",
     .most = 0x1p64, .help = "Decides every random draw, except that of a holdout."},

    {TEXT(checkpoint, TRAIN, "a file"), .free_on_resume = true,
     .help = "Where to save the run's state, at intervals and when it ends or is stopped."},
    {PARAM(checkpoint_interval, REAL, TRAIN), .default_value = "60", .most = FLT_MAX,
     .free_on_resume = true, .help = "Least seconds between checkpoints. 0 saves every round."},
    {PARAM(resume, SWITCH, TRAIN), .default_value = "false", .free_on_resume = true,
     .help = "Go on from the checkpoint, if there is one yet, to the model of an unbroken run."},

    {PARAM(output, CHOICE, PREDICT), .default_value = "value", .choice = output_name,
     .help = "Predictions; the sums before the objective's link; the likeliest class; each tree's "
             "leaf; each feature's contribution; a mean, a standard deviation and quantiles; or "
             "each pair of features' contribution."},
    {PARAM(iteration_range, REALS, PREDICT), .most = INT32_MAX,
     .help = "FIRST,END: use the rounds from FIRST to before END, counted from 0. An END of 0 is "
             "the last."},
    {PARAM(quantiles, REALS, PREDICT), .default_value = "0.05,0.5,0.95", .above_least = true,
     .most = 1, .below_most = true, .help = "Those of a distribution."},

    {PARAM(device, DEVICE, READING | DOCTOR), .default_value = "auto", .free_on_resume = true,
     .help = "Where to compute. auto takes a GPU if one works; cuda never falls back, except to "
             "pack. Several devices divide the rows."},
    {PARAM(gpu_memory, SIZE, READING), .least = 1, .most = 0x1p60, .free_on_resume = true,
     .help = "Most memory on each GPU, beyond the driver's context. Unset: 90% of what is free."},
    {PARAM(host_memory, SIZE, READING | SYNTH | PGB_JOB_INFO | PGB_JOB_VERIFY), .least = 1,
     .most = 0x1p60,
     .help = "Most host memory. Unset: 75% of what is free, on the machine and in the cgroup."},
    {PARAM(threads, COUNT, READING | SYNTH | PGB_JOB_VERIFY), .alias = "nthread", .least = 1,
     .most = 1024,
     .help = "Threads that compute. Unset, 0 or -1: one a core, within the cgroup's quota."},
    {TEXT(scratch, READING | DOCTOR | PGB_JOB_INFO, "a folder"),
     .help = "Where temporary files go. Unset: $TMPDIR, or /var/tmp. On a tmpfs they count as host "
             "memory."},
};

const size_t pgb_param_count = PGB_COUNT_OF(pgb_param_table);
_Static_assert(PGB_COUNT_OF(pgb_param_table) <= PGB_MAX_PARAMS, "each row has a source and a slot");
