// Writes a program as a Program of the engine. What does not change along a piece is a member.
#include "gpu/expr/program.h"

#include <array>
#include <cstring>
#include <map>
#include <set>
#include <sstream>

namespace gpu {

namespace {

class Generator {
public:
    Generator(const ew_program_job &job, const Geometry &g)
        : job_(job), p_(*job.program), g_(g), pace_(pace_of(p_, g))
    {
        for (auto *part : {&members_, &starts_, &binds_, &fields_, &looks_, &loads_, &hints_,
                           &body_, &skips_, &states_, &finish_})
            part->imbue(std::locale::classic());
        for (const ew_step *s = p_.steps; s < p_.steps + p_.num_steps; s++) {
            if (s->op == EW_DO_LOAD && !(s->varies & (EW_BY_GROUP | EW_BY_COLUMN)))
                quads_[quad_of(*s)].second++;
            const bool has_site =
                (s->op >= EW_DO_LOAD && s->op <= EW_DO_RANDOM) || s->op == EW_DO_STORE;
            if (has_site && s->site != EW_AT_ROW && s->site != EW_AT_SHARED)
                sites_ |= 1 << s->site;
            if (s->op == EW_DO_WON || s->op == EW_DO_ARGMAX || s->op == EW_DO_ARGMIN)
                sites_ |= 1 << EW_AT_EDGE;
        }
        for (int i = 0, words = 0; i < p_.num_steps && words < pace_.reread_words; i++)
            if (can_reread(i)) {
                rereads_[i] = 0;
                words += length(p_.steps[i]) * static_cast<int>(dtype_bytes(p_.real) / 4);
            }
    }

    std::string source()
    {
        steps();
        // An odd number of 16 bytes keeps the lanes' stores in different banks.
        const int quad = static_cast<int>(16 / dtype_bytes(p_.real));
        std::ostringstream out;
        out.imbue(std::locale::classic());
        out << "\nusing namespace gpu;\nnamespace {\nusing Number = " << type_of(p_.real) << ";\n";
        if (looked_)
            out << "GPU_SHARED Vector<Number, " << (divide_up(looked_, quad) | 1) * quad
                << "> narrow_rows[" << tuning::reduce_threads << "];\n";
        out << "struct Program {\nusing R = Number;\nstatic constexpr int batch = " << pace_.batch
            << ", sites = " << (pace_.stages ? sites_ | 1 << EW_SITES : 0)
            << ", looks = " << (looked_ > 0)
            << ";\nconst Launch &l;\nconst Lane &lane;\nint32_t row;\n"
            << members_.str() << "GPU_FUNCTION void start() {\n"
            << starts_.str() << "}\nGPU_FUNCTION void bind(int32_t own) {\nrow = own;\n"
            << binds_.str() << "}\nGPU_FUNCTION void look(const Edge &e) const {\n"
            << looks_.str() << "}\nstruct Loaded {\n"
            << fields_.str() << "};\nGPU_FUNCTION Loaded load(const Edge &e) const {\nLoaded in;\n"
            << loads_.str()
            << "return in;\n}\nGPU_FUNCTION void take(const Edge &e, const Loaded &in) {\n"
            << body_.str() << "}\nGPU_FUNCTION void prefetch(const Edge &e) const {\n"
            << hints_.str() << "}\nGPU_FUNCTION void skip(const Edge &e) const {\n"
            << skips_.str()
            << "}\ntemplate <class Body> GPU_FUNCTION void each_state(Body body) {\n"
            << states_.str() << "}\nGPU_FUNCTION void finish(int64_t degree) const {\n"
            << finish_.str() << "}\n};\n}\nextern \"C\" GPU_KERNEL GPU_BOUNDS("
            << tuning::reduce_threads << ", " << pace_.blocks
            << ") void program(const Launch l) {\nrun_pieces(l, Geometry{" << g_.groups << ", "
            << g_.columns << ", " << g_.vector << ", " << g_.chunks << ", " << g_.threads << ", "
            << g_.threads_log2 << ", " << g_.team_log2 << ", " << g_.is_far << "}, "
            << p_.num_lookups << ", " << (p_.state_words > 0 ? "true" : "false")
            << ",\n[&](const Lane &lane) { return Program{l, lane}; });\n}\n";
        return out.str();
    }

private:
    static const char *type_of(ew_dtype dtype)
    {
        static const char *const names[] = {"",     "float",   "double", "F16",
                                            "BF16", "int32_t", "int64_t"};
        return names[dtype];
    }

