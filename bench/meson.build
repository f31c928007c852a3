executable('disk-ceiling', 'disk_ceiling.c', dependencies: dependency('liburing'))
executable('scale', 'scale.c', include_directories: private_headers, dependencies: pageboost)
