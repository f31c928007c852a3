/* Reads a table from the caller's Arrow C stream. */
#include <errno.h>

#include "input/typed/arrow.h"

struct reader {
    struct ArrowArrayStream *stream;
    const char *source;
};

/* Converts the result of a stream callback, 0 or an errno value, to a status and a message. */
static pgb_status stream_status(const struct reader *reader, int code, pgb_error *error)
{
    if (code == 0)
        return PGB_OK;
    char reason[128];
    const char *message = reader->stream->get_last_error(reader->stream);
    return PGB_FAIL(error, code == ENOMEM ? PGB_ERROR_MEMORY : PGB_ERROR_DATA, "%s failed: %s",
                    reader->source, message ? message : strerror_r(code, reason, sizeof reason));
}

static pgb_status next_batch(void *context, struct ArrowArray *batch, pgb_error *error)
{
    const struct reader *reader = context;
    struct ArrowArray next = {0};
    PGB_TRY(stream_status(reader, reader->stream->get_next(reader->stream, &next), error));
    *batch = next;
    return PGB_OK;
}

pgb_status pgb_read_arrow(struct pgb_table *table, struct ArrowArrayStream *stream,
                          const char *source, pgb_error *error)
{
    if (!stream->release)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s has been released; make a new one", source);
    struct reader reader = {stream, source};
    struct pgb_arrow arrow = {.batches = {.next = next_batch, .context = &reader}};
    PGB_TRY(stream_status(&reader, stream->get_schema(stream, &arrow.schema), error));
    pgb_status status = pgb_arrow_bind(&arrow, table, source, error);
    if (status == PGB_OK && arrow.fields)
        status = pgb_arrow_add_batches(&arrow, error);
    pgb_arrow_close(&arrow);
    return status;
}
