/* See values.h. */
#include "binning/values.h"

#include "base/field.h"
#include "math/elementary.h"

enum {
    FEW_VALUES = 64,
    LEAST_SLOT_BITS = 12,
};

static void sort_by_insertion(float *values, size_t count)
{
    for (size_t next = 1; next < count; next++) {
        const float value = values[next];
        size_t place = next;
        for (; place > 0 && values[place - 1] > value; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

static uint32_t sort_digit(float value, int shift)
{
    return pgb_ordered_bits(value) >> shift & 0xff;
}

static void sort_by_digits(float *values, float *spare, size_t count)
{
    for (int shift = 0; shift < 32; shift += 8) {
        size_t next[PGB_BYTE_VALUES + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[sort_digit(values[i], shift) + 1]++;
        for (int digit = 1; digit < PGB_BYTE_VALUES; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[next[sort_digit(values[i], shift)]++] = values[i];
        float *sorted = spare;
        spare = values;
        values = sorted;
    }
}

/* With thousands of features, qsort would cost more than parsing them. */
void pgb_sort_values(float *values, float *spare, size_t count)
{
    if (count <= FEW_VALUES)
        sort_by_insertion(values, count);
    else
        sort_by_digits(values, spare, count);
}

/* The table is never more than two thirds full, and a small one is nearly empty. */
static uint32_t slot_bits_for(uint32_t limit)
{
    uint32_t bits = LEAST_SLOT_BITS;
    while (1U << bits < limit + limit / 2)
        bits++;
    return bits;
}

uint64_t pgb_distinct_bytes(uint32_t limit)
{
    return sizeof(uint32_t) << slot_bits_for(limit);
}

pgb_status pgb_distinct_open(struct pgb_distinct *distinct, uint32_t limit, pgb_error *error)
{
    *distinct = (struct pgb_distinct){.slot_bits = slot_bits_for(limit), .limit = limit};
    return PGB_NEW(distinct->slots, (size_t)1 << distinct->slot_bits, error);
}

void pgb_distinct_add(struct pgb_distinct *distinct, const float *values, size_t count)
{
    uint32_t *slots = distinct->slots;
    const uint32_t shift = 32 - distinct->slot_bits;
    uint32_t room = distinct->limit - distinct->count;
    for (size_t i = 0; i < count && room > 0; i++) {
        const uint32_t key = ~pgb_float_bits(values[i] + 0.0F);
        uint32_t slot = key * 0x9e3779b1U >> shift;
        while (slots[slot] != key) {
            if (slots[slot] != 0) {
                slot = (slot + 1) & UINT32_MAX >> shift;
                continue;
            }
            slots[slot] = key;
            room--;
        }
    }
    distinct->count = distinct->limit - room;
}

uint32_t pgb_distinct_take(struct pgb_distinct *distinct, float *values)
{
    const uint32_t count = distinct->count;
    for (uint32_t *slot = distinct->slots; distinct->count > 0; slot++) {
        if (*slot != 0)
            values[--distinct->count] = pgb_bits_float(~*slot);
        *slot = 0;
    }
    return count;
}

void pgb_distinct_close(struct pgb_distinct *distinct)
{
    free(distinct->slots);
    *distinct = (struct pgb_distinct){0};
}
