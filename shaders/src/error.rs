//! Failures of a compute device.

/// Why a device could not be opened, or stopped working.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The requested API has no usable adapter.
    #[error("no {api} device is available: {remedy}")]
    Unavailable {
        /// The API's name.
        api: &'static str,
        /// What the user can do.
        remedy: String,
    },
    /// The device ran out of memory, or one buffer would pass its limit.
    #[error(
        "{0}; shorten the prompt, lower max_image_tokens, max_new_tokens or num_beams, give quantize or quantize_towers fewer bits, or {last}",
        last = Self::LAST_RESORT
    )]
    OutOfMemory(String),
    /// The device was lost or refused some work.
    #[error("the GPU failed ({0}); load the model again, update the graphics driver, or {last}", last = Self::LAST_RESORT)]
    Failed(String),
}

impl DeviceError {
    /// What is left to a user whose GPU will not do. A browser has no CPU path.
    pub const LAST_RESORT: &str =
        if cfg!(target_family = "wasm") { "use the native program" } else { "run on the CPU" };

    /// A stable name for the kind of failure.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unavailable { .. } => "no_device",
            Self::OutOfMemory(_) => "out_of_memory",
            Self::Failed(_) => "device_failed",
        }
    }

    /// Drivers and cubecl report over many lines, with backtraces; the first few say what happened.
    pub(crate) fn failed(cause: impl std::fmt::Display) -> Self {
        let cause = cause.to_string();
        let lines: Vec<&str> = cause.lines().map(str::trim).filter(|line| !line.is_empty()).take(6).collect();
        Self::Failed(lines.join(" "))
    }
}
