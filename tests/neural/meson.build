program = executable(
  'test_neural',
  'test_neural.c',
  include_directories: tests_include,
  dependencies: core_internal_dep,
)
test('neural', program, env: core_environment, suite: 'neural', timeout: 120)
