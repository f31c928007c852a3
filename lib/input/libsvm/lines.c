/* The grammar of a line, by which a file is both recognised and read. */
#include "input/libsvm/lines.h"

#include <inttypes.h>
#include <math.h>

#include "input/libsvm/libsvm.h"

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

/* "key:value", or a key alone. An empty token ends the line. */
struct token {
    struct pgb_text whole;
    struct pgb_text key;
    struct pgb_text value; /* its bytes are NULL if there is no colon */
};

static inline struct token take_token(const char **cursor, const char *end)
{
    const char *at = *cursor;
    while (at < end && pgb_is_padding(*at))
        at++;
    const char *first = at;
    const char *colon = NULL;
    for (; at < end && (*at > '#' || !(pgb_is_padding(*at) || pgb_ends_line(*at) || *at == '#'));
         at++)
        colon = *at == ':' && !colon ? at : colon;
    *cursor = at;
    return (struct token){
        .whole = {first, (size_t)(at - first)},
        .key = {first, (size_t)((colon ? colon : at) - first)},
        .value = {colon ? colon + 1 : NULL, colon ? (size_t)(at - colon - 1) : 0},
    };
}

/* Files that were joined may have a mark on any line. */
static struct token take_label(const char **cursor, const char *end)
{
    const size_t length = sizeof BYTE_ORDER_MARK - 1;
    if ((size_t)(end - *cursor) >= length && memcmp(*cursor, BYTE_ORDER_MARK, length) == 0)
        *cursor += length;
    return take_token(cursor, end);
}

const char *pgb_next_line(const char *at, const char *end)
{
    while (at < end && !pgb_ends_line(*at))
        at++;
    if (end - at >= 2 && at[0] == '\r' && at[1] == '\n')
        return at + 2;
    return at < end ? at + 1 : end;
}

static bool is_query(struct token token)
{
    return token.value.bytes && token.key.length == 3 && memcmp(token.key.bytes, "qid", 3) == 0;
}

/* A time of day has the shape of an entry, unless it has seconds. */
static bool looks_like_entry(struct token token)
{
    uint64_t index = 0;
    return token.value.bytes && !memchr(token.value.bytes, ':', token.value.length) &&
           (is_query(token) || pgb_parse_count(token.key.bytes, token.key.length, &index));
}

/* The first row with more than a label decides. It may be cut short, so two tokens are enough. */
bool pgb_is_libsvm(const struct pgb_bytes *bytes)
{
    const char *const end = bytes->start + bytes->start_length;
    for (const char *at = bytes->start; at < end; at = pgb_next_line(at, end)) {
        const struct token label = take_label(&at, end);
        const struct token second = take_token(&at, end);
        const struct token third = take_token(&at, end);
        float number = 0;
        const bool is_number = pgb_parse_float(label.key.bytes, label.key.length, &number);
        if (second.whole.length > 0)
            return looks_like_entry(second) &&
                   (third.whole.length > 0 ? looks_like_entry(third) : is_number);
        if (label.whole.length > 0 && !is_number)
            break;
    }
    return false;
}

static pgb_status refuse(const struct pgb_passage *passage, struct token token, const char *words,
                         pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s, line %" PRIu64 ": '%s' %s",
                    passage->dialect->source, passage->line, pgb_excerpt(token.whole).text, words);
}

static bool parse_value(struct pgb_text text, float *value)
{
    double number = 0;
    const bool parsed = pgb_parse_double(text.bytes, text.length, &number);
    *value = pgb_cell_value(number);
    return parsed;
}

static bool parse_finite(struct pgb_text text, float *value)
{
    return parse_value(text, value) && isfinite(*value);
}

/* This and the next two return what is wrong, or NULL. */
static const char *read_label(struct pgb_run *run, struct token token)
{
    float *weight = &run->weights[run->rows];
    run->parts[run->rows] = token.value.bytes ? PGB_HAS_WEIGHT : 0;
    *weight = 1;
    if (!parse_finite(token.key, &run->labels[run->rows]))
        return "is not a label; start each row with one finite number, and then a space";
    if (token.value.bytes && !(parse_finite(token.value, weight) && *weight >= 0))
        return "is not label:weight; give a finite weight of 0 or more";
    return NULL;
}

static const char *read_query(struct pgb_run *run, struct token token)
{
    run->parts[run->rows] |= PGB_HAS_QUERY;
    return pgb_parse_count(token.value.bytes, token.value.length, &run->queries[run->rows])
               ? NULL
               : "is not a query's id; give a whole number from 0 to 2^64 - 1";
}

