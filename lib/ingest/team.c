/* The steps in which the processes that pack one table agree on its schema, once each has read its
 * own rows. The readers have agreed on the columns and categories by then (input/head.h). */
#include "base/digest.h"
#include "ingest/pack.h"
#include "input/division.h"

uint64_t pgb_packing_team_bytes(const struct pgb_packing *packing)
{
    /* For each feature: its count in the table, and two counts for its sketch. */
    const uint64_t features = packing->pagefile->schema.columns.feature_count;
    return pgb_is_single_rank(packing->comm) ? 0 : 3 * features * sizeof(uint64_t);
}

static pgb_status check_same_columns(const struct pgb_columns *columns, struct pgb_message *first,
                                     pgb_error *error)
{
    struct pgb_message own = {0};
    pgb_message_put_columns(&own, columns);
    pgb_status status = pgb_message_check(&own, error);
    if (status == PGB_OK &&
        (own.count != first->count || memcmp(own.bytes, first->bytes, own.count) != 0))
        status = PGB_FAIL(error, PGB_ERROR_DATA,
                          "its rows have other features, names or arrays than those of the first "
                          "process with rows; give every process the same");
    pgb_message_close(&own);
    return status;
}

pgb_status pgb_packing_begin_like_head(struct pgb_packing *packing, struct pgb_head *head,
                                       pgb_error *error)
{
    struct pgb_columns columns = {0};
    packing->is_from_memory = true;
    pgb_status status = pgb_message_take_columns(&head->message, &columns, error);
    if (status == PGB_OK)
        status = pgb_packing_begin(packing, &columns, error);
    pgb_columns_close(&columns);
    return status;
}

static pgb_status share_columns(struct pgb_packing *packing, struct pgb_head *head,
                                pgb_error *error)
{
    const struct pgb_columns *columns = &packing->pagefile->schema.columns;
    const bool has_rows = packing->spool.rows > 0;
    PGB_TRY(pgb_head_receive(head, error));
    if (pgb_head_is_due(head) && head->kind == PGB_HEAD_NONE) {
        struct pgb_message message = {0};
        if (has_rows)
            pgb_message_put_columns(&message, columns);
        PGB_TRY(pgb_head_send(head, has_rows ? PGB_HEAD_PACKER : PGB_HEAD_NONE, has_rows, &message,
                              error));
        if (has_rows)
            return PGB_OK;
        PGB_TRY(pgb_head_receive(head, error));
    }
    if (head->kind == PGB_HEAD_NONE)
        return pgb_refuse_no_rows(error);
    if (head->kind != PGB_HEAD_PACKER)
        return pgb_refuse_mixed_sources(error);
    return has_rows ? check_same_columns(columns, &head->message, error)
                    : pgb_packing_begin_like_head(packing, head, error);
}

/* A process without rows may be packing an empty source instead, so a packer takes the same steps,
 * from dividing the files on. */
pgb_status pgb_packing_share_columns(struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_division division = {0};
    struct pgb_head head = {.comm = packing->comm};
    pgb_status status =
        pgb_divide_files(&division, packing->comm, &(pgb_source){0}, &packing->params->log, error);
    if (status == PGB_OK)
        status = share_columns(packing, &head, error);
    pgb_division_close(&division);
    pgb_message_close(&head.message);
    return status;
}

/* Sets `*same` to whether all the processes that `vote` have one `value`, and `*value` to it. */
static pgb_status compare_votes(struct pgb_team *comm, bool votes, uint64_t *value, bool *same,
                                pgb_error *error)
{
    uint64_t both[] = {votes ? *value : 0, votes ? ~*value : 0};
    PGB_TRY(pgb_allreduce_max(comm, both, PGB_COUNT_OF(both), error));
    *value = both[0];
    *same = both[0] == ~both[1];
    return PGB_OK;
}

static uint64_t hash_option(uint64_t digest, const char *text)
{
    return pgb_hash_text(pgb_hash_number(digest, text != NULL), text ? text : "");
}

/* A process without rows has no use for the options that name columns. */
static pgb_status check_same_options(const struct pgb_packing *packing, pgb_error *error)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const struct pgb_columns *columns = &schema->columns;
    const struct pgb_texts *given = &packing->params->text;
    const uint64_t numbers[] = {schema->max_bin, columns->loose_spelling, columns->absent_is_zero,
                                columns->libsvm.index_base};
    uint64_t rules = pgb_hash_bytes(0, numbers, sizeof numbers);
    rules = hash_option(hash_option(rules, columns->missing), columns->date_format);
    if (packing->like)
        rules = pgb_schema_digest(&packing->like->pagefile.schema, rules);
    uint64_t roles = packing->params->skip_unlabelled;
    const char *const names[] = {given->label,       given->weight, given->group,
                                 given->base_margin, given->keep,   given->label_upper_bound};
    for (size_t i = 0; i < PGB_COUNT_OF(names); i++)
        roles = hash_option(roles, names[i]);
    bool same_rules = false;
    bool same_roles = false;
    PGB_TRY(pgb_comm_all_equal(packing->comm, rules, &same_rules, error));
    PGB_TRY(compare_votes(packing->comm, packing->spool.rows > 0, &roles, &same_roles, error));
    if (same_rules && same_roles)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "the processes differ in %s; give them all the same options",
                    same_rules ? "the columns that @{label}, @{weight} or another option names"
                               : "@{like}, @{max_bin}, or how cells are read");
}

