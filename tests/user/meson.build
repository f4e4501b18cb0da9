# Two of these reach inside: for keys, and to make allocations fail.
user_link_args = {'allocation': ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc']}
foreach name, library : {
  'allocation': core_internal_dep,
  'code': jitfuse_dep,
  'expand_op': jitfuse_dep,
  'expressions': jitfuse_dep,
  'keys': core_internal_dep,
  'templates': jitfuse_dep,
}
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    op_lists,
    include_directories: [tests_include, ops_include],
    link_args: user_link_args.get(name, []),
    dependencies: [library, dependency('threads'), cc.find_library('m')],
  )
  test(
    'user-' + name,
    program,
    args: meson.current_source_dir() / 'included',
    env: core_environment + {'JITFUSE_CC': test_compiler},
    suite: 'user',
    timeout: 300,
  )
endforeach

# The layers from text to plan are built again with the fuzzer's instruments, and take the place of
# their objects in the library.
fuzz_sanitizers = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
if get_option('fuzz')
  executable('fuzz_index', 'fuzz_index.c', jfpp_sources, dependencies: core_for_fuzzers)
else
  # So that it is compiled and linted all the same.
  static_library('fuzz_index', 'fuzz_index.c', dependencies: core_internal_dep)
endif
