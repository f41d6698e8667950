/* Matrix Market files and edge lists. */
#include "support/allocators.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MTX "%%MatrixMarket matrix "
#define WEIGHTED "3x3 0>1:0.5 2>0:-3"
#define PLAIN "3x3 0>1 2>0"

typedef struct sample {
    const char *name;
    const char *content;
    const char *result; /* sources x destinations and the edges, or the message's words */
} sample;

static const sample readable[] = {
    {"spaces", "0 1 0.5\n2 0 -3\n", WEIGHTED},
    {"tabs and CRLF", "0\t1\t0.5\r\n2\t0\t-3\r\n", WEIGHTED},
    {"CR alone, no last newline", "0,1,0.5\r2,0,-3", WEIGHTED},
    {"decimal comma", "0;1;0,5\n2;0;-3,000\n", WEIGHTED},
    {"decimal comma between tabs", "0\t1\t0,5\n2\t0\t-3,000\n", WEIGHTED},
    {"quoted decimal comma", "0,1,\"0,5\"\n2,0,-3\n", WEIGHTED},
    {"semicolons and points", "0;1;0.5\n2;0;-3.000\n", WEIGHTED},
    {"quotes", "\"a\",\"b\",\"c\"\n\"0\",\"1\",\"0.5\"\n'2','0','-3'\n", WEIGHTED},
    {"padding", "  0 ,\t1 , .5  \n\t2,   0,-3e0,,\n", WEIGHTED},
    {"aligned with tabs", "0\t\t1\n2\t \t0\n", PLAIN},
    {"tabs and spaces mixed", "0\t1 0.5\n2 0\t-3\n", WEIGHTED},
    {"byte-order mark and header", "\xef\xbb\xbfsource,target\n0,1\n2,0\n", PLAIN},
    {"titles", "Export 2024\nMade on 2024-01-05;;\n\nFrom;To\n0;1\n2;0\n", PLAIN},
    {"title without header", "My little graph\n-----\n0 1\n2 0\n", PLAIN},
    {"Excel's separator line", "sep=;\n0;1\n2;0\n", PLAIN},
    {"comments and blanks", "# a\n% b\n// c\n\n0 1 # d\n \n,,\n2 0\n# e\n", PLAIN},
    {"ids as floats", "0.0 1.000000000000000000e+00\n2e0 0.\n", PLAIN},
    {"columns in another order", "Weight,Target ID,Source ID\n0.5,1,0\n-3,0,2\n", WEIGHTED},
    {"header in a comment", "# target source\n1 0\n0 2\n", PLAIN},
    {"pandas index", ",src,dst\n0,0,1\n1,2,0\n", PLAIN},
    {"text columns", "name,source,target,weight,type\n\"a, b\",0,1,0.5,x\nc,2,0,-3,\n", WEIGHTED},
    {"timestamps are no weights", "u v timestamp\n0 1 1700000000\n2 0 1700000001\n", PLAIN},
    {"empty first column", ";0;1\n;2;0\n", PLAIN},
    {"joined files", "src,dst\n0,1\n\xef\xbb\xbfsrc,dst\n2,0\n", PLAIN},
    {"NetworkX attributes", "0 1 {'weight': 0.5}\n2 0 {'weight': -3}\n", WEIGHTED},
    {"typographic minus",
     "0;1;0,5\n2;0;\xe2\x88\x92"
     "3\n",
     WEIGHTED},
    {"a first edge that counts nothing", "2 2\n0 1\n1 2\n", "3x3 2>2 0>1 1>2"},
    {"header alone", "source,target\n", "0x0"},
    {"R's exponents", "1e+05 0\n", "100001x100001 100000>0"},
    {"R's row names", "\"from\" \"to\"\n\"1\" 0 1\n\"2\" 2 0\n", PLAIN},
    {"R's row names and weights", "\"V1\"\t\"V2\"\t\"V3\"\n\"1\"\t0\t1\t0.5\n\"2\"\t2\t0\t-3\n",
     WEIGHTED},
    {"R's write.csv", "\"\",\"from\",\"to\"\n\"1\",0,1\n\"2\",2,0\n", PLAIN},
    {"names of several words", "dst_idx,src_idx\n1,0\n0,2\n", PLAIN},
    {"names run together", "tonodeid,FROMNODEID\n1,0\n0,2\n", PLAIN},
    {"SNAP's names", "# DstNId\tSrcNId\n1\t0\n0\t2\n", PLAIN},
    {"names in the plural", "receivers,senders,weights\n1,0,0.5\n0,2,-3\n", WEIGHTED},
    {"names with a noun", "to_user,from_user,edge weight (kg)\n1,0,0.5\n0,2,-3\n", WEIGHTED},
    {"names that count", "protein2 protein1 combined_score\n1 0 0.5\n0 2 -3\n", WEIGHTED},
    {"a comment with another separator", "# dst src\n1,0\n0,2\n", PLAIN},
    {"a header with another separator", "dst,src\n1 0\n0 2\n", PLAIN},
    {"a header among comments", "## Columns: dst, src\n# made by hand\n1\t0\n0\t2\n", PLAIN},
    {"a header after //", "// to from\n1 0\n0 2\n", PLAIN},
    {"prose is no header", "# converted to text from the original\n0 1\n2 0\n", PLAIN},
    {"a comment that names only the ends", "# src dst\n0 1 0.5\n2 0 -3\n", WEIGHTED},
    {"a title of two words", "My graph\n0 1 0.5\n2 0 -3\n", WEIGHTED},
    {"triples", "h,r,t\n0,7,1\n2,7,0\n", PLAIN},
    {"triples under a comment", "# s p o\n0 7 1\n2 7 0\n", PLAIN},
    {"triples with named relations", "head,relation,tail\n0,likes,1\n2,hates,0\n", PLAIN},
    {"types are no weights", "source,target,edge_type\n0,1,0\n2,0,1\n", PLAIN},
    {"nor are ids and times", "edgeId,source,target,start_time,sourceType\n9,0,1,5,1\n8,2,0,6,1\n",
     PLAIN},
    {"nor are words", "source,target,colour\n0,1,red\n2,0,blue\n", PLAIN},
    {"a weight beside other amounts", "src,dst,cost,weight,foo\n0,1,7,0.5,7\n2,0,7,-3,7\n",
     WEIGHTED},
    {"mtx: direction", MTX "coordinate real general\n2 3 1\n1 3 1.5D0\n", "3x2 2>0:1.5"},
    {"mtx: symmetric", MTX "coordinate pattern symmetric\n3 3 3\n2 1\n% c\n3 3\n1 3\n",
     "3x3 0>1 1>0 2>2 2>0 0>2"},
    {"mtx: skew", MTX "coordinate integer skew-symmetric\n2 2 1\n2 1 4\n", "2x2 0>1:4 1>0:-4"},
    {"mtx: array", MTX "array real general\n2 2\n1\n2\n0\ninf\n", "2x2 0>0:1 0>1:2 1>0:0 1>1:inf"},
    {"mtx: symmetric array", MTX "array real symmetric\n2 2\n1\n2\n3\n",
     "2x2 0>0:1 0>1:2 1>0:2 1>1:3"},
    {"mtx: skew array", MTX "array real skew-symmetric\n2 2\n5\n", "2x2 0>1:5 1>0:-5 0>0:0 1>1:0"},
};

