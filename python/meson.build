python = import('python').find_installation(pure: false)
package_directory = python.get_install_dir() / 'jitfuse'

python.install_sources(
  'jitfuse/__init__.py',
  'jitfuse/_array.py',
  'jitfuse/_creation.py',
  'jitfuse/_custom.py',
  'jitfuse/_dtypes.py',
  'jitfuse/_exchange.py',
  'jitfuse/_library.py',
  'jitfuse/_loans.py',
  'jitfuse/_manipulation.py',
  'jitfuse/_reductions.py',
  'jitfuse/_runtime.py',
  'jitfuse/_subscripts.py',
  'jitfuse/_templates.py',
  'jitfuse/py.typed',
  subdir: 'jitfuse',
)

custom_target(
  output: '_elementwise.py',
  command: [ops_generator, 'python', elementwise_table, '@OUTPUT@'],
  install: true,
  install_dir: package_directory,
  install_tag: 'python-runtime',
)

shared_module(
  'jitfuse',
  'loans.c',
  include_directories: include_directories('../src/include'),
  link_whole: jitfuse_core,
  dependencies: core_deps,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: package_directory,
)
