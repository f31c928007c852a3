/* Finds a level by its text: a hash table over levels that are kept elsewhere. */
#ifndef PGB_INPUT_DICTIONARY_H
#define PGB_INPUT_DICTIONARY_H

#include "base/columns.h"
#include "input/cell.h"

#define PGB_NO_LEVEL UINT32_MAX

struct pgb_dictionary {
    uint32_t *slots;     /* a level plus 1, or 0; at most half are taken */
    uint32_t slot_count; /* 0 or a power of two */
    uint32_t level_count;
    bool loose; /* a text that is no level finds one that looks like it */
};

/* Takes in the levels that have been added since the last call. */
pgb_status pgb_dictionary_update(struct pgb_dictionary *dictionary, const struct pgb_levels *levels,
                                 pgb_error *error);

/* The level, or PGB_NO_LEVEL. Levels that another program left padded are found without it. */
uint32_t pgb_dictionary_find(const struct pgb_dictionary *dictionary,
                             const struct pgb_levels *levels, struct pgb_text text);

/* Finds a truth, or a number among numeric levels, however either is spelled. */
uint32_t pgb_dictionary_find_value(const struct pgb_dictionary *dictionary,
                                   const struct pgb_levels *levels, struct pgb_text text);
void pgb_dictionary_close(struct pgb_dictionary *dictionary);

#endif