static const sample refused[] = {
    {"empty", "\n \n", "the file is empty"},
    {"named nodes", "ann bob\nbob cy\n", "line 1: 'ann bob' has names as ids. Number"},
    {"named nodes under a header", "Export\nsource,target,weight\nann,bob,1\nbob,cy,2\n",
     "line 3: 'ann,bob,1' has names"},
    {"named sources", "source,target\nann,1\n",
     "line 2: the source 'ann' is no number. Are the ids names?"},
    {"unknown names", "cited,citing\n0,1\n", "line 1: the columns are 'cited', 'citing', and"},
    {"rows and columns", "row,col,value\n0,1,2\n", "--columns"},
    {"one known end", "target,gene\n0,1\n", "do not tell the source and the target"},
    {"tail before head", "tail,head\n0,1\n", "do not tell the source and the target"},
    {"an unknown third column", "src,dst,community\n0,1,2\n", "may or may not be the weight"},
    {"an interval", "user,item,start,end,weight\n0,1,2,3,4\n", "could be the source and"},
    {"a time under unknown names", "# user item timestamp\n0 1 2\n", "'user', 'item', 'timestamp'"},
    {"a short header", "from to\n1 3 1\n", "line 1: the columns are 'from', 'to', and the first"},
    {"a short comment", "# dst src\n1 3 1\n", "the first edge has more fields"},
    {"a short unknown header", "user item\n1 3 1\n2 0 1\n", "line 1: this may be a header"},
    {"words between the ends", "x,y,z\n1,likes,2\n", "first two columns are no node numbers"},
    {"typo in the first edge", "0 l\n2 0\n", "line 1: '0 l' is neither"},
    {"typo in the first source", "O,1\n2,0\n", "line 1: 'O,1' is neither"},
    {"named nodes first", "ann bob\nbob cy\n1 2\n", "line 1: 'ann bob' is neither"},
    {"counts of nodes and edges", "# x\n3 2\n0 1\n1 2\n", "line 2: this may give the counts"},
    {"counts, and ids from 1", "3 2\n1 2\n2 3\n", "put # before it"},
    {"counts of pairs", "9 4\n0 1\n1 0\n1 2\n2 1\n2 3\n3 2\n3 4\n4 3\n", "may give the counts"},
    {"a matrix without its banner", "2 2 2\n1 2 5\n2 1 7\n", "--columns 1,2,3"},
    {"count line", "3\n0 1\n", "line 1: '3' is neither"},
    {"sizes line", "3 2\n0 1 0.5\n", "line 2: '0 1 0.5' has 3 field(s)"},
    {"cut line", "0 1\n2", "line 2: '2' has 1 field(s)"},
    {"missing weight", "0,1,2\n2,0,\n", "line 2: the weight is missing"},
    {"missing target", "0\t1\t2\n2\t\t1\n", "line 2: the"},
    {"negative id", "0 1\n-1 0\n", "line 2: the source is -1"},
    {"huge id", "0 2147483647\n", "line 1: the target is 2147483647"},
    {"fractional id", "0 1.5\n", "line 1: the target '1.5' is not a whole"},
    {"rounded id", "0,1.23457E+08\n", "lost its last digits"},
    {"thousands in an id", "0;1.000\n", "thousands separators"},
    {"thousands or decimals", "0;1;1.234\n", "line 1: the weight '1.234' could have"},
    {"both marks", "0;1;0,5\n1;0;1.234\n", "line 2: the weight '1.234' has '.'"},
    {"decimal comma between commas", "0,1,0,5\n", "4 columns"},
    {"decimal comma between spaces", "0 1 0,5\n1 0 2\n", "line 1: '0 1 0,5' is neither"},
    {"weight beyond a double", "0 1 1e999\n", "is too large"},
    {"open quote", "0,1\n\"2,0\n", "line 2: a quote is not closed"},
    {"two possible weights", "src,dst,cost,length\n0,1,2,3\n", "several columns"},
    {"spreadsheet error as an id", "0\t1\n#N/A\t1\n", "line 2: the source '#N/A'"},
    {"spreadsheet error as a weight", "0,1,#DIV/0!\n", "line 1: the weight '#DIV/0!'"},
    {"footer", "0,1\nTotal,1\n", "line 2: the source 'Total'"},
    {"fewer than promised", "# Nodes: 3 Edges: 3\n0 1\n2 0\n", "line 1: 3 edges are promised"},
    {"zip", "PK\3\4....", "zip archive"},
    {"mtx: late banner", "% made by hand\n" MTX "coordinate real general\n1 1 1\n1 1 1\n",
     "line 2: a Matrix Market banner"},
    {"mtx: complex", MTX "coordinate complex general\n", "line 1: complex"},
    {"mtx: no-break spaces", "%%MatrixMarket\u00a0matrix\u00a0array\u00a0real\u00a0general\n",
     "plain spaces"},
    {"mtx: vector", "%%MatrixMarket vector coordinate real general\n", "only a matrix"},
    {"mtx: no size", MTX "coordinate real general\n%\n", "before its size line"},
    {"mtx: cut", MTX "coordinate real general\n2 2 2\n1 1 1\n",
     "line 3: the file ends after 1 of its 2"},
    {"mtx: surplus", MTX "coordinate pattern general\n2 2 1\n1 1\n2 2\n",
     "line 4: there are more entries"},
    {"mtx: counted from 0", MTX "coordinate pattern general\n2 2 1\n0 1\n",
     "line 3: the row is 0, but must be 1 to 2"},
    {"mtx: value in a pattern", MTX "coordinate pattern general\n2 2 1\n1 1 5\n",
     "line 3: '5' follows"},
    {"mtx: fraction as integer", MTX "coordinate integer general\n2 2 1\n1 1 .5\n",
     "not a whole number"},
    {"mtx: decimal comma", MTX "coordinate real general\n2 2 1\n1 1 0,5\n",
     "the value '0,5' is not a number"},
    {"mtx: vast promise", MTX "coordinate real general\n9 9 999999999999\n1 1 1\n",
     "line 2: 999999999999 entries are promised"},
    {"mtx: vast array", MTX "array real general\n2147483647 2147483647\n1\n", "too short"},
    {"mtx: too many rows", MTX "coordinate real general\n2147483648 1 0\n",
     "number of rows is 2147483648"},
    {"mtx: oblong symmetric", MTX "coordinate real symmetric\n2 3 0\n", "must be square"},
    {"mtx: both triangles", MTX "coordinate pattern symmetric\n2 2 2\n2 1\n1 2\n",
     "line 4: from here on"},
    {"mtx: skew diagonal", MTX "coordinate real skew-symmetric\n2 2 1\n1 1 3\n",
     "zeros on its diagonal"},
};

