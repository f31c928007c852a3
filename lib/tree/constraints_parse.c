/* Parses monotone constraints, interaction constraints and feature weights. They may be written as
 * Python prints them, and feature names may contain punctuation. */
#include <float.h>

#include "base/number.h"
#include "base/text.h"
#include "pagefile/chunks.h"
#include "tree/constraints.h"

#define PUNCTUATION "()[]{},"

struct word {
    const char *text;
    int length;
};

static struct word trimmed(const char *text, size_t length)
{
    while (length > 0 && strchr(" '\"", text[length - 1]))
        length--;
    const size_t skipped = pgb_min(strspn(text, " '\""), length);
    return (struct word){text + skipped, (int)(length - skipped)};
}

/* Returns the trimmed text up to the next bracket or comma, and moves the cursor there. */
static struct word next_word(char **cursor)
{
    const size_t length = strcspn(*cursor, PUNCTUATION);
    *cursor += length;
    return trimmed(*cursor - length, length);
}

static bool word_equals(struct word word, const char *text)
{
    return text && strlen(text) == (size_t)word.length &&
           memcmp(word.text, text, strlen(text)) == 0;
}

static pgb_status find_feature(const struct pgb_columns *columns, struct word word,
                               const char *option, uint32_t *feature, pgb_error *error)
{
    for (*feature = 0; *feature < columns->feature_count; ++*feature)
        if (word_equals(word, columns->features[*feature].name))
            return PGB_OK;
    uint64_t number = 0;
    if (!pgb_parse_count(word.text, (size_t)word.length, &number) ||
        number >= columns->feature_count)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s has '%.*s', which is not a feature; give a name, or a number from 0 to "
                        "%u as 'pageboost info' lists them",
                        option, word.length, word.text, columns->feature_count - 1);
    *feature = (uint32_t)number;
    return PGB_OK;
}

/* Returns whether `text` is something that may follow a feature's name. */
typedef bool ends_name_fn(const char *text);

static bool ends_list_item(const char *text)
{
    return strchr(",)]}", text[strspn(text, " ")]) != NULL;
}

static bool starts_value(const char *text)
{
    text += strspn(text, " ");
    if (*text++ != ':')
        return false;
    const struct word word = trimmed(text, strcspn(text, PUNCTUATION));
    return word.length > 0 && !memchr(word.text, ':', (size_t)word.length);
}

/* Returns the length of the shortest feature name that `text` starts with, or 0. A name that starts
 * with a bracket or comma is not matched here, and must be quoted. */
static size_t bare_name_length(const struct pgb_columns *columns, const char *text,
                               ends_name_fn *ends_name)
{
    size_t shortest = 0;
    for (uint32_t feature = 0; !strchr(PUNCTUATION, *text) && feature < columns->feature_count;
         feature++) {
        const char *name = columns->features[feature].name;
        const size_t length = name && *name == *text ? strlen(name) : 0;
        if (length > 0 && (shortest == 0 || length < shortest) &&
            strncmp(text, name, length) == 0 && ends_name(text + length))
            shortest = length;
    }
    return shortest;
}

/* Parses a quoted name, or an unquoted feature name, even if it contains punctuation. On success,
 * moves the cursor past the name and any spaces, and returns true. */
static bool parse_name(const struct pgb_columns *columns, char **cursor, ends_name_fn *ends_name,
                       struct word *name)
{
    char *text = *cursor + strspn(*cursor, " ");
    size_t length = pgb_quoted_length(text);
    if (length > 0 && ends_name(text + length)) {
        pgb_unquote(text, length);
        *name = (struct word){text, (int)strlen(text)};
    } else {
        length = bare_name_length(columns, text, ends_name);
        *name = (struct word){text, (int)length};
    }
    if (length > 0)
        *cursor = text + length + strspn(text + length, " ");
    return length > 0;
}

