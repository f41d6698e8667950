subdir('cpu')
subdir('gpu')

wanted_backends = get_option('backends')
backend_summary = {'cpu': cpu_targets}

# No Meson knows HIP, so both vendors' compilers run as custom targets. Each vendor's folder adds
# an entry here: name, targets, compiler (its name), compile (a command), sources, intrinsics, link_args, and
# runs_anywhere (more flags, for test code that must run on a card that the backend is not built for).
gpu_toolchains = []
gpu_flags = [
  '-std=c++17',
  '-O3',
  '-DNDEBUG',
  '-I' + meson.project_source_root() / 'include',
  '-I' + meson.current_source_dir(),
]
subdir('cuda')
subdir('hip')

gpu_modules = []
foreach toolchain : gpu_toolchains
  add_languages('cpp', native: false)
  name = toolchain['name']
  objects = [
    custom_target(
      output: name + '_engine.cpp',
      depfile: name + '_engine.d',
      command: [embed_engine, toolchain['intrinsics'], '@OUTPUT@', '@DEPFILE@'],
    ),
  ]
  foreach source : gpu_sources + toolchain['sources']
    object = '@0@_@1@.o'.format(name, fs.stem(source))
    objects += custom_target(
      object,
      input: source,
      output: object,
      depfile: object + '.d',
      command: [toolchain['compile'], '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    )
  endforeach
  gpu_modules += shared_module(
    name,
    objects,
    name_prefix: '',
    link_language: 'cpp',
    cpp_args: '-Wno-overlength-strings',
    link_args: module_link_args + toolchain['link_args'] + ['-Wl,--no-undefined'],
    link_depends: module_exports,
    dependencies: [dependency('dl'), threads],
    override_options: ['b_sanitize=none'],
    install: true,
    install_dir: get_option('libdir') / module_folder,
  )
  backend_summary += {name: '@0@ (@1@)'.format(toolchain['targets'], toolchain['compiler'])}
endforeach
