/* Writes, sends and reads messages. */
#include "comm/message.h"

enum {
    SCAN_VALUES = 2 * PGB_MAX_PROCESSES /* in one allreduce, for all ranks together */
};

void pgb_message_put(struct pgb_message *message, const void *bytes, size_t count)
{
    if (message->status == PGB_OK)
        message->status =
            pgb_grow(&message->bytes, &message->capacity, message->count + count, 1, NULL);
    if (message->status != PGB_OK || count == 0)
        return;
    memcpy(message->bytes + message->count, bytes, count);
    message->count += count;
}

static bool has_bytes(struct pgb_message *message, size_t count)
{
    if (message->status == PGB_OK && count > message->count - message->taken)
        message->status = PGB_ERROR_USAGE;
    return message->status == PGB_OK;
}

void pgb_message_take(struct pgb_message *message, void *bytes, size_t count)
{
    memset(bytes, 0, count);
    if (count == 0 || !has_bytes(message, count))
        return;
    memcpy(bytes, message->bytes + message->taken, count);
    message->taken += count;
}

void pgb_message_put_text(struct pgb_message *message, const char *text)
{
    pgb_message_put(message, text ? text : "", text ? strlen(text) + 1 : 1);
}

const char *pgb_message_take_text(struct pgb_message *message)
{
    if (!has_bytes(message, 1))
        return "";
    const char *text = message->bytes + message->taken;
    const size_t bytes = strnlen(text, message->count - message->taken) + 1;
    if (!has_bytes(message, bytes))
        return "";
    message->taken += bytes;
    return text;
}

/* Returns column `number` of all that a table has, or NULL after the last. */
static struct pgb_column *column_at(struct pgb_columns *columns, uint64_t number)
{
    struct pgb_column *const singles[] = {&columns->weight, &columns->upper_label, &columns->group};
    if (number < columns->feature_count)
        return &columns->features[number];
    if ((number -= columns->feature_count) < pgb_label_count(columns))
        return pgb_label_column(columns, (uint32_t)number);
    if ((number -= pgb_label_count(columns)) < columns->base_margin_count)
        return &columns->base_margins[number];
    number -= columns->base_margin_count;
    return number < PGB_COUNT_OF(singles) ? singles[number] : NULL;
}

struct column_counts {
    uint32_t table_width;
    uint32_t features;
    uint32_t extra_labels;
    uint32_t base_margins;
};

void pgb_message_put_columns(struct pgb_message *message, const struct pgb_columns *columns)
{
    const struct column_counts counts = {columns->table_width, columns->feature_count,
                                         columns->extra_label_count, columns->base_margin_count};
    PGB_PUT(message, counts);
    const struct pgb_column *column = NULL;
    for (uint64_t i = 0; (column = column_at((struct pgb_columns *)columns, i)); i++) {
        PGB_PUT(message, column->position);
        PGB_PUT(message, column->categorical);
        pgb_message_put_text(message, column->name);
    }
}

pgb_status pgb_message_take_columns(struct pgb_message *message, struct pgb_columns *columns,
                                    pgb_error *error)
{
    struct column_counts counts;
    PGB_TAKE(message, counts);
    PGB_TRY(pgb_columns_create(columns, counts.features, error));
    PGB_TRY(pgb_columns_add_extra_labels(columns, counts.extra_labels, error));
    PGB_TRY(pgb_columns_add_base_margins(columns, counts.base_margins, error));
    columns->table_width = counts.table_width;
    struct pgb_column *column = NULL;
    for (uint64_t i = 0; (column = column_at(columns, i)); i++) {
        PGB_TAKE(message, column->position);
        PGB_TAKE(message, column->categorical);
        const char *name = pgb_message_take_text(message);
        PGB_TRY(pgb_copy_text(&column->name, *name ? name : NULL, error));
    }
    return pgb_message_check(message, error);
}

pgb_status pgb_message_check(const struct pgb_message *message, pgb_error *error)
{
    if (message->status == PGB_ERROR_USAGE)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "cannot read what another process sent; give every process the same "
                        "command, options and version of pageboost");
    return message->status == PGB_OK ? PGB_OK : PGB_OUT_OF_MEMORY(error);
}

pgb_status pgb_message_broadcast(struct pgb_message *message, struct pgb_team *comm, uint32_t root,
                                 pgb_error *error)
{
    if (root != pgb_comm_rank(comm))
        pgb_message_close(message);
    PGB_TRY(pgb_message_check(message, error));
    void *bytes = message->bytes;
    uint64_t count = message->count;
    const pgb_status status = pgb_broadcast_alloc(comm, root, &bytes, &count, error);
    *message = (struct pgb_message){.bytes = bytes, .count = status == PGB_OK ? count : 0};
    message->capacity = message->count;
    return status;
}

void pgb_message_close(struct pgb_message *message)
{
    free(message->bytes);
    *message = (struct pgb_message){0};
}

pgb_status pgb_allgather_messages(struct pgb_team *comm, pgb_put_fn *put, pgb_take_fn *take,
                                  void *context, pgb_error *error)
{
    pgb_status status = PGB_OK;
    for (uint32_t sender = 0; status == PGB_OK && sender < pgb_comm_size(comm); sender++) {
        struct pgb_message message = {0};
        if (sender == pgb_comm_rank(comm))
            put(context, &message);
        status = pgb_message_broadcast(&message, comm, sender, error);
        if (status == PGB_OK)
            status = take(context, &message, sender, error);
        if (status == PGB_OK)
            status = pgb_message_check(&message, error);
        pgb_message_close(&message);
    }
    return status;
}

/* Gathers every rank's `count` values in `all`, and adds them up. */
static pgb_status scan_part(struct pgb_team *comm, uint64_t *values, uint64_t *before, size_t count,
                            uint64_t *all, pgb_error *error)
{
    const uint32_t ranks = pgb_comm_size(comm);
    memcpy(all + pgb_comm_rank(comm) * count, values, count * sizeof *all);
    PGB_TRY(pgb_allgather_in_place(comm, all, count, error));
    memset(values, 0, count * sizeof *values);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (rank == pgb_comm_rank(comm))
            memcpy(before, values, count * sizeof *values);
        for (size_t i = 0; i < count; i++)
            values[i] += all[rank * count + i];
    }
    return PGB_OK;
}

pgb_status pgb_scan_sums(struct pgb_team *comm, uint64_t *values, uint64_t *before, size_t count,
                         pgb_error *error)
{
    const size_t step = pgb_min(count, SCAN_VALUES / pgb_comm_size(comm));
    uint64_t *all = NULL;
    pgb_status status = PGB_NEW(all, step * pgb_comm_size(comm), error);
    for (size_t first = 0; status == PGB_OK && first < count; first += step)
        status = scan_part(comm, values + first, before + first, pgb_min(step, count - first), all,
                           error);
    free(all);
    return status;
}
