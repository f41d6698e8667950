hip_required = 'hip' in wanted_backends
if not hip_required and ('auto' not in wanted_backends or meson.is_cross_build())
  subdir_done()
endif

rocm_path = get_option('rocm_path')
if rocm_path == ''
  rocm_path = fs.is_file('/opt/rocm/include/hip/hip_runtime.h') ? '/opt/rocm' : '/usr'
endif
# With -I, Clang would take the system's headers first; and /usr/include must keep its place.
hip_flags = ['-I' + meson.current_source_dir()]
if rocm_path != '/usr'
  hip_flags += ['-isystem', rocm_path / 'include']
endif

hip_problem = ''
if not fs.is_file(rocm_path / 'include/hip/hip_runtime.h')
  hip_problem = f'there are no HIP headers in @rocm_path@. Install ROCm (or Debian\'s hipcc, libamdhip64-dev and librocprim-dev) and give -Drocm_path=DIR'
elif hip_on_nvidia
  gpu_toolchains += nvidia_toolchain + {
    'name': 'hip',
    'compile': nvcc_compile + hip_flags + ['-D__HIP_PLATFORM_NVIDIA__'],
  }
  subdir_done()
elif not fs.is_dir(rocm_path / 'include/rocprim')
  hip_problem = f'there is no rocPRIM in @rocm_path@. Install rocprim-dev (ROCm) or librocprim-dev (Debian)'
endif

multiarch = host_machine.cpu_family() + '-linux-gnu'
hip_flags += ['-x', 'hip', '--rocm-path=' + rocm_path]
device_libs = get_option('rocm_device_libs')
if device_libs == '' and fs.is_dir(rocm_path / 'lib' / multiarch / 'amdgcn/bitcode')
  device_libs = rocm_path / 'lib' / multiarch / 'amdgcn/bitcode'
endif
if device_libs != ''
  hip_flags += '--rocm-device-lib-path=' + device_libs
endif
# Compiles an empty file for one target, which needs the headers and that target's libraries.
hip_trial = ['--cuda-device-only', '-c', '/dev/null', '-o', '/dev/null']

hip_compilers = [get_option('hip_compiler')]
if hip_compilers == ['']
  hip_compilers = [rocm_path / 'llvm/bin/clang++', 'amdclang++']
  foreach version : ['22', '21', '20', '19', '18', '17', '16', '15']
    hip_compilers += 'clang++-' + version
  endforeach
  hip_compilers += 'clang++'
endif
if hip_problem == ''
  hip_problem = 'no clang++ compiles HIP here. Install ROCm\'s (rocm-llvm and rocm-device-libs) or Debian\'s hipcc, or give -Dhip_compiler=PATH'
  foreach candidate : hip_compilers
    hip_clang = find_program(candidate, required: false)
    if hip_clang.found() and run_command(hip_clang, hip_flags, '--offload-arch=gfx90a', hip_trial, check: false).returncode() == 0
      hip_problem = ''
      break
    endif
  endforeach
endif

hip_library_dirs = []
foreach folder : ['lib', 'lib64', 'lib' / multiarch]
  if fs.exists(rocm_path / folder / 'libamdhip64.so')
    hip_library_dirs += rocm_path / folder
  endif
endforeach
if hip_problem == '' and hip_library_dirs.length() == 0
  hip_problem = f'there is no libamdhip64 in @rocm_path@. Install hip-runtime-amd (ROCm) or libamdhip64-dev (Debian)'
endif
if hip_problem != '' and hip_required
  error('The HIP backend cannot be built: ' + hip_problem + '; or build without it, with -Dbackends=cpu.')
elif hip_problem != ''
  backend_summary += {'hip': 'not built: ' + hip_problem.split('. ')[0]}
  subdir_done()
endif

amd_archs = []
foreach entry : get_option('amd_archs')
  if entry != 'native'
    amd_archs += entry
    continue
  endif
  lister = find_program(rocm_path / 'llvm/bin/amdgpu-arch', 'amdgpu-arch', 'rocm_agent_enumerator', required: false)
  cards = lister.found() ? run_command(lister, check: false).stdout().replace('gfx000', '').split() : []
  if cards.length() == 0
    error('-Damd_archs=native needs an AMD card and its driver; name the targets instead, as in -Damd_archs=gfx90a.')
  endif
  amd_archs += cards
endforeach

amd_targets = []
foreach arch : amd_archs.length() > 0 ? amd_archs : ['gfx908', 'gfx90a', 'gfx942', 'gfx950', 'gfx1030', 'gfx1100', 'gfx1201']
  trial = run_command(hip_clang, hip_flags, '--offload-arch=' + arch, hip_trial, check: false)
  if trial.returncode() == 0 and arch not in amd_targets
    amd_targets += arch
  elif trial.returncode() != 0 and amd_archs.length() > 0
    error(
      f'This HIP toolchain cannot build for "@arch@". Check the spelling, or install a newer ROCm',
      '(or Clang 19 with rocm-device-libs 6.4, and give -Dhip_compiler and -Drocm_device_libs).',
      'The compiler said:',
      trial.stderr().split('\n')[0],
    )
  endif
endforeach

hip_compile = [hip_clang, hip_flags, gpu_flags] + [
  '-fPIC',
  '-fvisibility=hidden',
  '-fno-strict-aliasing',
  '-Wall',
  '-Wextra',
  '-DEW_GPU_TARGETS="@0@"'.format(','.join(amd_targets)),
]
foreach arch : amd_targets
  hip_compile += '--offload-arch=' + arch
endforeach
if get_option('werror')
  hip_compile += '-Werror'
endif

# ROCm is rarely on the loader's path. A toolchain inside the source tree is not where users run.
hip_rpath = ['/opt/rocm/lib']
if rocm_path == '/usr'
  hip_rpath = []
elif not rocm_path.startswith(meson.project_source_root())
  hip_rpath = [hip_library_dirs[0]] + hip_rpath
endif

gpu_toolchains += {
  'name': 'hip',
  'targets': ','.join(amd_targets),
  'compiler': fs.name(hip_clang.full_path()),
  'compile': hip_compile,
  'runs_anywhere': [],
  'sources': files('driver.cu', 'marks.cu', 'primitives.cu', 'rtc.cu'),
  'intrinsics': 'hip/amd.h',
  'link_args': [hip_library_dirs[0] / 'libamdhip64.so'] + (
    hip_rpath == [] ? [] : ['-Wl,-rpath,' + ':'.join(hip_rpath)]
  ),
}
