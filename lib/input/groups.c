/* Query ids as numbers, and the refusal of one that comes back. */
#include "input/groups.h"

static const char REMEDY[] = "sort the rows by their query id, or give each query its own";

/* Only a number's usual spelling counts as that number, so 7, 07 and 7.0 are three ids. Python's
 * _packer.py numbers texts in the same way. */
static uint64_t id_of(struct pgb_text text)
{
    const size_t sign = text.bytes[0] == '-';
    const struct pgb_text digits = {text.bytes + sign, text.length - sign};
    uint64_t id = 0;
    if (digits.length > 0 && *digits.bytes != '+' && (*digits.bytes != '0' || text.length == 1) &&
        pgb_parse_count(digits.bytes, digits.length, &id) && (!sign || id <= UINT64_C(1) << 63))
        return sign ? 0 - id : id;
    id = 0xcbf29ce484222325;
    for (size_t i = 0; i < text.length; i++)
        id = (id ^ (unsigned char)text.bytes[i]) * 0x100000001b3;
    return id;
}

/* A place counts lines through all the files, from 1. */
static pgb_status advance(struct pgb_group_ids *ids, const struct pgb_record *record,
                          pgb_error *error)
{
    const struct pgb_group_source *source =
        ids->source_count > 0 ? &ids->sources[ids->source_count - 1] : NULL;
    if (!source || source->name != record->source ||
        source->lines_before + record->line + 1 <= ids->last_place) {
        PGB_TRY(pgb_grow(&ids->sources, &ids->source_capacity, ids->source_count + 1,
                         sizeof *ids->sources, error));
        ids->sources[ids->source_count++] =
            (struct pgb_group_source){record->source, record->typed, ids->last_place};
    }
    ids->last_place = ids->sources[ids->source_count - 1].lines_before + record->line + 1;
    return PGB_OK;
}

static struct pgb_record record_at(const struct pgb_group_ids *ids, uint64_t place)
{
    const struct pgb_group_source *source = &ids->sources[ids->source_count - 1];
    while (source->lines_before >= place)
        source--;
    return (struct pgb_record){.source = source->name,
                               .line = place - source->lines_before - 1,
                               .typed = source->counts_rows};
}

static pgb_status refuse_repeat(const struct pgb_group_ids *ids, pgb_error *error)
{
    const struct pgb_record earlier = record_at(ids, ids->repeats.pair[0].place);
    const struct pgb_record later = record_at(ids, ids->repeats.pair[1].place);
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, &later,
                       ": the row has the id of an earlier query, which starts at %s, %s %" PRIu64
                       "; %s",
                       earlier.source, earlier.typed ? "row" : "line", earlier.line, REMEDY);
}

pgb_status pgb_add_group_id(struct pgb_group_ids *ids, uint64_t id, const struct pgb_spot *spot,
                            const struct pgb_params *params, bool *starts_group, pgb_error *error)
{
    *starts_group = ids->last_place == 0 || id != ids->last;
    if (!*starts_group)
        return PGB_OK;
    if (ids->last_place == 0)
        ids->first = id;
    ids->last = id;
    PGB_TRY(advance(ids, spot->record, error));
    PGB_TRY(pgb_repeats_add(&ids->repeats, (struct pgb_occurrence){id, ids->last_place}, params,
                            error));
    if (!pgb_repeats_found(&ids->repeats))
        return PGB_OK;
    return spot->text.bytes
               ? pgb_refuse_cell(spot, error, "is the id of an earlier query too; %s", REMEDY)
               : refuse_repeat(ids, error);
}

pgb_status pgb_read_group_id(struct pgb_group_ids *ids, const struct pgb_spot *spot,
                             const struct pgb_params *params, bool *starts_group, pgb_error *error)
{
    if (spot->text.length == 0)
        return pgb_refuse_cell(spot, error, "is a missing query id; fill it in, or remove the row");
    return pgb_add_group_id(ids, id_of(spot->text), spot, params, starts_group, error);
}

/* A page file keeps 0 for an unknown id, and 0 is a usual one. */
void pgb_group_ids_describe(const struct pgb_group_ids *ids, struct pgb_batch *batch)
{
    const uint64_t mask = 0x9e3779b97f4a7c15;
    batch->first_group_id = ids->last_place ? ids->first ^ mask : 0;
    batch->last_group_id = ids->last_place ? ids->last ^ mask : 0;
}

pgb_status pgb_group_ids_finish(struct pgb_group_ids *ids, const struct pgb_params *params,
                                pgb_error *error)
{
    PGB_TRY(pgb_repeats_finish(&ids->repeats, params, error));
    if (pgb_repeats_found(&ids->repeats))
        return refuse_repeat(ids, error);
    pgb_repeats_close(&ids->repeats);
    return PGB_OK;
}

void pgb_group_ids_close(struct pgb_group_ids *ids)
{
    pgb_repeats_close(&ids->repeats);
    free(ids->sources);
    *ids = (struct pgb_group_ids){0};
}
