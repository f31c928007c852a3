sources += files('launcher.c', 'reduce.c', 'roster.c', 'share.c', 'team.c')
