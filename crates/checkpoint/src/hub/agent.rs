//! What every connection has: certificates, a proxy and time-outs.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{self, PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::HubConfig;
use crate::CheckpointError;

pub(super) const MAX_REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer time-outs mean "never", and could overflow an `Instant`.
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// It follows no redirect and sends no token: those are the caller's.
pub(super) fn agent(config: &HubConfig) -> Result<Agent, CheckpointError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(root_certificates(config)?)
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .build();
    Ok(Agent::config_builder()
        .tls_config(tls)
        .proxy(config.proxy_from_env.then(Proxy::try_from_env).flatten())
        .user_agent(concat!("ocellus/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_write(Some(config.stall_timeout.min(LONGEST_TIMEOUT)))
        .build()
        .new_agent())
}

fn root_certificates(config: &HubConfig) -> Result<RootCerts, CheckpointError> {
    let Some(path) = &config.certificates else { return Ok(RootCerts::PlatformVerifier) };
    let pem = fs::read(path).map_err(CheckpointError::io("read the certificates in", path))?;
    let certificates = tls::parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Ok(RootCerts::new_with_certs(&certificates.collect::<Vec<_>>()))
}
