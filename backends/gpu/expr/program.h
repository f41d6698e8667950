// The host's side of programs.
#ifndef EW_GPU_EXPR_PROGRAM_H
#define EW_GPU_EXPR_PROGRAM_H

#include "gpu/device/launch.h"
#include "gpu/expr/engine.h"

#include <string>
#include <vector>

namespace vendor {

// NVRTC and hipRTC differ in the first part of their functions' names, and in one word.
struct Compiler {
    const char *prefix, *code;
    std::vector<std::string> options;
    const char *engine; // engine.h, with all that it includes
};

extern const char engine_text[]; // from embed.py

Compiler compiler(const ew_device_traits &traits);
std::vector<std::string> compiler_libraries(); // to try in turn

// Of the current device. It stays as long as the process, since a capture may replay it.
void *load_kernel(const std::string &image, const char *name);
Failure launch_kernel(void *kernel, dim3 grid, unsigned threads, void *stream,
                      gpu::Launch argument);

} // namespace vendor

namespace gpu {

inline bool moves_in_vectors(const ew_step &s, const ew_rows &port, int vector)
{
    return s.at.column_step == 1 &&
           aligned_elements(port, s.at.first | s.at.group_step, vector) == vector;
}

// Whether a step is a constant that the Launch brings, while that has room.
inline bool is_brought(const ew_step &s)
{
    return s.op == EW_DO_CONSTANT && !(fabs(s.value) <= 2 && 2 * s.value == floor(2 * s.value));
}

inline int length_of(const ew_step &s, const Geometry &g)
{
    return s.varies & EW_BY_COLUMN ? g.vector * g.chunks : 1;
}

// Whether it loads one number for each edge.
inline bool is_narrow(const ew_step &s)
{
    return s.op == EW_DO_LOAD && s.varies == EW_BY_EDGE && s.site != EW_AT_ROW;
}

// ---- program.cu ----

// How a generated program goes through its edges.
struct Pace {
    int batch;
    int blocks; // of a multiprocessor
    bool loads_ahead, stages, looks;
    int reread_words; // of what all rows share, which its registers have no room for
};

Pace pace_of(const ew_program &p, const Geometry &g);

// ---- generate.cu ----

// A kernel called `program`, to follow the engine. It holds numbers alone, and nothing of the
// caller's text.
std::string generate(const ew_program_job &job, const Geometry &g);

// ---- kernels.cu ----

// The program's own kernel; or null, with the reason.
void *compiled(const ew_exec *exec, const ew_program_job &job, const Geometry &g,
               std::string &reason);

// ---- disk.cu: any failure is a miss ----

uint64_t digest(const std::string &bytes);
bool read_cached(const std::string &key, std::string &image);
void write_cached(const std::string &key, const std::string &image);

// ---- interpreter.cu ----

struct Interpreted {
    Geometry geometry;
    ew_program program; // with its steps on the device, and its registers counted in vectors
    int num_sinks;      // its stores and reductions, which follow the steps once more
    void *spilled;      // [blocks][vectors][threads] that shared memory has no room for
    int64_t spilled_vectors;
};

// Lowers `blocks` if threads need scratch.
ew_status prepare_interpreter(ew_exec *exec, const ew_program_job &job, const Geometry &g,
                              int64_t tiles, int64_t &blocks, Interpreted &made);
ew_status interpret(ew_exec *exec, const Interpreted &what, dim3 grid, const Launch &l);

} // namespace gpu

#endif
