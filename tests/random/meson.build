# It reaches inside for the generator's ops.
program = executable(
  'test_random',
  'test_random.c',
  include_directories: tests_include,
  dependencies: core_internal_dep,
)
test('random', program, env: core_environment, suite: 'random', timeout: 120)
