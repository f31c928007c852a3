/* Work that treats each row alone. A task copies its arguments first, so that the compiler need
 * not fear that a store to a row changes them. */
#include "cpu/cpu.h"

enum {
    ROWS_ABREAST = 32,
    TILE_ROWS = 256,
};

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_update *update;
    const struct pgb_quantizer *quantizer;
    struct pgb_magnitudes *magnitudes;
};

/* A few rows walk abreast, so that their loads overlap and no branch depends on one row's path. */
static inline void walk(const struct pgb_rows *rows, const uint32_t *which, uint32_t count,
                        struct pgb_routing tree, uint32_t *nodes)
{
    for (uint32_t walking = 1; walking;) {
        walking = 0;
        for (uint32_t i = 0; i < count; i++) {
            nodes[i] = pgb_route_step(tree, nodes[i], pgb_row_at(rows, PGB_BINS, which[i]));
            walking |= pgb_route_at(tree, nodes[i])->left;
        }
    }
}

static void add_trees(const struct pgb_rows *rows, const uint32_t *which, uint32_t count,
                      const struct pgb_update *update, uint32_t round)
{
    struct pgb_route heading;
    size_t at = (size_t)round * update->routes_a_round;
    do {
        heading = *pgb_route_at(update->routing, at);
        const struct pgb_routing tree = pgb_routing_from(update->routing, at + 1);
        uint32_t nodes[ROWS_ABREAST];
        for (uint32_t i = 0; i < count; i++)
            nodes[i] = update->resumes ? pgb_row_node(rows, which[i]) : 0;
        if (pgb_routing_is_plain(tree))
            walk(rows, which, count, pgb_plain_routing(tree), nodes);
        else
            walk(rows, which, count, tree, nodes);
        for (uint32_t i = 0; i < count; i++)
            pgb_row_margins(rows, which[i])[heading.build] +=
                pgb_bits_float(pgb_route_at(tree, nodes[i])->operand);
        at += heading.left;
    } while (heading.left);
}

static void update_abreast(const struct pgb_rows rows, const struct pgb_update update)
{
    uint32_t due[ROWS_ABREAST];
    for (uint32_t row = 0; row < rows.count; row++)
        due[row] = pgb_sieve_passes(update.sieve, rows.first_row + row)
                       ? pgb_first_round_due(&update, rows.first_row + row)
                       : UINT32_MAX;
    for (uint32_t row = 0; update.restarts && row < rows.count; row++)
        pgb_row_restart(&rows, row, update.task);
    for (uint32_t round = 0; round < update.rounds; round++) {
        uint32_t which[ROWS_ABREAST];
        uint32_t count = 0;
        for (uint32_t row = 0; row < rows.count; row++) {
            which[count] = row;
            count += due[row] <= round;
        }
        add_trees(&rows, which, count, &update, round);
    }
    for (uint32_t row = 0; row < rows.count; row++)
        if (due[row] != UINT32_MAX)
            pgb_row_settle(&rows, row, update.task);
}

static void update_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (uint32_t row = (uint32_t)first; row < end; row += ROWS_ABREAST)
        update_abreast(pgb_rows_slice(job->rows, row, pgb_min(ROWS_ABREAST, end - row)),
                       *job->update);
}

static void update(struct pgb_backend *self, const struct pgb_rows *rows,
                   const struct pgb_update *how)
{
    struct job job = {.rows = rows, .update = how};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, update_range, &job);
}

/* In short loops, which overlap more rows than one long loop does. Quantizing runs in vectors. */
static void quantize_tile(const struct pgb_rows rows, const struct pgb_quantizer how,
                          struct pgb_magnitudes *magnitudes)
{
    struct pgb_derivatives derivatives[TILE_ROWS];
    uint64_t numbers[TILE_ROWS];
    for (uint32_t row = 0; row < rows.count; row++) {
        derivatives[row] = pgb_row_derivatives(&rows, row, how.task, how.output);
        numbers[row] = pgb_row_number(&rows, row);
    }
    for (uint32_t row = 0; how.moments != PGB_DERIVATIVES && row < rows.count; row++)
        derivatives[row] =
            pgb_moments_of(how.moments, derivatives[row], pgb_row_weight(&rows, row));
    for (size_t row = 0; row < rows.count; row++)
        pgb_pairs(&rows)[row] = pgb_quantize(&how, derivatives[row], numbers[row]);
    for (uint32_t row = 0; row < rows.count; row++) {
        magnitudes->gradient[pgb_magnitude_of(derivatives[row].gradient)]++;
        magnitudes->hessian[pgb_magnitude_of(derivatives[row].hessian)]++;
    }
    memset(rows.plane[PGB_NODES], 0, (size_t)rows.count * rows.stride[PGB_NODES]);
}

static void quantize_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    struct pgb_magnitudes magnitudes = {0};
    for (uint32_t row = (uint32_t)first; row < end; row += TILE_ROWS)
        quantize_tile(pgb_rows_slice(job->rows, row, pgb_min(TILE_ROWS, end - row)),
                      *job->quantizer, &magnitudes);
    pthread_mutex_lock(&pgb_cpu_of(job->backend)->lock);
    for (uint32_t magnitude = 0; magnitude < PGB_MAGNITUDES; magnitude++) {
        job->magnitudes->gradient[magnitude] += magnitudes.gradient[magnitude];
        job->magnitudes->hessian[magnitude] += magnitudes.hessian[magnitude];
    }
    pthread_mutex_unlock(&pgb_cpu_of(job->backend)->lock);
}

static void quantize(struct pgb_backend *self, const struct pgb_rows *rows,
                     const struct pgb_quantizer *how, struct pgb_magnitudes *magnitudes)
{
    struct job job = {.backend = self, .rows = rows, .quantizer = how, .magnitudes = magnitudes};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, quantize_range, &job);
}

void pgb_cpu_row_ops(struct pgb_backend_ops *ops)
{
    ops->update = update;
    ops->quantize = quantize;
}
