/* What separates a file's cells, and which of its lines are not the table's. */
#ifndef PGB_INPUT_CSV_DIALECT_H
#define PGB_INPUT_CSV_DIALECT_H

#include "input/cell.h"

/* Between cells that spaces separate, a space or a tab is both of the first two. */
enum pgb_byte_class {
    PGB_BYTE_PADS = 1,
    PGB_BYTE_DELIMITS = 2,
    PGB_BYTE_BREAKS = 4,
};

struct pgb_dialect {
    char delimiter; /* 0 until it is known */
    struct pgb_text comment;
    bool keeps_blank_lines;
    uint8_t classes[256];
};

static inline bool pgb_byte_is(const struct pgb_dialect *dialect, char byte, unsigned classes)
{
    return dialect->classes[(unsigned char)byte] & classes;
}

/* `comment` may be NULL. */
void pgb_dialect_set(struct pgb_dialect *dialect, char delimiter, const char *comment);

/* For messages: "commas". */
const char *pgb_delimiter_noun(char delimiter);

/* From the first two lines of a table. */
char pgb_detect_delimiter(struct pgb_text table);

/* If the text, which starts at `first_line`, seems to have its table further down, and a fault was
 * met no further than that, adds to the error the options that pass over what is above. */
void pgb_advise_on_title(struct pgb_text text, uint64_t first_line, uint64_t faulty_line,
                         pgb_error *error);

#endif
