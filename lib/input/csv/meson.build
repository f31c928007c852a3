sources += files('csv.c')
