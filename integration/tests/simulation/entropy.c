/* Preloaded into a simulation, so that all that libraries draw from the kernel follows from its
 * seed: the keys of hash maps, UUIDs, and the order in which tokio polls. */

#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>

/* A simulation runs one thread at a time. */
ssize_t getrandom(void *buffer, size_t length, unsigned flags) {
    static uint64_t state;
    if (state == 0) {
        state = strtoull(getenv("SIMULATION_SEED"), NULL, 10) + 1;
    }
    for (size_t index = 0; index < length; index++) {
        /* Knuth's linear congruential generator, whose top bits are its best. */
        state = state * 6364136223846793005u + 1442695040888963407u;
        ((uint8_t *)buffer)[index] = state >> 56;
    }
    return length;
}

/* The user's name goes into the journal, and its length moves the edges of sectors. */
uid_t geteuid(void) {
    return 0;
}
