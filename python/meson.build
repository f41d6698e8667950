# The package holds its own copy of the library, the modules and the command in native/. Everything
# here is installed under the tag python.
python = import('python').find_installation(pure: false)
package = python.get_install_dir() / 'edgewise'
native = package / 'native'

dlpack = run_command(python, files('find_dlpack.py'), check: false)
if dlpack.returncode() != 0
  error(dlpack.stderr())
endif

extension = python.extension_module(
  '_core',
  'binding/arrays.c',
  'binding/context.c',
  'binding/errors.c',
  'binding/files.c',
  'binding/handle.c',
  'binding/memory.c',
  'binding/module.c',
  'binding/operator.c',
  'binding/request.c',
  'binding/texts.c',
  c_args: ['-idirafter', dlpack.stdout().strip()],
  dependencies: [edgewise_dep, threads],
  limited_api: '3.10',
  subdir: 'edgewise',
  install: true,
  build_rpath: '$ORIGIN/native',
  install_rpath: '$ORIGIN/native',
  install_tag: 'python',
)

caches = ['__pycache__']
foreach folder : ['_expr', '_jax', '_torch', 'compat', 'compat/_names', 'compat/dgl', 'compat/dgl/dataloading', 'compat/dgl/nn', 'compat/pyg_lib',
                  'compat/torch_sparse', 'distributed', 'pyg']
  caches += folder / '__pycache__'
endforeach
install_subdir('edgewise', install_dir: python.get_install_dir(), install_tag: 'python', exclude_directories: caches)

subdir('native')

# The package as it imports from the build folder, with PYTHONPATH=python/site.
custom_target(
  'python-site',
  output: 'site.stamp',
  input: extension,
  command: [
    'sh',
    '-c',
    '''set -e; rm -rf "$1"; mkdir -p "$1/edgewise/native"; cp -rs "$2" "$1"; ln -sr "$3" "$1/edgewise"
    ln -sr "$4" "$1/edgewise/native"; ln -sr "$5" "$1/edgewise/native/libedgewise.so.0"; touch "$6"'''.replace('\n', ';'),
    'link-package',
    '@OUTDIR@/site',
    meson.current_source_dir() / 'edgewise',
    '@INPUT@',
    edgewise_command,
    libedgewise,
    '@OUTPUT@',
  ],
  build_always_stale: true,
  build_by_default: true,
)
