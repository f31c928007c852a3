/* Computes and compares fingerprints: the parameters and the digests of the data that decide a
 * run's trees. */
#include <inttypes.h>

#include "base/digest.h"
#include "params/table.h"
#include "train/trainer.h"

/* Whether a parameter belongs in the fingerprint. Packing parameters do not, because their effect
 * shows in the data's digests. */
static bool decides_trees(const struct pgb_param *param)
{
    return param->jobs & PGB_JOB_TRAIN && !(param->jobs & PGB_JOB_PACK) && !param->free_on_resume;
}

static pgb_status append(struct pgb_fingerprint *fingerprint, size_t *capacity, const char *text,
                         pgb_error *error)
{
    const size_t bytes = strlen(text) + 1;
    PGB_TRY(
        pgb_grow(&fingerprint->settings, capacity, fingerprint->settings_bytes + bytes, 1, error));
    memcpy(fingerprint->settings + fingerprint->settings_bytes, text, bytes);
    fingerprint->settings_bytes += bytes;
    return PGB_OK;
}

pgb_status pgb_fingerprint_settings(struct pgb_fingerprint *fingerprint,
                                    const struct pgb_params *params, pgb_error *error)
{
    size_t capacity = 0;
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        struct pgb_value_text room;
        if (!decides_trees(param))
            continue;
        PGB_TRY(append(fingerprint, &capacity, param->name, error));
        PGB_TRY(append(fingerprint, &capacity, pgb_format_value(param, params, &room), error));
    }
    return PGB_OK;
}

/* Returns the value that `fingerprint` lists for the parameter `wanted`, or NULL. */
static const char *find_value(const struct pgb_fingerprint *fingerprint, const char *wanted)
{
    const char *end = fingerprint->settings + fingerprint->settings_bytes;
    for (const char *name = fingerprint->settings; name < end;) {
        const char *value = name + strlen(name) + 1;
        if (value == end)
            break;
        if (strcmp(name, wanted) == 0)
            return value;
        name = value + strlen(value) + 1;
    }
    return NULL;
}

bool pgb_fingerprint_has_setting(const struct pgb_fingerprint *fingerprint, const char *name)
{
    return find_value(fingerprint, name) != NULL;
}

/* The parameter's value in `fingerprint`. One that is not listed has its default. */
static const char *value_in(const struct pgb_fingerprint *fingerprint,
                            const struct pgb_param *param)
{
    const char *value = find_value(fingerprint, param->name);
    return value ? value : param->default_value ? param->default_value : "";
}

void pgb_fingerprint_remove_setting(struct pgb_fingerprint *fingerprint, const char *name,
                                    const char *value)
{
    char entry[2 * PGB_LONGEST_PARAM_NAME];
    const int bytes = snprintf(entry, sizeof entry, "%s%c%s", name, '\0', value) + 1;
    char *found = memmem(fingerprint->settings, fingerprint->settings_bytes, entry, (size_t)bytes);
    if (!found)
        return;
    fingerprint->settings_bytes -= (size_t)bytes;
    memmove(found, found + bytes,
            fingerprint->settings_bytes - (size_t)(found - fingerprint->settings));
}

bool pgb_settings_differ(const struct pgb_fingerprint *saved, const struct pgb_fingerprint *now,
                         struct pgb_difference *first)
{
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        const char *was = value_in(saved, param);
        const char *is = value_in(now, param);
        if (!decides_trees(param) || strcmp(was, is) == 0)
            continue;
        if (strcmp(param->name, "refit") == 0 && !find_value(saved, "refit"))
            continue; /* a run from before the refit may go on with any kind, or none */
        *first = (struct pgb_difference){param->name, *was ? was : "unset", *is ? is : "unset"};
        return true;
    }
    return false;
}

pgb_status pgb_check_settings(const struct pgb_fingerprint *saved,
                              const struct pgb_fingerprint *now, const char *path, pgb_error *error)
{
    struct pgb_difference other;
    if (!pgb_settings_differ(saved, now, &other))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    PGB_ANOTHER_RUN("its @{%s} is %.200s, and this run's is %.200s"), path,
                    other.param, other.was, other.is);
}

