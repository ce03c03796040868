/* assets.h: the files of web/, which the build puts inside the program (cmake/Embed.cmake). */
#ifndef SONDE_UI_ASSETS_H
#define SONDE_UI_ASSETS_H

struct web_asset {
    const char *name; /* As it is served. A script has its imports inside it. */
    const char *text;
    unsigned char sha256[32];
};

/* Ends with an entry that has no name. */
extern const struct web_asset web_assets[];

/* The standalone flame graph's modules as one script, and its styles as one sheet. */
extern const struct web_asset web_standalone_script, web_standalone_style;

#endif
