public_headers = include_directories('.')
install_subdir('pageboost', install_dir: get_option('includedir'), install_tag: 'devel')
