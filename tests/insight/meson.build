# They reach inside, for the planner's counts and to force each of the tuner's choices.
foreach name : ['choices', 'insight']
  test(
    name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      include_directories: tests_include,
      dependencies: [core_internal_dep, dependency('threads'), cc.find_library('m')],
    ),
    env: core_environment,
    suite: 'insight',
    timeout: 180,
  )
endforeach
