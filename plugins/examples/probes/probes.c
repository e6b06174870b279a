// A plugin in C, with no libc and no generated bindings: the canonical ABI of probes.wit, written out.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT(name) __attribute__((export_name(name)))
#define TEXT(literal) literal, sizeof(literal) - 1
#define PAGE 65536

typedef struct { const char *text; size_t length; } string;
typedef struct { uint32_t count; double lowest, highest, mean; } summary;
typedef struct { bool failed; union { summary ok; string error; }; } summary_result;

__attribute__((import_module("holon:plugin/host@1.0.0"), import_name("call")))
void host_call(const char *name, size_t, const char *arguments, size_t, string *answer);

// The host puts arguments and answers in memory that it asks for here. All of it is free after each call.
extern char __heap_base;
static uintptr_t used = (uintptr_t)&__heap_base;

static void free_all(void) { used = (uintptr_t)&__heap_base; }

EXPORT("cabi_realloc") void *allocate(void *old, size_t old_size, size_t align, size_t size) {
    uintptr_t start = (used + align - 1) & ~(align - 1);
    size_t have = __builtin_wasm_memory_size(0), want = ((uint64_t)start + size + PAGE - 1) / PAGE;
    if (want > have && __builtin_wasm_memory_grow(0, want - have) == SIZE_MAX) __builtin_trap();
    used = start + size;
    return __builtin_memcpy((void *)start, old, old_size < size ? old_size : size);
}

EXPORT("describe") const string *describe(void) {
    static const string manifest = {TEXT(
        "{\"doc\": \"Checks and summarises the readings of temperature probes.\","
        " \"needs\": [{\"grant\": \"emit:probes\", \"why\": \"to announce itself\"}],"
        " \"functions\": ["
        "  {\"name\": \"check-byte\", \"effect\": \"read\", \"doc\": \"The 1-Wire CRC-8 of some bytes.\"},"
        "  {\"name\": \"summarise\", \"effect\": \"read\", \"doc\": \"The range and mean of readings.\"},"
        "  {\"name\": \"announce\", \"effect\": \"once\", \"doc\": \"Emits probes.ready, if it may.\"}]}")};
    return &manifest;
}

EXPORT("check-byte") uint32_t check_byte(const uint8_t *data, size_t length) {
    uint8_t crc = 0;
    for (size_t i = 0; i < length; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >> 1) ^ 0x8C : crc >> 1;
    }
    free_all();
    return crc;
}

EXPORT("summarise") const summary_result *summarise(const double *readings, size_t count) {
    static summary_result result;
    if ((result.failed = count == 0)) {
        result.error = (string){TEXT("there are no readings")};
    } else {
        result.ok = (summary){count, readings[0], readings[0], 0};
        for (size_t i = 0; i < count; i++) {
            if (readings[i] < result.ok.lowest) result.ok.lowest = readings[i];
            if (readings[i] > result.ok.highest) result.ok.highest = readings[i];
            result.ok.mean += readings[i] / count;
        }
    }
    free_all();
    return &result;
}

EXPORT("announce") uint32_t announce(void) {
    string answer;
    host_call(TEXT("emit"), TEXT("{\"type\": \"probes.ready\", \"streams\": [\"probes\"]}"), &answer);
    bool emitted = answer.text[2] == 'v';  // the answer starts {"value" or {"error"
    free_all();
    return emitted;
}
