sources += files('arrow.c', 'types.c')
