rigs = []
rigs += shared_module(
  'rig-simt',
  as_cpp.process('rig.cu'),
  name_prefix: '',
  cpp_args: simt_flags,
  include_directories: simt_include,
  link_with: simt_runtime,
)

foreach toolchain : gpu_toolchains
  object = 'rig-@0@.o'.format(toolchain['name'])
  rigs += shared_module(
    'rig-' + toolchain['name'],
    custom_target(
      object,
      input: 'rig.cu',
      output: object,
      depfile: object + '.d',
      command: [toolchain['compile'], toolchain['runs_anywhere'], '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    ),
    name_prefix: '',
    link_language: 'cpp',
    link_args: toolchain['link_args'] + ['-Wl,--exclude-libs,ALL'],
    override_options: ['b_sanitize=none'],
  )
endforeach
