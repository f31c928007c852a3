/* Assigns rows to the parts of a split: at random, by group, or in order. */
#include "view/fold_rules.h"

#include "math/random.h"

void pgb_random_rule_init(struct pgb_random_rule *rule, const struct pgb_part_shares *parts,
                          uint64_t total, uint64_t sequence)
{
    *rule = (struct pgb_random_rule){.sequence = sequence, .total = total};
    double share = 0;
    for (uint64_t part = 0, before = 0; part < parts->count; before += rule->left[part++]) {
        share += parts->shares[part];
        const uint64_t end = (uint64_t)round(share * (double)total);
        rule->left[part] = (part + 1 < parts->count ? pgb_min(end, total) : total) - before;
    }
}

uint8_t pgb_draw_part(struct pgb_random_rule *rule)
{
    uint64_t place = pgb_random(rule->sequence, rule->total) % rule->total;
    uint8_t part = 0;
    while (place >= rule->left[part])
        place -= rule->left[part++];
    rule->left[part]--;
    rule->total--;
    return part;
}

void pgb_count_group_row(struct pgb_group_rule *rule, uint64_t key)
{
    if (rule->count > PGB_MAX_COUNTED_GROUPS)
        return;
    size_t slot = key % PGB_COUNT_OF(rule->slots);
    while (rule->slots[slot].rows > 0 && rule->slots[slot].key != key)
        slot = (slot + 1) % PGB_COUNT_OF(rule->slots);
    rule->slots[slot].key = key;
    rule->count += rule->slots[slot].rows++ == 0;
    rule->rows++;
}

static int compare_keys(const void *one, const void *other)
{
    const struct pgb_row_group *a = one;
    const struct pgb_row_group *b = other;
    return (a->key > b->key) - (a->key < b->key);
}

/* Large groups come first, largest first, so that the others can even out the parts. Those follow
 * in the random order of their keys. */
static int compare_turns(const void *one, const void *other, void *large_rows)
{
    const uint64_t least = *(const uint64_t *)large_rows;
    const uint64_t a = pgb_max(((const struct pgb_row_group *)one)->rows, least);
    const uint64_t b = pgb_max(((const struct pgb_row_group *)other)->rows, least);
    return a != b ? (a < b) - (a > b) : compare_keys(one, other);
}

/* Returns the part that would be least full with half of the group in it. */
static uint8_t emptiest_part(const struct pgb_part_shares *parts, const uint64_t *filled,
                             uint64_t rows, bool only_empty)
{
    uint8_t best = 0;
    double least = INFINITY;
    for (uint32_t part = 0; part < parts->count; part++) {
        const double fullness = ((double)filled[part] + (double)rows / 2) / parts->shares[part];
        if (fullness < least && !(only_empty && filled[part] > 0)) {
            least = fullness;
            best = (uint8_t)part;
        }
    }
    return best;
}

void pgb_assign_groups(struct pgb_group_rule *rule, const struct pgb_part_shares *parts)
{
    rule->parts = *parts;
    if (rule->count > PGB_MAX_COUNTED_GROUPS)
        return;
    struct pgb_row_group *groups = rule->slots;
    for (size_t slot = 0, count = 0; slot < PGB_COUNT_OF(rule->slots); slot++)
        if (groups[slot].rows > 0)
            groups[count++] = groups[slot];
    qsort_r(groups, rule->count, sizeof *groups, compare_turns, &(uint64_t){rule->rows / 64});
    uint64_t filled[PGB_MAX_FOLDS + 1] = {0};
    uint32_t empty_parts = parts->count - (parts->shares[0] == 0);
    for (uint32_t i = 0; i < rule->count; i++) {
        const uint8_t part =
            emptiest_part(parts, filled, groups[i].rows, rule->count - i <= empty_parts);
        empty_parts -= filled[part] == 0;
        filled[part] += groups[i].rows;
        groups[i].part = part;
    }
    qsort(groups, rule->count, sizeof *groups, compare_keys);
}

uint8_t pgb_group_part(const struct pgb_group_rule *rule, uint64_t key)
{
    if (rule->count <= PGB_MAX_COUNTED_GROUPS) {
        const struct pgb_row_group *group =
            bsearch(&(struct pgb_row_group){.key = key}, rule->slots, rule->count, sizeof *group,
                    compare_keys);
        return group ? group->part : 0; /* it is absent only if the file has changed */
    }
    double place = ldexp((double)(key >> 11), -53);
    uint8_t part = 0;
    while (part + 1U < rule->parts.count && place >= rule->parts.shares[part])
        place -= rule->parts.shares[part++];
    return part;
}

void pgb_sample_key(struct pgb_order_rule *rule, double key)
{
    if (isnan(key) || (rule->start_count > 0 && key < rule->starts[0]) ||
        rule->seen++ % (1ULL << rule->spacing_bits) != 0)
        return;
    if (rule->count == PGB_ORDER_SAMPLE) {
        rule->count /= 2;
        rule->spacing_bits++;
        for (size_t i = 0; i < rule->count; i++)
            rule->sample[i] = rule->sample[2 * i];
    }
    rule->sample[rule->count++] = key;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Equal keys stay in one part, so a start is the first place of a key. It is the last such place up
 * to its quantile, but leaves a distinct key for each part before and after it. */
bool pgb_choose_starts(struct pgb_order_rule *rule, uint32_t folds)
{
    const double *keys = rule->sample;
    const uint32_t blocks = folds + 1 - rule->start_count;
    qsort(rule->sample, rule->count, sizeof *keys, compare_doubles);
    uint32_t places_left = 0;
    for (uint32_t i = 1; i < rule->count; i++)
        places_left += keys[i] > keys[i - 1];
    for (uint32_t i = 1, block = 1; i < rule->count && block < blocks; i++) {
        if (keys[i] == keys[i - 1])
            continue;
        const uint64_t quantile = (uint64_t)rule->count * block / blocks;
        if (places_left-- <= blocks - block || i >= quantile || keys[i] == keys[quantile]) {
            rule->starts[rule->start_count++] = keys[i];
            block++;
        }
    }
    return rule->start_count == folds;
}

uint8_t pgb_ordered_part(const struct pgb_order_rule *rule, double key)
{
    uint8_t part = 0;
    while (part < rule->start_count && key >= rule->starts[part])
        part++;
    return part;
}
