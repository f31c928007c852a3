/* See identity.h. */
#include "train/identity.h"

#include <inttypes.h>

#include "base/digest.h"
#include "params/table.h"
#include "train/trainer.h"

/* Those of packing show in the data. */
static bool decides_trees(const struct pgb_param *param)
{
    return param->jobs & PGB_JOB_TRAIN && !(param->jobs & PGB_JOB_PACK) && !param->free_on_resume;
}

static pgb_status append(struct pgb_identity *identity, size_t *capacity, const char *text,
                         pgb_error *error)
{
    const size_t bytes = strlen(text) + 1;
    PGB_TRY(pgb_grow(&identity->settings, capacity, identity->settings_bytes + bytes, 1, error));
    memcpy(identity->settings + identity->settings_bytes, text, bytes);
    identity->settings_bytes += bytes;
    return PGB_OK;
}

pgb_status pgb_identify_settings(struct pgb_identity *identity, const struct pgb_params *params,
                                 pgb_error *error)
{
    size_t capacity = 0;
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        struct pgb_value_text room;
        if (!decides_trees(param))
            continue;
        PGB_TRY(append(identity, &capacity, param->name, error));
        PGB_TRY(append(identity, &capacity, pgb_spell_value(param, params, &room), error));
    }
    return PGB_OK;
}

/* A checkpoint that is older than a parameter had its default. */
static const char *value_in(const struct pgb_identity *identity, const struct pgb_param *param)
{
    const char *end = identity->settings + identity->settings_bytes;
    for (const char *name = identity->settings; name < end;) {
        const char *value = name + strlen(name) + 1;
        if (value == end)
            break;
        if (strcmp(name, param->name) == 0)
            return value;
        name = value + strlen(value) + 1;
    }
    return param->default_value ? param->default_value : "";
}

void pgb_unlist_setting(struct pgb_identity *identity, const char *name, const char *value)
{
    char entry[2 * PGB_LONGEST_PARAM_NAME];
    const int bytes = snprintf(entry, sizeof entry, "%s%c%s", name, '\0', value) + 1;
    char *found = memmem(identity->settings, identity->settings_bytes, entry, (size_t)bytes);
    if (!found)
        return;
    identity->settings_bytes -= (size_t)bytes;
    memmove(found, found + bytes, identity->settings_bytes - (size_t)(found - identity->settings));
}

bool pgb_settings_differ(const struct pgb_identity *saved, const struct pgb_identity *now,
                         struct pgb_difference *first)
{
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        const char *was = value_in(saved, param);
        const char *is = value_in(now, param);
        if (!decides_trees(param) || strcmp(was, is) == 0)
            continue;
        *first = (struct pgb_difference){pgb_option_text(param->name), *was ? was : "unset",
                                         *is ? is : "unset"};
        return true;
    }
    return false;
}

pgb_status pgb_check_settings(const struct pgb_identity *saved, const struct pgb_identity *now,
                              const char *path, pgb_error *error)
{
    struct pgb_difference other;
    if (!pgb_settings_differ(saved, now, &other))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    PGB_ANOTHER_RUN("its %s is %.200s, and this run's is %.200s"), path,
                    other.option.text, other.was, other.is);
}

static void describe_data(uint64_t traits[PGB_TRAIT_COUNT], const struct pgb_pagefile *file)
{
    const struct pgb_schema *schema = &file->schema;
    uint64_t names = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (schema->columns.features[feature].name)
            names = pgb_fold_text(names, schema->columns.features[feature].name);
    traits[PGB_TRAIT_ROWS] = file->rows;
    traits[PGB_TRAIT_FEATURES] = schema->columns.feature_count;
    traits[PGB_TRAIT_MAX_BIN] = schema->max_bin;
    traits[PGB_TRAIT_NAMES] = names;
    traits[PGB_TRAIT_LABELS] =
        pgb_fold_levels(file->digests[PGB_SECTION_LABELS], &schema->columns.label.levels);
    traits[PGB_TRAIT_WEIGHTS] = file->digests[PGB_SECTION_WEIGHTS];
    traits[PGB_TRAIT_OFFSETS] = file->digests[PGB_SECTION_OFFSETS];
    traits[PGB_TRAIT_GROUPS] = file->digests[PGB_SECTION_GROUPS];
    traits[PGB_TRAIT_VALUES] = pgb_schema_digest(schema, file->digests[PGB_SECTION_BINS]);
}

void pgb_identify_inputs(struct pgb_identity *identity, const pgb_trainer *trainer)
{
    uint64_t *traits = identity->traits;
    describe_data(traits, trainer->file);
    traits[PGB_TRAIT_SETS] = trainer->scorer_count;
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        uint64_t own[PGB_TRAIT_COUNT] = {0};
        describe_data(own, trainer->scorers[set].file);
        traits[PGB_TRAIT_VALIDATION] = pgb_fold(traits[PGB_TRAIT_VALIDATION], own, sizeof own);
    }
    traits[PGB_TRAIT_EARLIER] = trainer->earlier.model != NULL;
    traits[PGB_TRAIT_CUSTOM] = trainer->goal.custom != NULL;
}

pgb_status pgb_check_inputs(const struct pgb_identity *saved, const struct pgb_identity *now,
                            const char *path, pgb_error *error)
{
    static const char *const subjects[PGB_TRAIT_COUNT] = {
        [PGB_TRAIT_ROWS] = "number of rows",
        [PGB_TRAIT_FEATURES] = "number of features",
        [PGB_TRAIT_MAX_BIN] = "--max-bin",
        [PGB_TRAIT_SETS] = "number of validation sets",
        [PGB_TRAIT_NAMES] = "the features have other names",
        [PGB_TRAIT_LABELS] = "the rows have other labels",
        [PGB_TRAIT_WEIGHTS] = "the rows have other weights",
        [PGB_TRAIT_OFFSETS] = "the rows have other base margins",
        [PGB_TRAIT_GROUPS] = "the rows are in other query groups",
        [PGB_TRAIT_VALUES] = "the features have other values, categories or cuts",
        [PGB_TRAIT_VALIDATION] = "a validation set has other rows",
        [PGB_TRAIT_EARLIER] = "only one of the two has an --xgb-model",
        [PGB_TRAIT_CUSTOM] = "only one of the two has a custom objective",
    };
    for (int trait = 0; trait < PGB_TRAIT_COUNT; trait++) {
        if (saved->traits[trait] == now->traits[trait])
            continue;
        if (trait >= PGB_TRAIT_NAMES)
            return PGB_FAIL(error, PGB_ERROR_DATA, PGB_ANOTHER_RUN("%s"), path, subjects[trait]);
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        PGB_ANOTHER_RUN("its %s is %" PRIu64 ", and this run's is %" PRIu64), path,
                        subjects[trait], saved->traits[trait], now->traits[trait]);
    }
    return PGB_OK;
}

void pgb_identity_close(struct pgb_identity *identity)
{
    free(identity->settings);
    *identity = (struct pgb_identity){0};
}
