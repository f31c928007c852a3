/* Passes the head of a table from rank to rank. */
#include "input/head.h"

struct header {
    uint32_t kind;
    uint32_t is_final;
};

pgb_status pgb_head_receive(struct pgb_head *head, pgb_error *error)
{
    struct pgb_team *comm = head->comm;
    while (!head->is_final && !pgb_head_is_due(head) && head->next_sender < pgb_comm_size(comm)) {
        const uint32_t sender = head->next_sender++;
        struct header header = {0};
        PGB_TRY(pgb_broadcast(comm, sender, &header, sizeof header, error));
        head->is_final = header.is_final;
        if (header.kind == PGB_HEAD_NONE)
            continue;
        head->sender = sender;
        head->kind = header.kind;
        PGB_TRY(pgb_message_broadcast(&head->message, comm, sender, error));
    }
    return PGB_OK;
}

pgb_status pgb_head_send(struct pgb_head *head, enum pgb_head_kind kind, bool is_final,
                         struct pgb_message *message, pgb_error *error)
{
    const uint32_t sender = head->next_sender++;
    struct header header = {kind, is_final};
    head->is_final = is_final;
    pgb_status status = pgb_broadcast(head->comm, sender, &header, sizeof header, error);
    if (status == PGB_OK && kind != PGB_HEAD_NONE)
        status = pgb_message_broadcast(message, head->comm, sender, error);
    pgb_message_close(message);
    return status;
}

pgb_status pgb_refuse_mixed_sources(pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "some processes have their rows in tables, and some in arrays; give them all "
                    "the same kind of data");
}

pgb_status pgb_refuse_no_rows(pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA, "no process has any rows; give one of them some");
}
