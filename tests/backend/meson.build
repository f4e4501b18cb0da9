# These link the back ends alone, with support.c in place of the layers above.

backend_test_args = backend_args + ['-DTEST_COMPILER="@0@"'.format(cc.cmd_array()[-1])]

backend_under_test = static_library(
  'backend_under_test',
  'support.c', backend_sources, base_sources, store_sources, tcc_objects,
  c_args: backend_test_args,
  include_directories: internal_include,
  dependencies: backend_deps,
  build_by_default: false,
)

foreach name : ['kernels']
  test(
    'backend-' + name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      c_args: backend_test_args,
      include_directories: [tests_include, internal_include],
      link_with: backend_under_test,
      dependencies: backend_deps,
    ),
    suite: 'backend',
    timeout: 120,
  )
endforeach
