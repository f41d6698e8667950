// Shapes a program's teams, and launches its kernel or the interpreter.
#include "gpu/expr/program.h"

#include "gpu/graph/plan.h"

#include <algorithm>
#include <new>

namespace gpu {

namespace {

// The values with a number for each column that a thread holds through a whole piece.
int lasting_values(const ew_program &p)
{
    int count = 0;
    for (const ew_step *s = p.steps; s < p.steps + p.num_steps; s++)
        if (s->varies & EW_BY_COLUMN)
            count += EW_STATE_WORDS(s->op) + (s->op == EW_DO_LOAD && !(s->varies & EW_BY_EDGE));
    return count;
}

Geometry choose_geometry(const ew_exec *exec, const ew_program_job &job, bool interprets)
{
    const ew_program &p = *job.program;
    const int size = static_cast<int>(dtype_bytes(p.real));
    const bool sums = p.sums_groups || p.sums_rows;
    const int warp_log2 = log2_up(exec->traits->lanes);
    const int widest = p.real == EW_F64 ? widest_vector<double>(exec) : widest_vector<float>(exec);
    Geometry g = {p.groups, p.columns, widest, 1, 0, 0, 0, 0};
    for (const ew_rows *port = job.ports; port < job.ports + p.num_ports; port++)
        g.is_far |= port->stride < 0 || port->stride > INT32_MAX / dtype_bytes(port->dtype);
    const int lasting = interprets || sums ? 0 : lasting_values(p) * size;
    while (g.vector > 1 && (p.columns % g.vector || lasting * g.vector > tuning::lasting_bytes))
        g.vector = interprets ? 1 : g.vector / 2;
    g.vector = interprets && g.vector * size != 16 ? 1 : g.vector;
    g.threads = p.columns / g.vector;
    const int64_t usual = sums || interprets || p.num_steps + p.state_words >= tuning::heavy_steps
                              ? exec->traits->lanes
                              : tuning::tile_bytes / (g.vector * size);
    const int tile_log2 = static_cast<int>(
        min64(warp_log2, log2_up(exec->tuning.tile_vectors ? exec->tuning.tile_vectors : usual)));
    if (sums) {
        g.threads_log2 = static_cast<int>(
            max64(min64(log2_up(g.threads), tile_log2 - (p.sums_rows ? log2_up(p.groups) : 0)), 0));
        g.chunks = static_cast<int>(divide_up(g.threads, 1 << g.threads_log2));
        g.threads = 1 << g.threads_log2;
    }
    const int all_log2 = log2_up(int64_t{p.groups} * g.threads);
    g.team_log2 = p.sums_rows ? all_log2
                              : static_cast<int>(min64(all_log2, max64(tile_log2, g.threads_log2)));
    return g;
}

// Without offsets, the pieces are runs: short ones, or for a sum as few as fill the device.
int64_t cut_pieces(const ew_exec *exec, const ew_program &p, const Geometry &g, Launch &l)
{
    ew_layout &layout = l.layout;
    if (layout.offsets) {
        l.listed = listed_pieces(layout);
        l.pieces = piece_count(layout);
        return slot_count(layout);
    }
    const int64_t threads = int64_t{g.groups} * g.threads;
    const int64_t teams = max64(exec->traits->processors * tuning::summing_threads / threads, 1);
    const int64_t run = p.state_words
                            ? max64(divide_up(layout.num_edges, teams), tuning::short_edges)
                        : threads < 8 ? 1
                                      : tuning::loads_in_flight;
    layout.piece_edges =
        exec->tuning.piece_edges ? exec->tuning.piece_edges : 1 << min64(log2_up(run), 30);
    l.pieces = max64(divide_up(layout.num_edges, layout.piece_edges), 1);
    return l.pieces > 1 ? l.pieces : 0;
}

// Tests force turns on small graphs, along with the length of pieces.
void share_pieces(const ew_exec *exec, bool stages, int64_t tiles, Launch &l)
{
    static_assert(tuning::piece_turns <= tuning::staging_lanes);
    const bool is_forced = exec->tuning.piece_edges;
    const int64_t turns =
        is_forced ? 3 : l.pieces * tiles / (exec->traits->processors * tuning::turning_teams);
    l.turns = stages ? static_cast<int>(min64(max64(turns, 1), tuning::piece_turns)) : 1;
    l.window_log2 = is_forced ? 1 : tuning::turn_window_log2;
    const int64_t window = int64_t{1} << l.window_log2;
    l.units = l.turns > 1 ? divide_up(l.pieces, window * l.turns) * window : l.pieces;
}

ew_status run_tiles(ew_exec *exec, const ew_program_job &job, const Geometry &g, void *kernel)
{
    const ew_program &p = *job.program;
    const ew_tuning &forced = exec->tuning;
    Launch l = {};
    l.layout = job.layout;
    std::copy_n(job.lookups, EW_MAX_LOOKUPS, l.lookups);
    std::copy_n(job.ports, EW_MAX_PORTS, l.ports);
    for (int i = 0, next = 0; i < p.num_steps && next < most_constants; i++)
        if (is_brought(p.steps[i])) {
            l.constants[next] = p.steps[i].value;
            l.short_constants[next++] = static_cast<float>(p.steps[i].value);
        }
    l.words = p.state_words * g.vector * g.chunks;
    const int64_t slots = cut_pieces(exec, p, g, l) * (p.state_words > 0);
    l.piece_log2 = log2_up(l.layout.piece_edges);
    const int64_t tiles = divide_up(int64_t{g.groups} * g.threads, 1 << g.team_log2);
    const int64_t tile_bytes = (slots * l.words << g.team_log2) * dtype_bytes(p.real);
    const int64_t budget = forced.partial_bytes ? forced.partial_bytes : tuning::partial_bytes;
    const int64_t at_once = min64(min64(tiles, 65535), max64(budget / max64(tile_bytes, 1), 1));
    if (slots > 0) {
        l.partials = exec->scratch(exec, at_once, static_cast<size_t>(tile_bytes));
        l.arrivals = l.partials ? exec->counters(exec, slots * at_once) : nullptr;
        if (!l.arrivals)
            return EW_ERROR_MEMORY;
    }
    share_pieces(exec, kernel && pace_of(p, g).stages, tiles, l);
    int64_t blocks = min64(divide_up(l.units << g.team_log2, tuning::reduce_threads),
                           forced.launch_blocks ? forced.launch_blocks : tuning::launch_blocks);
    Interpreted interpreted = {};
    TRY(kernel ? EW_OK : prepare_interpreter(exec, job, g, at_once, blocks, interpreted));
    for (; l.first_tile < tiles; l.first_tile += static_cast<int>(at_once)) {
        const dim3 grid(static_cast<unsigned>(blocks),
                        static_cast<unsigned>(min64(at_once, tiles - l.first_tile)));
        if (!kernel)
            TRY(interpret(exec, interpreted, grid, l));
        else if (const vendor::Failure failure =
                     vendor::launch_kernel(kernel, grid, tuning::reduce_threads, exec->stream, l))
            return exec->fail(EW_ERROR_DEVICE, "a kernel launch failed on GPU %d: %s", exec->device,
                              failure);
    }
    return EW_OK;
}

ew_status run_program(ew_exec *exec, const ew_program_job &job)
{
    const ew_program &p = *job.program;
    for (int32_t i = 0; job.layout.offsets && i < p.num_ports; i++)
        TRY(job.stored_widths[i]
                ? clear_padding(exec, job.layout, job.ports[i], job.stored_widths[i])
                : EW_OK);
    std::string reason;
    Geometry g = choose_geometry(exec, job, false);
    void *kernel = exec->tuning.compiling == 1 ? nullptr : compiled(exec, job, g, reason);
    if (!kernel && exec->tuning.compiling == 2)
        return exec->fail(EW_ERROR_UNSUPPORTED, "%s", reason.c_str());
    g = kernel ? g : choose_geometry(exec, job, true);
    exec->kernel = {"program",
                    kernel ? "compiled" : "interpreted",
                    {"steps", "vector", "chunks", "tile_lanes"},
                    // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): no log2_up is negative
                    {p.num_steps, g.vector, g.chunks, 1 << g.team_log2}};
    return run_tiles(exec, job, g, kernel);
}

} // namespace

Pace pace_of(const ew_program &p, const Geometry &g)
{
    const int words = static_cast<int>(dtype_bytes(p.real) / 4);
    int loaded = 0;
    int lasting = 0;
    int narrow = 0;
    for (const ew_step *s = p.steps; s < p.steps + p.num_steps; s++) {
        const int own = length_of(*s, g) * words;
        const bool reads = s->op == EW_DO_LOAD || s->op == EW_DO_WON;
        (s->varies & EW_BY_EDGE ? loaded : lasting) += reads ? own : 0;
        lasting += EW_STATE_WORDS(s->op) * own;
        narrow += is_narrow(*s) ? words : 0;
    }
    const auto batch_within = [&](int room) {
        int batch = tuning::loads_in_flight;
        while (batch > 1 && (batch * loaded > room || batch * p.num_steps > tuning::unrolled_steps))
            batch /= 2;
        return batch;
    };
    Pace pace = {batch_within(tuning::loading_words - lasting / 2),
                 lasting + loaded > 64 || p.num_steps > 256 ? 2 : 4,
                 true,
                 false,
                 false,
                 0};
    // One that only loads many rows has enough in flight, and is quicker unstaged.
    const bool is_heavy = narrow >= tuning::fewest_narrow_loads * words || p.sums_groups ||
                          p.sums_rows || lasting > tuning::loading_words;
    pace.stages = is_heavy && pace.batch < tuning::loads_in_flight &&
                  1 << g.team_log2 >= tuning::staging_lanes;
    pace.looks = pace.stages && narrow >= tuning::fewest_narrow_loads * words &&
                 4 * narrow <= tuning::narrow_bytes;
    loaded -= pace.looks ? narrow : 0;
    if (pace.stages)
        pace.batch = std::min(batch_within(tuning::staging_words - lasting), pace.looks ? 4 : 2);
    if (pace.stages && lasting > tuning::spilling_words)
        pace.reread_words = lasting - tuning::held_words;
    pace.loads_ahead = loaded <= tuning::loading_words;
    return pace;
}

ew_status run(ew_exec *exec, const ew_program_job *job)
{
    try {
        return run_program(exec, *job);
    } catch (const std::bad_alloc &) {
        return exec->fail(EW_ERROR_MEMORY, "out of host memory");
    }
}

} // namespace gpu
