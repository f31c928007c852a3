/* Checks that a data set's labels suit an objective or a metric, and converts a classifier's labels
 * to class numbers. The checks use the page file's label summary, and read no rows. */
#include <float.h>

#include "objective/private.h"

/* The valid values for each kind of label. Class labels have their own check below. */
static const struct {
    float least;
    float greatest;
    bool whole;
    const char *words;
    const char *remedy;
} ranges[] = {
    [PGB_ANY_NUMBER] = {-FLT_MAX, FLT_MAX, false, "finite", "correct it"},
    [PGB_ABOVE_MINUS_ONE] = {-1 + FLT_EPSILON / 2, FLT_MAX, false, "above -1",
                             "shift the labels, or correct it"},
    [PGB_NOT_NEGATIVE] = {0, FLT_MAX, false, "0 or more", "shift the labels, or correct it"},
    [PGB_POSITIVE] = {FLT_TRUE_MIN, FLT_MAX, false, "above 0", "shift the labels, or correct it"},
    [PGB_NOT_ZERO] = {-FLT_MAX, FLT_MAX, false, "above or below 0",
                      "leave such rows out, or use mae"},
    [PGB_PROBABILITY] = {0, 1, false, "from 0 to 1", "write the two classes as 0 and 1"},
    [PGB_ZERO_OR_ONE] = {0, 1, true, "0 or 1", "write relevance as 0 or 1, or use ndcg for grades"},
    [PGB_GRADE] = {0, 31, true, "a whole number from 0 to 31",
                   "pass @{ndcg_exp_gain=false} to make the label itself the gain"},
    [PGB_TIME] = {FLT_TRUE_MIN, FLT_MAX, false, "above 0", "shift the labels, or correct it"},
};

pgb_status pgb_check_label_range(const struct pgb_label_summary *labels, enum pgb_label_kind kind,
                                 const struct pgb_objective *objective, const char *needed_by,
                                 pgb_error *error)
{
    if (kind == PGB_GRADE && !objective->exponential_gain)
        kind = PGB_NOT_NEGATIVE;
    const struct pgb_label_example *example = NULL;
    if (labels->least.label < ranges[kind].least ||
        (kind == PGB_NOT_ZERO && labels->least.label == 0))
        example = &labels->least;
    else if (labels->greatest.label > ranges[kind].greatest)
        example = &labels->greatest;
    else if (ranges[kind].whole && labels->fraction.label != 0)
        example = &labels->fraction;
    else
        return PGB_OK;
    const bool of_classes = kind == PGB_ZERO_OR_ONE && pgb_target_count(objective) > 1;
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s: the label %s is not %s, as %s needs; %s",
                    example->origin, pgb_float_text(example->label).text, ranges[kind].words,
                    needed_by, ranges[of_classes ? PGB_PROBABILITY : kind].remedy);
}

/* Returns the text that a stored label stands for, or NULL if the file's labels are numbers. */
static const char *label_name(const struct pgb_pagefile *data, float label)
{
    const struct pgb_levels *names = &data->schema.columns.label.levels;
    return label >= 0 && label < (float)names->count ? names->texts[(uint32_t)label] : NULL;
}

struct citation {
    char text[sizeof(struct pgb_label_example) + 80];
};

/* Returns "ORIGIN: the label X", to start an error message. `origin` says where the label was read,
 * and is left out if it is NULL or the label is text. */
static struct citation cite_label(const struct pgb_pagefile *data, float label, const char *origin)
{
    const char *name = label_name(data, label);
    struct citation citation;
    if (name)
        snprintf(citation.text, sizeof citation.text, "the label '%.64s'", name);
    else
        snprintf(citation.text, sizeof citation.text, "%.320s%sthe label %s", origin ? origin : "",
                 origin ? ": " : "", pgb_float_text(label).text);
    return citation;
}

static pgb_status check_base_margins(const struct pgb_model_parts *model,
                                     const struct pgb_pagefile *data, pgb_error *error)
{
    const uint32_t count = data->schema.columns.base_margin_count;
    if (count == model->objective->outputs ||
        (count == 0 && model->columns->base_margin_count == 0))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the rows have %u base margin%s each, and the model has %u output%s; give "
                    "@{base_margin} a column for each",
                    count, count == 1 ? "" : "s", model->objective->outputs,
                    model->objective->outputs == 1 ? "" : "s");
}

