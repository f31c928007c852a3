/* Training on several devices in one process. Each device has a trainer and a thread, and takes a
 * share of the pages, as the processes of a team do. The caller's trainer is the first. It alone
 * logs, writes checkpoints and gives the model, and it drives the others step by step. */
#ifndef PGB_TRAIN_DEVICE_GROUP_H
#define PGB_TRAIN_DEVICE_GROUP_H

#include "train/trainer.h"

/* Creates the trainers of the devices of `list` after the first, which is `trainer`'s. */
pgb_status pgb_device_group_create(struct pgb_trainer *trainer, const struct pgb_params *params,
                                   const struct pgb_device_list *list,
                                   pgb_device_open_fn *open_device, pgb_error *error);

/* Divides the first trainer's data and validation sets among the devices, and gives each its
 * communicator. */
pgb_status pgb_device_group_share_rows(struct pgb_trainer *trainer, pgb_error *error);

/* Enables peer access between each pair of devices, and fails if a test copy arrives damaged. */
pgb_status pgb_device_group_connect(const struct pgb_device_group *group, pgb_error *error);

/* Frees the other trainers. The first must not read its rows after this. */
void pgb_device_group_free(struct pgb_device_group *group);

/* The rest serve any trainer, with one device or several. */

uint32_t pgb_device_count(const struct pgb_trainer *trainer);
struct pgb_trainer *pgb_device_trainer(const struct pgb_trainer *trainer, uint32_t device);

/* Runs a collective `step` for every device's trainer at once. */
typedef pgb_status pgb_trainer_step_fn(struct pgb_trainer *trainer, pgb_error *error);
pgb_status pgb_on_all_devices(struct pgb_trainer *trainer, pgb_trainer_step_fn *step,
                              pgb_error *error);

/* Returns the smallest budgets that give every device its minimum. */
struct pgb_memory pgb_smallest_budgets(const struct pgb_trainer *trainer);

/* Returns the most memory that is planned on any one GPU, and the total planned on the host. */
struct pgb_memory pgb_planned_memory(const struct pgb_trainer *trainer);

#endif
