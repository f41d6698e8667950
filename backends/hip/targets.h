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

/* `card` is like "gfx90a:sramecc+:xnack-", and `targets` like "gfx90a,gfx942:xnack-". A target fits
 * if the card has its processor and each feature that it names. */
static inline bool amd_targets_cover(const char *targets, const char *card)
{
    bool fits = true;
    while (*targets) {
        const size_t length = strcspn(targets, ":,");
        fits = fits && amd_card_has(card, targets, length);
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