    static std::string name(int step) { return "v" + std::to_string(step); }

    // Four neighbours in a row.
    static int64_t quad_of(const ew_step &s)
    {
        return int64_t{s.at.first / 4} << 16 | s.port << 8 | s.site;
    }

    static int64_t line_of(const ew_step &s)
    {
        return int64_t{s.at.first / 16} << 16 | s.port << 8 | s.site;
    }

    static bool is_sum(const ew_step &s)
    {
        return s.op == EW_DO_GROUP_SUM || s.op == EW_DO_ROW_SUM;
    }

    // Whether it loads columns that all rows share, and only arithmetic on edges uses them.
    bool can_reread(int step) const
    {
        const ew_step &own = p_.steps[step];
        bool can = own.op == EW_DO_LOAD && own.site == EW_AT_SHARED && own.varies & EW_BY_COLUMN;
        for (const ew_step *s = &own; can && s < p_.steps + p_.num_steps; s++)
            if (s->of[0] == step || s->of[1] == step || s->of[2] == step)
                can = s->op > EW_DO_ROW_SUM && s->op < EW_DO_STORE && s->varies & EW_BY_EDGE;
        return can;
    }

    int length(const ew_step &s) const { return length_of(s, g_); }

    std::string type(const char *element, int count) const
    {
        return std::string("Values<") + element + ", " + std::to_string(count) + ">";
    }

    static std::string row_of(const ew_step &s, bool is_bound = true)
    {
        return s.site == EW_AT_SHARED            ? "0"
               : s.site == EW_AT_ROW && is_bound ? "row"
                                                 : "e.at[" + std::to_string(s.site) + "]";
    }

    // A function's first arguments.
    static std::string operands(const ew_step &s, const ew_access &at, const std::string &row)
    {
        return "(l.ports[" + std::to_string(s.port) + "], " + row + ", {" +
               std::to_string(at.first) + ", " + std::to_string(at.group_step) + ", " +
               std::to_string(at.column_step) + "}";
    }

    // A template's last arguments, and those.
    static std::string access(const ew_step &s, const ew_access &at, const std::string &row,
                              int vector, int count, bool in_vectors)
    {
        const char *last = s.op == EW_DO_RANDOM ? ">" : in_vectors ? ", true>" : ", false>";
        return std::to_string(vector) + ", " + std::to_string(count) + last + operands(s, at, row);
    }

    // The bytes that a team reads from a load's first on, with those of its neighbours if it is
    // narrow.
    int64_t span(const ew_step &s) const
    {
        constexpr int64_t most = 1024;
        const int team = 1 << g_.team_log2;
        const int64_t columns = min64(g_.columns, int64_t{team} * g_.vector * g_.chunks);
        const int64_t groups = min64(g_.groups, divide_up(team, g_.threads));
        int64_t last = 0;
        for (const ew_step *x = p_.steps; x < p_.steps + p_.num_steps; x++)
            if (x->op == s.op && line_of(*x) == line_of(s))
                last = max64(last, x->at.first - s.at.first);
        last += (groups - 1) * s.at.group_step + (columns - 1) * s.at.column_step;
        return min64((last + 1) * dtype_bytes(job_.ports[s.port].dtype), most);
    }

