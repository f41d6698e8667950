// A run-time compiler for the emulator: the host's C++ compiler behind the interface of NVRTC.
// A test asks for it with EDGEWISE_RTC, since a kernel takes a second or two. With
// SIMT_RTC_SOURCES it only writes each source into that folder.
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace {

struct Program {
    std::string source, code, log;
};

std::string read_file(const std::string &path)
{
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

} // namespace

#define PART(name, field)                                      \
    int simtrtcGet##name##Size(Program *program, size_t *size) \
    {                                                          \
        *size = program->field.size();                         \
        return 0;                                              \
    }                                                          \
    int simtrtcGet##name(Program *program, char *to)           \
    {                                                          \
        program->field.copy(to, std::string::npos);            \
        return 0;                                              \
    }

extern "C" {

int simtrtcCreateProgram(Program **program, const char *source, const char * /*name*/,
                         int /*count*/, const char *const * /*headers*/,
                         const char *const * /*names*/)
{
    *program = new Program{source, "", ""};
    return 0;
}

int simtrtcCompileProgram(Program *program, int count, const char *const *options)
{
    if (const char *kept = std::getenv("SIMT_RTC_SOURCES")) {
        static int next;
        std::ofstream(std::string(kept) + "/" + std::to_string(next++) + ".cpp") << program->source;
        return 1;
    }
    std::string folder = std::filesystem::temp_directory_path() / "simtrtc-XXXXXX";
    if (!mkdtemp(folder.data()))
        return 1;
    std::ofstream(folder + "/program.cpp") << program->source;
    std::string command = "cd '" + folder + "' && " SIMT_COMPILE " program.cpp -o program.so";
    for (int i = 0; i < count; i++)
        command += std::string(" ") + options[i];
    // NOLINTNEXTLINE(*-command-processor): the words are the build's own
    const int status = std::system((command + " 2>log").c_str());
    program->code = read_file(folder + "/program.so");
    program->log = read_file(folder + "/log");
    std::filesystem::remove_all(folder);
    return status;
}

PART(Code, code)
PART(ProgramLog, log)

int simtrtcDestroyProgram(Program **program)
{
    delete *program;
    return 0;
}
}
