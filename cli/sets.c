/* The data that a call names, opened for training. */
#include <stdlib.h>

#include "cli.h"

pgb_source source_of(const char *const *paths, size_t count)
{
    return (pgb_source){.size = sizeof(pgb_source), .paths = paths, .path_count = count};
}

pgb_status open_sets(const struct call *call, const pgb_params *params, struct sets *sets,
                     pgb_error *error)
{
    const struct list *valid = &call->options[OPTION_VALID];
    sets->items = calloc(1 + valid->count, sizeof(pgb_data *));
    if (!sets->items)
        return FAIL(error, PGB_ERROR_MEMORY, "out of memory");
    sets->count = 1 + valid->count;
    pgb_source source = source_of(call->operands.items, call->operands.count);
    pgb_status status = pgb_data_open(params, &source, NULL, &sets->items[0], error);
    for (size_t i = 1; status == PGB_OK && i < sets->count; i++) {
        source = source_of(&valid->items[i - 1], 1);
        status = pgb_data_open(params, &source, sets->items[0], &sets->items[i], error);
    }
    return status;
}

void close_sets(struct sets *sets)
{
    for (size_t i = 0; i < sets->count; i++)
        pgb_data_free(sets->items[i]);
    free((void *)sets->items);
    *sets = (struct sets){0};
}

pgb_status start_training(pgb_trainer *trainer, const struct sets *sets, pgb_error *error)
{
    pgb_status status = PGB_OK;
    for (size_t i = 1; status == PGB_OK && i < sets->count; i++)
        status = pgb_trainer_add_validation(trainer, NULL, sets->items[i], error);
    return status == PGB_OK ? pgb_trainer_start(trainer, sets->items[0], error) : status;
}
