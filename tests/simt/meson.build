# The real kernels and launch code, compiled for the host. Nothing here is installed.
simt_runtime = shared_library(
  'simt-runtime',
  'fibers.cpp',
  'memory.cpp',
  'runtime.cpp',
  dependencies: threads,
)

simt_flags = ['-DEW_GPU_TARGETS="host"', '-fno-strict-aliasing']
as_cpp = generator(find_program('ln'), output: '@BASENAME@.cpp', arguments: ['-sfr', '@INPUT@', '@OUTPUT@'])
simt_include = [backend_include, include_directories('.')]
simt_kernels = static_library(
  'simt-kernels',
  as_cpp.process(gpu_sources, tensor_core_sources),
  cpp_args: simt_flags,
  include_directories: simt_include,
  override_options: ['optimization=1'],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

simt_compile = meson.get_compiler('cpp').cmd_array()[-1] + ' -std=c++17 -w -shared -fPIC -fno-strict-aliasing'
foreach folder : ['include', 'backends', 'tests/simt']
  simt_compile += ' -I\'@0@\''.format(meson.project_source_root() / folder)
endforeach
simt_compile += ' -Wl,--no-as-needed \'@0@\''.format(simt_runtime.full_path())
simt_rtc = shared_module('simt-rtc', 'rtc.cpp', cpp_args: f'-DSIMT_COMPILE="@simt_compile@"')

# Two folders, so that `auto` can be shown only a card that the build has no code for.
simt_driver = files('driver.cpp')
simt_module = {
  'name_prefix': '',
  'include_directories': simt_include,
  'link_whole': simt_kernels,
  'link_with': simt_runtime,
  'link_args': module_link_args,
  'gnu_symbol_visibility': 'inlineshidden',
}
subdir('usable')
subdir('foreign')
