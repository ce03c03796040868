/* For a program whose first argument names one of several scenes. Each scene checks itself. */
#ifndef SCENES_H
#define SCENES_H

#include "hosts/programs/common.h"

enum { CANNOT_PLAY = 77 }; /* The exit status when this machine lacks something. */

struct scene {
    const char *name;
    void (*play)(void);
};

static inline int play_scene(const struct scene *scenes, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, scenes[i].name) == 0) {
            scenes[i].play();
            return report_ok();
        }
    }
    return 2;
}

/* Computes through a dozen samples, however loaded the machine is. */
static inline void earn_samples(void)
{
    for (int i = 0; i < 60; i++)
        spin(1000000);
}

#endif
