/* Loads a model's description of its input columns: names, positions, categories and classes. */
#include "model/loader.h"
#include "objective/objective.h"

enum {
    MAX_LEVELS = UINT16_MAX + 1,
    MAX_TABLE_WIDTH = 2 * PGB_MAX_COLUMNS, /* leaves room for the label and other non-features */
};

/* A number in "cats" is either an integer category or one byte of a string, which is not known
 * until the object ends, so it is stored both ways. If the bytes appear under both "values" and
 * "utf8_bytes" they are stored twice, and the offsets refer only to the first copy. */
pgb_status pgb_loader_add_encoded(struct pgb_loader *loader, const char *text, size_t length)
{
    struct pgb_encoding *encoding = &loader->encoding;
    const bool negative = length > 0 && *text == '-';
    uint64_t magnitude = 0;
    if (!pgb_parse_count(text + negative, length - negative, &magnitude))
        return PGB_REFUSE_MODEL(loader, "its 'cats' field holds a non-integer");
    PGB_TRY(pgb_grow(&encoding->bytes, &encoding->byte_capacity, encoding->byte_count + 1, 1,
                     loader->error));
    encoding->bytes[encoding->byte_count++] = (char)(uint8_t)(negative ? 0 - magnitude : magnitude);
    if (encoding->offsets.count > 0 || encoding->integers.count > MAX_LEVELS)
        return PGB_OK;
    return pgb_levels_add(&encoding->integers, text, length, loader->error);
}

static pgb_status split_strings(struct pgb_loader *loader, struct pgb_levels *levels)
{
    const struct pgb_encoding *encoding = &loader->encoding;
    for (size_t level = 0; level + 1 < encoding->offsets.count; level++) {
        const double start = encoding->offsets.items[level];
        const double end = encoding->offsets.items[level + 1];
        if (!(start >= 0 && start <= end && end <= (double)encoding->byte_count))
            return PGB_REFUSE_MODEL(loader, "the offsets in its 'cats' field are out of order");
        const char *text = start < end ? encoding->bytes + (size_t)start : "";
        PGB_TRY(pgb_levels_add(levels, text, (size_t)end - (size_t)start, loader->error));
    }
    for (size_t i = 0; i < encoding->byte_count && !encoding->declares_utf8; i++)
        loader->has_suspect_names |= (uint8_t)encoding->bytes[i] > INT8_MAX;
    return PGB_OK;
}

pgb_status pgb_loader_end_encoding(struct pgb_loader *loader)
{
    struct pgb_encoding *encoding = &loader->encoding;
    PGB_TRY(pgb_grow(&loader->levels, &loader->levels_capacity, loader->levels_count + 1,
                     sizeof *loader->levels, loader->error));
    struct pgb_levels *levels = &loader->levels[loader->levels_count++];
    *levels = (struct pgb_levels){0};
    if (encoding->offsets.count > 0) {
        PGB_TRY(split_strings(loader, levels));
    } else {
        *levels = encoding->integers;
        levels->numeric = levels->count > 0;
        encoding->integers = (struct pgb_levels){0};
    }
    pgb_encoding_close(encoding);
    if (levels->count > MAX_LEVELS)
        return PGB_UNUSABLE(loader, "a feature has more than %d categories; predict with XGBoost",
                            MAX_LEVELS);
    return PGB_OK;
}

void pgb_encoding_close(struct pgb_encoding *encoding)
{
    pgb_levels_close(&encoding->integers);
    free(encoding->offsets.items);
    free(encoding->bytes);
    *encoding = (struct pgb_encoding){0};
}

/* Undoes percent-encoding in place, and returns the new length. */
static size_t percent_decode(char *text)
{
    size_t length = 0;
    for (const char *letter = text; *letter; letter++) {
        const bool escaped = *letter == '%' && letter[1] && letter[2];
        text[length++] =
            (char)(escaped ? strtol((char[]){letter[1], letter[2], 0}, NULL, 16) : *letter);
        letter += escaped ? 2 : 0;
    }
    return length;
}

/* Splits `list` at commas, percent-decodes each item, and appends it to `texts`. */
static pgb_status decode_list(char *list, struct pgb_levels *texts, pgb_error *error)
{
    while (list) {
        char *text = strsep(&list, ",");
        PGB_TRY(pgb_levels_add(texts, text, percent_decode(text), error));
    }
    return PGB_OK;
}

/* Whether all names are finite numbers in ascending order. Text that only looks numeric is sorted
 * by bytes, which may give a different order. */
static bool are_ascending_numbers(const struct pgb_levels *levels)
{
    double last = -INFINITY;
    for (uint32_t level = 0; level < levels->count; level++) {
        const char *text = levels->texts[level];
        double number = 0;
        if (!pgb_parse_double(text, strlen(text), &number) || !isfinite(number) || number < last)
            return false;
        last = number;
    }
    return levels->count > 0;
}

static bool has_non_integers(const struct pgb_levels *levels)
{
    for (uint32_t level = 0; level < levels->count; level++) {
        const char *digits = levels->texts[level] + (*levels->texts[level] == '-');
        uint64_t magnitude = 0;
        if (!pgb_parse_count(digits, strlen(digits), &magnitude) || magnitude > INT64_MAX)
            return true;
    }
    return false;
}