static void free_edges(void *edges)
{
    ew_edges_free(edges);
}

static const ew_edges *read_bytes(const void *content, size_t bytes, const ew_read_args *args)
{
    ew_edges *edges = NULL;
    OK(ew_edges_read(test_file("graph", content, bytes), args, &edges));
    defer(free_edges, edges);
    return edges;
}

static const char *summary(const ew_edges *e)
{
    const char *text = test_text("%" PRId64 "x%" PRId64, e->num_src, e->num_dst);
    for (int64_t i = 0; i < e->num_edges; i++) {
        text =
            test_text("%s %d>%d", text, ((int32_t *)e->src.data)[i], ((int32_t *)e->dst.data)[i]);
        if (e->weighted)
            text = test_text("%s:%g", text, ((double *)e->weights.data)[i]);
    }
    return text;
}

static int readable_count(void)
{
    return COUNT_OF(readable);
}

static const char *readable_name(int i)
{
    return readable[i].name;
}

static int refused_count(void)
{
    return COUNT_OF(refused);
}

static const char *refused_name(int i)
{
    return refused[i].name;
}

START_TEST(reads)
{
    ck_assert_str_eq(summary(read_bytes(readable[_i].content, strlen(readable[_i].content), NULL)),
                     readable[_i].result);
}
END_TEST

