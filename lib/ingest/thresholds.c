/* Merges an initial model's split thresholds (the required cuts) with a table's own quantile cuts.
 *
 * To make room, own cuts are thinned. They are quantiles, so dropping a few in a row makes a bin
 * only a few times as full. An own cut is kept or dropped by its distance from the last kept cut,
 * so making a kept cut required changes nothing: the same rows get the same cuts after the model
 * has been trained further on them. */
#include <math.h>

#include "ingest/steps.h"

enum {
    MOST_STRIDE = 4 /* the most quantile bins that may be merged into one */
};

struct cuts {
    const float *values;
    uint32_t count;
};

static struct cuts cuts_of(const struct pgb_schema *schema, uint32_t feature)
{
    return (struct cuts){pgb_schema_cuts(schema, feature), schema->fields[feature].bins};
}

/* Merges two sorted lists of cuts. Keeps every required cut, and each own cut that is the
 * `stride`th since the last kept cut. Returns the number kept, and writes them to `merged` unless
 * it is NULL. */
static uint32_t merge(struct cuts own, struct cuts required, uint32_t stride, float *merged)
{
    uint32_t count = 0;
    for (uint32_t i = 0, j = 0, passed = stride; i < own.count || j < required.count;) {
        const float next_own = i < own.count ? own.values[i] : INFINITY;
        const float next_required = j < required.count ? required.values[j] : INFINITY;
        const bool is_required = next_required <= next_own;
        i += next_own <= next_required;
        j += is_required;
        if (!is_required && ++passed < stride)
            continue;
        if (merged)
            merged[count] = is_required ? next_required : next_own;
        count++;
        passed = 0;
    }
    return count;
}

/* Returns the smallest stride that keeps fewer than `max_bin` cuts. If there is none, `max_bin`
 * must rise anyway, so it returns 1, which drops no cut. */
static uint32_t choose_stride(struct cuts own, struct cuts required, uint32_t max_bin)
{
    for (uint32_t stride = 1; stride <= MOST_STRIDE; stride++)
        if (merge(own, required, stride, NULL) < max_bin)
            return stride;
    return 1;
}

static pgb_status merge_all(struct pgb_schema *schema, const struct pgb_schema *own,
                            const struct pgb_schema *required, pgb_error *error)
{
    const uint32_t features = own->columns.feature_count;
    PGB_TRY(pgb_schema_allocate(schema, own->max_bin, error));
    memcpy(schema->fields, own->fields, features * sizeof *own->fields);
    for (uint32_t feature = 0; feature < features; feature++) {
        if (own->fields[feature].categorical)
            continue;
        const struct cuts a = cuts_of(own, feature);
        const struct cuts b = cuts_of(required, feature);
        const uint32_t bins = merge(a, b, choose_stride(a, b, own->max_bin), NULL);
        if (bins > PGB_MAX_BINS)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "feature %u would need more than %d bins for the model's splits and "
                            "its own; lower @{max_bin}",
                            feature, PGB_MAX_BINS);
        schema->fields[feature].bins = (uint16_t)bins;
        schema->max_bin = (uint32_t)pgb_max(schema->max_bin, bins + 1);
    }
    PGB_TRY(pgb_schema_allocate_cuts(schema, error));
    for (uint32_t feature = 0; feature < features; feature++) {
        if (own->fields[feature].categorical)
            continue;
        const struct cuts a = cuts_of(own, feature);
        const struct cuts b = cuts_of(required, feature);
        merge(a, b, choose_stride(a, b, own->max_bin), pgb_schema_cuts(schema, feature));
    }
    return PGB_OK;
}

pgb_status pgb_add_thresholds(struct pgb_schema *schema, const struct pgb_schema *required,
                              pgb_error *error)
{
    const struct pgb_schema own = *schema;
    schema->fields = NULL;
    schema->cuts = NULL;
    schema->first_cuts = NULL;
    const pgb_status status = merge_all(schema, &own, required, error);
    free(own.fields);
    free(own.cuts);
    free(own.first_cuts);
    return status;
}
