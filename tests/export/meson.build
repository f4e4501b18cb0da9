program = executable(
  'test_export',
  'test_export.c',
  include_directories: tests_include,
  dependencies: core_internal_dep,
)
test('export', program, env: core_environment, suite: 'export')

shared_module('runtime_shim', 'runtime_shim.c')
