/* Cards that the machine has, whether or not a driver serves them. */
#ifndef EW_RUNTIME_CARDS_H
#define EW_RUNTIME_CARDS_H

#include <stdint.h>

/* The maker of a card for this type of device, or NULL if there is none or the user has hidden all.
 */
const char *card_maker(int32_t device_type);

#endif
