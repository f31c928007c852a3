/* Derivatives for ranking. Each step is a launch with a thread a row. Sorting and pairing use them
 * all; the two steps that only walk a group once are left to its first row's. */
#include "gpu.cuh"

namespace
{

enum class Step {
    SORT,
    SURVEY,
    PAIR,
    SCALE,
};

template <Step step> __global__ void rank_rows(pgb_rows rows, pgb_ranking how)
{
    if (thread_number() >= rows.count)
        return;
    const pgb_group group = pgb_ranked_group(&rows, thread_number(), &how);
    const uint32_t place = thread_number() - group.first;
    if (step == Step::SORT)
        pgb_sort_row(&group, pgb_ranking_orders(&how), place);
    if (step == Step::SURVEY && place == 0)
        pgb_survey_group(&group, &how);
    if (step == Step::PAIR)
        pgb_pair_row(&group, &how, place);
    if (step == Step::SCALE && place == 0)
        pgb_scale_group(&group, &how);
}

void rank(pgb_backend *self, const pgb_rows *rows, const pgb_ranking *how)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.launch_each(rank_rows<Step::SORT>, rows->count, *rows, *how);
    gpu.launch_each(rank_rows<Step::SURVEY>, rows->count, *rows, *how);
    gpu.launch_each(rank_rows<Step::PAIR>, rows->count, *rows, *how);
    gpu.launch_each(rank_rows<Step::SCALE>, rows->count, *rows, *how);
}

} // namespace

void pgb_cuda_rank_ops(Gpu &gpu)
{
    gpu.backend.ops.rank = rank;
}
