/* A queue of Parquet row groups, and the threads that decode them in order. Only the thread that
 * reads the table calls these functions. */
#ifndef PGB_INPUT_PARQUET_DECODE_QUEUE_H
#define PGB_INPUT_PARQUET_DECODE_QUEUE_H

#include <pthread.h>

#include "base/error.h"
#include "input/typed/arrow_abi.h"

/* A row group to decode. Each task decodes `task_columns` of its columns; the last may have fewer.
 */
struct pgb_group_request {
    void *file; /* the decoder's handle */
    uint64_t group;
    uint64_t rows;
    const uint32_t *columns; /* borrowed */
    size_t column_count;
    size_t task_columns;
    uint64_t bytes; /* the estimated size of the result */
};

struct pgb_queued_group;

struct pgb_decode_queue {
    const pgb_parquet_reader *decoder;
    size_t tasks;   /* of all groups in the queue, decoded or not */
    uint64_t bytes; /* likewise */
    pthread_t *threads;
    unsigned thread_count;

    pthread_mutex_t lock; /* guards the rest, and the groups' progress */
    pthread_cond_t posted;
    pthread_cond_t finished;
    struct pgb_queued_group *first;
    struct pgb_queued_group *last;
    struct pgb_queued_group *unstarted; /* the first group with a task that no thread has taken */
    unsigned running;
    unsigned most_running;
    bool is_closing;
};

/* Prepares a zero-initialized queue to decode row groups on up to `most_threads` threads, which
 * start as work is pushed. Call pgb_decode_queue_close even if this fails. */
pgb_status pgb_decode_queue_open(struct pgb_decode_queue *queue, const pgb_parquet_reader *decoder,
                                 unsigned most_threads, pgb_error *error);

/* Waits for the tasks that are running, and drops all groups. */
void pgb_decode_queue_close(struct pgb_decode_queue *queue);

/* Appends a group. From now on, up to `threads` tasks run at once, which is at most `most_threads`.
 */
pgb_status pgb_decode_queue_push(struct pgb_decode_queue *queue,
                                 const struct pgb_group_request *request, unsigned threads,
                                 pgb_error *error);

/* Returns the number of tasks of the groups after the first. */
size_t pgb_decode_queue_tasks_ahead(const struct pgb_decode_queue *queue);

/* Waits for the first group, and lends its columns as `batch` until pgb_decode_queue_pop. Returns
 * false if it could not be decoded. */
bool pgb_decode_queue_wait(struct pgb_decode_queue *queue, struct ArrowArray *batch);

/* Drops the first group. Call pgb_decode_queue_wait first. */
void pgb_decode_queue_pop(struct pgb_decode_queue *queue);

#endif