START_TEST(refuses)
{
    ew_edges *edges = NULL;
    const char *path = test_file("graph", refused[_i].content, strlen(refused[_i].content));
    FAILS(ew_edges_read(path, NULL, &edges), EW_ERROR_FORMAT, path, refused[_i].result);
    ck_assert_ptr_null(edges);
}
END_TEST

static const struct {
    const char *columns, *content;
    ew_status status;
    const char *result;
} requests[] = {
    {"citing,cited", "cited,citing\n1,0\n0,2\n", EW_OK, PLAIN},
    {"2,1", "cited,citing\n1,0\n0,2\n", EW_OK, PLAIN},
    {"1,2", "dst,src,foo\n0,1,7\n2,0,7\n", EW_OK, PLAIN},
    {"3, 1, 4", "1 7 0 0.5\n0 7 2 -3\n", EW_OK, WEIGHTED},
    {"x,z", "x,y,z\n0,likes,1\n2,hates,0\n", EW_OK, PLAIN},
    {"1,3", "0,likes,1\n2,hates,0\n", EW_OK, PLAIN},
    {"\"a, b\",c,3", "\"a, b\",c,d\n0,1,0.5\n2,0,-3\n", EW_OK, WEIGHTED},
    {"item,user", "# user item\n1 0\n0 2\n", EW_OK, PLAIN},
    {"2,3", "from to\n1 0 1\n2 2 0\n", EW_OK, PLAIN},
    {"user,item", "\"user\" \"item\"\n\"1\" 0 1\n\"2\" 2 0\n", EW_OK, PLAIN},
    {"a,z", "a,b\n0,1\n", EW_ERROR_FORMAT, "'a', 'b', and not exactly one is called 'z'"},
    {"a,b", "0,1\n", EW_ERROR_FORMAT, "no header before this edge has a column 'a'"},
    {"1,3", "0,1\n", EW_ERROR_FORMAT, "column 3 is asked for, but there are 2"},
    {"0,1", "0,1\n", EW_ERROR_ARGUMENT, "a number from 1"},
    {"1", "0,1\n", EW_ERROR_ARGUMENT, "SOURCE,TARGET"},
    {"1,1", "0,1\n", EW_ERROR_ARGUMENT, "one column twice"},
    {"1,2", MTX "coordinate pattern general\n1 1 0\n", EW_ERROR_ARGUMENT, "Matrix Market"},
};

