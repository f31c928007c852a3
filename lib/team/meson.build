sources += files('reduce.c', 'roster.c', 'share.c', 'team.c')
