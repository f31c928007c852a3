executable('disk-ceiling', 'disk_ceiling.c', dependencies: dependency('liburing'))
