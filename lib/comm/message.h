/* Messages of any length, which one rank writes field by field and broadcasts, and which every rank
 * then reads in the same order. */
#ifndef PGB_COMM_MESSAGE_H
#define PGB_COMM_MESSAGE_H

#include "base/columns.h"
#include "comm/communicator.h"

/* A zeroed message is empty. After a failure, writing does nothing and reading gives zeros. */
struct pgb_message {
    char *bytes;
    size_t count;
    size_t capacity;
    size_t taken;      /* the bytes read so far */
    pgb_status status; /* the first failure, which pgb_message_check reports */
};

void pgb_message_put(struct pgb_message *message, const void *bytes, size_t count);
void pgb_message_take(struct pgb_message *message, void *bytes, size_t count);
#define PGB_PUT(message, field) pgb_message_put(message, &(field), sizeof(field))
#define PGB_TAKE(message, field) pgb_message_take(message, &(field), sizeof(field))

/* A text that is taken points into the message. NULL is sent as an empty text. */
void pgb_message_put_text(struct pgb_message *message, const char *text);
const char *pgb_message_take_text(struct pgb_message *message);

/* These send the names and positions of a table's columns, and which are categorical, but not their
 * categories. `columns` must be zeroed to take them. */
void pgb_message_put_columns(struct pgb_message *message, const struct pgb_columns *columns);
pgb_status pgb_message_take_columns(struct pgb_message *message, struct pgb_columns *columns,
                                    pgb_error *error);

/* Fails if memory ran out in writing, or if more was read than the message has. */
pgb_status pgb_message_check(const struct pgb_message *message, pgb_error *error);

/* Collective. Replaces every other rank's message with that of `root`, to be read from its start.
 */
pgb_status pgb_message_broadcast(struct pgb_message *message, struct pgb_team *comm, uint32_t root,
                                 pgb_error *error);
void pgb_message_close(struct pgb_message *message);

/* Collective. Each rank in turn writes a message with `put`, which every rank reads with `take`,
 * even the `sender`. So a rank holds only one message at a time. */
typedef void pgb_put_fn(void *context, struct pgb_message *message);
typedef pgb_status pgb_take_fn(void *context, struct pgb_message *message, uint32_t sender,
                               pgb_error *error);
pgb_status pgb_allgather_messages(struct pgb_team *comm, pgb_put_fn *put, pgb_take_fn *take,
                                  void *context, pgb_error *error);

/* Collective. Sets `before` to the sums of `values` over all lower ranks (an exclusive scan), and
 * replaces `values` with their sums over all ranks. */
pgb_status pgb_scan_sums(struct pgb_team *comm, uint64_t *values, uint64_t *before, size_t count,
                         pgb_error *error);

#endif
