sources += files('decimal.c', 'seekable.c', 'typed.c', 'vector.c')
