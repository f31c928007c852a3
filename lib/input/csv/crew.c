/* Two rounds of chunks take turns. While the helpers draft one, the caller takes the other into the
 * table, fills it with new text, and then joins them. */
#include "input/csv/crew.h"

#include <sys/mman.h>

#include "base/pool.h"
#include "input/allowance.h"
#include "input/csv/drafts.h"

/* Rooms are twice what a draft touches, unless the file has long records. */
enum {
    LONE_ROOM_BYTES = 384 << 10, /* two drafts of this size are part of PGB_INPUT_BYTES */
    SHARED_ROOM_BYTES = 1 << 20,
    ROOM_BYTES_A_COLUMN = 128, /* so that a wide table's chunk holds a row */
    DRAFTS_A_THREAD = 4,       /* in a round */
    ROUNDS = 2,
};

struct round {
    const struct pgb_drafting *drafting;
    struct pgb_draft *drafts;
    char *rooms;
    size_t count;
};

struct crew {
    struct pgb_chunker *chunker;
    struct pgb_csv_parser *parser;
    struct pgb_drafting drafting;
    struct pgb_pool *pool;
    struct round rounds[ROUNDS];
    size_t round_capacity;
};

static uint64_t room_bytes(const struct crew *crew, uint64_t usual_bytes)
{
    return pgb_max(usual_bytes, (uint64_t)crew->parser->table->binding.width * ROOM_BYTES_A_COLUMN);
}

static unsigned affordable_threads(const struct crew *crew)
{
    const struct pgb_input *input = crew->parser->table->input;
    const uint64_t spare_bytes = pgb_input_spare_bytes(input);
    const uint64_t window_bytes = pgb_min(spare_bytes, crew->chunker->bytes->flow.window_bytes);
    const uint64_t thread_bytes = room_bytes(crew, SHARED_ROOM_BYTES) * DRAFTS_A_THREAD * ROUNDS;
    return (unsigned)pgb_clamp((spare_bytes - window_bytes) / thread_bytes, 1,
                               pgb_params_threads(input->params));
}

/* The rooms are mapped, because the sink will need their share of the budget, and free need not
 * give memory back. */
static pgb_status open_round(const struct crew *crew, struct round *round, pgb_error *error)
{
    round->drafting = &crew->drafting;
    PGB_TRY(PGB_NEW(round->drafts, crew->round_capacity, error));
    const size_t bytes = crew->round_capacity * crew->drafting.room_bytes;
    void *rooms = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rooms == MAP_FAILED)
        return PGB_OUT_OF_MEMORY(error);
    madvise(rooms, bytes, MADV_NOHUGEPAGE);
    round->rooms = rooms;
    return PGB_OK;
}

static pgb_status hire(struct crew *crew, pgb_error *error)
{
    const unsigned threads = affordable_threads(crew);
    crew->round_capacity = threads > 1 ? (size_t)threads * DRAFTS_A_THREAD : 1;
    pgb_drafting_set_up(&crew->drafting, crew->parser->table, &crew->chunker->dialect,
                        room_bytes(crew, threads > 1 ? SHARED_ROOM_BYTES : LONE_ROOM_BYTES));
    for (size_t i = 0; i < ROUNDS; i++)
        PGB_TRY(open_round(crew, &crew->rounds[i], error));
    return pgb_pool_create(threads, &crew->pool, error);
}

static void dismiss(struct crew *crew)
{
    pgb_pool_free(crew->pool);
    for (struct round *round = crew->rounds; round < crew->rounds + ROUNDS; round++) {
        for (size_t draft = 0; round->drafts && draft < crew->round_capacity; draft++)
            pgb_chunk_close(&round->drafts[draft].chunk);
        free(round->drafts);
        if (round->rooms)
            munmap(round->rooms, crew->round_capacity * crew->drafting.room_bytes);
    }
}

/* A chunk that has outgrown its room ends its round, so that there are never many. */
static void fill(struct crew *crew, struct round *round)
{
    if (round->count > 0)
        pgb_chunk_close(&round->drafts[round->count - 1].chunk);
    for (round->count = 0; round->count < crew->round_capacity;) {
        struct pgb_draft *draft = &round->drafts[round->count];
        pgb_chunk_close(&draft->chunk);
        pgb_draft_place(draft, &crew->drafting,
                        round->rooms + round->count * crew->drafting.room_bytes);
        if (!pgb_next_chunk(crew->chunker, crew->drafting.chunk_bytes, &draft->chunk))
            break;
        round->count++;
        if (!draft->chunk.lent)
            break;
    }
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
    fill(crew, next);
    while (drafted->count > 0 || next->count > 0) {
        /* The parser changes what the helpers read, so they must wait for it. */
        const bool helpers_wait = needs_parser(drafted);
        if (helpers_wait)
            PGB_TRY(take(crew, drafted, error));
        pgb_pool_start(crew->pool, next->count, make_draft, next);
        if (!helpers_wait)
            PGB_TRY(take(crew, drafted, error));
        fill(crew, drafted);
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