/* Parses one item, VALUE or NAME:VALUE, and returns whether it has a name. */
static bool parse_item(const struct pgb_columns *columns, char **cursor, struct word *name,
                       struct word *value)
{
    if (parse_name(columns, cursor, starts_value, name)) {
        ++*cursor;
        *value = next_word(cursor);
        return true;
    }
    const struct word word = *value = next_word(cursor);
    const char *colon = memrchr(word.text, ':', (size_t)word.length);
    if (colon) {
        *name = trimmed(word.text, (size_t)(colon - word.text));
        *value = trimmed(colon + 1, (size_t)(word.text + word.length - colon - 1));
    }
    return colon != NULL;
}

static pgb_status set_monotone_sign(struct pgb_constraints *constraints,
                                    const struct pgb_columns *columns, uint32_t feature,
                                    struct word word, pgb_error *error)
{
    const int sign = (word_equals(word, "1") || word_equals(word, "+1")) - word_equals(word, "-1");
    if (sign == 0 && !word_equals(word, "0"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{monotone_constraints} has '%.*s'; give -1, 0 or 1", word.length,
                        word.text);
    if (sign != 0 && columns->features[feature].categorical)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{monotone_constraints} cannot constrain feature %u, because categories have no "
            "order; give it 0",
            feature);
    constraints->monotone_signs[feature] = (int8_t)sign;
    return PGB_OK;
}

static pgb_status set_feature_weight(struct pgb_constraints *constraints,
                                     const struct pgb_columns *columns, uint32_t feature,
                                     struct word word, pgb_error *error)
{
    float *weight = &constraints->feature_weights[feature];
    if (!pgb_parse_float(word.text, (size_t)word.length, weight) || !(*weight >= 0) ||
        *weight > FLT_MAX)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{feature_weights} has '%.*s'; give a finite number, 0 or more",
                        word.length, word.text);
    return PGB_OK;
}

typedef pgb_status set_value_fn(struct pgb_constraints *constraints,
                                const struct pgb_columns *columns, uint32_t feature,
                                struct word word, pgb_error *error);

/* Parses either one value for every feature, in order, or NAME:VALUE for some features. */
static pgb_status parse_feature_values(struct pgb_constraints *constraints,
                                       const struct pgb_columns *columns, const char *option,
                                       set_value_fn *set_value, char *text, pgb_error *error)
{
    const bool by_name = strchr(text, ':') != NULL;
    uint32_t count = 0;
    for (; *text; text += *text != '\0') {
        struct word name = {0};
        struct word word = {0};
        const bool named = parse_item(columns, &text, &name, &word);
        uint32_t feature = count;
        if (!named && word.length == 0)
            continue;
        if (by_name && !named)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s mixes named values with the unnamed value '%.*s'; name all or "
                            "none, and check their spelling",
                            option, word.length, word.text);
        if (named)
            PGB_TRY(find_feature(columns, name, option, &feature, error));
        if (feature < constraints->features)
            PGB_TRY(set_value(constraints, columns, feature, word, error));
        count++;
    }
    if (by_name || count == constraints->features)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s has %u values for %u features; give one for each, or name them as in age:1",
                    option, count, constraints->features);
}

static pgb_status parse_monotone_constraints(struct pgb_constraints *constraints,
                                             const struct pgb_columns *columns, char *text,
                                             pgb_error *error)
{
    PGB_TRY(PGB_NEW(constraints->monotone_signs, constraints->features, error));
    return parse_feature_values(constraints, columns, "@{monotone_constraints}", set_monotone_sign,
                                text, error);
}

static pgb_status parse_feature_weights(struct pgb_constraints *constraints,
                                        const struct pgb_columns *columns, char *text,
                                        pgb_error *error)
{
    PGB_TRY(PGB_NEW(constraints->feature_weights, constraints->features, error));
    PGB_TRY(PGB_NEW(constraints->feature_keys, constraints->features, error));
    for (uint32_t feature = 0; feature < constraints->features; feature++)
        constraints->feature_weights[feature] = 1;
    PGB_TRY(parse_feature_values(constraints, columns, "@{feature_weights}", set_feature_weight,
                                 text, error));
    for (uint32_t feature = 0; feature < constraints->features; feature++)
        if (constraints->feature_weights[feature] > 0)
            return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE, "@{feature_weights} are all 0; give some feature more");
}