static int request_count(void)
{
    return COUNT_OF(requests);
}

START_TEST(takes_the_columns_that_are_asked_for)
{
    const char *content = requests[_i].content;
    ew_read_args args = EW_READ_ARGS_INIT;
    args.columns = requests[_i].columns;
    ew_edges *edges = NULL;
    if (requests[_i].status == EW_OK)
        ck_assert_str_eq(summary(read_bytes(content, strlen(content), &args)), requests[_i].result);
    else
        FAILS(ew_edges_read(test_file("graph", content, strlen(content)), &args, &edges),
              requests[_i].status, requests[_i].result);
}
END_TEST

START_TEST(ids_may_count_from_1)
{
    ew_read_args args = EW_READ_ARGS_INIT;
    args.num_nodes = 3;
    ew_edges *edges = NULL;
    FAILS(ew_edges_read(test_file("graph", "1 2\n3 1\n", 8), &args, &edges), EW_ERROR_FORMAT,
          "line 2: the source is 3", "--first-id 1");
    args.first_id = 1;
    ck_assert_str_eq(summary(read_bytes("1 2\n3 1\n", 8, &args)), PLAIN);
    FAILS(ew_edges_read(test_file("graph", "1 0\n", 4), &args, &edges), EW_ERROR_FORMAT,
          "the target is 0, but ids must be 1 to 3");
}
END_TEST

START_TEST(reads_utf16_and_utf32_with_or_without_a_mark)
{
    static const char text[] = "source\ttarget\r\n0\t1\r\n2\t0\r\n";
    for (size_t variant = 0; variant < 8; variant++) {
        const size_t unit = variant & 1 ? 4 : 2;
        unsigned char bytes[sizeof text * 4];
        size_t used = 0;
        for (int i = variant & 2 ? -1 : 0; i < (int)strlen(text); i++)
            for (size_t k = 0; k < unit; k++)
                bytes[used++] = (unsigned char)((i < 0 ? 0xfeffU : (unsigned)text[i]) >>
                                                8 * (variant & 4 ? unit - 1 - k : k));
        ck_assert_str_eq(summary(read_bytes(bytes, used, NULL)), PLAIN);
        ew_edges *edges = NULL;
        FAILS(ew_edges_read(test_file("graph", bytes, used - 1), NULL, &edges), EW_ERROR_FORMAT,
              "cut short");
    }
}
END_TEST

static void note_progress(void *user, int64_t done, int64_t total)
{
    *(double *)user = (double)done / (double)total;
}

/* Lines and CRLF pairs straddle the buffers, and each weight must be the double that was printed.
 */
START_TEST(reads_a_long_file_exactly)
{
    enum { LINES = 90000 };
    char *content = test_memory(LINES, 64);
    double *weights = test_memory(LINES, sizeof *weights);
    size_t used = 0;
    for (int i = 0; i < LINES; i++) {
        char number[40];
        snprintf(number, sizeof number, "%.*e", i % 19,
                 (double)random_below(INT64_C(1) << 50) * (i % 3 ? 1e-17 : -1e200));
        weights[i] = strtod(number, NULL);
        used += (size_t)snprintf(content + used, 64, "%d %d %s\r\n", i, i % 7, number);
    }
    double progress = 0;
    const ew_edges *e = read_bytes(
        content, used, &(ew_read_args){sizeof(ew_read_args), LINES + 5, note_progress, &progress});
    ck_assert(e->num_edges == LINES && e->num_dst == LINES + 5 && progress == 1);
    for (int i = 0; i < LINES; i++)
        REQUIRE(((int32_t *)e->src.data)[i] == i && ((double *)e->weights.data)[i] == weights[i],
                "line %d is misread", i + 1);
    ew_edges *edges = NULL;
    const char *path = test_file("graph", content, used);
    FAILS(ew_edges_read(path, &(ew_read_args){sizeof(ew_read_args), LINES - 1, NULL, NULL}, &edges),
          EW_ERROR_FORMAT, "line 90000: the source is 89999");
    memset(content, '1', used);
    FAILS(ew_edges_read(test_file("graph", content, used), NULL, &edges), EW_ERROR_FORMAT,
          "line 1: the line is longer");
}
END_TEST