/* Names `columns` from "feature_names" or the list in `attribute`. Both may be absent. */
static pgb_status load_names(struct pgb_loader *loader, enum pgb_setting attribute,
                             struct pgb_column *columns, uint32_t count)
{
    struct pgb_levels *names = &loader->names;
    PGB_TRY(decode_list(loader->settings[attribute], names, loader->error));
    if (names->count > 0 && names->count != count)
        return PGB_REFUSE_MODEL(loader, "it does not have one name per column");
    for (uint32_t i = 0; i < names->count; i++) {
        columns[i].name = names->texts[i];
        names->texts[i] = NULL;
    }
    pgb_levels_close(names);
    return PGB_OK;
}

static pgb_status load_positions(const struct pgb_loader *loader, enum pgb_setting attribute,
                                 struct pgb_column *columns, uint32_t count)
{
    char *list = loader->settings[attribute];
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t position = pgb_count_in(strsep(&list, ","));
        /* Base margins that were passed from memory have no column position. */
        if (position >= loader->model->columns.table_width &&
            (position != PGB_NO_COLUMN || attribute == PGB_SETTING_POSITIONS))
            return PGB_REFUSE_MODEL(loader, "the positions of its columns do not fit its table");
        columns[i].position = (uint32_t)position;
    }
    return PGB_OK;
}

static bool setting_equals(const struct pgb_loader *loader, enum pgb_setting attribute,
                           const char *word)
{
    return loader->settings[attribute] && strcmp(loader->settings[attribute], word) == 0;
}

static pgb_status load_parse_options(const struct pgb_loader *loader)
{
    struct pgb_columns *columns = &loader->model->columns;
    char *missing = loader->settings[PGB_SETTING_MISSING];
    if (missing)
        PGB_TRY(pgb_set_text(&columns->missing, missing, percent_decode(missing), loader->error));
    char *date_format = loader->settings[PGB_SETTING_DATE_FORMAT];
    if (date_format)
        PGB_TRY(pgb_set_text(&columns->date_format, date_format, percent_decode(date_format),
                             loader->error));
    columns->loose_spelling = setting_equals(loader, PGB_SETTING_SPELLING, "loose");
    columns->absent_is_zero = setting_equals(loader, PGB_SETTING_ABSENT, "zero");
    if (!loader->settings[PGB_SETTING_INDEX_BASE])
        return PGB_OK;
    const uint64_t base = pgb_count_in(loader->settings[PGB_SETTING_INDEX_BASE]);
    const uint64_t least = pgb_count_in(loader->settings[PGB_SETTING_LEAST_INDEX]);
    if (base > 1 || least > PGB_MAX_SPARSE_COLUMNS)
        return PGB_REFUSE_MODEL(loader, "its index base or least index is out of range");
    columns->libsvm = (struct pgb_libsvm_origin){
        .is_libsvm = true,
        .weighted = setting_equals(loader, PGB_SETTING_WEIGHTED, "true"),
        .index_base = (uint32_t)base,
        .least_index = (uint32_t)least,
    };
    return PGB_OK;
}

static uint64_t count_items(const char *list)
{
    uint64_t count = 1;
    for (; *list; list++)
        count += *list == ',';
    return count;
}

static pgb_status load_features(struct pgb_loader *loader)
{
    struct pgb_columns *columns = &loader->model->columns;
    const char *positions = loader->settings[PGB_SETTING_POSITIONS];
    const uint64_t outer_count = pgb_count_in(loader->settings[PGB_SETTING_NUM_FEATURE]);
    const uint64_t width =
        positions ? pgb_count_in(loader->settings[PGB_SETTING_TABLE_WIDTH]) : outer_count;
    /* For very wide LIBSVM input, the model keeps only the columns listed in `positions`. */
    const bool has_gaps =
        positions && loader->settings[PGB_SETTING_INDEX_BASE] && width > PGB_MAX_COLUMNS;
    const uint64_t features = has_gaps ? count_items(positions) : outer_count;
    if (features < 1 || features > PGB_MAX_COLUMNS ||
        width > (has_gaps ? PGB_MAX_SPARSE_COLUMNS : MAX_TABLE_WIDTH))
        return PGB_UNUSABLE(loader, "its number of features is not from 1 to %d; train it on fewer",
                            PGB_MAX_COLUMNS);
    PGB_TRY(pgb_columns_create(columns, (uint32_t)features, loader->error));
    columns->table_width = (uint32_t)width;
    PGB_TRY(load_parse_options(loader));
    if (positions)
        PGB_TRY(load_positions(loader, PGB_SETTING_POSITIONS, columns->features,
                               columns->feature_count));
    if (!has_gaps)
        return load_names(loader, PGB_SETTING_NAMES, columns->features, columns->feature_count);
    for (uint32_t feature = 1; feature < columns->feature_count; feature++)
        if (columns->features[feature].position <= columns->features[feature - 1].position)
            return PGB_REFUSE_MODEL(loader, "the positions of its features do not ascend");
    return pgb_columns_name_by_position(columns, loader->error);
}

