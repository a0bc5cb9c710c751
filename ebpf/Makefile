# Builds eBPF C sources into target/ebpf: `make` the examples, `make fixtures` the tests' too.
TOP := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))..)
OUT := $(TOP)/target/ebpf
CLANG ?= clang-19
ARCH := $(subst x86_64,x86,$(subst aarch64,arm64,$(shell uname -m)))
FLAGS := -O2 -g -Wall -Wextra -Wno-unused-parameter -Werror -target bpf -D__TARGET_ARCH_$(ARCH) \
	-I/usr/include/$(shell uname -m)-linux-gnu -I$(TOP)/ebpf -ffile-prefix-map=$(TOP)/= -MMD

EXAMPLES := $(patsubst $(TOP)/ebpf/%.c,$(OUT)/%.o,$(wildcard $(TOP)/ebpf/*.bpf.c))
FIXTURES := $(patsubst $(TOP)/tests/bpf/%.c,$(OUT)/tests/%.o,$(wildcard $(TOP)/tests/bpf/*.bpf.c $(TOP)/tests/bpf/*/*.bpf.c))

# clang looks for the source lines that it embeds under their shortened names.
COMPILE := cd $(TOP) && $(CLANG) $(FLAGS)

.PHONY: examples fixtures
examples: $(EXAMPLES)
fixtures: $(EXAMPLES) $(FIXTURES)

$(OUT)/tests/%.o: $(TOP)/tests/bpf/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(CPPFLAGS) -c $< -o $@

$(OUT)/%.o: $(TOP)/ebpf/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(CPPFLAGS) -c $< -o $@

-include $(wildcard $(EXAMPLES:.o=.d) $(FIXTURES:.o=.d))
