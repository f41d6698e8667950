project(
  'edgewise',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=1.7.0',
  default_options: ['buildtype=release', 'warning_level=3', 'c_std=c11', 'cpp_std=c++17'],
)

if host_machine.system() != 'linux' or host_machine.cpu_family() not in ['x86_64', 'aarch64']
  error('Edgewise runs on Linux, on x86-64 and AArch64')
endif

fs = import('fs')
cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments('-Wshadow', '-Wmissing-prototypes', '-Wvla', '-Wformat=2'),
  # GCC 13 can derive a store's address from a local array's, and these passes then drop the store.
  cc.get_supported_arguments('-fno-ipa-modref', '-fno-ipa-pure-const'),
  language: 'c',
)

public_include = include_directories('include')
backend_include = include_directories('include', 'backends')
module_folder = 'edgewise-1' # as in src/runtime/module.c

libm = cc.find_library('m')
threads = dependency('threads')
openmp = dependency('openmp', language: 'c', required: false)
if not openmp.found()
  error('The CPU backend needs OpenMP. Use GCC, or install libomp-dev for Clang.')
endif
zlib = dependency('zlib', required: false, disabler: false)
if get_option('zlib').disabled()
  zlib = dependency('', required: false)
elif get_option('zlib').enabled() and not zlib.found()
  error('zlib is missing. Install zlib1g-dev (Debian, Ubuntu) or zlib-devel, or use -Dzlib=disabled.')
endif

subdir('backends')
subdir('src')

install_subdir('include/edgewise', install_dir: get_option('includedir'))
libdir = get_option('prefix') / get_option('libdir')
import('pkgconfig').generate(
  libedgewise,
  description: 'Sparse kernels for graph neural networks',
  # Programs then run from any prefix without LD_LIBRARY_PATH.
  libraries: get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}'],
)
subdir('cmake')

edgewise_dep = declare_dependency(link_with: libedgewise, include_directories: public_include)
meson.override_dependency('edgewise', edgewise_dep)

if not meson.is_subproject()
  subdir('examples')
endif
build_tests = get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
if build_tests
  check = dependency('check', required: false)
  build_tests = check.found() and (meson.is_cross_build() or add_languages('cpp', native: false, required: false))
  if not build_tests and get_option('tests').enabled()
    error('The tests need Check and a C++ compiler. Install check and g++, or use -Dtests=disabled.')
  endif
endif
if build_tests
  subdir('tests')
endif
if get_option('python').enabled()
  subdir('python')
endif
if get_option('fuzz')
  subdir('tests/fuzz')
endif
if get_option('bench').enabled()
  subdir('bench')
endif

summary(backend_summary, section: 'Backends and targets')
summary(
  {
    'gzipped files': zlib.found(),
    'Python package': get_option('python').enabled(),
    'tests': build_tests,
    'benchmarks': get_option('bench').enabled(),
  },
  bool_yn: true,
  section: 'Features',
)
