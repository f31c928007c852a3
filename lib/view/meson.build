sources += files('fold_rules.c', 'index.c', 'kept_cells.c', 'kept_targets.c', 'relabel.c', 'split.c')
