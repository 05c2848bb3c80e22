# Builds the stand-ins and the test programs against NVIDIA's headers, in the folder that scripts/fetch-cuda prints:
#   make -C tests/gpu CUDA=$(scripts/fetch-cuda 13)

OUT = $(CUDA)/built
CUPTI = $(OUT)/cupti/libcupti.so.$(notdir $(CUDA))
DRIVER = $(OUT)/driver/libcuda.so.1
INCLUDES = $(foreach part,cuda_runtime cuda_cupti cu13,-isystem $(CUDA)/nvidia/$(part)/include)
FLAGS = -g -pthread -Wall -Werror -Wno-deprecated-declarations $(INCLUDES) -I../../preload/include
COMPILE = mkdir -p $(@D) && $(CC) -O2 $(FLAGS) -o $@
LIBRARY = -shared -fPIC -Wl,-soname,$(@F)
SHARED = stand_in.h Makefile ../../preload/include/track.h $(CUDA)/fetched

all: $(CUPTI) $(OUT)/no-tables/libcuda.so.1 $(addprefix $(OUT)/,scenes scenes-O0 known_figures real_runtime)

$(DRIVER): driver.c $(SHARED)
	$(COMPILE) $(LIBRARY) $<

$(OUT)/no-tables/libcuda.so.1: driver.c $(SHARED)
	$(COMPILE) $(LIBRARY) -fno-asynchronous-unwind-tables -fomit-frame-pointer $<

$(CUPTI): cupti.c $(DRIVER)
	$(COMPILE) $(LIBRARY) $^

# Like NVIDIA's, it has names and no lines.
$(OUT)/runtime.o: runtime.c $(SHARED)
	$(COMPILE) -g0 -c $<

$(OUT)/scenes: scenes.c $(OUT)/runtime.o $(DRIVER)
	$(COMPILE) $^

$(OUT)/scenes-O0: scenes.c $(OUT)/runtime.o $(DRIVER)
	$(COMPILE) -O0 $^

# It names no folder, so it runs with whichever driver the loader finds.
$(OUT)/known_figures: known_figures.c $(DRIVER)
	$(COMPILE) $^

$(OUT)/real_runtime: real_runtime.c $(SHARED)
	$(COMPILE) $< $(wildcard $(CUDA)/nvidia/*/lib/libcudart_static.a) -ldl -lrt -lstdc++

# Compiles the file that SOURCE names, for its static assertions.
assertions:
	$(CC) $(FLAGS) -fsyntax-only $(SOURCE)

.PHONY: all assertions
