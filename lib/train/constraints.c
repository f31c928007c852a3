/* Reads the limits from the parameters. Constraints may be written as Python prints them, and a
 * feature's name may have any characters. */
#include "base/names.h"
#include "base/number.h"
#include "train/limits.h"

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

/* The text up to the next punctuation, where it leaves the cursor. */
static struct word next_word(char **cursor)
{
    const size_t length = strcspn(*cursor, PUNCTUATION);
    *cursor += length;
    return trimmed(*cursor - length, length);
}

static bool spells(struct word word, const char *text)
{
    return text && strlen(text) == (size_t)word.length &&
           memcmp(word.text, text, strlen(text)) == 0;
}

static pgb_status find_feature(const struct pgb_columns *columns, struct word word,
                               const char *option, uint32_t *feature, pgb_error *error)
{
    for (*feature = 0; *feature < columns->feature_count; ++*feature)
        if (spells(word, columns->features[*feature].name))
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

/* Whether a name may end where `text` starts. */
typedef bool ends_name_fn(const char *text);

static bool ends_member(const char *text)
{
    return strchr(",)]}", text[strspn(text, " ")]) != NULL;
}

static bool starts_trend(const char *text)
{
    text += strspn(text, " ");
    if (*text++ != ':')
        return false;
    const struct word word = trimmed(text, strcspn(text, PUNCTUATION));
    return word.length > 0 && !memchr(word.text, ':', (size_t)word.length);
}

/* The length of the shortest feature's name that `text` starts with, or 0. A bracket at its start
 * would be taken for the list's own, so such a name needs quotes. */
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

/* Takes a name whole, whatever punctuation it has, if it is in quotes or is a feature's. The cursor
 * is then left after it and any spaces. */
static bool take_name(const struct pgb_columns *columns, char **cursor, ends_name_fn *ends_name,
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

/* Reads TREND or NAME:TREND, and says whether it had a name. */
static bool next_trend(const struct pgb_columns *columns, char **cursor, struct word *name,
                       struct word *trend)
{
    if (take_name(columns, cursor, starts_trend, name)) {
        ++*cursor;
        *trend = next_word(cursor);
        return true;
    }
    const struct word word = *trend = next_word(cursor);
    const char *colon = memrchr(word.text, ':', (size_t)word.length);
    if (colon) {
        *name = trimmed(word.text, (size_t)(colon - word.text));
        *trend = trimmed(colon + 1, (size_t)(word.text + word.length - colon - 1));
    }
    return colon != NULL;
}

static pgb_status set_trend(struct pgb_limits *limits, const struct pgb_columns *columns,
                            uint32_t feature, struct word word, pgb_error *error)
{
    const int trend = (spells(word, "1") || spells(word, "+1")) - spells(word, "-1");
    if (trend == 0 && !spells(word, "0"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--monotone-constraints has '%.*s'; give -1, 0 or 1", word.length,
                        word.text);
    if (trend != 0 && columns->features[feature].categorical)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--monotone-constraints cannot hold feature %u, whose categories have no "
                        "order; give it 0",
                        feature);
    limits->trends[feature] = (int8_t)trend;
    return PGB_OK;
}

/* Either a trend for each feature in turn, or NAME:TREND for some. */
static pgb_status read_trends(struct pgb_limits *limits, const struct pgb_columns *columns,
                              char *text, pgb_error *error)
{
    PGB_TRY(PGB_NEW(limits->trends, limits->features, error));
    const bool by_name = strchr(text, ':') != NULL;
    uint32_t count = 0;
    for (; *text; text += *text != '\0') {
        struct word name = {0};
        struct word word = {0};
        const bool named = next_trend(columns, &text, &name, &word);
        uint32_t feature = count;
        if (!named && word.length == 0)
            continue;
        if (by_name && !named)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "--monotone-constraints names some features, but not that of '%.*s'; "
                            "name all or none, and check their spelling",
                            word.length, word.text);
        if (named)
            PGB_TRY(find_feature(columns, name, "--monotone-constraints", &feature, error));
        if (feature < limits->features)
            PGB_TRY(set_trend(limits, columns, feature, word, error));
        count++;
    }
    if (by_name || count == limits->features)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "--monotone-constraints has %u values for %u features; give one for each, or "
                    "name them as in age:1",
                    count, limits->features);
}