static pgb_status add_interaction(struct pgb_constraints *constraints, uint32_t member,
                                  pgb_error *error)
{
    PGB_TRY(pgb_grow(&constraints->interactions, &constraints->interaction_capacity,
                     constraints->interaction_count + 1, sizeof member, error));
    constraints->interactions[constraints->interaction_count++] = member;
    return PGB_OK;
}

/* Parses lists of features such as [[0,1],[2,3]]. `path_mask` is borrowed to drop repeats. */
static pgb_status parse_interaction_constraints(struct pgb_constraints *constraints,
                                                const struct pgb_columns *columns, char *text,
                                                pgb_error *error)
{
    for (size_t list_start = 0; *text; text += *text != '\0') {
        struct word word = {0};
        const bool is_whole = parse_name(columns, &text, ends_list_item, &word);
        if (!is_whole)
            word = next_word(&text);
        const bool named = is_whole || word.length > 0;
        uint32_t feature = 0;
        if (named)
            PGB_TRY(find_feature(columns, word, "@{interaction_constraints}", &feature, error));
        if (named && !pgb_has_feature(constraints->path_mask, feature)) {
            pgb_add_feature(constraints->path_mask, feature);
            PGB_TRY(add_interaction(constraints, feature, error));
        }
        if (*text != ',' && constraints->interaction_count > list_start) {
            PGB_TRY(add_interaction(constraints, PGB_NO_COLUMN, error));
            list_start = constraints->interaction_count;
            memset(constraints->path_mask, 0, pgb_mask_bytes(constraints));
        }
    }
    if (constraints->interaction_count == 0)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{interaction_constraints} has no feature; give lists such as [[0,1],[2,3]]");
    const bool ended =
        constraints->interactions[constraints->interaction_count - 1] == PGB_NO_COLUMN;
    return ended ? PGB_OK : add_interaction(constraints, PGB_NO_COLUMN, error);
}

typedef pgb_status parse_fn(struct pgb_constraints *constraints, const struct pgb_columns *columns,
                            char *text, pgb_error *error);

/* Calls `parse` on a copy of the option's text, because parsing removes quotes in place. */
static pgb_status parse_option(struct pgb_constraints *constraints,
                               const struct pgb_columns *columns, const char *option,
                               parse_fn *parse, pgb_error *error)
{
    if (!option)
        return PGB_OK;
    char *text = NULL;
    PGB_TRY(pgb_set_text(&text, option, strlen(option), error));
    const pgb_status status = parse(constraints, columns, text, error);
    free(text);
    return status;
}

pgb_status pgb_constraints_open(struct pgb_constraints *constraints,
                                const struct pgb_params *params, const struct pgb_columns *columns,
                                pgb_error *error)
{
    *constraints = (struct pgb_constraints){.params = params, .features = columns->feature_count};
    const char *interactions = params->text.interaction_constraints;
    if (interactions || pgb_samples_columns(params)) {
        const size_t bytes = pgb_divide_up(constraints->features, 8);
        PGB_TRY(PGB_NEW(constraints->level_mask, 4 * bytes, error));
        constraints->path_mask = constraints->level_mask + bytes;
        constraints->interaction_mask = constraints->path_mask + bytes;
        constraints->tree_mask = constraints->interaction_mask + bytes;
    }
    PGB_TRY(parse_option(constraints, columns, params->text.monotone_constraints,
                         parse_monotone_constraints, error));
    PGB_TRY(parse_option(constraints, columns, params->text.feature_weights, parse_feature_weights,
                         error));
    return parse_option(constraints, columns, interactions, parse_interaction_constraints, error);
}

uint64_t pgb_constraints_host_bytes(const struct pgb_constraints *constraints)
{
    return 4 * pgb_mask_bytes(constraints) +
           (constraints->monotone_signs ? constraints->features : 0) +
           (constraints->feature_weights
                ? constraints->features * (sizeof(float) + sizeof(struct pgb_feature_key))
                : 0) +
           constraints->interaction_capacity * sizeof *constraints->interactions;
}

void pgb_constraints_close(struct pgb_constraints *constraints)
{
    free(constraints->monotone_signs);
    free(constraints->feature_weights);
    free(constraints->feature_keys);
    free(constraints->interactions);
    free(constraints->level_mask);
}
