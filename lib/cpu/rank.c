/* Derivatives for ranking, a group at a time. */
#include "cpu/cpu.h"
#include "cpu/groups.h"

struct job {
    const struct pgb_rows *rows;
    const struct pgb_ranking *how;
};

static void rank_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    /* Copies, which the compiler knows that no row's sums can overwrite. */
    const struct pgb_rows rows = *job->rows;
    const struct pgb_ranking how = *job->how;
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_group group = pgb_ranked_group(&rows, row, &how);
        if (group.first != row)
            continue;
        pgb_cpu_sort_group(&group, pgb_ranking_orders(&how));
        pgb_survey_group(&group, &how);
        pgb_pair_group(&group, &how);
        pgb_scale_group(&group, &how);
    }
}

static void rank(struct pgb_backend *self, const struct pgb_rows *rows,
                 const struct pgb_ranking *how)
{
    struct job job = {.rows = rows, .how = how};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_GROUP_ROWS, rank_range, &job);
}

void pgb_cpu_rank_ops(struct pgb_backend_ops *ops)
{
    ops->rank = rank;
}
