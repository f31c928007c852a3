/* Appends Arrow record batches to a table, from a C stream, Parquet or Arrow IPC.
 *
 * The table's columns are the schema's fields, then the constants, and then the elements of each
 * list. So a field's index does not depend on the lists before it. */
#ifndef PGB_INPUT_TYPED_ARROW_H
#define PGB_INPUT_TYPED_ARROW_H

#include "input/typed/typed.h"

/* A column that is not in the record batches and has the same text in every row, such as a Hive
 * partition key. */
struct pgb_constant {
    char *name;
    char *text;
};

/* Where record batches come from. */
struct pgb_batch_source {
    /* Gives the next batch. At the end, leaves `batch` zeroed. */
    pgb_status (*next)(void *context, struct ArrowArray *batch, pgb_error *error);
    /* Starts again at the first row, with batches of only these ascending fields. NULL if the
     * source can be read only once, and its batches have all fields. */
    pgb_status (*select)(void *context, const uint32_t *fields, size_t count, pgb_error *error);
    void *context;
};

struct pgb_arrow {
    /* The caller sets these four fields before pgb_arrow_bind. */
    struct ArrowSchema schema; /* released by pgb_arrow_close */
    struct pgb_batch_source batches;
    struct pgb_constant *constants; /* freed by pgb_arrow_close */
    size_t constant_count;

    struct pgb_list *lists;  /* one for each field */
    struct ArrowArray ahead; /* a batch that was fetched to find the length of a list */
    uint32_t *fields;        /* those that are read */
    size_t field_count;
    struct pgb_typed typed;
};

/* Assigns roles to the schema's columns. A needed column of an unsupported type is recorded as
 * unusable. It may read batches to measure lists. If there are no rows to measure, the columns stay
 * unbound, and `fields` stays NULL. */
pgb_status pgb_arrow_bind(struct pgb_arrow *arrow, struct pgb_table *table, const char *source,
                          pgb_error *error);

/* Reads every record batch from `arrow->batches`, and appends its rows to the table. Call it after
 * pgb_arrow_bind has assigned the columns' roles. */
pgb_status pgb_arrow_add_batches(struct pgb_arrow *arrow, pgb_error *error);

static inline const char *pgb_field_name(const struct ArrowSchema *field)
{
    return field->name ? field->name : "";
}

bool pgb_has_field(const struct ArrowSchema *schema, const char *name);

/* Points `vector`, whose type is set, at `rows` rows of `array` from `first_row`. Returns false if
 * the array is too short or lacks a buffer that the type needs. */
bool pgb_attach_array(struct pgb_vector *vector, const struct ArrowArray *array, int64_t first_row,
                      int64_t rows);

/* Always fails, saying that the next batch is malformed. */
pgb_status pgb_refuse_batch(const struct pgb_table *table, const char *source, pgb_error *error);

/* Sets a vector's type from a field. If that is a dictionary, the vector points to `entries`, whose
 * type is set too. Returns false for an unsupported type. */
bool pgb_arrow_parse_field(const struct ArrowSchema *field, struct pgb_vector *vector,
                           struct pgb_vector *entries);

/* Whether two fields have the same name and kind of values. Strings match in any layout. */
bool pgb_arrow_fields_match(const struct ArrowSchema *one, const struct ArrowSchema *other);

/* Makes the next batches follow `schema`, whose fields must match the bound ones and be supported.
 * The columns keep their meaning, so strings that come as a dictionary are still plain strings. */
pgb_status pgb_arrow_set_layouts(const struct pgb_arrow *arrow, const struct ArrowSchema *schema,
                                 pgb_error *error);

/* Appends a record batch to the table. Releases the batch, even on failure. */
pgb_status pgb_arrow_add_batch(struct pgb_arrow *arrow, struct ArrowArray *batch, pgb_error *error);
void pgb_arrow_close(struct pgb_arrow *arrow);

/* ---- lists.c ---- */

/* Whether a field holds lists of plain numbers. If so, sets the type of `items` to theirs. */
bool pgb_parse_list_field(const struct ArrowSchema *field, struct pgb_vector *items);

/* Returns the Arrow format of a measured list's elements. */
const char *pgb_element_format(const struct ArrowSchema *field);

/* Sets the `length` of `arrow->lists[field]`, if the field is a list of numbers that gives
 * features. Clears `*is_known` if the length cannot be found because the source has no rows. */
pgb_status pgb_measure_list(struct pgb_arrow *arrow, const struct pgb_table *table,
                            const char *source, uint32_t field, bool *is_known, pgb_error *error);

/* Makes the next batches of a measured list follow `field`. */
void pgb_set_list_layout(struct pgb_list *list, const struct ArrowSchema *field);

/* Checks the lengths of a batch's lists in `array`, and points the elements' vectors at them. */
pgb_status pgb_attach_list(const struct pgb_arrow *arrow, uint32_t field,
                           const struct ArrowArray *batch, const struct ArrowArray *array,
                           pgb_error *error);

#endif
