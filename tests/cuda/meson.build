# The stand-in, and its twins of cuBLAS and cuDNN, under the real libraries' names. A process that
# has this folder in LD_LIBRARY_PATH finds a card.
stand_in_options = {
  'include_directories': src_include,
  'c_args': ['-ffp-contract=off', '-frounding-math', '-Wno-missing-field-initializers'],
  'dependencies': [dependency('threads'), cc.find_library('m')],
  'override_options': ['optimization=2'],
}
stand_in = shared_library(
  'cuda',
  files(
    'stand_in/calls.c',
    'stand_in/memory.c',
    'stand_in/modules.c',
    'stand_in/numbers.c',
    'stand_in/ptx_compute.c',
    'stand_in/ptx_read.c',
    'stand_in/ptx_run.c',
    'stand_in/streams.c',
  ),
  link_args: '-Wl,-Bsymbolic',
  soversion: 1,
  kwargs: stand_in_options,
)
foreach name, version : {'cublas': 13, 'cudnn': 9}
  shared_library(
    name,
    'stand_in/@0@.c'.format(name),
    link_with: stand_in,
    soversion: version,
    kwargs: stand_in_options,
  )
endforeach

shared_module('hide', 'hide.c')