/* Checks a file's labels, label bounds and base margins against the objective. Class and ranking
 * labels have further checks. A dry run's size estimate has no labels to check. */
static pgb_status check_labels(const struct pgb_model_parts *model, const struct pgb_pagefile *data,
                               pgb_error *error)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[model->objective->id];
    const struct pgb_levels *levels = &data->schema.columns.label.levels;
    const bool bounded = pgb_columns_have_upper_label(&data->schema.columns);
    if (pgb_pagefile_is_estimate(data))
        return PGB_OK;
    PGB_TRY(pgb_check_same_targets(model->columns, data, error));
    PGB_TRY(check_base_margins(model, data, error));
    if (bounded && descriptor->labels != PGB_TIME)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "upper bounds on labels have no meaning for %s; leave @{label_upper_bound} "
                        "out, or pass @{objective=survival:aft}",
                        descriptor->name);
    if (descriptor->classifies && data->schema.columns.label.holds_times)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the labels are dates or durations, and so were read as numbers; to have "
                        "them as classes, name their column in @{categorical}");
    if (descriptor->classifies && pgb_target_count(model->objective) == 1)
        return PGB_OK;
    if (levels->count > 0)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s names a class, and %s needs a number; correct it, or pass @{objective=%s}",
            cite_label(data, data->labels.greatest.label, data->labels.greatest.origin).text,
            descriptor->name, levels->count > 2 ? "multi:softprob" : "binary:logistic");
    if (descriptor->gradients == PGB_GRADIENTS_OF_PAIRS)
        return PGB_OK;
    return pgb_check_label_range(&data->labels, bounded ? PGB_NOT_NEGATIVE : descriptor->labels,
                                 model->objective, descriptor->name, error);
}

pgb_status pgb_check_ranking_data(const struct pgb_objective *objective,
                                  const struct pgb_pagefile *data, pgb_error *error)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[objective->id];
    if (data->groups == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s compares the rows of a query, and this data has no queries; name the "
                        "column of their ids with @{group}",
                        descriptor->name);
    return pgb_check_label_range(&data->labels, descriptor->labels, objective, descriptor->name,
                                 error);
}

/* Labels are stored as floats, which cannot tell neighbouring integers apart from 2^24 upwards. */
static const float FIRST_INEXACT_LABEL = 0x1p24F;

/* Parses `text` as a number, or returns NaN if it is not a number. */
static float parse_number(const char *text)
{
    float number = 0;
    return pgb_parse_float(text, strlen(text), &number) ? number : NAN;
}

/* Returns whether training can use a label without renumbering it: as a probability for the
 * logistic objectives, and otherwise as a class number. */
static bool is_usable_as_is(const struct pgb_classes *classes, float label)
{
    if (classes->descriptor->labels == PGB_PROBABILITY)
        return label >= 0 && label <= 1;
    return label >= 0 && label < (float)classes->count && label == floorf(label);
}

/* Returns one label that training cannot use without renumbering, or NULL if there is none. */
static const struct pgb_label_example *find_unusable_label(const struct pgb_classes *classes,
                                                           const struct pgb_label_summary *labels)
{
    const struct pgb_label_example *examples[] = {&labels->least, &labels->greatest,
                                                  &labels->fraction};
    for (size_t i = 0; i < PGB_COUNT_OF(examples); i++)
        if (!is_usable_as_is(classes, examples[i]->label))
            return examples[i];
    return NULL;
}

static pgb_status add_name(struct pgb_levels *names, const char *text, pgb_error *error)
{
    return pgb_levels_add(names, text, strlen(text), error);
}

/* Formats a numeric label as a class name. A whole number is written in full, with no exponent. */
static struct pgb_short_text format_label(float label)
{
    struct pgb_short_text name = pgb_float_text(label);
    if (label == floorf(label))
        snprintf(name.text, sizeof name.text, "%d", (int)label);
    return name;
}