static pgb_status add_member(struct pgb_limits *limits, uint32_t member, pgb_error *error)
{
    PGB_TRY(pgb_grow(&limits->members, &limits->member_capacity, limits->member_count + 1,
                     sizeof member, error));
    limits->members[limits->member_count++] = member;
    return PGB_OK;
}

/* `on_path` serves to keep a feature from being in one list twice. */
static pgb_status read_interactions(struct pgb_limits *limits, const struct pgb_columns *columns,
                                    char *text, pgb_error *error)
{
    for (size_t list_start = 0; *text; text += *text != '\0') {
        struct word word = {0};
        const bool is_whole = take_name(columns, &text, ends_member, &word);
        if (!is_whole)
            word = next_word(&text);
        const bool named = is_whole || word.length > 0;
        uint32_t feature = 0;
        if (named)
            PGB_TRY(find_feature(columns, word, "--interaction-constraints", &feature, error));
        if (named && !pgb_read_code(limits->on_path, feature, 1)) {
            limits->on_path[feature / 8] |= (uint8_t)(1U << feature % 8);
            PGB_TRY(add_member(limits, feature, error));
        }
        if (*text != ',' && limits->member_count > list_start) {
            PGB_TRY(add_member(limits, PGB_NO_COLUMN, error));
            list_start = limits->member_count;
            memset(limits->on_path, 0, pgb_mask_bytes(limits));
        }
    }
    if (limits->member_count == 0)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "--interaction-constraints has no feature; give lists such as [[0,1],[2,3]]");
    const bool ended = limits->members[limits->member_count - 1] == PGB_NO_COLUMN;
    return ended ? PGB_OK : add_member(limits, PGB_NO_COLUMN, error);
}

typedef pgb_status read_fn(struct pgb_limits *limits, const struct pgb_columns *columns, char *text,
                           pgb_error *error);

/* Names are unquoted in place, so `read` gets a copy. */
static pgb_status read_option(struct pgb_limits *limits, const struct pgb_columns *columns,
                              const char *option, read_fn *read, pgb_error *error)
{
    if (!option)
        return PGB_OK;
    char *text = NULL;
    PGB_TRY(pgb_set_text(&text, option, strlen(option), error));
    const pgb_status status = read(limits, columns, text, error);
    free(text);
    return status;
}

pgb_status pgb_limits_open(struct pgb_limits *limits, const struct pgb_params *params,
                           const struct pgb_columns *columns, pgb_error *error)
{
    *limits = (struct pgb_limits){.params = params, .features = columns->feature_count};
    const char *interactions = params->text.interaction_constraints;
    if (interactions ||
        params->colsample_bytree * params->colsample_bylevel * params->colsample_bynode < 1) {
        const size_t bytes = pgb_divide_up(limits->features, 8);
        PGB_TRY(PGB_NEW(limits->of_level, 3 * bytes, error));
        limits->on_path = limits->of_level + bytes;
        limits->interacting = limits->on_path + bytes;
    }
    PGB_TRY(read_option(limits, columns, params->text.monotone_constraints, read_trends, error));
    return read_option(limits, columns, interactions, read_interactions, error);
}

uint64_t pgb_limits_held_bytes(const struct pgb_limits *limits)
{
    return 3 * pgb_mask_bytes(limits) + (limits->trends ? limits->features : 0) +
           limits->member_capacity * sizeof *limits->members;
}

void pgb_limits_close(struct pgb_limits *limits)
{
    free(limits->trends);
    free(limits->members);
    free(limits->of_level);
}
