/* The three rules that give a row its part in a split. Each chooses for a row, or for the first row
 * of a query, which the others follow. The last two need a first pass over the keys of all the
 * rows. */
#ifndef PGB_VIEW_FOLD_RULES_H
#define PGB_VIEW_FOLD_RULES_H

#include "params/params.h"

/* The share of the rows that each part is meant to have. They add up to 1. */
struct pgb_part_shares {
    uint32_t count;
    double shares[PGB_MAX_FOLDS + 1];
};

/* At random, with exact sizes: each draw is from the places that are left in all the parts. */
struct pgb_random_rule {
    uint64_t sequence;
    uint64_t total;
    uint64_t left[PGB_MAX_FOLDS + 1];
};

void pgb_random_rule_init(struct pgb_random_rule *rule, const struct pgb_part_shares *parts,
                          uint64_t total, uint64_t sequence);
uint8_t pgb_draw_part(struct pgb_random_rule *rule);

/* By groups, whose keys are seeded hashes. Up to PGB_MAX_COUNTED_GROUPS are assigned to parts by
 * their sizes. With more, the hash alone decides, which then balances the parts well enough. */
enum {
    PGB_MAX_COUNTED_GROUPS = 1 << 14
};

struct pgb_group_rule {
    struct pgb_part_shares parts;
    uint32_t count; /* stops at one over the limit */
    uint64_t rows;
    struct pgb_row_group {
        uint64_t key;
        uint64_t rows; /* 0 in a free slot */
        uint8_t part;
    } slots[2 * PGB_MAX_COUNTED_GROUPS]; /* a hash table; once assigned, sorted by key */
};

void pgb_count_group_row(struct pgb_group_rule *rule, uint64_t key);
void pgb_assign_groups(struct pgb_group_rule *rule, const struct pgb_part_shares *parts);
uint8_t pgb_group_part(const struct pgb_group_rule *rule, uint64_t key);

/* In order: part p + 1 starts at starts[p]. The starts are quantiles of an even sample of the keys.
 */
enum {
    PGB_ORDER_SAMPLE = 1 << 16
};

struct pgb_order_rule {
    uint32_t start_count; /* 1 from the outset if the user gives the first */
    double starts[PGB_MAX_FOLDS];
    uint64_t seen;
    unsigned spacing_bits; /* the sample has every 2^spacing_bits-th key */
    uint32_t count;
    double sample[PGB_ORDER_SAMPLE];
};

void pgb_sample_key(struct pgb_order_rule *rule, double key);

/* Returns false if the keys have too few distinct values for so many folds. */
bool pgb_choose_starts(struct pgb_order_rule *rule, uint32_t folds);

/* A key that is NaN comes before every start. */
uint8_t pgb_ordered_part(const struct pgb_order_rule *rule, double key);

#endif
