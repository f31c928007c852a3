/* An input's bytes. */
#include "input/bytes.h"

#include <errno.h>
#include <string.h>

#include "input/allowance.h"

enum {
    BUFFER_BYTES = 1 << 16,
    USUAL_WINDOW_BYTES = 8 << 20, /* the most that zstd takes unless it is told to */
};

static const char WINDOW[] = "the compression window";

static pgb_status read_stored(const struct pgb_bytes *bytes, char *into, size_t wanted,
                              size_t *length, pgb_error *error)
{
    *length = fread(into, 1, wanted, bytes->file);
    return ferror(bytes->file) ? PGB_FAIL_SYSTEM(error, errno, "read", bytes->name) : PGB_OK;
}

static pgb_status refill(struct pgb_bytes *bytes, pgb_error *error)
{
    const size_t kept = (size_t)(bytes->flow.from_end - bytes->flow.from);
    memmove(bytes->packed, bytes->flow.from, kept);
    size_t length = 0;
    PGB_TRY(read_stored(bytes, bytes->packed + kept, BUFFER_BYTES - kept, &length, error));
    bytes->flow.from = bytes->packed;
    bytes->flow.from_end = bytes->packed + kept + length;
    return PGB_OK;
}

/* The decoder allocates what a header claims, so it sees none that claims more than the budget.
 * How much of that is spare is known only later. */
static pgb_status admit_member(struct pgb_bytes *bytes, pgb_error *error)
{
    const struct pgb_flow *flow = &bytes->flow;
    if (flow->from_end - flow->from < PGB_LONGEST_MEMBER_HEADER)
        PGB_TRY(refill(bytes, error));
    const uint64_t claim =
        bytes->codec->claimed_bytes(flow->from, (size_t)(flow->from_end - flow->from));
    if (claim <= pgb_max(pgb_params_host_budget(bytes->input->params), USUAL_WINDOW_BYTES))
        return PGB_OK;
    return pgb_input_refuse(bytes->input, claim, WINDOW, bytes->name, error);
}

/* Fills the flow's room, unless the file ends first. */
static pgb_status unpack(struct pgb_bytes *bytes, pgb_error *error)
{
    struct pgb_flow *flow = &bytes->flow;
    while (flow->to < flow->to_end) {
        if (flow->from == flow->from_end)
            PGB_TRY(refill(bytes, error));
        const bool ended = flow->from == flow->from_end;
        if (ended && flow->at_boundary)
            break;
        if (flow->at_boundary && bytes->codec->claimed_bytes)
            PGB_TRY(admit_member(bytes, error));
        const char *before = flow->to;
        const char *fault = bytes->codec->step(bytes->decoder, flow);
        if (!fault && ended && flow->to == before && !flow->at_boundary)
            fault = "it ends too soon";
        if (fault)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s is a damaged %s file (%s); copy or compress it again", bytes->name,
                            bytes->compression, fault);
    }
    return PGB_OK;
}

static pgb_status read_on(struct pgb_bytes *bytes, char *into, size_t wanted, size_t *length,
                          pgb_error *error)
{
    if (!bytes->codec)
        return read_stored(bytes, into, wanted, length, error);
    bytes->flow.to = into;
    bytes->flow.to_end = into + wanted;
    const pgb_status status = unpack(bytes, error);
    *length = (size_t)(bytes->flow.to - into);
    return status;
}

static pgb_status read_start(struct pgb_bytes *bytes, const struct pgb_codec **codec,
                             pgb_error *error)
{
    PGB_TRY(PGB_NEW(bytes->start, BUFFER_BYTES, error));
    PGB_TRY(read_on(bytes, bytes->start, BUFFER_BYTES, &bytes->start_length, error));
    return pgb_find_codec(bytes->start, bytes->start_length, bytes->name, codec, error);
}

/* What was read as the start is the decoder's first input. */
static pgb_status begin_unpacking(struct pgb_bytes *bytes, pgb_error *error)
{
    bytes->compression = bytes->codec->name;
    bytes->decoder = bytes->codec->create();
    if (!bytes->decoder)
        return PGB_OUT_OF_MEMORY(error);
    bytes->packed = bytes->start;
    bytes->flow.from = bytes->packed;
    bytes->flow.from_end = bytes->packed + bytes->start_length;
    bytes->flow.at_boundary = true;
    const struct pgb_codec *inner = NULL;
    PGB_TRY(read_start(bytes, &inner, error));
    if (inner)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s is compressed twice; unpack it once",
                        bytes->name);
    return PGB_OK;
}

pgb_status pgb_bytes_open(struct pgb_bytes *bytes, const struct pgb_input *input, const char *path,
                          pgb_error *error)
{
    *bytes = (struct pgb_bytes){.path = path, .name = pgb_source_name(path), .input = input};
    bytes->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!bytes->file)
        return PGB_FAIL_SYSTEM(error, errno, "open", path);
    bytes->stamp = pgb_stamp_of(fileno(bytes->file));
    PGB_TRY(read_start(bytes, &bytes->codec, error));
    return bytes->codec ? begin_unpacking(bytes, error) : PGB_OK;
}

pgb_status pgb_bytes_read(struct pgb_bytes *bytes, void *into, size_t wanted, size_t *length,
                          pgb_error *error)
{
    const size_t kept = pgb_min(wanted, bytes->start_length - bytes->start_read);
    memcpy(into, bytes->start + bytes->start_read, kept);
    bytes->start_read += kept;
    *length = kept;
    /* Not while the start lasts: by then the sink has named the least budget that it needs. */
    if (bytes->codec && wanted > kept)
        PGB_TRY(
            pgb_input_afford(bytes->input, bytes->flow.window_bytes, WINDOW, bytes->name, error));
    size_t more = 0;
    const pgb_status status = read_on(bytes, (char *)into + kept, wanted - kept, &more, error);
    *length += more;
    return status;
}

pgb_status pgb_bytes_finish(const struct pgb_bytes *bytes, pgb_status status, pgb_error *error)
{
    if (status == PGB_OK || status == PGB_ERROR_DATA)
        PGB_TRY(pgb_check_unchanged(fileno(bytes->file), bytes->stamp, bytes->name, error));
    return status;
}

void pgb_bytes_close(struct pgb_bytes *bytes)
{
    if (bytes->file && bytes->file != stdin)
        fclose(bytes->file);
    if (bytes->decoder)
        bytes->codec->destroy(bytes->decoder);
    free(bytes->packed);
    free(bytes->start);
}
