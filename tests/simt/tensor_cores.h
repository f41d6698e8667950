// A model of the instructions in backends/cuda/tensor_cores.h, with PTX's layout of fragments.
#ifndef SIMT_TENSOR_CORES_H
#define SIMT_TENSOR_CORES_H

#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>

namespace vendor {

namespace model {

constexpr int warp = 32;

// The last lane to arrive runs the body on what every lane brought.
template <class Lane, class Body>
void as_warp(Lane &own, Body body)
{
    static std::array<Lane *, warp> all;
    static int arrived;
    all.at(threadIdx.x % warp) = &own;
    if (++arrived == warp) {
        arrived = 0;
        body(all);
    }
    lane_synchronize(all_lanes());
}

struct Copy {
    uint4 *to;
    uint4 value;
    uint64_t group;
};

struct Copies {
    std::deque<Copy> pending;
    uint64_t open_group;
};

inline Copies &own_copies()
{
    static std::array<Copies, 256> of_thread;
    return of_thread.at(threadIdx.x);
}

// Writes the one or two values in a register.
template <ew_dtype Dtype>
void unpack(uint32_t word, float *to)
{
    if constexpr (Dtype == EW_F32) {
        word &= ~0x1fffU;
        memcpy(to, &word, sizeof word);
    } else {
        for (int i = 0; i < 2; i++)
            to[i] = (Dtype == EW_F16 ? f16_to_float
                                     : bf16_to_float)(static_cast<uint16_t>(word >> 16 * i));
    }
}

} // namespace model

// The destination holds NaNs from now until the wait, so that reading it early or refilling it
// under a reader gives a wrong result.
inline void start_copy(uint4 *to, const void *from, bool exists)
{
    if (reinterpret_cast<uintptr_t>(from) % sizeof *to)
        abort();
    model::Copies &own = model::own_copies();
    own.pending.push_back(
        {to, exists ? *static_cast<const uint4 *>(from) : uint4{}, own.open_group});
    *to = {~0U, ~0U, ~0U, ~0U};
}

inline void end_copy_group()
{
    model::own_copies().open_group++;
}

template <int Pending>
void await_copies()
{
    model::Copies &own = model::own_copies();
    for (; !own.pending.empty() && own.pending.front().group + Pending < own.open_group;
         own.pending.pop_front())
        *own.pending.front().to = own.pending.front().value;
}

template <bool Transposed>
void load_matrices(uint32_t (&words)[4], const uint4 *row)
{
    struct Lane {
        uint32_t *words;
        uint4 row;
    } own = {words, *row};
    model::as_warp(own, [](const std::array<Lane *, model::warp> &all) {
        uint16_t halves[4][8][8];
        for (int lane = 0; lane < model::warp; lane++)
            memcpy(halves[lane / 8][lane % 8], &all[lane]->row, sizeof(uint4));
        for (int lane = 0; lane < model::warp; lane++)
            for (int m = 0; m < 4; m++) {
                const auto half = [&](int i) -> uint32_t {
                    return Transposed ? halves[m][i][lane / 4] : halves[m][lane / 4][i];
                };
                all[lane]->words[m] = half(lane % 4 * 2) | half(lane % 4 * 2 + 1) << 16;
            }
    });
}

// Ties round away from zero.
inline uint32_t round_to_tf32(uint32_t word)
{
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    return (is_nan ? 0x7fffffffU : word + 0x1000U) & ~0x1fffU;
}

template <ew_dtype Dtype>
void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    struct Lane {
        float *sums;
        const uint32_t *a;
        uint32_t b[2];
    } own = {sums, a, {b0, b1}};
    model::as_warp(own, [](const std::array<Lane *, model::warp> &all) {
        constexpr size_t per_word = Dtype == EW_F32 ? 1 : 2;
        float rows[16][8 * per_word];
        float columns[8][8 * per_word];
        for (size_t lane = 0; lane < model::warp; lane++) {
            for (size_t i = 0; i < 4; i++)
                model::unpack<Dtype>(
                    all[lane]->a[i],
                    &rows[lane / 4 + i % 2 * 8][(lane % 4 + i / 2 * 4) * per_word]);
            for (size_t i = 0; i < 2; i++)
                model::unpack<Dtype>(all[lane]->b[i],
                                     &columns[lane / 4][(lane % 4 + i * 4) * per_word]);
        }
        for (size_t lane = 0; lane < model::warp; lane++)
            for (size_t i = 0; i < 4; i++) {
                float sum = all[lane]->sums[i];
                for (size_t k = 0; k < 8 * per_word; k++)
                    sum += rows[lane / 4 + i / 2 * 8][k] * columns[lane % 4 * 2 + i % 2][k];
                all[lane]->sums[i] = sum;
            }
    });
}

} // namespace vendor

#endif
