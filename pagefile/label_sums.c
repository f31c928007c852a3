/* Converts between exact sums and their stored form: a rounded sum and its remainders. */
#include "pagefile/label_sums.h"

static void add(struct pgb_exact_sum *sum, double rounded, const struct pgb_remainders *remainders)
{
    pgb_exact_add(sum, rounded);
    for (uint8_t i = 0; i < remainders->count; i++)
        pgb_exact_add(sum, remainders->values[i]);
}

void pgb_label_sums_add(struct pgb_label_sums *sums, const struct pgb_label_summary *summary)
{
    add(&sums->weighted_sum, summary->weighted_sum, &summary->remainders[0]);
    add(&sums->weight_sum, summary->weight_sum, &summary->remainders[1]);
    add(&sums->group_weight_sum, summary->group_weight_sum, &summary->remainders[2]);
}

static void store(struct pgb_exact_sum *sum, double *rounded, struct pgb_remainders *remainders)
{
    *rounded = pgb_exact_take(sum);
    remainders->count = 0;
    for (double rest = 0; (rest = pgb_exact_take(sum)) != 0;)
        remainders->values[remainders->count++] = rest;
}

void pgb_label_sums_store(struct pgb_label_sums *sums, struct pgb_label_summary *summary)
{
    store(&sums->weighted_sum, &summary->weighted_sum, &summary->remainders[0]);
    store(&sums->weight_sum, &summary->weight_sum, &summary->remainders[1]);
    store(&sums->group_weight_sum, &summary->group_weight_sum, &summary->remainders[2]);
}
