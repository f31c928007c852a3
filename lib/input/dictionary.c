/* Open addressing, with linear probing. */
#include "input/dictionary.h"

#include <xxhash.h>

#include "input/spellings.h"

/* The slot that has the text, or the empty one where it belongs. */
static uint32_t *probe(const struct pgb_dictionary *dictionary, const struct pgb_levels *levels,
                       struct pgb_text text, bool (*matches)(struct pgb_text, struct pgb_text))
{
    uint64_t hash =
        dictionary->loose ? pgb_lookalike_hash(text) : XXH3_64bits(text.bytes, text.length);
    for (;; hash++) {
        uint32_t *slot = &dictionary->slots[hash & (dictionary->slot_count - 1)];
        if (*slot == 0 || matches(pgb_text_of(levels->texts[*slot - 1]), text))
            return slot;
    }
}

pgb_status pgb_dictionary_update(struct pgb_dictionary *dictionary, const struct pgb_levels *levels,
                                 pgb_error *error)
{
    if (levels->count > dictionary->slot_count / 2) {
        uint32_t slot_count = 2;
        while (levels->count > slot_count / 2)
            slot_count *= 2;
        pgb_dictionary_close(dictionary);
        PGB_TRY(PGB_NEW(dictionary->slots, slot_count, error));
        dictionary->slot_count = slot_count;
    }
    while (dictionary->level_count < levels->count) {
        const uint32_t level = dictionary->level_count++;
        *probe(dictionary, levels, pgb_text_of(levels->texts[level]), pgb_same_text) = level + 1;
    }
    return PGB_OK;
}

uint32_t pgb_dictionary_find(const struct pgb_dictionary *dictionary,
                             const struct pgb_levels *levels, struct pgb_text text)
{
    if (!dictionary->slots)
        return PGB_NO_LEVEL;
    uint32_t found = *probe(dictionary, levels, text, pgb_same_text);
    if (found == 0 && dictionary->loose)
        found = *probe(dictionary, levels, text, pgb_look_alike);
    return found > 0 ? found - 1 : PGB_NO_LEVEL;
}

uint32_t pgb_dictionary_find_value(const struct pgb_dictionary *dictionary,
                                   const struct pgb_levels *levels, struct pgb_text text)
{
    float truth = 0;
    if (!pgb_read_truth(text, &truth)) {
        struct pgb_short_text room;
        return levels->numeric && pgb_cell_kind(text) == PGB_CELL_NUMBER
                   ? pgb_dictionary_find(dictionary, levels, pgb_respell_number(text, &room))
                   : PGB_NO_LEVEL;
    }
    if (levels->numeric)
        return pgb_dictionary_find(dictionary, levels, pgb_text_of(truth != 0 ? "1" : "0"));
    uint32_t level = PGB_NO_LEVEL;
    for (unsigned i = (unsigned)truth; level == PGB_NO_LEVEL && i < PGB_TRUTH_SPELLINGS; i += 2)
        level = pgb_dictionary_find(dictionary, levels, pgb_truth_spelling(i));
    return level;
}

void pgb_dictionary_close(struct pgb_dictionary *dictionary)
{
    free(dictionary->slots);
    *dictionary = (struct pgb_dictionary){.loose = dictionary->loose};
}
