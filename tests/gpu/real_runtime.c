// Linked with NVIDIA's own static runtime. With an argument, it also does what the driver would do as it starts.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdlib.h>

__attribute__((noinline)) static int site_first_call(void) {
    int count;
    return cudaGetDeviceCount(&count) == cudaSuccess;
}

int main(int count, char **arguments) {
    site_first_call();
    if (count == 1) return 0;
    int (*initialize)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
    return initialize() != 1;
}