/* Makes the file's distinct numeric labels the class names. */
static pgb_status name_classes_by_value(struct pgb_levels *names, const struct pgb_pagefile *data,
                                        pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    const struct pgb_label_example *farthest =
        labels->greatest.label > -labels->least.label ? &labels->greatest : &labels->least;
    if (fabsf(farthest->label) >= FIRST_INEXACT_LABEL)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is too large to store exactly as a float; name the label's "
                        "column in @{categorical}, or number the classes from 0",
                        cite_label(data, farthest->label, farthest->origin).text);
    names->numeric = true;
    for (uint32_t i = 0; i < labels->distinct_count; i++)
        PGB_TRY(add_name(names, format_label(labels->distinct[i]).text, error));
    return PGB_OK;
}

/* Fails with a message that the labels have the wrong number of classes. `found` is the number of
 * distinct labels, or 0 if there were too many to count. */
static pgb_status refuse_count(const struct pgb_classes *classes, const struct pgb_pagefile *data,
                               const struct pgb_label_example *example, uint32_t found,
                               uint32_t wanted, pgb_error *error)
{
    const bool binary = classes->descriptor->labels != PGB_CLASS;
    const struct citation label = cite_label(data, example->label, example->origin);
    if (found == 1)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s is the only one in the data, so there are no classes to tell apart; check @{label}",
            label.text);
    if (found == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is one of more than %d, too many to be classes; check @{label}, or "
                        "choose an @{objective} for regression",
                        label.text, PGB_MAX_OUTPUTS);
    return PGB_FAIL(
        error, PGB_ERROR_DATA,
        "%s is one of %u distinct labels, and %s has %u classes; correct the labels, or %s",
        label.text, found, binary ? classes->descriptor->name : "@{num_class}", wanted,
        binary ? "pass @{objective=multi:softprob}" : "leave @{num_class} out");
}

/* Finds the classes of a new model from its labels. On entry `classes->count` is the required
 * number of classes, or 0 to accept any number. */
static pgb_status find_classes(struct pgb_classes *classes, const struct pgb_pagefile *data,
                               pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    const uint32_t named = data->schema.columns.label.levels.count;
    const uint32_t found = named ? named : labels->distinct_count;
    const uint32_t wanted = classes->count;
    classes->count = wanted ? wanted : found;
    const struct pgb_label_example *unusable =
        named ? &labels->greatest : find_unusable_label(classes, labels);
    if (!unusable && classes->count > 1)
        return PGB_OK;
    if (found < 2 || found > PGB_MAX_OUTPUTS || found != classes->count)
        return refuse_count(classes, data, unusable ? unusable : &labels->least,
                            found > PGB_MAX_OUTPUTS ? 0 : found, wanted, error);
    return named ? PGB_OK : name_classes_by_value(classes->names, data, error);
}

static pgb_status parse_names(struct pgb_classes *classes, pgb_error *error)
{
    const struct pgb_levels *names = classes->names;
    free(classes->numbers);
    classes->numbers = NULL;
    if (!names->numeric)
        return PGB_OK;
    PGB_TRY(PGB_NEW(classes->numbers, names->count, error));
    for (uint32_t i = 0; i < names->count; i++)
        classes->numbers[i] = parse_number(names->texts[i]);
    return PGB_OK;
}

/* Collects in `added` the labels that are not yet classes of the continued model. It leaves out
 * fractions, and words when the classes are numeric, because those are probably mistakes. */
static pgb_status name_new_classes(struct pgb_levels *added, const struct pgb_classes *classes,
                                   const struct pgb_pagefile *data, pgb_error *error)
{
    const struct pgb_levels *known = classes->names;
    added->numeric = known->numeric || known->count == 0;
    for (uint32_t i = 0; i < data->labels.distinct_count; i++) {
        const float label = data->labels.distinct[i];
        const char *text = label_name(data, label);
        const float number = text ? parse_number(text) : label;
        const bool is_whole =
            number == floorf(number) && (text || fabsf(label) < FIRST_INEXACT_LABEL);
        if (isnan(pgb_class_of(classes, data, label)) && (added->numeric ? is_whole : text != NULL))
            PGB_TRY(add_name(added, text ? text : format_label(label).text, error));
    }
    return PGB_OK;
}