    std::string access(const ew_step &s, const std::string &row = "") const
    {
        const ew_rows &port = job_.ports[s.port];
        const int vector = s.varies & EW_BY_COLUMN ? g_.vector : 1;
        return access(s, s.at, row.empty() ? row_of(s) : row, vector, length(s),
                      vector * dtype_bytes(port.dtype) <= 16 && moves_in_vectors(s, port, vector));
    }

    // The start of a call, which `access` continues.
    std::string reader(const ew_step &s, const char *as) const
    {
        return std::string("lane.read<") + type_of(job_.ports[s.port].dtype) + ", " + as + ", ";
    }

    // A value that lasts through a piece, or through all.
    void member(int i, const std::string &type, const std::string &own, const std::string &text)
    {
        members_ << type << " " << own << ";\n";
        (is_shared_[i] ? starts_ : binds_) << own << " = " << text << ";\n";
    }

    // Returns the name of what is read. Loads go ahead of the work on an edge while they are few.
    std::string read(int i, const char *as, int count, const std::string &where, bool looks = false)
    {
        const ew_step &s = p_.steps[i];
        std::string own = "r" + std::to_string(i);
        const std::string call = reader(s, as) + where + ")";
        if (s.site != EW_AT_SHARED && hinted_.size() < tuning::most_prefetches &&
            hinted_.insert(line_of(s)).second)
            hints_ << "lane.prefetch<" << type_of(job_.ports[s.port].dtype) << ", " << span(s)
                   << ">" << operands(s, s.at, row_of(s, false)) << ");\n";
        if (!(s.varies & EW_BY_EDGE) || s.site == EW_AT_ROW) {
            member(i, type(as, count), own, call);
        } else if (looks || !pace_.loads_ahead) {
            (looks ? looks_ : body_) << "const auto " << own << " = " << call << ";\n";
        } else {
            fields_ << type(as, count) << " " << own << ";\n";
            loads_ << "in." << own << " = " << call << ";\n";
            return "in." + own;
        }
        return own;
    }

    std::string loaded(int i)
    {
        const ew_step &s = p_.steps[i];
        const ew_rows &port = job_.ports[s.port];
        if (s.varies & (EW_BY_GROUP | EW_BY_COLUMN))
            return read(i, "R", length(s), access(s));
        const bool looks = pace_.looks && is_narrow(s);
        auto &[quad, members] = quads_[quad_of(s)];
        const bool in_quad =
            members >= 4 && dtype_bytes(port.dtype) <= 4 && aligned_elements(port, 0, 4) == 4;
        if (in_quad && quad.empty())
            quad = read(i, "R", 4, access(s, {s.at.first / 4 * 4, 0, 0}, row_of(s), 4, 4, true),
                        looks);
        const std::string element = in_quad ? quad + ".at[" + std::to_string(s.at.first % 4) + "]"
                                            : read(i, "R", 1, access(s), looks) + ".at[0]";
        if (!looks)
            return "{" + element + "}";
        const std::string place = "].at[" + std::to_string(looked_++) + "]";
        looks_ << "narrow_rows[threadIdx.x" << place << " = " << element << ";\n";
        return "{narrow_rows[e.holder" + place + "}";
    }

    // The row that is read again is 0, in a way that keeps a compiler from holding what it gives.
    std::string operand(int step)
    {
        const auto found = rereads_.find(step);
        if (found == rereads_.end())
            return name(step);
        const ew_step &s = p_.steps[step];
        const std::string zero = "e.holder >> " + std::to_string(31 - found->second++ % 16);
        return reader(s, "R") + access(s, zero) + ")";
    }

    std::string share(const ew_step &sum) const
    {
        return "lane.share<" + std::to_string(g_.vector) + ", " +
               std::to_string(g_.vector * g_.chunks) + ">(" + name(sum.of[0]) + ")";
    }

    std::string lanes_summed(const ew_step &sum) const
    {
        return std::to_string(sum.op == EW_DO_ROW_SUM ? g_.team_log2 : g_.threads_log2);
    }

