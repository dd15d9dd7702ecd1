//! This process's own memory.

/// Returns freed memory to the system. After a burst of small allocations, glibc would keep it for good.
pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only free blocks, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
