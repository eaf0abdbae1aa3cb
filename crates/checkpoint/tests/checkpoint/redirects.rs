//! Redirects that lead astray, and a hub that speaks TLS.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use futures_lite::future::block_on;
use ocellus_checkpoint::Source;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::assert_fails;
use crate::downloads::{fetch, with_faults};
use crate::mock::{Fault, Hub, MODEL, OLD, WEIGHTS};

/// For 127.0.0.1, signed by its own [`key`].
const CERTIFICATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/checkpoint/loopback.crt");

const NO_BODY: &str = "content-length: 0\r\nconnection: close";

/// The Ed25519 key whose seed is all sevens, in PKCS #8.
fn key() -> PrivateKeyDer<'static> {
    let mut der = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20".to_vec();
    der.extend([7; 32]);
    PrivateKeyDer::Pkcs8(der.into())
}

/// Redirects every request to `location`, over TLS. Returns its address.
fn serve_tls(location: String) -> String {
    #[allow(deprecated, reason = "it is the provider that the crate builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let chain = vec![CertificateDer::from_pem_file(CERTIFICATE).unwrap()];
    let config = Arc::new(builder.with_no_client_auth().with_single_cert(chain, key()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), socket);
            if BufReader::new(&mut stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
                let answer = format!("HTTP/1.1 302 Found\r\nlocation: {location}\r\n{NO_BODY}\r\n\r\n");
                stream.write_all(answer.as_bytes()).and_then(|()| stream.flush()).ok();
            }
        }
    });
    address
}

#[test]
fn a_redirect_from_https_to_http_is_not_followed() {
    let mut hub = Hub::start();
    hub.config.endpoint = serve_tls(format!("{}/{MODEL}/resolve/main/{WEIGHTS}", hub.config.endpoint));
    hub.config.certificates = Some(CERTIFICATE.into());
    assert_fails(fetch(&hub), "network", &["insecure redirect"]);
    assert_fails(ocellus_checkpoint::fetch(&hub.config, &hub.config.endpoint, 100), "network", &["insecure redirect"]);
    assert!(hub.requests().is_empty());
}

#[test]
fn a_hub_that_passes_requests_to_another_does_not_pass_the_token() {
    let (hub, other) = (Hub::start(), Hub::start());
    let location: &str = format!("{}/{MODEL}/resolve/{OLD}/{WEIGHTS}", other.config.endpoint).leak();
    hub.state().outage = Some(Fault::Status(308, vec![("location", location)].leak()));
    fetch(&hub).unwrap();
    assert!(hub.requests().iter().all(|request| request.authorization.is_some()));
    let passed = other.requests();
    assert!(!passed.is_empty() && passed.iter().all(|request| request.authorization.is_none()), "{passed:?}");
}

#[test]
fn a_download_that_is_sent_in_circles_ends() {
    // With the hub's own, these are one more than are followed.
    let hub = with_faults(&[Fault::Status(307, &[("location", "./model.safetensors?signature=secret")]); 10]);
    let error = fetch(&hub).unwrap_err();
    assert!(!error.to_string().contains("secret"), "{error}");
    assert_fails(Err::<(), _>(error), "network", &[WEIGHTS, "too many redirects"]);
    fetch(&hub).unwrap();
}

#[test]
fn a_redirect_to_a_host_that_has_lost_the_file_does_not_make_it_absent() {
    let (hub, storage) = (Hub::start(), Hub::start());
    storage.state().outage = Some(Fault::Status(404, &[]));
    let location: &str = storage.config.endpoint.clone().leak();
    hub.state().outage = Some(Fault::Status(302, vec![("location", location), ("x-repo-commit", OLD)].leak()));
    assert_fails(block_on(hub.source(None).size(WEIGHTS)), "network", &[WEIGHTS, "404"]);
    hub.state().outage = None;
    fetch(&hub).unwrap();
}
