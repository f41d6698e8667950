tensor_core_sources = files('matmul_mma.cu', 'matmul_stream.cu', 'spmm_mma.cu')

# Finds nvcc and reads nvidia_archs, for the CUDA backend and for HIP's NVIDIA platform.
hip_on_nvidia = 'hip' in wanted_backends and get_option('hip_platform') == 'nvidia'
nvcc_required = 'cuda' in wanted_backends or hip_on_nvidia
if not nvcc_required and ('auto' not in wanted_backends or meson.is_cross_build())
  subdir_done()
endif

if get_option('nvidia_path') != ''
  nvcc = find_program(get_option('nvidia_path') / 'bin/nvcc', required: false)
else
  nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: false)
endif
nvcc_problem = ''
if not nvcc.found()
  nvcc_problem = 'nvcc was not found. Install the CUDA toolkit (12.0 or later) and put nvcc on the PATH or give -Dnvidia_path=DIR'
elif not add_languages('cpp', native: false, required: false)
  nvcc_problem = 'nvcc needs a C++ compiler. Install g++'
else
  cuda_version = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0]
  nvcc_host = ['-ccbin', meson.get_compiler('cpp').cmd_array()[-1]]
  # A dry run lists the toolkit's own folders, wherever its packager put them.
  trial = run_command(nvcc, nvcc_host, '--dryrun', '-x', 'cu', '/dev/null', check: false).stderr()
  cuda_library_dirs = []
  foreach word : trial.replace('"', ' ').split()
    if word.startswith('-L') and not word.endswith('/stubs')
      cuda_library_dirs += word.substring(2)
    endif
  endforeach
  trial = run_command(nvcc, nvcc_host, '-E', '-x', 'cu', '/dev/null', '-o', '/dev/null', check: false)
  if cuda_version.version_compare('<12.0')
    nvcc_problem = f'CUDA @cuda_version@ is too old. Install 12.0 or later'
  elif trial.returncode() != 0
    nvcc_problem = 'nvcc does not work with this C++ compiler. Install one that the toolkit supports and set CXX. nvcc said: ' + trial.stderr()
  endif
endif
if nvcc_problem != '' and nvcc_required
  error(nvcc_problem + '; or build without it, with -Dbackends=cpu.')
elif nvcc_problem != ''
  backend_summary += {'cuda': 'not built: ' + nvcc_problem.split('.')[0]}
  subdir_done()
endif

toolkit_archs = run_command(nvcc, '--list-gpu-code', check: true).stdout().replace('sm_', '').split()
nvidia_archs = []
foreach entry : get_option('nvidia_archs')
  if entry != 'native'
    nvidia_archs += entry
    continue
  endif
  smi = find_program('nvidia-smi', required: false)
  cards = smi.found() ? run_command(smi, '--query-gpu=compute_cap', '--format=csv,noheader', check: false) : ''
  if not smi.found() or cards.returncode() != 0
    error('-Dnvidia_archs=native needs an NVIDIA card and its driver; name the targets instead, as in -Dnvidia_archs=86.')
  endif
  nvidia_archs += cards.stdout().split()
endforeach
if nvidia_archs.length() == 0
  # Code for x.y runs on every later x.z. Volta and Turing share a major, as do Ampere and Ada.
  newest = ''
  foreach arch : ['52', '60', '70', '75', '80', '90', '100', '110', '120']
    if arch in toolkit_archs
      nvidia_archs += newest == '' ? [] : [newest]
      newest = arch
    endif
  endforeach
  nvidia_archs += newest + '+ptx'
endif

nvidia_targets = []
nvidia_gencode = []
foreach entry : nvidia_archs
  arch = entry.to_lower().replace('.', '').replace('sm_', '').replace('compute_', 'ptx')
  kinds = (arch.startswith('ptx') ? [] : ['sm']) + (arch.contains('ptx') ? ['compute'] : [])
  arch = arch.replace('+ptx', '').replace('ptx', '')
  if arch not in toolkit_archs
    if arch in ['50', '52', '53', '60', '61', '62', '70', '72']
      cure = 'Install CUDA 12.9, the last toolkit for Maxwell, Pascal and Volta, and give -Dnvidia_path=DIR.'
    else
      cure = 'Check the spelling (75, 8.6, sm_90, 120+ptx, ptx61), or install a newer CUDA toolkit.'
    endif
    error(f'CUDA @cuda_version@ cannot build for "@entry@"; it has', ', '.join(toolkit_archs) + '.', cure)
  endif
  foreach kind : kinds
    if f'@kind@_@arch@' not in nvidia_targets
      nvidia_targets += f'@kind@_@arch@'
      nvidia_gencode += f'-gencode=arch=compute_@arch@,code=@kind@_@arch@'
    endif
  endforeach
endforeach

configure_file(
  output: 'nvidia_targets.h',
  configuration: {'EW_GPU_TARGETS': '"@0@"'.format(','.join(nvidia_targets))},
)
# By its path, since Meson puts the system's folders first and they may hold another version.
cudart = '-lcudart_static'
foreach folder : cuda_library_dirs
  if fs.is_file(folder / 'libcudart_static.a')
    cudart = folder / 'libcudart_static.a'
  endif
endforeach
nvidia_toolchain = {
  'targets': ','.join(nvidia_targets),
  'compiler': f'CUDA @cuda_version@',
  'sources': files('driver.cu', 'primitives.cu', 'rtc.cu'),
  'intrinsics': 'cuda/nvidia.h',
  'runs_anywhere': '-gencode=arch=compute_@0@,code=compute_@0@'.format(toolkit_archs[0]),
  'link_args': ['-l:libstdc++.a', '-static-libgcc', cudart, '-ldl', '-lrt', '-lpthread'],
}
nvcc_compile = [nvcc, nvcc_host, gpu_flags, nvidia_gencode] + [
  '--extended-lambda',
  '-Wno-deprecated-gpu-targets',
  '-Xcompiler=-fPIC,-fvisibility=hidden,-fno-strict-aliasing,-Wall,-Wextra',
  '-Xfatbin=-compress-all',
  '-include',
  meson.current_build_dir() / 'nvidia_targets.h',
]
if get_option('werror')
  nvcc_compile += ['-Werror=all-warnings', '-Xcompiler=-Werror']
endif

if 'cuda' in wanted_backends or 'auto' in wanted_backends
  gpu_toolchains += nvidia_toolchain + {
    'name': 'cuda',
    'sources': nvidia_toolchain['sources'] + tensor_core_sources,
    'compile': nvcc_compile + ['-I' + meson.current_source_dir()],
  }
endif
