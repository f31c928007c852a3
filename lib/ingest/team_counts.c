/* Finds the commonest texts of several processes, exactly and in bounded memory.
 *
 * Each process counts its own texts. A text's hash then chooses the one process that adds up its
 * counts, so the commonest of all are among the commonest of each process's share. */
#include "comm/message.h"
#include "ingest/text_counts.h"

enum {
    MESSAGE_BYTES = 256 << 10
};

/* The sending of every process's texts to the others. */
struct exchange {
    const struct pgb_commonest *commonest;
    struct pgb_team *comm;
    bool keeps_all;             /* and not only this process's share */
    struct pgb_text_file *kept; /* receives the texts */
    struct pgb_message message;
};

/* Broadcasts the sender's message, and keeps texts from it. An empty one ends the sender's turn. */
static pgb_status pass_message(struct exchange *exchange, uint32_t sender, bool *is_last,
                               pgb_error *error)
{
    struct pgb_message *message = &exchange->message;
    PGB_TRY(pgb_message_broadcast(message, exchange->comm, sender, error));
    *is_last = message->count == 0;
    while (message->taken < message->count) {
        uint64_t count = 0;
        PGB_TAKE(message, count);
        const char *bytes = pgb_message_take_text(message);
        const struct pgb_text text = {bytes, strlen(bytes)};
        PGB_TRY(pgb_message_check(message, error));
        const uint64_t owner =
            (pgb_counted_hash(exchange->commonest, text) >> 32) % pgb_comm_size(exchange->comm);
        if (exchange->keeps_all || owner == pgb_comm_rank(exchange->comm))
            PGB_TRY(
                pgb_text_file_add(exchange->kept, exchange->commonest->params, text, count, error));
    }
    pgb_message_close(message);
    return PGB_OK;
}

static pgb_status send_text(void *context, struct pgb_text text, uint64_t count, pgb_error *error)
{
    struct exchange *exchange = context;
    PGB_PUT(&exchange->message, count);
    pgb_message_put_text(&exchange->message, text.bytes);
    return exchange->message.count < MESSAGE_BYTES
               ? PGB_OK
               : pass_message(exchange, pgb_comm_rank(exchange->comm), &(bool){0}, error);
}

static pgb_status take_turns(struct exchange *exchange, struct pgb_text_file *own, pgb_error *error)
{
    for (uint32_t sender = 0; sender < pgb_comm_size(exchange->comm); sender++) {
        if (sender == pgb_comm_rank(exchange->comm))
            PGB_TRY(
                pgb_text_file_read(own, exchange->commonest->params, send_text, exchange, error));
        for (bool is_last = false; !is_last;)
            PGB_TRY(pass_message(exchange, sender, &is_last, error));
    }
    return PGB_OK;
}

/* Sends `own`, and replaces it with the texts that this process keeps. */
static pgb_status exchange_texts(const struct pgb_commonest *commonest, struct pgb_team *comm,
                                 bool keeps_all, struct pgb_text_file *own, pgb_error *error)
{
    struct pgb_text_file kept = {0};
    struct exchange exchange = {commonest, comm, keeps_all, &kept, {0}};
    const pgb_status status = take_turns(&exchange, own, error);
    pgb_message_close(&exchange.message);
    pgb_text_file_close(own);
    *own = kept;
    return status;
}

struct totals {
    const struct pgb_params *params;
    struct pgb_text_file file;
};

static pgb_status add_total(void *context, struct pgb_text text, uint64_t count, pgb_error *error)
{
    struct totals *totals = context;
    return pgb_text_file_add(&totals->file, totals->params, text, count, error);
}

static pgb_status find_commonest(struct pgb_commonest *commonest, struct pgb_team *comm,
                                 struct pgb_text_file *file, struct totals *totals,
                                 pgb_error *error)
{
    PGB_TRY(pgb_count_texts(commonest, file, add_total, totals, error));
    PGB_TRY(exchange_texts(commonest, comm, false, &totals->file, error));
    PGB_TRY(pgb_find_commonest(commonest, &totals->file, error));
    pgb_text_file_close(&totals->file);
    for (uint32_t i = 0; i < commonest->item_count; i++) {
        const struct pgb_counted_text item = commonest->items[i];
        PGB_TRY(
            add_total(totals, (struct pgb_text){item.text, strlen(item.text)}, item.count, error));
    }
    uint64_t distinct_texts = commonest->distinct_texts;
    pgb_commonest_close(commonest);
    PGB_TRY(pgb_allreduce_sum(comm, &distinct_texts, 1, error));
    PGB_TRY(exchange_texts(commonest, comm, true, &totals->file, error));
    PGB_TRY(pgb_find_commonest(commonest, &totals->file, error));
    commonest->distinct_texts = distinct_texts;
    return PGB_OK;
}

pgb_status pgb_find_commonest_of_all(struct pgb_commonest *commonest, struct pgb_team *comm,
                                     struct pgb_text_file *file, pgb_error *error)
{
    struct totals totals = {.params = commonest->params};
    const pgb_status status = find_commonest(commonest, comm, file, &totals, error);
    pgb_text_file_close(&totals.file);
    return status;
}
