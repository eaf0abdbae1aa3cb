//! The most memory that this process has held.

#[cfg(unix)]
pub fn peak_resident_bytes() -> Option<u64> {
    // SAFETY: `rusage` is plain integers, and the call only writes to it.
    let (status, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_SELF, &mut usage), usage)
    };
    let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
    (status == 0).then(|| usage.ru_maxrss as u64 * unit)
}

#[cfg(windows)]
pub fn peak_resident_bytes() -> Option<u64> {
    use windows_sys::Win32::System::ProcessStatus::{GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
    use windows_sys::Win32::System::Threading::GetCurrentProcess;

    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the call writes at most the given size.
    let status = unsafe { GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size_of_val(&counters) as u32) };
    (status != 0).then_some(counters.PeakWorkingSetSize as u64)
}
