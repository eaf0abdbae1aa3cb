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
    /// The adapter lacks a feature, or has a limit below WebGPU's minimum.
    #[error("the GPU {0}; update the graphics driver or the browser, or {last}", last = Self::LAST_RESORT)]
    Unsupported(String),
    /// The device ran out of memory, or one buffer would pass its limit.
    #[error(
        "{0}; shorten the prompt, lower max_image_tokens, max_new_tokens or num_beams, give quantize or quantize_towers fewer bits, or {last}",
        last = Self::LAST_RESORT
    )]
    OutOfMemory(String),
    /// A kernel did not pass validation.
    #[error(
        "the GPU refused a shader ({0}); update the graphics driver or the browser, or {last}",
        last = Self::LAST_RESORT
    )]
    Shader(String),
    /// The device was reset or removed.
    #[error(
        "the GPU was lost ({0}); load the model again, and if it recurs, update the graphics driver or {last}",
        last = Self::LAST_RESORT
    )]
    Lost(String),
    /// The device refused some other work.
    #[error("the GPU failed ({0}); load the model again, update the graphics driver, or {last}", last = Self::LAST_RESORT)]
    Failed(String),
}

/// What cubecl and the browsers say of a shader, in lower case. Neither gives such an error a type of its own.
const OF_A_SHADER: [&str; 5] =
    ["compilation to fail", "too many resources", "shadermodule", "shader module", "computepipeline"];

impl DeviceError {
    /// What is left to a user whose GPU will not do. A browser has no CPU path.
    pub const LAST_RESORT: &str =
        if cfg!(target_family = "wasm") { "use the native program" } else { "run on the CPU" };

    /// A stable name for the kind of failure.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unavailable { .. } => "no_device",
            Self::Unsupported(_) => "unsupported_device",
            Self::OutOfMemory(_) => "out_of_memory",
            Self::Shader(_) => "shader_failed",
            Self::Lost(_) | Self::Failed(_) => "device_failed",
        }
    }

    /// Drivers and cubecl report over many lines, with backtraces. A few say what happened: from the first that is about
    /// a shader, or else from the start.
    pub(crate) fn failed(cause: impl std::fmt::Display) -> Self {
        let cause = cause.to_string();
        let lines = cause.lines().map(str::trim).filter(|line| !["", "Caused by:"].contains(line));
        let lines: Vec<&str> = lines.take_while(|line| !line.starts_with("Backtrace")).collect();
        let shader = lines.iter().position(|line| OF_A_SHADER.iter().any(|sign| line.to_lowercase().contains(sign)));
        let telling = &lines[shader.unwrap_or(0)..];
        let summary = telling[..telling.len().min(6)].join(" ");
        if shader.is_some() { Self::Shader(summary) } else { Self::Failed(summary) }
    }
}