static pgb_status load_categories(struct pgb_loader *loader)
{
    const struct pgb_columns *columns = &loader->model->columns;
    const bool is_pageboost_model = loader->settings[PGB_SETTING_VERSION] != NULL;
    if ((loader->categorical.count > 0 && loader->categorical.count != columns->feature_count) ||
        (loader->levels_count > 0 && loader->levels_count != columns->feature_count))
        return PGB_REFUSE_MODEL(loader, "feature_types or cats does not match its features");
    /* XGBoost 3.2 counts characters, not bytes, in its offsets, which corrupts non-ASCII names. */
    if (loader->has_suspect_names && !is_pageboost_model)
        return PGB_UNUSABLE(loader,
                            "it has categories that are not ASCII, which this version of XGBoost "
                            "may have saved incorrectly; %s",
                            "train it again with XGBoost 3.5 or pageboost");
    for (size_t feature = 0; feature < loader->categorical.count; feature++)
        columns->features[feature].categorical = loader->categorical.items[feature] > 0;
    for (size_t feature = 0; feature < loader->levels_count; feature++) {
        struct pgb_column *column = &columns->features[feature];
        column->levels = loader->levels[feature];
        column->categorical |= column->levels.count > 0;
        /* The format stores non-integer numeric categories as strings; mark them numeric again. */
        column->levels.numeric |= is_pageboost_model && are_ascending_numbers(&column->levels) &&
                                  has_non_integers(&column->levels);
    }
    loader->levels_count = 0;
    return PGB_OK;
}

static pgb_status load_time_columns(const struct pgb_loader *loader)
{
    const struct pgb_columns *columns = &loader->model->columns;
    for (char *list = loader->settings[PGB_SETTING_TIMES]; list;) {
        const uint64_t feature = pgb_count_in(strsep(&list, ","));
        if (feature >= columns->feature_count || columns->features[feature].categorical)
            return PGB_REFUSE_MODEL(loader, "pageboost_times lists a feature that is not numeric");
        columns->features[feature].holds_times = true;
    }
    return PGB_OK;
}

static pgb_status load_labels(struct pgb_loader *loader)
{
    struct pgb_columns *columns = &loader->model->columns;
    struct pgb_levels *names = &loader->names;
    const uint32_t targets = pgb_target_count(&loader->model->objective);
    PGB_TRY(pgb_columns_add_extra_labels(columns, targets - 1, loader->error));
    PGB_TRY(decode_list(loader->settings[PGB_SETTING_LABEL], names, loader->error));
    if (names->count > 0 && names->count != targets)
        return PGB_REFUSE_MODEL(loader, "it does not have one name per column");
    for (uint32_t target = 0; target < names->count; target++)
        PGB_TRY(pgb_column_set(pgb_label_column(columns, target), names->texts[target],
                               PGB_NO_COLUMN, loader->error));
    pgb_levels_close(names);
    return PGB_OK;
}

/* Names the label's column and its companions. Their positions are not stored. */
static pgb_status load_roles(struct pgb_loader *loader)
{
    struct pgb_columns *columns = &loader->model->columns;
    PGB_TRY(load_labels(loader));
    PGB_TRY(load_names(loader, PGB_SETTING_WEIGHT, &columns->weight, 1));
    PGB_TRY(load_names(loader, PGB_SETTING_UPPER_LABEL, &columns->upper_label, 1));
    return load_names(loader, PGB_SETTING_GROUP, &columns->group, 1);
}

static pgb_status load_classes(const struct pgb_loader *loader)
{
    struct pgb_column *label = &loader->model->columns.label;
    PGB_TRY(decode_list(loader->settings[PGB_SETTING_CLASSES], &label->levels, loader->error));
    label->categorical = label->levels.count > 0;
    label->levels.numeric = are_ascending_numbers(&label->levels);
    if (label->levels.count > pgb_class_count(&loader->model->objective) ||
        (label->categorical && loader->model->columns.extra_label_count > 0))
        return PGB_REFUSE_MODEL(loader, "it names more classes than it has");
    return PGB_OK;
}

static pgb_status load_base_margins(struct pgb_loader *loader)
{
    struct pgb_columns *columns = &loader->model->columns;
    const uint32_t count = loader->model->objective.outputs;
    if (!loader->settings[PGB_SETTING_MARGIN_POSITIONS])
        return PGB_OK;
    PGB_TRY(pgb_columns_add_base_margins(columns, count, loader->error));
    PGB_TRY(load_positions(loader, PGB_SETTING_MARGIN_POSITIONS, columns->base_margins, count));
    return load_names(loader, PGB_SETTING_MARGIN_NAMES, columns->base_margins, count);
}

pgb_status pgb_loader_finish_columns(struct pgb_loader *loader)
{
    PGB_TRY(load_features(loader));
    PGB_TRY(load_categories(loader));
    PGB_TRY(load_time_columns(loader));
    PGB_TRY(load_roles(loader));
    PGB_TRY(load_classes(loader));
    return load_base_margins(loader);
}
