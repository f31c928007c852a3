/* What a finished binding tells. */
#include "input/binding.h"

uint32_t pgb_binding_count(const struct pgb_binding *binding, enum pgb_role role)
{
    uint32_t count = 0;
    for (uint32_t cell = 0; cell < binding->width; cell++)
        count += binding->uses[cell].role == role;
    return count;
}

uint32_t pgb_binding_find(const struct pgb_binding *binding, enum pgb_role role)
{
    for (uint32_t cell = 0; cell < binding->width; cell++)
        if (binding->uses[cell].role == role)
            return cell;
    return PGB_NO_COLUMN;
}

pgb_status pgb_binding_columns(const struct pgb_binding *binding, const struct pgb_columns *like,
                               struct pgb_columns *columns, pgb_error *error)
{
    PGB_TRY(pgb_columns_create(columns, pgb_binding_count(binding, PGB_ROLE_FEATURE), error));
    PGB_TRY(pgb_columns_add_base_margins(columns, pgb_binding_count(binding, PGB_ROLE_BASE_MARGIN),
                                         error));
    columns->table_width = binding->width;
    /* Names that played no part in the match with `like` are not kept. */
    const bool named = binding->names && (!like || pgb_columns_are_named(like));
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        struct pgb_column *column = pgb_role_column(columns, binding->uses[cell]);
        const bool keeps_name = named || (binding->names && column == &columns->id);
        if (column)
            PGB_TRY(pgb_column_set(column, keeps_name ? binding->names[cell] : NULL, cell, error));
    }
    return PGB_OK;
}

void pgb_binding_close(struct pgb_binding *binding)
{
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        free(binding->names[cell]);
    free(binding->names);
    free(binding->uses);
    *binding = (struct pgb_binding){0};
}