static const char *read_entry(const struct pgb_libsvm_dialect *dialect, struct token token,
                              uint32_t *column, float *value)
{
    uint64_t index = 0;
    if (!token.value.bytes || !pgb_parse_count(token.key.bytes, token.key.length, &index))
        return is_query(token) ? "is out of place; put it once, just after the label"
                               : "is not index:value; correct it, or start a comment with #";
    if (index < dialect->index_base)
        return "has index 0, and the features count from 1; if this file counts from 0, give "
               "--index-base 0";
    if (index - dialect->index_base >= PGB_MAX_SPARSE_COLUMNS)
        return "is past the limit of 2147483647 columns; number only the features in use, or hash "
               "them to fewer";
    *column = (uint32_t)(index - dialect->index_base);
    if (!parse_value(token.value, value)) {
        *value = NAN;
        return token.value.length > 0 && pgb_missing_has_text(dialect->missing, token.value)
                   ? NULL
                   : "has a value that is not a number; write it plainly with a decimal point, or "
                     "if it stands for missing, name it in --missing";
    }
    if (pgb_missing_has_value(dialect->missing, *value))
        *value = NAN;
    return isinf(*value) ? "is beyond the range of a 32-bit float; give a value within 3.4e38, or "
                           "leave the entry out"
                         : NULL;
}

/* Shell's sort, which moves both arrays and takes no memory. */
static void sort_entries(uint32_t *indices, float *values, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = pgb_max(gap * 5 / 11, 1);
        for (size_t next = gap; next < count; next++) {
            const uint32_t index = indices[next];
            const float value = values[next];
            size_t place = next;
            for (; place >= gap && indices[place - gap] > index; place -= gap) {
                indices[place] = indices[place - gap];
                values[place] = values[place - gap];
            }
            indices[place] = index;
            values[place] = value;
        }
    }
}

static pgb_status put_in_order(const struct pgb_passage *passage, uint32_t *indices, float *values,
                               size_t count, pgb_error *error)
{
    sort_entries(indices, values, count);
    for (size_t i = 1; i < count; i++)
        if (indices[i] == indices[i - 1])
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s, line %" PRIu64 ": index %u comes twice; keep one, or add them up",
                            passage->dialect->source, passage->line,
                            indices[i] + passage->dialect->index_base);
    return PGB_OK;
}

/* `token` is the first. */
static pgb_status read_entries(struct pgb_passage *passage, struct token token, const char **cursor,
                               pgb_error *error)
{
    struct pgb_run *run = &passage->run;
    uint32_t *indices = run->indices + run->row_starts[run->rows];
    float *values = run->values + run->row_starts[run->rows];
    size_t count = 0;
    bool ascend = true;
    for (; token.whole.length > 0; token = take_token(cursor, passage->end), count++) {
        uint32_t column = 0;
        float value = 0;
        const char *fault = read_entry(passage->dialect, token, &column, &value);
        if (fault)
            return refuse(passage, token, fault, error);
        ascend &= count == 0 || column > indices[count - 1];
        indices[count] = column;
        values[count] = value;
    }
    run->row_starts[run->rows + 1] = run->row_starts[run->rows] + count;
    return ascend ? PGB_OK : put_in_order(passage, indices, values, count, error);
}

static pgb_status read_line(struct pgb_passage *passage, const char **cursor, pgb_error *error)
{
    struct pgb_run *run = &passage->run;
    struct token token = take_label(cursor, passage->end);
    if (token.whole.length == 0)
        return PGB_OK;
    const char *fault = read_label(run, token);
    if (fault)
        return refuse(passage, token, fault, error);
    token = take_token(cursor, passage->end);
    if (is_query(token)) {
        fault = read_query(run, token);
        if (fault)
            return refuse(passage, token, fault, error);
        token = take_token(cursor, passage->end);
    }
    PGB_TRY(read_entries(passage, token, cursor, error));
    run->lines[run->rows++] = passage->line;
    return PGB_OK;
}

pgb_status pgb_parse_passage(struct pgb_passage *passage, pgb_error *error)
{
    struct pgb_run *run = &passage->run;
    for (run->rows = 0; passage->next < passage->end && run->rows < PGB_RUN_ROWS; passage->line++) {
        const char *cursor = passage->next;
        const pgb_status status = read_line(passage, &cursor, run->rows == 0 ? error : NULL);
        if (status != PGB_OK)
            return run->rows == 0 ? status : PGB_OK;
        passage->next = pgb_next_line(cursor, passage->end);
    }
    return PGB_OK;
}
