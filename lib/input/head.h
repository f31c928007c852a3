/* The head of a table that several processes read: its columns, and the types and categories that
 * its first batch shows.
 *
 * One process reads each file in the light of the earlier ones. It finds columns by the first
 * file's names, and it reads 7 as text in a column that began with text. For the same effect, a
 * process waits for the head before it reads its own rows. The ranks send what they know in turn,
 * until one has rows. A rank sends as soon as it has a batch, so the others wait only for that
 * batch. */
#ifndef PGB_INPUT_HEAD_H
#define PGB_INPUT_HEAD_H

#include "comm/message.h"

enum pgb_head_kind {
    PGB_HEAD_NONE,
    PGB_HEAD_TABLE,  /* the message has the columns, and then their types and categories */
    PGB_HEAD_LIBSVM, /* which has no columns until its last row */
    PGB_HEAD_PACKER, /* batches from memory; the message has the columns */
};

struct pgb_head {
    struct pgb_team *comm; /* set by the owner, which zeroes the rest */
    uint32_t next_sender;
    bool is_final;

    /* The latest that another rank has sent. */
    uint32_t sender;
    enum pgb_head_kind kind;
    struct pgb_message message;
};

/* Collective. Receives from the ranks before this one, or if this one has had its turn, from those
 * after it. Stops once the head is final. */
pgb_status pgb_head_receive(struct pgb_head *head, pgb_error *error);

/* Returns the processes that read a table together, or NULL if `head` is. */
static inline struct pgb_team *pgb_head_team(const struct pgb_head *head)
{
    return head ? head->comm : NULL;
}

/* Whether the other ranks are waiting for pgb_head_send. `head` may be NULL. */
static inline bool pgb_head_is_due(const struct pgb_head *head)
{
    return head && !head->is_final && head->next_sender == pgb_comm_rank(head->comm);
}

/* Collective. Sends this rank's `message`, which is then closed. */
pgb_status pgb_head_send(struct pgb_head *head, enum pgb_head_kind kind, bool is_final,
                         struct pgb_message *message, pgb_error *error);

/* Always fails, because some processes have tables and others have batches for a packer. */
pgb_status pgb_refuse_mixed_sources(pgb_error *error);

/* Always fails, because the head never became final. */
pgb_status pgb_refuse_no_rows(pgb_error *error);

#endif
