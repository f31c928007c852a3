/* Two rounds of chunks take turns. While the helpers draft one, the caller takes the other into the
 * table, fills it with new text, and then joins them. */
#include "input/csv/crew.h"

#include "base/pool.h"
#include "input/allowance.h"
#include "input/csv/drafts.h"

enum {
    LONE_DRAFT_BYTES = 192 << 10, /* two of these are part of PGB_INPUT_BYTES */
    SHARED_DRAFT_BYTES = 512 << 10,
    DRAFT_BYTES_A_COLUMN = 64, /* so that a wide table's chunk holds a row */
    DRAFTS_A_THREAD = 4,       /* in a round */
};

struct round {
    const struct pgb_drafting *drafting;
    struct pgb_draft *drafts;
    size_t count;
};

struct crew {
    struct pgb_chunker *chunker;
    struct pgb_csv_parser *parser;
    struct pgb_drafting drafting;
    struct pgb_pool *pool;
    struct round rounds[2];
    size_t round_capacity;
};

static pgb_status hire(struct crew *crew, pgb_error *error)
{
    const struct pgb_table *table = crew->parser->table;
    const uint64_t least_bytes = (uint64_t)table->binding.width * DRAFT_BYTES_A_COLUMN;
    const uint64_t shared_bytes = pgb_max(SHARED_DRAFT_BYTES, least_bytes);
    const uint64_t spare_bytes = pgb_input_spare_bytes(table->input);
    /* The other half is left for long lines and new categories. */
    const uint64_t usable_bytes =
        (spare_bytes - pgb_min(spare_bytes, crew->chunker->bytes->flow.window_bytes)) / 2;
    const unsigned threads = (unsigned)pgb_clamp(
        usable_bytes / (PGB_COUNT_OF(crew->rounds) * DRAFTS_A_THREAD * shared_bytes), 1,
        pgb_params_threads(table->input->params));
    crew->round_capacity = threads > 1 ? (size_t)threads * DRAFTS_A_THREAD : 1;
    pgb_drafting_set_up(&crew->drafting, table, &crew->chunker->dialect,
                        threads > 1 ? shared_bytes : pgb_max(LONE_DRAFT_BYTES, least_bytes));
    for (size_t i = 0; i < PGB_COUNT_OF(crew->rounds); i++) {
        crew->rounds[i].drafting = &crew->drafting;
        PGB_TRY(PGB_NEW(crew->rounds[i].drafts, crew->round_capacity, error));
    }
    return pgb_pool_create(threads, &crew->pool, error);
}

static void dismiss(struct crew *crew)
{
    pgb_pool_free(crew->pool);
    for (size_t i = 0; i < PGB_COUNT_OF(crew->rounds); i++) {
        for (size_t draft = 0; crew->rounds[i].drafts && draft < crew->round_capacity; draft++)
            pgb_draft_close(&crew->rounds[i].drafts[draft]);
        free(crew->rounds[i].drafts);
    }
}

static bool is_swollen(const struct crew *crew, const struct pgb_draft *draft)
{
    return draft->chunk.capacity > 3 * crew->drafting.chunk_bytes;
}

/* A chunk that a long record has swollen ends its round, and is not kept for the next. */
static pgb_status fill(struct crew *crew, struct round *round, pgb_error *error)
{
    if (round->count > 0 && is_swollen(crew, &round->drafts[round->count - 1]))
        pgb_draft_close(&round->drafts[round->count - 1]);
    for (round->count = 0; round->count < crew->round_capacity;) {
        struct pgb_draft *draft = &round->drafts[round->count];
        if (!draft->rows)
            PGB_TRY(pgb_draft_open(draft, &crew->drafting, error));
        if (!pgb_next_chunk(crew->chunker, crew->drafting.chunk_bytes, &draft->chunk))
            break;
        round->count++;
        if (is_swollen(crew, draft))
            break;
    }
    return PGB_OK;
}

static void make_draft(void *context, size_t draft, unsigned worker)
{
    const struct round *round = context;
    pgb_make_draft(&round->drafts[draft], round->drafting);
}

static bool needs_parser(const struct round *round)
{
    for (size_t draft = 0; draft < round->count; draft++)
        if (round->drafts[draft].needs_parser)
            return true;
    return false;
}

static pgb_status take(const struct crew *crew, const struct round *round, pgb_error *error)
{
    for (size_t draft = 0; draft < round->count; draft++)
        PGB_TRY(pgb_take_draft(&round->drafts[draft], &crew->drafting, crew->parser, error));
    return PGB_OK;
}

static pgb_status work(struct crew *crew, pgb_error *error)
{
    struct round *drafted = &crew->rounds[0];
    struct round *next = &crew->rounds[1];
    PGB_TRY(fill(crew, next, error));
    while (drafted->count > 0 || next->count > 0) {
        /* The parser changes what the helpers read, so they must wait for it. */
        const bool helpers_wait = needs_parser(drafted);
        if (helpers_wait)
            PGB_TRY(take(crew, drafted, error));
        pgb_pool_start(crew->pool, next->count, make_draft, next);
        if (!helpers_wait)
            PGB_TRY(take(crew, drafted, error));
        PGB_TRY(fill(crew, drafted, error));
        pgb_pool_finish(crew->pool);
        struct round *filled = drafted;
        drafted = next;
        next = filled;
    }
    return PGB_OK;
}

pgb_status pgb_read_body(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                         pgb_error *error)
{
    struct crew crew = {.chunker = chunker, .parser = parser};
    pgb_status status = hire(&crew, error);
    if (status == PGB_OK)
        status = work(&crew, error);
    dismiss(&crew);
    return status;
}