/* Returns whether the names are exactly "0", "1", "2" and so on. */
static bool are_class_numbers(const struct pgb_levels *names)
{
    bool counts = true;
    for (uint32_t i = 0; counts && i < names->count; i++)
        counts = strcmp(names->texts[i], format_label((float)i).text) == 0;
    return counts;
}

/* Merges the `added` classes into the sorted `names`, and records each class's previous number in
 * `classes->old_outputs`. `old` receives the previous names. */
static pgb_status merge_classes(struct pgb_classes *classes, struct pgb_levels *names,
                                struct pgb_levels *old, const struct pgb_levels *added,
                                pgb_error *error)
{
    const bool was_named = names->count > 0;
    names->numeric = added->numeric;
    while (names->count < classes->count)
        PGB_TRY(add_name(names, format_label((float)names->count).text, error));
    PGB_TRY(pgb_levels_copy(old, names, error));
    PGB_TRY(pgb_merge_levels(names, added, error));
    PGB_TRY(pgb_match_levels(names, old, &classes->old_outputs, error));
    classes->count = names->count;
    if (!was_named && are_class_numbers(names))
        pgb_levels_close(names);
    return parse_names(classes, error);
}

/* Adds the data's new classes to those of a continued model. Labels that cannot become classes are
 * skipped here, and check_classes then refuses them. */
static pgb_status add_classes(struct pgb_classes *classes, struct pgb_levels *names,
                              const struct pgb_pagefile *data, pgb_error *error)
{
    struct pgb_levels added = {0};
    struct pgb_levels old = {0};
    pgb_status status = name_new_classes(&added, classes, data, error);
    if (status == PGB_OK && added.count > 0 && classes->count + added.count <= PGB_MAX_OUTPUTS)
        status = merge_classes(classes, names, &old, &added, error);
    pgb_levels_close(&added);
    pgb_levels_close(&old);
    return status;
}

pgb_status pgb_classes_choose(struct pgb_classes *classes, const struct pgb_model_parts *model,
                              const struct pgb_pagefile *data,
                              const struct pgb_model_parts *initial, pgb_error *error)
{
    struct pgb_levels *names = &model->columns->label.levels;
    *classes =
        (struct pgb_classes){.descriptor = &pgb_objectives[model->objective->id], .names = names};
    const bool binary = classes->descriptor->labels != PGB_CLASS;
    const uint32_t outputs = (initial ? initial : model)->objective->outputs;
    classes->count = binary ? 2 : outputs > 1 ? outputs : 0;
    if (initial)
        PGB_TRY(pgb_levels_copy(names, &initial->columns->label.levels, error));
    else if (!pgb_pagefile_is_estimate(data))
        PGB_TRY(find_classes(classes, data, error));
    PGB_TRY(parse_names(classes, error));
    if (initial && !binary)
        PGB_TRY(add_classes(classes, names, data, error));
    model->objective->outputs = binary ? 1 : classes->count;
    return PGB_OK;
}

static int compare_texts(const void *text, const void *name)
{
    return strcmp(text, *(char *const *)name);
}

/* Returns the number of the class called `text`, or NaN. Different long numbers can round to the
 * same float, so the search by value is followed by a comparison of the texts. */
static float class_named(const struct pgb_classes *classes, const char *text)
{
    const struct pgb_levels *names = classes->names;
    if (!names->numeric) {
        char **name = bsearch(text, names->texts, names->count, sizeof *name, compare_texts);
        return name ? (float)(name - names->texts) : NAN;
    }
    const float number = parse_number(text);
    for (uint32_t place = pgb_find_bin(classes->numbers, names->count, number) + 1;
         place-- > 0 && classes->numbers[place] == number;)
        if (strcmp(names->texts[place], text) == 0)
            return (float)place;
    return NAN;
}

