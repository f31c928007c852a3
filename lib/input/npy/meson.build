sources += files('layout.c', 'npy.c')
