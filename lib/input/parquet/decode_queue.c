/* The threads that decode Parquet row groups. Unlike a pgb_pool, they work on while tasks are added
 * and results are taken, so no thread waits for the slowest column of a group. */
#include "input/parquet/decode_queue.h"

struct pgb_queued_group {
    struct pgb_queued_group *next;
    struct pgb_group_request request;
    struct ArrowArray *parts;    /* each task's result */
    struct ArrowArray **columns; /* the children of all parts */
    size_t tasks;
    size_t started;
    size_t ended;
    bool has_failed;
};

static bool decode_part(const pgb_parquet_reader *decoder, const struct pgb_queued_group *group,
                        size_t task)
{
    const struct pgb_group_request *request = &group->request;
    const size_t first = task * request->task_columns;
    const size_t count = pgb_min(request->task_columns, request->column_count - first);
    struct ArrowArray *part = &group->parts[task];
    pgb_error ignored;
    if (decoder->read_group(decoder->context, request->file, request->group,
                            request->columns + first, count, part, &ignored) != 0 ||
        !part->release || part->offset != 0 || (uint64_t)part->length != request->rows ||
        (size_t)part->n_children != count)
        return false;
    for (size_t i = 0; i < count; i++)
        group->columns[first + i] = part->children[i];
    return true;
}

static void *run_decoder(void *argument)
{
    struct pgb_decode_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closing) {
        struct pgb_queued_group *group = queue->unstarted;
        if (!group || queue->running >= queue->most_running) {
            pthread_cond_wait(&queue->posted, &queue->lock);
            continue;
        }
        const size_t task = group->started++;
        if (group->started == group->tasks)
            queue->unstarted = group->next;
        queue->running++;
        pthread_mutex_unlock(&queue->lock);
        const bool is_decoded = decode_part(queue->decoder, group, task);
        pthread_mutex_lock(&queue->lock);
        queue->running--;
        group->has_failed |= !is_decoded;
        if (++group->ended == group->tasks)
            pthread_cond_signal(&queue->finished);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

pgb_status pgb_decode_queue_open(struct pgb_decode_queue *queue, const pgb_parquet_reader *decoder,
                                 unsigned most_threads, pgb_error *error)
{
    queue->decoder = decoder;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->posted, NULL);
    pthread_cond_init(&queue->finished, NULL);
    return PGB_NEW(queue->threads, most_threads, error);
}

static void free_group(struct pgb_queued_group *group)
{
    for (size_t task = 0; group->parts && task < group->tasks; task++)
        if (group->parts[task].release)
            group->parts[task].release(&group->parts[task]);
    free(group->parts);
    free((void *)group->columns);
    free(group);
}

void pgb_decode_queue_close(struct pgb_decode_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closing = true;
    pthread_cond_broadcast(&queue->posted);
    pthread_mutex_unlock(&queue->lock);
    for (unsigned thread = 0; thread < queue->thread_count; thread++)
        pthread_join(queue->threads[thread], NULL);
    while (queue->first)
        pgb_decode_queue_pop(queue);
    pthread_cond_destroy(&queue->finished);
    pthread_cond_destroy(&queue->posted);
    pthread_mutex_destroy(&queue->lock);
    free(queue->threads);
}

static pgb_status fill_group(struct pgb_queued_group *group,
                             const struct pgb_group_request *request, pgb_error *error)
{
    group->request = *request;
    group->tasks = pgb_divide_up(request->column_count, request->task_columns);
    PGB_TRY(PGB_NEW(group->parts, group->tasks, error));
    return PGB_NEW(group->columns, request->column_count, error); // NOLINT(*-sizeof-expression)
}

pgb_status pgb_decode_queue_push(struct pgb_decode_queue *queue,
                                 const struct pgb_group_request *request, unsigned threads,
                                 pgb_error *error)
{
    struct pgb_queued_group *group = NULL;
    PGB_TRY(PGB_NEW(group, 1, error));
    const pgb_status status = fill_group(group, request, error);
    if (status != PGB_OK) {
        free_group(group);
        return status;
    }
    queue->tasks += group->tasks;
    queue->bytes += request->bytes;
    pthread_mutex_lock(&queue->lock);
    *(queue->first ? &queue->last->next : &queue->first) = group;
    queue->last = group;
    if (!queue->unstarted)
        queue->unstarted = group;
    queue->most_running = threads;
    pthread_cond_broadcast(&queue->posted);
    pthread_mutex_unlock(&queue->lock);
    for (; queue->thread_count < pgb_min(threads, queue->tasks); queue->thread_count++) {
        const int code =
            pthread_create(&queue->threads[queue->thread_count], NULL, run_decoder, queue);
        if (code)
            return PGB_FAIL_THREAD(error, code);
    }
    return PGB_OK;
}

size_t pgb_decode_queue_tasks_ahead(const struct pgb_decode_queue *queue)
{
    return queue->first ? queue->tasks - queue->first->tasks : 0;
}

static void release_borrowed(struct ArrowArray *batch)
{
    batch->release = NULL;
}

bool pgb_decode_queue_wait(struct pgb_decode_queue *queue, struct ArrowArray *batch)
{
    const struct pgb_queued_group *group = queue->first;
    pthread_mutex_lock(&queue->lock);
    while (group->ended < group->tasks)
        pthread_cond_wait(&queue->finished, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    *batch = (struct ArrowArray){.length = (int64_t)group->request.rows,
                                 .n_children = (int64_t)group->request.column_count,
                                 .children = group->columns,
                                 .release = release_borrowed};
    return !group->has_failed;
}

void pgb_decode_queue_pop(struct pgb_decode_queue *queue)
{
    struct pgb_queued_group *group = queue->first;
    queue->first = group->next;
    queue->tasks -= group->tasks;
    queue->bytes -= group->request.bytes;
    free_group(group);
}
