//! The hub's settings, and the environment variables that `huggingface_hub` takes them from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

/// Where the hub and its cache are, and how long to wait for it.
#[derive(Clone)]
pub struct HubConfig {
    /// The hub's URL: `HF_ENDPOINT`.
    pub endpoint: String,
    /// The folder that holds the `models--*` folders: `HF_HUB_CACHE`, else `hub` in `HF_HOME`, which defaults to
    /// `huggingface` in `XDG_CACHE_HOME` or in `~/.cache`.
    pub cache: PathBuf,
    /// The access token: `HF_TOKEN`, else the file `HF_TOKEN_PATH`, else `token` in `HF_HOME`. It is sent only to the
    /// endpoint's own scheme, host and port.
    pub token: Option<String>,
    /// Use the cache alone: `HF_HUB_OFFLINE`.
    pub offline: bool,
    /// Use the proxy that `ALL_PROXY`, `HTTPS_PROXY` or `HTTP_PROXY` names, except for hosts in `NO_PROXY`.
    pub proxy_from_env: bool,
    /// A PEM file of certificates to trust in place of the system's. On macOS and Windows this is `SSL_CERT_FILE`;
    /// elsewhere the system's store itself follows that variable and `SSL_CERT_DIR`.
    pub certificates: Option<PathBuf>,
    /// How long the hub may take to describe a file: `HF_HUB_ETAG_TIMEOUT`.
    pub metadata_timeout: Duration,
    /// How long a download may go without a byte: `HF_HUB_DOWNLOAD_TIMEOUT`.
    pub stall_timeout: Duration,
    /// How long to wait for the hub when the cache can answer without it.
    pub probe_timeout: Duration,
    /// How often a request is repeated after failures that brought no progress.
    pub retries: u32,
    /// The pause before the first repeat. Each further one doubles it.
    pub backoff: Duration,
}

impl HubConfig {
    /// The public hub, with no token, cached in `cache`. No setting is taken from the environment, the proxy included.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        Self {
            endpoint: "https://huggingface.co".to_owned(),
            cache: cache.into(),
            token: None,
            offline: false,
            proxy_from_env: false,
            certificates: None,
            metadata_timeout: Duration::from_secs(15),
            stall_timeout: Duration::from_secs(30),
            probe_timeout: Duration::from_secs(2),
            retries: 4,
            backoff: Duration::from_millis(500),
        }
    }

    /// The settings that the environment gives. An empty variable counts as unset.
    pub fn from_env() -> Self {
        Self::from_variables(|name| env::var_os(name), &env::home_dir().unwrap_or_default())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<OsString>, user_home: &Path) -> Self {
        let text = |name| variable(name).and_then(|value| trimmed(&value.to_string_lossy()));
        let flag = |name| text(name).is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "on" | "yes" | "true"));
        let seconds = |name| {
            let seconds = text(name)?.parse::<f64>().ok().filter(|&seconds| seconds > 0.0)?;
            Duration::try_from_secs_f64(seconds).ok()
        };
        let path = |name| {
            let path = PathBuf::from(variable(name).filter(|value| !value.is_empty())?);
            Some(path.strip_prefix("~").map(|rest| user_home.join(rest)).unwrap_or(path))
        };

        let home = path("HF_HOME")
            .unwrap_or_else(|| path("XDG_CACHE_HOME").unwrap_or_else(|| user_home.join(".cache")).join("huggingface"));
        let cache = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| home.join("hub"));
        let token = text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).or_else(|| {
            trimmed(&fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok()?)
        });
        let defaults = Self::new(cache);
        Self {
            endpoint: text("HF_ENDPOINT").unwrap_or(defaults.endpoint),
            token: token.filter(|_| !flag("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            offline: flag("HF_HUB_OFFLINE") || flag("TRANSFORMERS_OFFLINE"),
            proxy_from_env: true,
            certificates: path("SSL_CERT_FILE").filter(|_| cfg!(any(windows, target_vendor = "apple"))),
            metadata_timeout: seconds("HF_HUB_ETAG_TIMEOUT").unwrap_or(defaults.metadata_timeout),
            stall_timeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or(defaults.stall_timeout),
            ..defaults
        }
    }

    /// The endpoint without a trailing slash, and without the user and password that a URL may hold.
    pub(super) fn shown_endpoint(&self) -> String {
        let endpoint = self.endpoint.trim_end_matches('/');
        match (endpoint.split_once("://"), endpoint.rsplit_once('@')) {
            (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
            (None, Some((_, host))) => host.to_owned(),
            (_, None) => endpoint.to_owned(),
        }
    }
}

/// Leaves the token out.
impl fmt::Debug for HubConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HubConfig")
            .field("endpoint", &self.shown_endpoint())
            .field("cache", &self.cache)
            .field("has_token", &self.token.is_some())
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(variables: &[(&str, &str)], home: &Path) -> HubConfig {
        HubConfig::from_variables(|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()), home)
    }

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        let all = [("HF_HUB_CACHE", "~/a"), ("HF_HOME", "~/b"), ("XDG_CACHE_HOME", "~/c"), ("HF_HOME", "")];
        for (skip, cache) in ["a", "b/hub", "c/huggingface/hub", ".cache/huggingface/hub"].into_iter().enumerate() {
            assert_eq!(config(&all[skip..], home).cache, home.join(cache));
        }
    }

    #[test]
    fn the_token_comes_from_the_variable_then_the_file_and_is_never_shown() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("token"), "hf_stored\r\n").unwrap();
        assert_eq!(config(&[("HF_HOME", "~")], home.path()).token.as_deref(), Some("hf_stored"));
        let given = [("HF_HOME", "~"), ("HF_TOKEN", "hf_secret"), ("HF_ENDPOINT", "https://me:secret@hub.test/")];
        let given = config(&given, home.path());
        assert_eq!(given.token.as_deref(), Some("hf_secret"));
        assert!(!format!("{given:?}").contains("secret"));
    }

    #[test]
    fn flags_and_timeouts_are_parsed_leniently() {
        let home = tempfile::tempdir().unwrap();
        for (value, offline) in [("1", true), ("True", true), ("0", false), ("", false)] {
            assert_eq!(config(&[("HF_HUB_OFFLINE", value)], home.path()).offline, offline);
        }
        for (value, seconds) in [("300", 300), ("-1", 30), ("1e99", 30), ("soon", 30)] {
            assert_eq!(config(&[("HF_HUB_DOWNLOAD_TIMEOUT", value)], home.path()).stall_timeout.as_secs(), seconds);
        }
    }
}
