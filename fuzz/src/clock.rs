//! Time as the process spends it, which a busy machine does not lengthen.

use std::time::Duration;

/// Of all its threads, since it began.
#[cfg(unix)]
pub(crate) fn cpu_time() -> Duration {
    // SAFETY: zeros are a valid `timespec`, and the call writes only to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        assert_eq!(libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time), 0);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Only the seeded tests run here, and the wall clock serves for their long deadline.
#[cfg(not(unix))]
pub(crate) fn cpu_time() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed()
}
