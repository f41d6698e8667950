// Compiled kernels on disk. A file holds a digest of the rest, the whole key, and the code.
#include "gpu/expr/program.h"

#include <algorithm>
#include <cstdlib>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <sys/stat.h>
#include <unistd.h>

namespace gpu {

namespace {

namespace fs = std::filesystem;

constexpr uintmax_t most_bytes = 128 << 20;
constexpr size_t most_files = 4096;
constexpr const char *prefix = "kernel-";

// Empty unless it is the user's, and nobody else can write to it.
fs::path folder()
{
    const char *own = std::getenv("EDGEWISE_CACHE");
    const char *caches = std::getenv("XDG_CACHE_HOME");
    const char *home = std::getenv("HOME");
    fs::path path = own && *own                ? fs::path(own)
                    : caches && *caches == '/' ? fs::path(caches) / "edgewise"
                    : home && *home == '/'     ? fs::path(home) / ".cache/edgewise"
                                               : fs::path("none");
    if (path == "none")
        return {};
    path /= "kernels";
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    mkdir(path.c_str(), S_IRWXU);
    struct stat state = {};
    const bool is_private = lstat(path.c_str(), &state) == 0 && S_ISDIR(state.st_mode) &&
                            state.st_uid == geteuid() && !(state.st_mode & (S_IWGRP | S_IWOTH));
    return is_private ? path : fs::path();
}

std::string seal(const std::string &rest)
{
    return std::to_string(digest(rest)) + "\n";
}

// The files that were used longest ago go first.
void trim(const fs::path &where)
{
    std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> files;
    std::error_code error;
    for (fs::directory_iterator at(where, error); !error && at != fs::directory_iterator();
         at.increment(error)) {
        std::error_code gone;
        const uintmax_t size = at->file_size(gone);
        if (!gone && at->path().filename().string().rfind(prefix, 0) == 0)
            files.emplace_back(at->last_write_time(gone), size, at->path());
    }
    std::sort(files.rbegin(), files.rend());
    uintmax_t bytes = 0;
    for (size_t i = 0; i < files.size(); i++) {
        bytes += std::get<uintmax_t>(files[i]);
        if (bytes > most_bytes || i >= most_files)
            fs::remove(std::get<fs::path>(files[i]), error);
    }
}

} // namespace

uint64_t digest(const std::string &bytes)
{
    return std::hash<std::string>()(bytes);
}

bool read_cached(const std::string &key, std::string &image)
{
    const fs::path where = folder();
    const fs::path path = where / (prefix + std::to_string(digest(key)));
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    if (where.empty() || error || size > most_bytes)
        return false;
    std::string whole(size, '\0');
    std::ifstream(path, std::ios::binary).read(whole.data(), static_cast<std::streamsize>(size));
    const size_t start = whole.find('\n') + 1;
    const std::string rest = whole.substr(start);
    if (whole.compare(0, start, seal(rest)) != 0 ||
        rest.compare(0, key.size() + 1, key + '\0') != 0)
        return false;
    image = rest.substr(key.size() + 1);
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return true;
}

void write_cached(const std::string &key, const std::string &image)
{
    const fs::path where = folder();
    const std::string path = where / (prefix + std::to_string(digest(key)));
    std::string temporary = path + ".XXXXXX";
    const int file = where.empty() ? -1 : mkostemp(temporary.data(), O_CLOEXEC);
    if (file < 0)
        return;
    const std::string rest = key + '\0' + image;
    const std::string whole = seal(rest) + rest;
    const bool is_whole =
        write(file, whole.data(), whole.size()) == static_cast<ssize_t>(whole.size());
    if (close(file) != 0 || !is_whole || rename(temporary.c_str(), path.c_str()) != 0)
        unlink(temporary.c_str());
    trim(where);
}

} // namespace gpu
