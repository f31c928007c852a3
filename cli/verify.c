/* The verify command. */
#include <inttypes.h>

#include "cli.h"

static void print_damage(void *context, const pgb_damage *damage)
{
    printf("page %" PRIu64 ", rows %" PRIu64 " to %" PRIu64 ": %.*s\n", damage->page,
           damage->first_row, damage->first_row + damage->rows - 1,
           (int)strcspn(damage->message, ";"), damage->message);
}

static pgb_status verify(const struct call *call, const char *path, pgb_error *error)
{
    pgb_data *data = NULL;
    pgb_status status = pgb_data_load(path, &data, error);
    if (status == PGB_OK)
        status = pgb_data_verify(call->params, data, print_damage, NULL, error);
    if (status == PGB_OK) {
        pgb_data_info info = {.size = sizeof info};
        pgb_data_describe(data, &info);
        printf("%s is sound: %" PRIu64 " row%s in %" PRIu64 " page%s\n", path, info.rows,
               plural(info.rows), info.pages, plural(info.pages));
    }
    pgb_data_free(data);
    return status;
}

pgb_status run_verify(const struct call *call, pgb_error *error)
{
    pgb_status status = PGB_OK;
    for (size_t i = 0; status == PGB_OK && i < call->operands.count; i++)
        status = verify(call, call->operands.items[i], error);
    return status;
}
