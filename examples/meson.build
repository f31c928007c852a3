# Built on request, as in `ninja examples/memory`. tests/api/test_install.py builds them as a user would.
foreach name : ['files', 'memory', 'objective']
  executable(name, name + '.c', dependencies: pageboost, build_by_default: false)
endforeach
