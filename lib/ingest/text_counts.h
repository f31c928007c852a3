/* Finds the commonest of any number of texts, exactly and in bounded memory. */
#ifndef PGB_INGEST_TEXT_COUNTS_H
#define PGB_INGEST_TEXT_COUNTS_H

#include "base/number.h"
#include "base/text.h"
#include "comm/communicator.h"
#include "input/spool_file.h"
#include "params/params.h"

/* A scratch file of texts, each with a count. A zeroed struct is empty. */
struct pgb_text_file {
    struct pgb_spool_file spool;
    char *block; /* the texts that are not written yet */
    size_t used_bytes;
    size_t capacity;
};

/* Appends a text that has no zero byte. */
pgb_status pgb_text_file_add(struct pgb_text_file *file, const struct pgb_params *params,
                             struct pgb_text text, uint64_t count, pgb_error *error);

/* Visits the texts in the order in which they were added. */
typedef pgb_status pgb_text_fn(void *context, struct pgb_text text, uint64_t count,
                               pgb_error *error);
pgb_status pgb_text_file_read(struct pgb_text_file *file, const struct pgb_params *params,
                              pgb_text_fn *visit, void *context, pgb_error *error);
void pgb_text_file_close(struct pgb_text_file *file);

struct pgb_counted_text {
    uint64_t count;
    char *text;
};

struct pgb_commonest {
    /* The caller sets these, and zeroes the rest. */
    const struct pgb_params *params;
    uint32_t most_items;
    bool is_loose;        /* as in pgb_dictionary; the first spelling stands for the others */
    bool is_numeric;      /* numbers are counted by value, under their canonical text */
    uint64_t table_bytes; /* the memory for counting; less only takes more passes over scratch */
    uint64_t most_item_bytes;

    struct pgb_counted_text *items;
    uint32_t item_count;
    uint64_t item_bytes;
    uint64_t distinct_texts;
};

/* Returns the text under which `text` is counted. It may point into `buffer`. */
struct pgb_text pgb_counted_form(const struct pgb_commonest *commonest, struct pgb_text text,
                                 struct pgb_short_text *buffer);

/* Returns a hash that is the same for counted forms that count as one text. */
uint64_t pgb_counted_hash(const struct pgb_commonest *commonest, struct pgb_text text);

/* Adds up the counts of equal texts, and visits each with its total, in no particular order. */
pgb_status pgb_count_texts(const struct pgb_commonest *commonest, struct pgb_text_file *file,
                           pgb_text_fn *visit, void *context, pgb_error *error);

/* Adds up the counts of equal texts, and fills `items` with those of the highest totals, from the
 * highest down. Equal totals go by byte order. */
pgb_status pgb_find_commonest(struct pgb_commonest *commonest, struct pgb_text_file *file,
                              pgb_error *error);

/* Collective. The same for the texts of all processes' files, taken in the order of their ranks. */
pgb_status pgb_find_commonest_of_all(struct pgb_commonest *commonest, struct pgb_team *comm,
                                     struct pgb_text_file *file, pgb_error *error);

/* Frees the results. The caller's members stay as they are. */
void pgb_commonest_close(struct pgb_commonest *commonest);

#endif
