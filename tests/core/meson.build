core_environment = {
  'JITFUSE_CACHE': 'off',
  'ASAN_OPTIONS': 'allocator_may_return_null=1',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

# Each library is linked by some test. The keys' test reaches inside.
core_internal_dep = declare_dependency(
  link_with: jitfuse_core,
  sources: op_lists,
  include_directories: internal_include,
  dependencies: core_deps,
)
foreach name, library : {
  'arrays': jitfuse_dep,
  'fusion': jitfuse_static_dep,
  'handles': jitfuse_dep,
  'keys': core_internal_dep,
  'order': jitfuse_dep,
  'pieces': jitfuse_dep,
  'plans': jitfuse_dep,
}
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    include_directories: tests_include,
    dependencies: [library, dependency('threads'), cc.find_library('m')],
  )
  test(name, program, env: core_environment, suite: 'core', timeout: 120)
endforeach

test(
  'symbols',
  find_program('test_symbols.sh'),
  args: [files('../../src/include/jitfuse.h'), jitfuse_shared, jitfuse_static],
  suite: 'core',
)
