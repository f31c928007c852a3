/* See roster.h. */
#include "team/roster.h"

#include <sys/stat.h>

#include "base/digest.h"

static struct pgb_card card_of(const struct pgb_shard *shard, bool by_path)
{
    const struct pgb_pagefile *file = &shard->file;
    struct stat facts;
    struct pgb_card card = {
        .rows = file->rows,
        .content = shard->content,
        .on_scratch = fstat(file->file.descriptor, &facts) == 0 && facts.st_nlink == 0,
    };
    for (size_t page = 0; page < file->page_count; page++)
        card.paging = pgb_fold_number(card.paging, file->pages[page].rows);
    if (by_path) {
        card.operand = shard->operand;
        snprintf(card.found, sizeof card.found, "%s", file->file.name + shard->given_length);
    }
    return card;
}

static bool have_one_path(const struct pgb_card *a, const struct pgb_card *b)
{
    return a->operand == b->operand && strcmp(a->found, b->found) == 0;
}

static bool is_same_file(const struct pgb_card *a, const struct pgb_card *b)
{
    return a->content == b->content && a->rows == b->rows && have_one_path(a, b);
}

/* A process that has a file twice has its rows twice. A copy that is paged otherwise cannot be
 * divided with the first, and is left unread. */
static pgb_status enter(struct pgb_roster *roster, const struct pgb_card *card, uint32_t teller,
                        const struct pgb_pagefile *own, pgb_error *error)
{
    size_t i = 0;
    while (i < roster->count &&
           !(roster->items[i].last_teller != teller && is_same_file(&roster->items[i].card, card)))
        i++;
    if (i == roster->count) {
        PGB_TRY(pgb_grow(&roster->items, &roster->capacity, i + 1, sizeof *roster->items, error));
        roster->items[roster->count++] =
            (struct pgb_listed_shard){.card = *card, .first_holder = teller};
    }
    struct pgb_listed_shard *listed = &roster->items[i];
    listed->last_teller = teller;
    if (listed->card.paging != card->paging) {
        roster->unread_copies++;
        return PGB_OK;
    }
    if (own) {
        listed->file = own;
        listed->place = listed->holders;
    }
    listed->holders++;
    listed->holder_set = pgb_fold_number(listed->holder_set, teller);
    return PGB_OK;
}

static pgb_status hear(struct pgb_roster *roster, struct pgb_team *team, uint32_t teller,
                       const struct pgb_shards *own, pgb_error *error)
{
    const bool tells = teller == pgb_team_rank(team);
    struct pgb_card *cards = NULL;
    uint64_t bytes = own->count * sizeof *cards;
    if (tells)
        PGB_TRY(PGB_NEW(cards, own->count, error));
    for (size_t i = 0; tells && i < own->count; i++)
        cards[i] = card_of(&own->items[i], own->by_path);
    void *sent = cards;
    pgb_status status = pgb_team_send(team, teller, &sent, &bytes, error);
    cards = sent;
    for (size_t i = 0; status == PGB_OK && i < bytes / sizeof *cards; i++)
        status = enter(roster, &cards[i], teller, tells ? &own->items[i].file : NULL, error);
    free(cards);
    return status;
}

static int by_paths(const void *one, const void *other)
{
    const struct pgb_listed_shard *a = one;
    const struct pgb_listed_shard *b = other;
    if (a->card.operand != b->card.operand)
        return a->card.operand < b->card.operand ? -1 : 1;
    const int order = strverscmp(a->card.found, b->card.found);
    return order ? order
                 : (a->first_holder > b->first_holder) - (a->first_holder < b->first_holder);
}

/* The files that have the same holders are laid end to end, and cut into equal parts. A page goes
 * with its middle row. */
static void divide(const struct pgb_roster *roster, struct pgb_listed_shard *listed)
{
    uint64_t before = 0;
    uint64_t all = 0;
    for (const struct pgb_listed_shard *other = roster->items;
         other < roster->items + roster->count; other++)
        if (other->holder_set == listed->holder_set) {
            before += other < listed ? other->card.rows : 0;
            all += other->card.rows;
        }
    for (size_t number = 0; number < listed->file->page_count; number++) {
        const struct pgb_page *page = &listed->file->pages[number];
        const uint64_t middle = before + page->first_row + page->rows / 2;
        listed->first_page += middle * listed->holders < all * listed->place;
        listed->end_page += middle * listed->holders < all * (listed->place + 1);
    }
}

pgb_status pgb_roster_make(struct pgb_roster *roster, struct pgb_team *team,
                           const struct pgb_shards *own, pgb_error *error)
{
    for (uint32_t teller = 0; teller < pgb_team_size(team); teller++)
        PGB_TRY(hear(roster, team, teller, own, error));
    if (roster->count == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA, "no process has any rows; give one of them some");
    if (own->by_path)
        qsort(roster->items, roster->count, sizeof *roster->items, by_paths);
    for (struct pgb_listed_shard *listed = roster->items; listed < roster->items + roster->count;
         listed++) {
        if (own->by_path && listed > roster->items)
            roster->namesakes += have_one_path(&listed->card, &listed[-1].card);
        if (listed->file)
            divide(roster, listed);
    }
    return PGB_OK;
}