float pgb_class_of(const struct pgb_classes *classes, const struct pgb_pagefile *data, float label)
{
    const struct pgb_levels *names = classes->names;
    const char *text = label_name(data, label);
    if (names->count == 0) {
        const float number = text ? parse_number(text) : label;
        return is_usable_as_is(classes, number) ? number : NAN;
    }
    if (text && label < (float)names->count && strcmp(names->texts[(uint32_t)label], text) == 0)
        return label;
    if (text)
        return class_named(classes, text);
    if (!names->numeric || fabsf(label) >= FIRST_INEXACT_LABEL)
        return NAN;
    const uint32_t place = pgb_find_bin(classes->numbers, names->count, label);
    return classes->numbers[place] == label ? (float)place : NAN;
}

static pgb_status check_is_class(const struct pgb_classes *classes, const struct pgb_pagefile *data,
                                 float label, const char *origin, pgb_error *error)
{
    const float number = pgb_class_of(classes, data, label);
    if (isnan(number))
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s is not one of the model's %u classes; correct it, or train on rows that have it",
            cite_label(data, label, origin).text, classes->count);
    if (data->schema.stride[PGB_SECTION_LABELS] == 1 && number > UINT8_MAX)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is class %s, and this file's labels have room only for classes below "
                        "256; number the classes from 0",
                        cite_label(data, label, origin).text, pgb_float_text(number).text);
    return PGB_OK;
}

/* The smallest, largest and first fractional labels are checked first, because the page file
 * records their input lines for the error message. */
static pgb_status check_classes(const struct pgb_classes *classes, const struct pgb_pagefile *data,
                                pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    if (pgb_pagefile_is_estimate(data))
        return PGB_OK;
    PGB_TRY(check_is_class(classes, data, labels->least.label, labels->least.origin, error));
    PGB_TRY(check_is_class(classes, data, labels->greatest.label, labels->greatest.origin, error));
    if (labels->fraction.label != 0)
        PGB_TRY(
            check_is_class(classes, data, labels->fraction.label, labels->fraction.origin, error));
    if (labels->distinct_count == 0 && classes->names->count > 0)
        return refuse_count(classes, data, &labels->greatest, 0, classes->count, error);
    for (uint32_t i = 0; i < labels->distinct_count; i++)
        PGB_TRY(check_is_class(classes, data, labels->distinct[i], NULL, error));
    return PGB_OK;
}

pgb_status pgb_objective_check_labels(const struct pgb_objective_state *state,
                                      const struct pgb_pagefile *data, pgb_error *error)
{
    PGB_TRY(check_labels(&state->model, data, error));
    return state->classes.descriptor ? check_classes(&state->classes, data, error) : PGB_OK;
}

/* Declares the memory for numeric class names: the model's copy, the copy in the model that the
 * caller receives, and the names as floats. */
void pgb_classes_declare_buffers(const struct pgb_classes *classes, struct pgb_plan *plan)
{
    const uint64_t class_bytes = 2 * (uint64_t)(PGB_LEVEL_BYTES + PGB_FLOAT_CHARS) + sizeof(float);
    if (classes->numbers)
        pgb_plan_add(plan, PGB_ON_HOST, "classes", classes->count * class_bytes, NULL);
}

/* Replaces a page's labels with class numbers. A label that is not a class can occur only in a
 * corrupt file, and becomes class 0 so that training never sees NaN. */
static void relabel(const void *context, const struct pgb_pagefile *file, void *labels,
                    uint32_t rows)
{
    uint8_t *bytes = labels;
    float *floats = labels;
    for (uint32_t row = 0; row < rows; row++)
        if (file->schema.stride[PGB_SECTION_LABELS] == 1)
            bytes[row] = (uint8_t)pgb_at_least(pgb_class_of(context, file, bytes[row]), 0);
        else
            floats[row] = pgb_at_least(pgb_class_of(context, file, floats[row]), 0);
}

void pgb_classes_attach(const struct pgb_classes *classes, struct pgb_prefetcher *prefetcher)
{
    const struct pgb_label_summary *labels = &prefetcher->file->labels;
    prefetcher->relabel_context = classes;
    for (uint32_t i = 0; i < labels->distinct_count; i++)
        if (pgb_class_of(classes, prefetcher->file, labels->distinct[i]) != labels->distinct[i])
            prefetcher->relabel = relabel;
}
