# These link the back ends alone, with support.c in place of the layers above.

test_compiler = cc.cmd_array()[-1]
backend_test_args = backend_args + ['-DTEST_COMPILER="@0@"'.format(test_compiler)]

backend_under_test = static_library(
  'backend_under_test',
  'support.c', backend_sources, base_sources, store_sources, tcc_objects,
  c_args: backend_test_args,
  include_directories: internal_include,
  dependencies: backend_deps,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

backend_link_args = {'libtcc': ['-Wl,--wrap=malloc,--wrap=realloc,--wrap=mmap64,--wrap=mprotect']}
backend_tests = {}
foreach name : ['cache', 'fork', 'kernels', 'libtcc', 'loader', 'process', 'settings', 'tuning']
  backend_tests += {
    name: executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      c_args: backend_test_args,
      include_directories: [tests_include, internal_include],
      link_args: backend_link_args.get(name, []),
      link_with: backend_under_test,
      dependencies: backend_deps,
    ),
  }
endforeach

foreach name : ['cache', 'kernels', 'libtcc', 'process', 'tuning']
  test(name, backend_tests[name], suite: 'backend', timeout: 180)
endforeach

# qemu-user and ThreadSanitizer abort when the child of a threaded process starts a thread, and
# AddressSanitizer's allocator can be left locked in the child.
sanitizers = get_option('b_sanitize')
if not (meson.is_cross_build() or sanitizers.contains('thread') or sanitizers.contains('address'))
  test('fork', backend_tests['fork'], suite: 'backend', timeout: 180)
endif

test('settings', backend_tests['settings'], args: files('../../docs/settings.md'), suite: 'backend')

loader_compilers = {'libtcc': 'libtcc', 'cc': test_compiler}
other_compiler = cc.get_id() == 'clang' ? 'gcc' : 'clang'
if not meson.is_cross_build() and find_program(other_compiler, required: false).found()
  loader_compilers += {other_compiler: other_compiler}
endif
foreach name, program : loader_compilers
  test('loader-' + name, backend_tests['loader'], args: program, suite: 'backend', timeout: 180)
endforeach

test(
  'plugin',
  executable(
    'test_plugin',
    'test_plugin.c',
    include_directories: tests_include,
    dependencies: dependency('dl'),
  ),
  args: shared_module(
    'backend_plugin',
    'plugin.c',
    include_directories: internal_include,
    link_with: backend_under_test,
    dependencies: backend_deps,
  ),
  suite: 'backend',
)