    std::string computed(int i)
    {
        const ew_step &s = p_.steps[i];
        uint64_t bits = 0;
        std::memcpy(&bits, &s.value, sizeof bits);
        switch (s.op) {
        case EW_DO_CONSTANT:
            if (is_brought(s) && brought_ < most_constants)
                return (p_.real == EW_F64 ? "{l.constants[" : "{l.short_constants[") +
                       std::to_string(brought_++) + "]}";
            return "{static_cast<R>(same_bits<double>(" + std::to_string(bits) + "ULL))}";
        case EW_DO_LOAD:
            return loaded(i);
        case EW_DO_WON:
            return "is_winner<R>(" + read(i, "int32_t", length(s), access(s)) +
                   ", e.at[EW_AT_EDGE])";
        case EW_DO_RANDOM:
            return "lane.draw<R, " + access(s) + ")";
        case EW_DO_GROUP_SUM:
        case EW_DO_ROW_SUM:
            return "lane.sums<" + lanes_summed(s) + ">(" + type("R", 1) + "{" + share(s) + "})";
        default:
            break;
        }
        const std::string a = operand(s.of[0]);
        const std::string b = s.of[1] < 0 ? a : operand(s.of[1]);
        const std::string c = s.of[2] < 0 ? a : operand(s.of[2]);
        return "apply<" + std::to_string(s.op) + ", " + std::to_string(length(s)) + ">(" + a +
               ", " + b + ", " + c + ")";
    }

    void value(int i)
    {
        const ew_step &s = p_.steps[i];
        if (is_done_[i] || rereads_.count(i))
            return;
        is_done_[i] = true;
        is_shared_[i] = s.op < EW_DO_LOAD || s.op > EW_DO_RANDOM || s.site == EW_AT_SHARED;
        for (const int operand : s.of)
            if (operand >= 0) {
                value(operand);
                is_shared_[i] = is_shared_[i] && is_shared_[operand];
            }
        const std::string text = computed(i);
        if (s.varies & EW_BY_EDGE)
            body_ << "const " << type("R", length(s)) << " " << name(i) << " = " << text << ";\n";
        else
            member(i, type("R", length(s)), name(i), text);
    }

    // The store that is the one use of a step, or -1.
    int only_store(int step) const
    {
        int found = -1;
        for (int i = step + 1; i < p_.num_steps; i++) {
            const ew_step &s = p_.steps[i];
            if (s.of[0] != step && s.of[1] != step && s.of[2] != step)
                continue;
            const bool spreads =
                s.at.column_step || (s.at.group_step && p_.steps[step].op == EW_DO_ROW_SUM);
            if (found >= 0 || s.op != EW_DO_STORE || spreads)
                return -1;
            found = i;
        }
        return found;
    }

    // Whether the sums are stored side by side, and nothing else reads them.
    bool are_stored(const std::vector<int> &batch) const
    {
        const int first = only_store(batch[0]);
        for (size_t k = 0; k < batch.size() && first >= 0; k++) {
            const int own = only_store(batch[k]);
            const ew_step &a = p_.steps[first];
            const ew_step &b = p_.steps[own < 0 ? first : own];
            if (own < 0 || b.port != a.port || b.at.group_step != a.at.group_step ||
                b.at.first != a.at.first + static_cast<int>(k))
                return false;
        }
        const bool is_one_value = p_.steps[batch[0]].op == EW_DO_ROW_SUM || g_.groups == 1;
        return first >= 0 && batch.size() > 1 && (is_one_value || p_.steps[first].at.group_step);
    }