static void describe_data(uint64_t fields[PGB_FINGERPRINT_COUNT], const struct pgb_pagefile *file)
{
    const struct pgb_schema *schema = &file->schema;
    uint64_t names = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->columns.features[feature].name)
            names = pgb_hash_text(names, schema->columns.features[feature].name);
    fields[PGB_FINGERPRINT_ROWS] = file->rows;
    fields[PGB_FINGERPRINT_FEATURES] = schema->columns.feature_count;
    fields[PGB_FINGERPRINT_MAX_BIN] = schema->max_bin;
    fields[PGB_FINGERPRINT_NAMES] = names;
    fields[PGB_FINGERPRINT_LABELS] =
        pgb_hash_levels(file->digests[PGB_SECTION_LABELS], &schema->columns.label.levels);
    fields[PGB_FINGERPRINT_WEIGHTS] = file->digests[PGB_SECTION_WEIGHTS];
    fields[PGB_FINGERPRINT_OFFSETS] = file->digests[PGB_SECTION_OFFSETS];
    fields[PGB_FINGERPRINT_GROUPS] = file->digests[PGB_SECTION_GROUPS];
    fields[PGB_FINGERPRINT_VALUES] = pgb_schema_digest(schema, file->digests[PGB_SECTION_BINS]);
}

void pgb_fingerprint_inputs(struct pgb_fingerprint *fingerprint, const pgb_trainer *trainer)
{
    uint64_t *fields = fingerprint->fields;
    describe_data(fields, trainer->file);
    fields[PGB_FINGERPRINT_SETS] = trainer->scorer_count;
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        uint64_t own[PGB_FINGERPRINT_COUNT] = {0};
        describe_data(own, trainer->scorers[set].file);
        fields[PGB_FINGERPRINT_VALIDATION] =
            pgb_hash_bytes(fields[PGB_FINGERPRINT_VALIDATION], own, sizeof own);
    }
    fields[PGB_FINGERPRINT_INITIAL_MODEL] = trainer->initial.model != NULL;
    fields[PGB_FINGERPRINT_CUSTOM] = trainer->objective.custom != NULL;
}

pgb_status pgb_check_inputs(const struct pgb_fingerprint *saved, const struct pgb_fingerprint *now,
                            const char *path, pgb_error *error)
{
    static const char *const subjects[PGB_FINGERPRINT_COUNT] = {
        [PGB_FINGERPRINT_ROWS] = "number of rows",
        [PGB_FINGERPRINT_FEATURES] = "number of features",
        [PGB_FINGERPRINT_MAX_BIN] = "@{max_bin}",
        [PGB_FINGERPRINT_SETS] = "number of validation sets",
        [PGB_FINGERPRINT_NAMES] = "the features have other names",
        [PGB_FINGERPRINT_LABELS] = "the rows have other labels",
        [PGB_FINGERPRINT_WEIGHTS] = "the rows have other weights",
        [PGB_FINGERPRINT_OFFSETS] = "the rows have other base margins",
        [PGB_FINGERPRINT_GROUPS] = "the rows are in other query groups",
        [PGB_FINGERPRINT_VALUES] = "the features have other values, categories or cuts",
        [PGB_FINGERPRINT_VALIDATION] = "a validation set has other rows",
        [PGB_FINGERPRINT_INITIAL_MODEL] = "only one of the two has an @{xgb_model}",
        [PGB_FINGERPRINT_CUSTOM] = "only one of the two has a custom objective",
    };
    for (int field = 0; field < PGB_FINGERPRINT_COUNT; field++) {
        if (saved->fields[field] == now->fields[field])
            continue;
        if (field >= PGB_FINGERPRINT_NAMES)
            return PGB_FAIL(error, PGB_ERROR_DATA, PGB_ANOTHER_RUN("%s"), path, subjects[field]);
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        PGB_ANOTHER_RUN("its %s is %" PRIu64 ", and this run's is %" PRIu64), path,
                        subjects[field], saved->fields[field], now->fields[field]);
    }
    return PGB_OK;
}