/* Sets the file's place among the shards. `all` has room for a number from each. */
static pgb_status find_place(struct pgb_packing *packing, uint64_t *all, pgb_error *error)
{
    struct pgb_shard_place *place = &packing->pagefile->place;
    *place = (struct pgb_shard_place){.count = pgb_comm_size(packing->comm),
                                      .index = pgb_comm_rank(packing->comm)};
    PGB_TRY(pgb_allgather(packing->comm, packing->spool.rows, all, error));
    for (uint32_t rank = 0; rank < place->count; rank++) {
        packing->spool.table_rows += all[rank];
        place->first_row += rank < place->index ? all[rank] : 0;
    }
    place->set_id = pgb_hash_bytes(0, all, place->count * sizeof *all);
    if (packing->spool.table_rows == 0)
        return pgb_refuse_no_rows(error);
    if (packing->spool.table_rows > PGB_MAX_ROWS)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "together the processes pass the limit of %" PRIu64 " rows", PGB_MAX_ROWS);
    return PGB_OK;
}

pgb_status pgb_packing_join_team(struct pgb_packing *packing, pgb_error *error)
{
    uint64_t *all = NULL;
    PGB_TRY(PGB_NEW(all, pgb_comm_size(packing->comm), error));
    const pgb_status status = find_place(packing, all, error);
    free(all);
    PGB_TRY(status);
    PGB_TRY(check_same_options(packing, error));
    uint64_t is_sparse = packing->sparse;
    bool same = false;
    PGB_TRY(compare_votes(packing->comm, packing->spool.rows > 0, &is_sparse, &same, error));
    if (!same)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "some processes have sparse rows, and some dense; give them all one kind");
    if (packing->spool.rows > 0)
        return PGB_OK;
    const struct pgb_batch no_rows = {.row_starts = is_sparse ? &(uint64_t){0} : NULL};
    return pgb_packing_open_storage(packing, &no_rows, error);
}

struct classes {
    const struct pgb_levels *own;
    struct pgb_levels all;
    uint64_t differ;
};

static void put_classes(void *context, struct pgb_message *message)
{
    const struct pgb_levels *own = ((struct classes *)context)->own;
    for (uint32_t i = 0; i < own->count; i++)
        pgb_message_put_text(message, own->texts[i]);
}

static pgb_status take_classes(void *context, struct pgb_message *message, uint32_t sender,
                               pgb_error *error)
{
    struct classes *classes = context;
    struct pgb_levels theirs = {0};
    pgb_status status = PGB_OK;
    while (status == PGB_OK && message->status == PGB_OK && message->taken < message->count) {
        const char *text = pgb_message_take_text(message);
        status = pgb_levels_add(&theirs, text, strlen(text), error);
    }
    if (status == PGB_OK && theirs.count > 0) {
        classes->differ |= classes->all.count > 0 && !pgb_same_levels(&classes->all, &theirs);
        status = pgb_merge_levels(&classes->all, &theirs, error);
    }
    pgb_levels_close(&theirs);
    return status;
}

/* Replaces this process's list of classes with the union over all processes. If the lists differ,
 * also records the map from local to shared class ids, by which the labels are renumbered. */
static pgb_status adopt_classes(struct pgb_packing *packing, struct classes *classes,
                                pgb_error *error)
{
    struct pgb_columns *columns = &packing->pagefile->schema.columns;
    struct pgb_level_order *order = &packing->level_order;
    if (classes->all.count > PGB_MAX_OUTPUTS)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "together the processes have more than %d classes; check the labels",
                        PGB_MAX_OUTPUTS);
    columns->label.categorical |= classes->all.count > 0;
    if (classes->differ && !order->ranks) {
        PGB_TRY(PGB_NEW(order->ranks, columns->feature_count + 1, error));
        order->rank_count = columns->feature_count + 1;
    }
    if (classes->differ)
        PGB_TRY(pgb_match_levels(classes->own, &classes->all, &order->ranks[order->rank_count - 1],
                                 error));
    return classes->differ || classes->own->count == 0
               ? pgb_levels_copy(&columns->label.levels, &classes->all, error)
               : PGB_OK;
}

pgb_status pgb_packing_merge_classes(struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_levels *levels = &packing->pagefile->schema.columns.label.levels;
    /* A process without rows has at most the classes of `like`, which the others may not have. */
    if (packing->spool.rows == 0 && pgb_is_model(packing->like))
        pgb_levels_close(levels);
    struct classes classes = {.own = levels};
    pgb_status status =
        pgb_allgather_messages(packing->comm, put_classes, take_classes, &classes, error);
    if (status == PGB_OK)
        status = adopt_classes(packing, &classes, error);
    pgb_levels_close(&classes.all);
    return status;
}

pgb_status pgb_packing_merge_counts(struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_spool *spool = &packing->spool;
    struct pgb_field *fields = packing->pagefile->schema.fields;
    PGB_TRY(PGB_NEW(spool->table_present, spool->features, error));
    /* A feature whose values are category numbers has bins up to the largest in any process. */
    uint64_t *values = spool->table_present;
    for (uint32_t feature = 0; feature < spool->features; feature++)
        values[feature] = fields[feature].bins;
    PGB_TRY(pgb_allreduce_max(packing->comm, values, spool->features, error));
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        fields[feature].bins = (uint16_t)values[feature];
        values[feature] = spool->present[feature];
    }
    return pgb_allreduce_sum(packing->comm, values, spool->features, error);
}