    // Of one kind, and none of which waits for another.
    void sums(const std::vector<int> &batch)
    {
        const ew_step &first = p_.steps[batch[0]];
        const std::string shares = "s" + std::to_string(batch[0]);
        body_ << type("R", static_cast<int>(batch.size())) << " " << shares << ";\n";
        for (size_t k = 0; k < batch.size(); k++) {
            value(p_.steps[batch[k]].of[0]);
            body_ << shares << ".at[" << k << "] = " << share(p_.steps[batch[k]]) << ";\n";
            is_done_[batch[k]] = true;
        }
        if (are_stored(batch)) {
            const ew_step &store = p_.steps[only_store(batch[0])];
            body_ << "lane.write_sums<" << type_of(job_.ports[store.port].dtype) << ", "
                  << lanes_summed(first) << ">" << operands(store, store.at, row_of(store)) << ", "
                  << shares << ");\n";
            for (const int sum : batch)
                is_done_[only_store(sum)] = true;
            return;
        }
        body_ << shares << " = lane.sums<" << lanes_summed(first) << ">(" << shares << ");\n";
        for (size_t k = 0; k < batch.size(); k++)
            body_ << "const " << type("R", 1) << " " << name(batch[k]) << " = {" << shares << ".at["
                  << k << "]};\n";
    }

    // An edge's sums come as early and as many at a time as they can, and then the rest in order.
    void steps()
    {
        constexpr size_t most_sums = 32;
        std::vector<int> depths(static_cast<size_t>(p_.num_steps));
        std::map<std::array<int, 3>, std::vector<int>> batches;
        is_done_.resize(depths.size());
        is_shared_.resize(depths.size());
        for (int i = 0; i < p_.num_steps; i++) {
            const ew_step &s = p_.steps[i];
            for (const int operand : s.of)
                depths[i] = std::max(depths[i], operand < 0 ? 0 : depths[operand]);
            if (s.op < EW_DO_STORE && !(s.varies & EW_BY_EDGE)) {
                value(i);
            } else if (is_sum(s)) {
                const int store = only_store(i);
                batches[{++depths[i], s.op, store < 0 ? -1 : p_.steps[store].port}].push_back(i);
            }
        }
        for (const auto &[key, all] : batches)
            for (size_t at = 0; at < all.size(); at += most_sums)
                sums({all.data() + at, all.data() + std::min(at + most_sums, all.size())});
        for (int i = 0; i < p_.num_steps; i++)
            if (p_.steps[i].op >= EW_DO_STORE)
                sink(i);
            else
                value(i);
    }

    void sink(int i)
    {
        const ew_step &s = p_.steps[i];
        const std::string write = std::string("lane.write<") + type_of(job_.ports[s.port].dtype) +
                                  ", " + access(s) + ", ";
        std::string x = name(s.of[0]);
        if (s.op == EW_DO_STORE) {
            body_ << (is_done_[i] ? "" : write + x + ");\n");
            skips_ << write << "Values<R, 1>{});\n";
            return;
        }
        const int other = s.of[s.of[1] < 0 ? 0 : 1];
        if (s.op == EW_DO_SUM && s.of[1] >= 0)
            x = "apply<EW_DO_MUL, " + std::to_string(length(s)) + ">(" + x + ", " + name(other) +
                ", " + x + ")";
        members_ << "Running<" << int{s.op} << ", R, " << length(s) << ", "
                 << length(p_.steps[other]) << "> " << name(i) << " = {};\n";
        body_ << name(i) << ".add(" << x << ", " << name(other) << ", e.at[EW_AT_EDGE]);\n";
        states_ << "body(" << name(i) << ");\n";
        finish_ << write << name(i) << ".result(degree));\n";
    }

    const ew_program_job &job_;
    const ew_program &p_;
    Geometry g_;
    Pace pace_;
    int brought_ = 0, looked_ = 0;
    int sites_ = 0;
    std::vector<bool> is_done_, is_shared_; // by step
    std::set<int64_t> hinted_;
    std::map<int, int> rereads_; // loads that each use repeats, and their uses so far
    std::map<int64_t, std::pair<std::string, int>> quads_; // their names, and how many are read
    std::ostringstream members_, starts_, binds_, fields_, looks_, loads_, hints_, body_, skips_,
        states_, finish_;
};

} // namespace

std::string generate(const ew_program_job &job, const Geometry &g)
{
    return Generator(job, g).source();
}

} // namespace gpu
