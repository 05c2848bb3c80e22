//! The function that NVIDIA's driver calls in the library that `CUDA_INJECTION64_PATH` names.

/// Starts GPU recording. It always succeeds, so that CUDA starts whether or not it can be recorded.
#[unsafe(export_name = "InitializeInjection")]
extern "C" fn initialize_injection() -> libc::c_int {
    crate::features::gpu::inject();
    1
}
