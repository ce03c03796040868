/* Prints what the symbolizer knows about a file, as JSON, for the tests and the benchmark.
 *
 * usage: symbol_lookup FILE [--data] < ADDRESSES
 */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "symbols/elf_module/elf_module.h"
#include "symbols/symbols.h"

static void put_chain(struct json *json, struct symbol_chain chain)
{
    json_begin_array(json, NULL);
    for (uint32_t i = 0; i < chain.count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", chain.frames[i].name);
        json_string(json, "system_name", chain.frames[i].system_name);
        json_string(json, "file", chain.frames[i].file);
        json_int(json, "line", chain.frames[i].line);
        json_int(json, "start_line", chain.frames[i].start_line);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_object(struct json *json, struct symbol_module *object)
{
    static const char *const qualities[] = {"no file", "exports", "functions", "lines"};
    json_string(json, "quality", qualities[symbol_module_quality(object)]);
    struct buffer advice = {0};
    symbol_module_advice(object, &advice);
    json_string(json, "advice", buffer_text(&advice));
    buffer_free(&advice);
    struct symbol_linkage linkage = elf_module_linkage(object);
    json_bool(json, "static", linkage.is_static);
    json_string(json, "allocator", linkage.allocator);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    bool wants_data = argc > 2 && strcmp(argv[2], "--data") == 0;
    struct symbolizer *symbolizer = symbolizer_create();
    struct symbol_module *object =
        symbolizer_open(symbolizer, &(struct symbol_source){.path = argv[1]});

    struct buffer out = {0};
    struct json json = {.out = &out};
    json_begin_object(&json, NULL);
    json_begin_array(&json, "answers");
    for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
        uint64_t address = strtoull(line, NULL, 16);
        if (wants_data)
            json_string(&json, NULL, symbol_lookup_data(object, address));
        else
            put_chain(&json, symbol_lookup(object, address));
    }
    json_end_array(&json);
    put_object(&json, object);
    json_int(&json, "bytes", (int64_t)symbolizer_bytes(symbolizer));
    json_end_object(&json);
    puts(buffer_text(&out));
    buffer_free(&out);
    symbolizer_destroy(symbolizer);
    return 0;
}
