sources += files('fold_rules.c', 'index.c', 'kept_cells.c', 'relabel.c', 'split.c')
