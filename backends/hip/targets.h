/* Whether code built for a list of AMD targets runs on a card. Plain C, so that tests reach it. */
#ifndef EW_HIP_TARGETS_H
#define EW_HIP_TARGETS_H

#include <stdbool.h>
#include <string.h>

/* Whether `word`, of `length` characters, is one of the parts of `card` between colons. */
static inline bool amd_card_has(const char *card, const char *word, size_t length)
{
    while (*card) {
        const size_t part = strcspn(card, ":");
        if (part == length && strncmp(card, word, length) == 0)
            return true;
        card += part + (card[part] == ':');
    }
    return false;
}

/* Whether `word` is a generic target of the card's family. */
static inline bool amd_family_has(const char *card, const char *word, size_t length)
{
    static const char *const families[][2] = {
        {"gfx9-4-generic", "gfx942:gfx950"},
        {"gfx10-3-generic", "gfx1030:gfx1031:gfx1032:gfx1033:gfx1034:gfx1035:gfx1036"},
        {"gfx11-generic", "gfx1100:gfx1101:gfx1102:gfx1103:gfx1150:gfx1151:gfx1152:gfx1153"},
        {"gfx12-generic", "gfx1200:gfx1201"}};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (amd_card_has(families[i][0], word, length))
            return amd_card_has(families[i][1], card, strcspn(card, ":"));
    return false;
}

/* `card` is like "gfx90a:sramecc+:xnack-", and `targets` like "gfx90a,gfx942:xnack-". A target fits
 * if the card has its processor, or one of its family, and each feature that it names. */
static inline bool amd_targets_cover(const char *targets, const char *card)
{
    bool fits = true;
    while (*targets) {
        const size_t length = strcspn(targets, ":,");
        fits =
            fits && (amd_card_has(card, targets, length) || amd_family_has(card, targets, length));
        targets += length;
        if (*targets != ':') {
            if (fits)
                return true;
            fits = true;
        }
        targets += *targets != '\0';
    }
    return false;
}

#endif