START_TEST(a_number_of_nodes_has_to_match_a_matrix)
{
    static const char square[] = "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n2 1\n";
    static const char wide[] = "%%MatrixMarket matrix coordinate pattern general\n3 4 1\n2 1\n";
    ew_read_args args = {sizeof args, 3, NULL, NULL};
    ck_assert_str_eq(summary(read_bytes(square, strlen(square), &args)), "3x3 0>1");
    ew_edges *edges = NULL;
    for (; args.num_nodes <= 4; args.num_nodes++)
        FAILS(ew_edges_read(test_file("graph", wide, strlen(wide)), &args, &edges), EW_ERROR_FORMAT,
              "line 2: the matrix is 3 by 4, but the number of nodes is given as");
}
END_TEST

START_TEST(ignores_the_locale)
{
    static const char content[] = "0 1 0.50000000000000000000001\n2 0 -3.0\n";
    SKIP_IF(!setlocale(LC_ALL, "de_DE.UTF-8"), "the locale de_DE.UTF-8 is not installed");
    const ew_edges *edges = read_bytes(content, strlen(content), NULL);
    setlocale(LC_ALL, "C");
    ck_assert_str_eq(summary(edges), WEIGHTED);
}
END_TEST

START_TEST(refuses_what_is_no_graph_file)
{
    ew_edges *edges = NULL;
    FAILS(ew_edges_read("/no/such/file", NULL, &edges), EW_ERROR_IO,
          "/no/such/file: cannot be opened");
    FAILS(ew_edges_read("/", NULL, &edges), EW_ERROR_IO, "cannot be read");
    FAILS(ew_edges_read(NULL, NULL, &edges), EW_ERROR_ARGUMENT, "path is NULL");
    FAILS(ew_edges_read(test_file("a.mtx", "2 2 1\n1 1 1\n", 12), NULL, &edges), EW_ERROR_FORMAT,
          "line 1: a .mtx file must start");
    FAILS(ew_edges_read(test_file("a", "0 1\n2\0003\n", 8), NULL, &edges), EW_ERROR_FORMAT,
          "line 2: there is a zero byte");
}
END_TEST

START_TEST(each_allocation_may_fail)
{
    static const char content[] = MTX "coordinate real symmetric\n3 3 2\n2 1 1\n1 3 1\n";
    const char *path = test_file("graph", content, strlen(content));
    const int64_t live = host_budget.live;
    ew_edges *edges = NULL;
    int64_t allowed = 0;
    for (; !edges; allowed++) {
        host_budget.left = allowed;
        const ew_status status = ew_edges_read(path, NULL, &edges);
        host_budget.left = -1;
        REQUIRE(edges || (status == EW_ERROR_MEMORY && host_budget.live == live), "%s",
                ew_last_error());
    }
    defer(free_edges, edges);
    ck_assert(edges->num_edges == 4 && allowed > 5);
}
END_TEST

const test_entry read_tests[] = {
    {&reads, readable_count, readable_name},
    {&refuses, refused_count, refused_name},
    {&takes_the_columns_that_are_asked_for, request_count, NULL},
    {&ids_may_count_from_1, NULL, NULL},
    {&reads_utf16_and_utf32_with_or_without_a_mark, NULL, NULL},
    {&reads_a_long_file_exactly, NULL, NULL},
    {&a_number_of_nodes_has_to_match_a_matrix, NULL, NULL},
    {&ignores_the_locale, NULL, NULL},
    {&refuses_what_is_no_graph_file, NULL, NULL},
    {&each_allocation_may_fail, NULL, NULL},
    {0},
};
