// Writes a program as a Program of the engine. What does not change along a piece is a member.
#include "gpu/expr/program.h"

#include <cstring>
#include <map>
#include <set>
#include <sstream>

namespace gpu {

namespace {

class Generator {
public:
    Generator(const ew_program_job &job, const Geometry &g) : job_(job), p_(*job.program), g_(g)
    {
        for (auto *part :
             {&members_, &fields_, &loads_, &hints_, &body_, &skips_, &states_, &finish_})
            part->imbue(std::locale::classic());
        for (const ew_step *s = p_.steps; s < p_.steps + p_.num_steps; s++) {
            const bool reads = s->op == EW_DO_LOAD || s->op == EW_DO_WON;
            (s->varies & EW_BY_EDGE ? loaded_ : lasting_) += reads ? length(*s) : 0;
            lasting_ += EW_STATE_WORDS(s->op) * length(*s);
            if (s->op == EW_DO_LOAD && !(s->varies & (EW_BY_GROUP | EW_BY_COLUMN)))
                quads_[quad_of(*s)].second++;
        }
    }

    std::string source()
    {
        for (int i = 0; i < p_.num_steps; i++)
            if (p_.steps[i].op >= EW_DO_STORE)
                sink(i);
            else
                value(i);
        const int words = static_cast<int>(dtype_bytes(p_.real) / 4);
        const int room = std::max(tuning::loading_words - lasting_ * words / 2, 0);
        int batch = tuning::loads_in_flight;
        while (batch > 1 &&
               (batch * loaded_ * words > room || batch * p_.num_steps > tuning::unrolled_steps))
            batch /= 2;
        std::ostringstream out;
        out.imbue(std::locale::classic());
        out << "\nusing namespace gpu;\nnamespace {\nstruct Program {\nusing R = "
            << type_of(p_.real) << ";\nstatic constexpr int batch = " << batch
            << ", reach = " << (batch < tuning::loads_in_flight ? tuning::prefetched_edges : 0)
            << ";\nconst Launch &l;\nconst Lane &lane;\nint32_t row;\n"
            << members_.str() << "struct Loaded {\n"
            << fields_.str() << "};\nGPU_FUNCTION Loaded load(const Edge &e) const {\nLoaded in;\n"
            << loads_.str()
            << "return in;\n}\nGPU_FUNCTION void take(const Edge &e, const Loaded &in) {\n"
            << body_.str() << "}\nGPU_FUNCTION void prefetch(const Edge &e) const {\n"
            << hints_.str() << "}\nGPU_FUNCTION void skip(const Edge &e) const {\n"
            << skips_.str()
            << "}\ntemplate <class Body> GPU_FUNCTION void each_state(Body body) {\n"
            << states_.str() << "}\nGPU_FUNCTION void finish(int64_t degree) const {\n"
            << finish_.str() << "}\n};\n}\nextern \"C\" GPU_KERNEL GPU_BOUNDS("
            << tuning::reduce_threads << ", "
            << ((lasting_ + loaded_) * words > 64 || p_.num_steps > 256 ? 2 : 4)
            << ") void program(const Launch l) {\nrun_pieces(l, Geometry{" << g_.groups << ", "
            << g_.columns << ", " << g_.vector << ", " << g_.chunks << ", " << g_.threads << ", "
            << g_.threads_log2 << ", " << g_.team_log2 << "}, " << p_.num_lookups << ", "
            << (p_.state_words > 0 ? "true" : "false")
            << ",\n[&](const Lane &lane, int32_t row) { return Program{l, lane, row}; });\n}\n";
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

    int length(const ew_step &s) const
    {
        return s.varies & EW_BY_COLUMN ? g_.vector * g_.chunks : 1;
    }

    std::string type(const char *element, int count) const
    {
        return std::string("Values<") + element + ", " + std::to_string(count) + ">";
    }

    // A template's last arguments, and the function's first.
    std::string access(const ew_step &s, const ew_access &at, int vector, int count,
                       bool in_vectors) const
    {
        const std::string row = s.site == EW_AT_SHARED ? "0"
                                : s.site == EW_AT_ROW  ? "row"
                                                       : "e.at[" + std::to_string(s.site) + "]";
        return std::to_string(vector) + ", " + std::to_string(count) +
               (s.op == EW_DO_RANDOM ? ""
                : in_vectors         ? ", true"
                                     : ", false") +
               ">(l.ports[" + std::to_string(s.port) + "], " + row + ", {" +
               std::to_string(at.first) + ", " + std::to_string(at.group_step) + ", " +
               std::to_string(at.column_step) + "}";
    }

    std::string access(const ew_step &s) const
    {
        const ew_rows &port = job_.ports[s.port];
        const int vector = s.varies & EW_BY_COLUMN ? g_.vector : 1;
        return access(s, s.at, vector, length(s),
                      vector * dtype_bytes(port.dtype) <= 16 && moves_in_vectors(s, port, vector));
    }

    // Returns the name of what is read. Loads go ahead of the work on an edge while they are few.
    std::string read(int i, const char *as, int count, const std::string &where)
    {
        const ew_step &s = p_.steps[i];
        std::string own = "r" + std::to_string(i);
        const std::string call = std::string(" = (lane.read<") + type_of(job_.ports[s.port].dtype) +
                                 ", " + as + ", " + where + "));\n";
        const bool is_lasting = !(s.varies & EW_BY_EDGE) || s.site == EW_AT_ROW;
        if (!is_lasting &&
            hinted_.insert(int64_t{s.at.first / 16} << 16 | s.port << 8 | s.site).second)
            hints_ << "lane.prefetch<" << type_of(job_.ports[s.port].dtype) << ", " << where
                   << ");\n";
        if (is_lasting)
            members_ << type(as, count) << " " << own << call;
        else if (loaded_ > tuning::loading_words)
            body_ << "const auto " << own << call;
        else {
            fields_ << type(as, count) << " " << own << ";\n";
            loads_ << "in." << own << call;
            return "in." + own;
        }
        return own;
    }

    std::string loaded(int i)
    {
        const ew_step &s = p_.steps[i];
        const ew_rows &port = job_.ports[s.port];
        auto &[quad, members] = quads_[quad_of(s)];
        if ((s.varies & (EW_BY_GROUP | EW_BY_COLUMN)) || members < 4 ||
            dtype_bytes(port.dtype) > 4 || aligned_elements(port, 0, 4) < 4)
            return read(i, "R", length(s), access(s));
        if (quad.empty())
            quad = read(i, "R", 4, access(s, {s.at.first / 4 * 4, 0, 0}, 4, 4, true));
        return "{" + quad + ".at[" + std::to_string(s.at.first % 4) + "]}";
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
            return "lane.sum(lane.share<" + std::to_string(g_.vector) + ", " +
                   std::to_string(g_.vector * g_.chunks) + ">(" + name(s.of[0]) +
                   (s.op == EW_DO_ROW_SUM ? "), true)" : "), false)");
        default:
            return "apply<" + std::to_string(s.op) + ", " + std::to_string(length(s)) + ">(" +
                   name(s.of[0]) + ", " + name(s.of[s.of[1] < 0 ? 0 : 1]) + ", " +
                   name(s.of[s.of[2] < 0 ? 0 : 2]) + ")";
        }
    }

    // In a member's initialiser, NVRTC needs brackets around a template's commas.
    void value(int i)
    {
        const ew_step &s = p_.steps[i];
        const std::string text = computed(i);
        (s.varies & EW_BY_EDGE ? body_ : members_)
            << "const " << type("R", length(s)) << " " << name(i) << " = "
            << (text[0] == '{' ? text : "(" + text + ")") << ";\n";
    }

    void sink(int i)
    {
        const ew_step &s = p_.steps[i];
        const std::string write = std::string("lane.write<") + type_of(job_.ports[s.port].dtype) +
                                  ", " + access(s) + ", ";
        std::string x = name(s.of[0]);
        if (s.op == EW_DO_STORE) {
            body_ << write << x << ");\n";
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
    int loaded_ = 0, lasting_ = 0; // reals for each edge, and through a piece
    int brought_ = 0;
    std::set<int64_t> hinted_;
    std::map<int64_t, std::pair<std::string, int>> quads_; // their names, and how many are read
    std::ostringstream members_, fields_, loads_, hints_, body_, skips_, states_, finish_;
};

} // namespace

std::string generate(const ew_program_job &job, const Geometry &g)
{
    return Generator(job, g).source();
}

} // namespace gpu
